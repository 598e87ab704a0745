"""A candidate: the next state of a venv, which is built and tried beside the one in use.

It is a venv of its own, whose site-packages starts as hard links to the files in use, so a small
change copies nothing large. The two site-packages folders then trade places in one step. Files
that packages have elsewhere, such as scripts, follow at once, or on the next run after a crash.
"""

import contextlib
import errno
import os
import shutil
from pathlib import Path
from typing import Dict, Iterator, List, Optional

from jetfleet.node.lib import disk
from jetfleet.node.model import Change, TaskError
from jetfleet.node.python import receipt
from jetfleet.node.runtime import Node

FOLDER = ".jetfleet-next"
_PARKED = "replaced"


class Candidate:
    """The candidate in `folder`, for the venv whose packages are in `live_site`."""

    def __init__(self, venv: Path, live_site: Path, folder: Path) -> None:
        self._venv = venv
        self._live_site = live_site.resolve()
        self.folder = folder
        self.prefix = folder / "venv"
        self.python = self.prefix / "bin/python"
        self.site = self.prefix / live_site.relative_to(venv)

    @classmethod
    def create(cls, node: Node, venv: Path, live_site: Path) -> "Candidate":
        """Make a candidate that equals the venv."""
        # A new name each time, because files that `sudo python` left may keep an old one there.
        new = cls(venv, live_site, _parent(live_site) / os.urandom(4).hex())
        new.site.parent.mkdir(parents=True)
        new.python.parent.mkdir()
        new.python.symlink_to(venv / "bin/python")
        (new.prefix / "lib64").symlink_to("lib")
        shutil.copy(str(venv / "pyvenv.cfg"), str(new.prefix))
        (new.folder / "listing").write_text(new._listing())
        _link_tree(node, str(new._live_site), str(new.site))
        return new

    def seal(self, packages: receipt.Packages, obsolete: List[str]) -> None:
        """Mark it as complete. `obsolete` are the venv's files outside site-packages that go."""
        disk.flush_tree(self.site)
        receipt.write_pending(self.site, packages, obsolete)

    def switch(self) -> None:
        """Put its packages in the place of the venv's. A second call only finishes the first."""
        if receipt.read_pending(self.site):
            if (self.folder / "listing").read_text() != self._listing():
                raise TaskError(
                    "another program changed the packages in {} meanwhile".format(self._venv),
                    hint="Its change was kept. Run `jetfleet apply` again.",
                )
            # Again, for the bytecode that trying it has written.
            disk.flush_tree(self.site)
            if not _exchange(self.site, self._live_site):
                self._live_site.rename(self.folder / _PARKED)
                self.site.rename(self._live_site)
        elif not receipt.read_pending(self._live_site) and self.site.exists():
            raise TaskError("the new packages were lost", hint="Run `jetfleet apply` again.")
        self.finish()

    def finish(self) -> None:
        """Complete a switch that has begun."""
        if (self.folder / _PARKED).exists() and not self._live_site.exists():
            self.site.rename(self._live_site)
        pending = receipt.read_pending(self._live_site)
        if not pending or pending["candidate"] != str(self.site):
            return
        for name in pending["obsolete"]:
            with contextlib.suppress(FileNotFoundError):
                (self._venv / name).unlink()
        for path in self._files_outside_site():
            target = self._venv / path.relative_to(self.prefix)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(str(path), str(target))
        disk.flush_tree(self._venv)
        receipt.write(self._venv, pending["packages"])
        receipt.remove_pending(self._live_site)

    def _files_outside_site(self) -> List[Path]:
        found = []
        for parent, folders, names in os.walk(str(self.prefix)):
            folders[:] = [name for name in folders if Path(parent, name) != self.site]
            found += [Path(parent, name) for name in names]
        return [path for path in found if path not in (self.python, self.prefix / "pyvenv.cfg")]

    def _listing(self) -> str:
        """Describe the top of the venv's site-packages, which any install or uninstall alters."""
        entries: Dict[str, Optional[int]] = {}
        for entry in os.scandir(str(self._live_site)):
            if entry.name != "__pycache__":
                # Importing a package changes the time of its folder.
                is_package = entry.is_dir() and not entry.name.endswith("-info")
                changed = entry.stat(follow_symlinks=False).st_mtime_ns
                entries[entry.name] = None if is_package else changed
        return ascii(sorted(entries.items()))


def leftovers(venv: Path) -> List[Candidate]:
    """Return the candidates that are on the disk."""
    sites = [folder / "site-packages" for folder in venv.glob("lib/python*")]
    return [Candidate(venv, site, each) for site in sites for each in _parent(site).glob("*")]


def remove_all(venv: Path) -> None:
    """Finish any switch that was interrupted, and delete all candidates."""
    for each in leftovers(venv):
        each.finish()
    for each in leftovers(venv):
        shutil.rmtree(str(each.folder.parent), ignore_errors=True)


def tidy(venv: Path) -> Iterator[Change]:
    """Yield the change that does `remove_all`, if there are candidates."""
    if leftovers(venv):
        summary = "finish or discard an interrupted change"
        yield Change(summary, lambda: remove_all(venv), once=True, quiet=True)


def _parent(live_site: Path) -> Path:
    # Beside the real folder, since links and renames do not cross file systems.
    return live_site.resolve().with_name(FOLDER)


def link_or_copy(source: str, target: str) -> None:
    """Give a file a second name. Copy it where that is refused, as for another user's file."""
    try:
        os.link(source, target, follow_symlinks=False)
    except OSError:
        shutil.copy2(source, target, follow_symlinks=False)


def _link_tree(node: Node, source: str, target: str) -> None:
    node.sleep(0)
    os.mkdir(target)
    for entry in list(os.scandir(source)):
        new = os.path.join(target, entry.name)
        if entry.is_dir(follow_symlinks=False):
            _link_tree(node, entry.path, new)
        elif entry.name.endswith(".pth"):
            # pip edits easy-install.pth in place. Every other file it deletes and writes anew.
            shutil.copy2(entry.path, new, follow_symlinks=False)
        else:
            link_or_copy(entry.path, new)
    shutil.copystat(source, target)


def _exchange(one: Path, other: Path) -> bool:
    """Swap two folders in one step. Return False on a file system that cannot, such as NFS."""
    import ctypes

    # By number, because the glibc of JetPack 4 has no function for renameat2.
    number = {"aarch64": 276, "x86_64": 316}.get(os.uname().machine)
    if number is None:
        return False
    here, exchange = ctypes.c_long(-100), ctypes.c_long(2)
    syscall = ctypes.CDLL(None, use_errno=True).syscall
    if syscall(ctypes.c_long(number), here, bytes(one), here, bytes(other), exchange) == 0:
        return True
    code = ctypes.get_errno()
    if code in (errno.EINVAL, errno.ENOSYS):
        return False
    raise OSError(code, os.strerror(code), str(other))
