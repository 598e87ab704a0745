"""Unpacks shared libraries that a wheel links but JetPack lacks, from archives and .deb files.

A .deb is only unpacked. NVIDIA's would otherwise add an apt repository, and it would need root.
"""

import contextlib
import os
import re
import shutil
from pathlib import Path
from typing import IO, Any, Dict, Iterator, List, Optional

from jetfleet.node import files
from jetfleet.node.lib import disk
from jetfleet.node.lib.stored import StoredFormat
from jetfleet.node.model import Change, Plan, Result, TaskError, task
from jetfleet.node.openmpi import elf
from jetfleet.node.python import transfer
from jetfleet.node.pytorch import libuv_hook
from jetfleet.node.runtime import Node
from jetfleet.node.sync.tree import FILE, LINK
from jetfleet.node.unpacking.members import HARD_LINK, explaining_damage, members
from jetfleet.node.values import Blob

SYSTEM_ROOT = "/opt/jetfleet/lib"
_USER_ROOT = "~/.local/share/jetfleet/lib"
LOADER_FILE = "/etc/ld.so.conf.d/jetfleet-libraries.conf"
# What `preload_libraries` writes into site-packages. `clean` removes them in this order.
SITE_FILES = ("jetfleet-libraries.pth", "jetfleet-libuv.pth", "jetfleet_libuv.py")
_RECEIPT = "jetfleet.json"
_RECEIPT_FORMAT = StoredFormat("the receipt of unpacked libraries", 1)
_LIBRARY = re.compile(r"(?!.*\bstubs/)(?:.*/)?(\w[\w+.-]*\.so(?:\.\d+)*)$")
# NVIDIA's archives unpack to at most this many times their size.
_EXPANSION = 5
_CORRECT_THE_ENTRY = "Correct its entry in `torch_libraries`."
# An import hook, so that a Python that never imports torch does not pay for loading CUDA.
_PRELOAD = """\
import sys
class JetfleetPreload:
    def find_spec(self, name, path=None, target=None):
        for library in paths if name == "torch" else ():
            import ctypes
            try:
                ctypes.CDLL(library)
            except OSError as error:
                print("jetfleet: cannot load a library for torch:", error, file=sys.stderr)
sys.meta_path.insert(0, JetfleetPreload())
"""


@task
def read_libraries(node: Node, *, system_wide: bool, venv: Optional[Path]) -> Result:
    """Return our `folders`, whether they are `registered`, and the libraries `elsewhere`."""
    root = _root(system_wide, venv)
    known = _loader_cache(node)
    return {
        "root": str(root),
        "folders": _receipts(root),
        "elsewhere": [os.path.basename(p) for p in known if not p.startswith(SYSTEM_ROOT + "/")],
        "registered": not system_wide or not any(_register(node, root)),
    }


@task
def install_libraries(
    node: Node,
    *,
    system_wide: bool,
    venv: Optional[Path],
    archives: Dict[str, Blob],
    origins: Dict[str, str],
) -> Plan:
    """Unpack each archive into a folder of its name. If `system_wide`, tell the loader of it."""
    root = _root(system_wide, venv)
    for name, blob in archives.items():
        if _receipts(root).get(name, {}).get("sha256") != blob.sha256:
            transfer.require_space(root, blob.size * _EXPANSION, "Free some space on the node.")
            yield _unpack(node, root, name, blob, origins[name])
    if system_wide:
        yield from _register(node, root)
    return {}


@task
def read_links(node: Node, *, site: Path) -> Result:
    """Return what the torch in `site` `links`, and the libraries `known` to the loader."""
    links: List[str] = []
    for path in site.glob("torch/lib/*.so"):
        with path.open("rb") as file:
            links += elf.needed(file) or []
    return {"links": links, "known": [os.path.basename(path) for path in _loader_cache(node)]}


@task
def preload_libraries(node: Node, *, site: Path, paths: List[str]) -> Plan:
    """Make the Python that reads `site` load these libraries just before it imports torch.

    The loader then reuses them for their SONAMEs, whatever ld.so.conf.d or LD_LIBRARY_PATH say.
    A torch that may lack libuv also gets `libuv_hook`, for a torchrun that is started by hand.
    """
    preload, start_hook, hook = (site / name for name in SITE_FILES)
    line = "import builtins; builtins.exec({!r}, {{'paths': {!r}}})".format(_PRELOAD, paths)
    yield from files.block(node, preload, line if paths else "")
    if _may_lack_libuv(site):
        source = vars(libuv_hook)["__loader__"].get_source(libuv_hook.__name__)
        yield from files.content(node, hook, source)
        yield from files.content(node, start_hook, "import jetfleet_libuv\n")
    return {}


