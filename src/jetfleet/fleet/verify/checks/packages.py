"""Checks a node's Python packages for damage, and against the project's requirements and lock."""

from __future__ import annotations

from collections.abc import Iterator

from jetfleet.errors import JetfleetError
from jetfleet.fleet.python.board import BoardPackage, board_builds
from jetfleet.fleet.python.installed import InstalledPython
from jetfleet.fleet.python.lockfile import Environment, Lock
from jetfleet.fleet.python.origin import Kind
from jetfleet.fleet.python.requirements import Requirements
from jetfleet.fleet.python.target import Target
from jetfleet.fleet.python.venv import Contents
from jetfleet.fleet.pytorch.options import Method
from jetfleet.fleet.pytorch.requirements import install_by_hand
from jetfleet.fleet.verify.observed import NodeSurvey, Part
from jetfleet.fleet.verify.verdicts import Verdicts, applying, failed, first_of
from jetfleet.project.textfile import shown

_SHOWN = 8
_NO_BOARD = dict.fromkeys(["l4t", "jetpack", "compute_capability"])


def damage(node: NodeSurvey) -> Verdicts:
    if damaged := node["python"].get("damaged"):
        yield failed(
            "files of its venv are missing, empty or cut short, as after a power cut",
            first_of([f"{name}: {path}" for name, path in damaged.items()], _SHOWN),
            applying("pytorch"),
        )


def packages(node: NodeSurvey) -> Verdicts:
    settings, found = node.settings.torch, node["python"]
    if not (node.lock or node.requirements.lines):
        return
    python = InstalledPython.parse(found)
    try:
        requirements = node.requirements.for_node(python.markers)
    except JetfleetError as error:
        yield failed(error.problem.message, str(error.problem.location), error.problem.hint)
        return
    is_managed = settings.method is not Method.EXISTING
    if is_managed and node.lock:
        yield from _against_lock(found, python, requirements, node.lock)
        return
    board = board_builds(found.get("board", {}), settings.board_packages)
    # People install into a Python of their own with --no-deps, to keep JetPack's cv2, say.
    is_complete = is_managed and not found.get("image")
    if unmet := python.unmet(requirements, board, with_dependencies=is_complete):
        yield failed(
            f"its Python does not have all of {settings.wanted_names}",
            first_of(unmet, _SHOWN),
            applying("pytorch") if is_managed else install_by_hand(python.path),
        )


def _against_lock(
    found: Part, python: InstalledPython, requirements: Requirements, lock: Lock
) -> Verdicts:
    platform = str(Target.parse({"python": found, "board": _NO_BOARD}))
    asked = requirements.describe(lock.path.parent)
    ours = [each for each in lock.environments if each.platform == platform]
    nothing = [f"it has nothing for {platform}"]
    if faults := min((each.outgrown_by(asked) for each in ours), key=len, default=nothing):
        fix = "jetfleet lock\n" + applying("pytorch")
        yield failed(f"{shown(lock.path)} is out of date", first_of(faults, _SHOWN), fix)
        return
    fitting = (each for each in ours if not each.outgrown_by(asked))
    if lines := min((list(_differences(found, python, each)) for each in fitting), key=len):
        cause = f"its packages differ from {shown(lock.path)}"
        yield failed(cause, first_of(lines, _SHOWN), applying("pytorch"))


def _differences(found: Part, python: InstalledPython, environment: Environment) -> Iterator[str]:
    # Only a venv has receipts, which tell two files of one version apart.
    receipts = found.get("receipts")
    for package in environment.packages:
        assert package.origin
        have, receipt = python.packages.get(package.name), (receipts or {}).get(package.name, {})
        locked = package.origin.commit or package.origin.sha256
        source = receipt.get("sha256" if package.origin.kind is Kind.WHEEL else "source")
        if not have:
            yield f"{package} is locked, and is not installed"
        elif source and locked in (None, source):
            continue
        elif package.version not in (None, have.version):
            yield f"{package} is locked, and {have.version} is installed"
        elif receipts is not None:
            yield f"{package} is locked, and another build of it is installed"
    for each in _dropped(found, python, environment):
        yield f"{each} is no longer locked, and is still installed"
    for name, build in board_builds(found.get("board", {}), list(BoardPackage)).items():
        if (version := environment.provided.get(name)) not in (None, str(build.version)):
            yield f"the lock is for the board's {name} {version}, and it has {build.version}"


def _dropped(found: Part, python: InstalledPython, environment: Environment) -> list[str]:
    """Return the packages that `apply` would uninstall."""
    receipts = found.get("receipts") or {}
    in_venv = {name: each for name, each in python.packages.items() if name in receipts}
    ours = {name: str(e.version) for name, e in in_venv.items() if receipts[name].get("sha256")}
    # What an image provides needs nothing in the venv on top of it.
    provided = () if found.get("image") else environment.provided
    needed = {"pip", *provided, *(each.name for each in environment.packages)}
    dropped = Contents(in_venv, ours).dropped(needed, python.markers)
    return [f"{name} {ours[name]}" for name in dropped]
