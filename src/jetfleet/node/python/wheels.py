"""Installs and uninstalls a venv's packages in a candidate, and then switches to that."""

import contextlib
import os
import shutil
from pathlib import Path
from typing import Dict, Iterable, Iterator, List, Optional, Set

from jetfleet.node import files
from jetfleet.node.model import Change, Plan, TaskError, task
from jetfleet.node.python import candidate, installed, receipt, transfer
from jetfleet.node.python.candidate import Candidate
from jetfleet.node.python.env import PythonEnv, PythonSpec
from jetfleet.node.runtime import Node, describe_end
from jetfleet.node.values import Blob

# Disk space to leave free, for bytecode and for the rest of the system.
_SPARE_BYTES = 200 << 20
# pip writes sys.executable into scripts, and they must name the venv, not the candidate.
_START_PIP = (
    "import runpy, sys; sys.executable = {python!r}; sys.path[:0] = {path!r}; "
    "runpy.run_module('pip', run_name='__main__', alter_sys=True)"
)
# The controller has resolved everything. Bytecode is left to the first import, which needs little.
_PIP_INSTALL = (
    *("--isolated", "--disable-pip-version-check", "--no-cache-dir", "install"),
    *("--no-index", "--find-links=.", "--no-deps", "--force-reinstall", "--no-compile"),
)


@task
def prepare_packages(
    node: Node,
    *,
    venv: Path,
    site: Path,
    python: PythonSpec,
    pip: Optional[Blob],
    wheels: Dict[str, Blob],
    about: Dict[str, Dict[str, str]],
    unpacked_size: int,
    remove: List[str],
) -> Plan:
    """Make a candidate that has `wheels` and lacks `remove`. Return its `folder`, `python`, `site`.

    `about` has each wheel's file, version and origin. Without `pip`, the venv's own is used.
    """
    made: List[Candidate] = []

    def prepare() -> None:
        candidate.remove_all(venv)
        needed = unpacked_size + sum(wheel.size for wheel in wheels.values())
        hint = "Free some space with `jetfleet clean`, or put `python_venv` on a larger disk."
        transfer.require_space(site, needed + _SPARE_BYTES if wheels else 0, hint)
        intact = installed.read_packages(venv, site)["packages"]
        kept = {name: intact[name] for name in intact if name not in wheels and name not in remove}
        node.progress("linking the packages that stay")
        new = Candidate.create(node, venv, site)
        outside = _uninstall(new.site, [*wheels, *remove])
        _restore_shared_files(site, new.site, kept)
        if wheels:
            with transfer.staging(new.folder) as folder:
                path = [str(transfer.receive(node, pip, folder / "pip.zip"))] if pip else []
                start = _START_PIP.format(python=str(venv / "bin/python"), path=path)
                for name, wheel in wheels.items():
                    transfer.receive(node, wheel, folder / about[name]["file"])
                interpreter = PythonEnv.resolve(node, {**python, "python": str(new.python)})
                versions = {name: about[name]["version"] for name in wheels}
                _run_pip(node, interpreter, start, folder, versions)

        folders = installed.metadata_folders(new.site)
        packages = {name: each for name, each in receipt.read(venv).items() if name in folders}
        packages.update({name: {**about[name], "sha256": wheels[name].sha256} for name in wheels})
        still_used = set()
        for name, (folder, *_) in folders.items():
            still_used |= _files_outside(folder)
            if name in wheels or "record" in kept.get(name, ()):
                packages[name].update(_describe_files(folder))
        new.seal(packages, sorted(outside - still_used))
        made.append(new)

    yield Change("prepare the packages", prepare, once=True, quiet=True)
    return {key: getattr(made[0], key) for key in ("folder", "python", "site")} if made else {}


@task
def switch_packages(node: Node, *, venv: Path, site: Path, folder: Path) -> Iterator[Change]:
    """Make the candidate in `folder` the venv's packages, and delete the old ones."""

    def switch() -> None:
        Candidate(venv, site, folder).switch()
        candidate.remove_all(venv)

    yield Change("switch to the new packages", switch, once=True, quiet=True)


@task
def discard_packages(node: Node, *, venv: Path) -> Iterator[Change]:
    yield from candidate.tidy(venv)


def _run_pip(
    node: Node, python: PythonEnv, start: str, folder: Path, versions: Dict[str, str]
) -> None:
    node.progress("installing " + ", ".join(versions))
    # By name rather than by path, or `pip freeze` would list files that are gone.
    pins = map("==".join, versions.items())
    command = python.command(
        ["-I", "-c", start, *_PIP_INSTALL, *pins],
        env={"PIP_CONFIG_FILE": os.devnull, "TMPDIR": str(folder)},
        cwd=str(folder),
    )
    ended = node.run(command, check=False)
    if ended.rc != 0:
        raise TaskError("pip " + describe_end(ended), evidence=ended.last_lines)


def _describe_files(folder: Path) -> Dict[str, object]:
    """Return the part of a package's receipt by which damage to it is recognised."""
    record = installed.fingerprint(files.read(folder / "RECORD") or "")
    irregular = [name for name in installed.faulty_files(folder) if not _is_outside(name)]
    return {"record": record, "irregular": irregular}


def _uninstall(site: Path, names: Iterable[str]) -> Set[str]:
    """Delete these packages' own files, and return those that they have elsewhere in the venv.

    pip cannot do this for a package whose metadata is damaged.
    """
    folders, outside = installed.metadata_folders(site), set()
    emptied: Set[Path] = set()
    for name in names:
        for folder in folders.get(name, ()):
            outside |= _files_outside(folder)
            for each, _ in installed.recorded_files(folder):
                if not _is_outside(each) and _delete(site, each):
                    emptied.update(Path(each).parents)
            shutil.rmtree(str(folder), ignore_errors=True)
        # An interrupted pip leaves torch renamed to ~orch.
        renamed = "~" + name.replace("-", "_")[1:]
        for stashed in [*site.glob(renamed), *site.glob(renamed + "-*.dist-info")]:
            shutil.rmtree(str(stashed))
    # An empty folder would still import, as a namespace package.
    for parent in sorted(emptied - {Path()}, reverse=True):
        with contextlib.suppress(OSError):
            if os.listdir(str(site / parent)) == ["__pycache__"]:
                shutil.rmtree(str(site / parent / "__pycache__"))
            (site / parent).rmdir()
    return outside


def _delete(site: Path, name: str) -> bool:
    """Delete a file of the candidate, but never through a link, which leads to files in use."""
    path = site
    for part in name.split("/"):
        path = path / part
        if path.is_symlink() or path.is_file():
            path.unlink()
            return True
    return False


def _restore_shared_files(live_site: Path, site: Path, kept: Iterable[str]) -> None:
    """Put back what a package that stays shared with an uninstalled one, such as an __init__.py."""
    folders = installed.metadata_folders(site)
    for name in kept:
        for each in installed.faulty_files(folders[name][0]):
            if not (_is_outside(each) or (site / each).exists()) and (live_site / each).exists():
                (site / each).parent.mkdir(parents=True, exist_ok=True)
                candidate.link_or_copy(str(live_site / each), str(site / each))


def _is_outside(name: str) -> bool:
    return name.startswith("/") or ".." in name.split("/")


def _files_outside(folder: Path) -> Set[str]:
    """Return a package's files that are in the venv but not in site-packages, from the venv."""
    parts = (name.partition("../../../") for name, _ in installed.recorded_files(folder))
    return {rest for before, up, rest in parts if up and not (before or _is_outside(rest))}