def _may_lack_libuv(site: Path) -> bool:
    """Return whether `site` has a torch from 2.4 on that was built on a board."""
    for folder in site.glob("torch-*.dist-info"):
        release = tuple(map(int, re.findall(r"\d+", folder.name)[:2]))
        if release >= (2, 4) and "-linux_" in (files.read(folder / "WHEEL") or ""):
            return True
    return False


def _root(system_wide: bool, venv: Optional[Path]) -> Path:
    if venv:
        return venv / "lib/jetfleet"
    return Path(os.path.expanduser(SYSTEM_ROOT if system_wide else _USER_ROOT))


def _receipts(root: Path, intact_only: bool = True) -> Dict[str, Dict[str, Any]]:
    found = {}
    for path in sorted(root.glob("[!.]*/" + _RECEIPT)):
        receipt = _RECEIPT_FORMAT.read(path) or {}
        with contextlib.suppress(LookupError, TypeError):
            libraries = (path.parent / name for name in receipt["files"])
            if all(each.exists() and each.stat().st_size for each in libraries) or not intact_only:
                found[path.parent.name] = receipt
    return found


def _register(node: Node, root: Path) -> Iterator[Change]:
    """List the folders in ld.so.conf.d, and refresh the loader's cache."""
    receipts = _receipts(root)
    if not receipts:
        return
    lines = "".join("{}\n".format(root / name) for name in receipts)
    yield from files.content(node, LOADER_FILE, lines, mode=0o644)
    cached = {os.path.dirname(path) for path in _loader_cache(node) if os.path.exists(path)}
    if not cached.issuperset(str(root / name) for name in receipts):
        yield Change("refresh the loader's cache", lambda: node.run(["ldconfig"]))


def _loader_cache(node: Node) -> List[str]:
    return re.findall(r" => (/.+)", node.run(["ldconfig", "-p"], check=False).stdout)


def _unpack(node: Node, root: Path, name: str, blob: Blob, origin: str) -> Change:
    def unpack() -> None:
        # Other users must be able to read them, whatever root's umask is.
        for change in () if root.exists() else files.directory(node, root, mode=0o755):
            change.apply()
        with transfer.staging(root) as folder:
            archive = transfer.receive(node, blob, folder / name)
            node.progress("unpacking " + name)
            target = folder / "libraries"
            target.mkdir()
            target.chmod(0o755)
            names = extract_libraries(node, archive, target)
            disk.flush_tree(target)
            receipt = {"sha256": blob.sha256, "origin": origin, "files": names}
            _RECEIPT_FORMAT.write(target / _RECEIPT, receipt, mode=0o644)
            # Another release of the same library would compete with this one for the loader.
            others = _receipts(root, intact_only=False).items()
            for stale in {name, *(n for n, other in others if set(other["files"]) & set(names))}:
                shutil.rmtree(str(root / stale), ignore_errors=True)
            target.rename(root / name)
            disk.flush(str(root))

    return Change("unpack the libraries of {} into {}".format(name, root), unpack)


def extract_libraries(node: Node, archive: Path, target: Path) -> List[str]:
    """Extract the archive's shared libraries, and return their names.

    Only base names are used and links come last, so nothing is written outside `target`.
    """
    links: Dict[str, str] = {}
    with explaining_damage(archive.name, _CORRECT_THE_ENTRY):
        _extract(node, archive, target, links)
    for name, other in links.items():
        if not os.path.lexists(str(target / name)):
            (target / name).symlink_to(other)
    names = sorted(path.name for path in target.iterdir() if path.exists())
    if not names:
        raise TaskError("{} holds no shared library".format(archive.name), hint=_CORRECT_THE_ENTRY)
    return names


def _extract(node: Node, archive: Path, target: Path, links: Dict[str, str]) -> None:
    if archive.suffix == ".deb":
        # dpkg-deb knows every compression that a .deb of this system may have.
        tar = archive.with_suffix(".tar")
        node.run(["sh", "-c", 'dpkg-deb --fsys-tarfile "$1" > "$2"', "sh", archive, tar])
        archive.unlink()
        archive = tar
    with archive.open("rb") as file:
        for entry, open_content in members(file):
            node.sleep(0)
            name = _library_name(entry.path)
            content = open_content() if entry.kind == FILE else None
            if content and entry.path.endswith(".deb"):
                # NVIDIA's "local repository" packages hold the real ones.
                inner = archive.with_name("in-" + archive.stem + ".deb")
                _extract(node, _save(content, inner), target, links)
            elif name and content:
                _save(content, target / name)
            elif name and entry.kind in (LINK, HARD_LINK):
                other = _library_name(entry.target)
                if other and other != name:
                    links[name] = other
    archive.unlink()


def _library_name(path: str) -> Optional[str]:
    match = _LIBRARY.match(path)
    return match.group(1) if match else None


def _save(content: IO[bytes], path: Path) -> Path:
    with path.open("wb") as file:
        shutil.copyfileobj(content, file)
    path.chmod(0o755)
    return path
