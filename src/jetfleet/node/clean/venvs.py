"""Finds the venvs that a project is done with, and removes them."""

import contextlib
import glob
import os
import re
from pathlib import Path
from typing import Iterator, List, Set

from jetfleet.node import files
from jetfleet.node.clean.removal import Remover, pruning, tree
from jetfleet.node.containers.container import PTH_FILE
from jetfleet.node.lib.pythons import Pythons
from jetfleet.node.model import Change, Plan, Result, task
from jetfleet.node.python import candidate, installed, login, receipt
from jetfleet.node.python import venv as venvs
from jetfleet.node.python.env import PythonSpec
from jetfleet.node.pytorch.libraries import SITE_FILES
from jetfleet.node.runtime import Node

_LIBRARIES = "lib/jetfleet"
_SITES = "lib/python*/site-packages"
_SECONDS_TO_CREATE = 30
# What `python -m venv`, Python itself and jetfleet put in a venv, beside its packages and
# SITE_FILES. The last line is what an interrupted apply leaves.
_NOT_THE_USERS = re.compile(
    r"pyvenv\.cfg|\.gitignore|lib64|bin/(python[\d.]*|[Aa]ctivate(\.\w+)?)|jetfleet\.json"
    r"|lib/jetfleet/.*|.*/__pycache__/.*|.*/jetfleet-\w+\.pth"
    r"|.*/(\.jetfleet-next/.*|\.jetfleet-pending\.json|jetfleet-\w+\.pth\.new)|.*\.jetfleet~(/.*)?"
)


@task
def find_pythons(node: Node, *, python: PythonSpec, inventory: str, everything: bool) -> Result:
    """Return the keys of the Pythons that can go, with their `venvs`, and those of `others`.

    Each venv has the first of the user's `own` files in it, if there is one. `shared_with` are
    the other inventories that use this one's Python.
    """
    key, known = login.key_for(python), login.known().by_key
    old = [each for each in sorted(known) if each != key and not known[each].inventories]
    if everything:
        old = sorted(
            {key, *(each for each in known if set(known[each].inventories) <= {inventory})}
        )
    folders = [Path(each).parent for each in old if "/" in each]
    on_images = ("{}-{}".format(glob.escape(each.name), "[0-9a-f]" * 12) for each in folders)
    folders += [
        path
        for venv, pattern in zip(folders, on_images)
        for path in venv.parent.glob(pattern)
        if _is_for_image(path)
    ]
    users = set(known[key].inventories if key in known else ())
    return {
        "key": key,
        "old": old,
        "others": sorted(known.keys() - {key, *old}),
        "shared_with": sorted(users - {inventory, login.UNKNOWN_INVENTORY}),
        "venvs": {
            str(venv): next(_users_files(venv), "")
            for venv in folders
            if (venv / receipt.FILE).exists()
        },
    }


@task
def remove_candidates(node: Node, *, folder: Path) -> Plan:
    """Finish or remove what an interrupted change left in a venv, such as its wheels."""
    remover, venv = Remover(node), folder
    what = "what an interrupted apply left in {}".format(venv)
    for change in remover.remove(what, {each.folder.parent for each in candidate.leftovers(venv)}):
        yield Change(change.summary, lambda: candidate.remove_all(venv), once=True)
    return remover.result


@task
def remove_venv(node: Node, *, venv: Path) -> Plan:
    """Remove a venv that has nothing of the user's."""
    remover = Remover(node)
    # The receipt goes last, so that the next run still knows the folder if this one is cut off.
    last = (receipt.FILE, "pyvenv.cfg")
    paths = sorted(venv.glob("*"), key=lambda path: path.name in last)
    if not any(_users_files(venv)):
        yield from remover.remove("the venv {}".format(venv), paths)
    yield pruning(venv, *[venv.parent] * (venv.parent.name == ".venvs"))
    return remover.result


@task
def release_venv(node: Node, *, venv: Path) -> Plan:
    """Take jetfleet's libraries and settings out of a venv that stays."""
    remover = Remover(node)
    paths = [site / name for site in venv.glob(_SITES) for name in SITE_FILES]
    paths += [*venv.glob(_SITES + "/__pycache__/jetfleet_libuv.*"), venv / _LIBRARIES]
    yield from remover.remove("the libraries in {}".format(venv), paths)
    before = files.read(venv / "pip.conf") or ""
    yield from remover.rewrite(venv / "pip.conf", before, venvs.unguarded(venv, before))
    yield from remover.without_block(venv / venvs.CONSTRAINTS)
    return remover.result


@task
def forget_pythons(node: Node, *, keys: List[str]) -> Iterator[Change]:
    """Take Pythons off the list. Login shells get another project's if theirs is among them."""
    known = login.known()
    left = {key: python for key, python in known.by_key.items() if key not in keys}
    if left != known.by_key:
        of_logins = known.login if known.login in left else min(left, default="")
        yield from login.store(node, Pythons(left, of_logins))


def _is_for_image(venv: Path) -> bool:
    return any(venv.glob(_SITES + "/" + PTH_FILE))


def _edited_activate_scripts(venv: Path) -> Iterator[str]:
    """Yield those that were written well after the venv was made, as to add an export."""
    with contextlib.suppress(OSError):
        made = (venv / "pyvenv.cfg").stat().st_mtime
        for script in sorted(venv.glob("bin/activate*")):
            if script.stat().st_mtime > made + _SECONDS_TO_CREATE:
                yield "bin/" + script.name


def _users_files(venv: Path) -> Iterator[str]:
    if venvs.is_isolated(venv) and not _is_for_image(venv):
        yield "pyvenv.cfg"  # jetfleet makes no such venv.
    yield from _edited_activate_scripts(venv)
    ours: Set[str] = set()
    received = receipt.read(venv)
    for site in venv.glob(_SITES):
        ours.update(str(site / name) for name in SITE_FILES)
        obsolete = (receipt.read_pending(site) or {}).get("obsolete", ())
        ours.update(str(venv / name) for name in obsolete)
        for name, (folder, *_) in installed.metadata_folders(site).items():
            record = installed.fingerprint(files.read(folder / "RECORD") or "")
            if received.get(name, {}).get("record") == record:
                listed = installed.recorded_files(folder)
                ours.update(os.path.normpath(str(site / path)) for path, _ in listed)
    if not venvs.unguarded(venv, files.read(venv / "pip.conf") or ""):
        ours.add(str(venv / "pip.conf"))
    constraints = files.read(venv / venvs.CONSTRAINTS) or ""
    if not files.with_block(constraints, "", path=venvs.CONSTRAINTS):
        ours.add(str(venv / venvs.CONSTRAINTS))
    for path in tree(venv.resolve()):
        name = str(path.relative_to(venv.resolve()))
        if str(venv / name) not in ours and not _NOT_THE_USERS.fullmatch(name):
            yield name
