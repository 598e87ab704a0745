"""Creates and repairs the venv, and configures its pip."""

import os
import re
import sys
from pathlib import Path
from typing import Any, Dict, Iterator, List, Optional

from jetfleet.node import files
from jetfleet.node.lib import disk
from jetfleet.node.model import Change, Plan, TaskError, task
from jetfleet.node.python import candidate, receipt
from jetfleet.node.python.env import PythonEnv
from jetfleet.node.runtime import Node

CONSTRAINTS = "constraints.txt"
_ISOLATED = re.compile(r"^include-system-site-packages *= *false", re.MULTILINE | re.IGNORECASE)


@task
def make_venv(node: Node, *, venv: Path) -> Plan:
    """Create or repair the venv. A new one also sees the system's packages, such as cv2."""
    refuse_foreign_folder(venv)
    yield from candidate.tidy(venv)
    exists = (venv / "pyvenv.cfg").exists()
    if exists and not (venv / receipt.FILE).exists():
        # The user's own venv may be for another Python, which a repair would replace.
        if not working_python(node, venv):
            raise TaskError(
                "the venv {} does not work, and jetfleet did not make it".format(venv),
                hint="Repair or delete it, or set `python_venv` to another folder.",
            )
    elif empty_file(venv) or not working_python(node, venv):
        verb = "repair" if exists else "create"
        yield Change("{} the venv {}".format(verb, venv), lambda: _create(node, venv))
    return {}


@task
def guard_venv(node: Node, *, venv: Path, constraints: List[str], protected: List[str]) -> Plan:
    """Make the venv's pip keep to `constraints`, and take none of `protected` from an index."""
    yield from files.block(node, venv / CONSTRAINTS, "\n".join(constraints))
    # A version pin is not enough: PyPI has a generic torch under the very same number.
    ours = {"constraint": [(venv / CONSTRAINTS).as_uri()], "no-binary": protected}
    yield from _pip_settings(node, venv / "pip.conf", ours)
    return {}


def unguarded(venv: Path, text: str) -> str:
    """Return the text of a pip.conf without what `guard_venv` added. Empty if that was all."""
    ours = (venv / CONSTRAINTS).as_uri()
    if ours not in text:
        return text
    for key, value, separator in (("constraint", ours, " "), ("no-binary", "torch", ",")):
        for line in re.findall(r"^ *{} = .*\n".format(key), text, re.MULTILINE):
            start, _, values = line.rstrip().partition(" = ")
            if value in values.split(separator):
                left = separator.join(each for each in values.split(separator) if each != value)
                text = text.replace(line, left and "{} = {}\n".format(start, left))
    return re.sub(r"(?m)^\[install\]\n\Z", "", text)


def refuse_foreign_folder(venv: Path) -> None:
    if not venv.is_absolute():
        raise TaskError(
            "`python_venv` is the relative path {}".format(venv), hint="Start it with / or ~/."
        )
    is_free = not os.path.lexists(str(venv)) or (venv.is_dir() and not os.listdir(str(venv)))
    if not is_free and not any((venv / name).is_file() for name in ("pyvenv.cfg", receipt.FILE)):
        raise TaskError(
            "{} exists and is not a venv".format(venv),
            hint="Move it away, or set `python_venv` to another folder.",
        )


def describe_python(node: Node, python: str) -> Dict[str, Any]:
    """Return what decides which wheels fit that Python, or nothing if it does not run."""
    if not os.access(python, os.X_OK):
        return {}
    try:
        return PythonEnv(node, python).call("describe_python", timeout=60, isolated=True)[0]
    except OSError:
        return {}


def working_python(node: Node, venv: Path) -> Optional[Dict[str, Any]]:
    """Describe the venv's Python. Return None if it is absent or broken, as after an upgrade."""
    python = describe_python(node, str(venv / "bin/python"))
    is_inside = python and os.path.realpath(python["prefix"]) == os.path.realpath(str(venv))
    return python if is_inside and site_packages(venv, python).is_dir() else None


def empty_file(venv: Path) -> Optional[str]:
    """Return a file of the venv itself that is missing, or empty as after a power cut."""
    return next((n for n in ("pyvenv.cfg", "bin/activate") if not files.read(venv / n)), None)


def is_isolated(venv: Path) -> bool:
    return bool(_ISOLATED.search(files.read(venv / "pyvenv.cfg") or ""))


def site_packages(venv: Path, python: Dict[str, Any]) -> Path:
    return venv / "lib/python{}/site-packages".format(python["markers"]["python_version"])


def _create(node: Node, venv: Path) -> None:
    # The receipt comes first, so that a half-created venv is recognised as ours.
    os.makedirs(str(venv), exist_ok=True)
    receipt.write(venv, receipt.read(venv))
    for stale in venv.glob("bin/python*"):
        if re.match(r"python[\d.]*$", stale.name):
            stale.unlink()
    options = [] if is_isolated(venv) else ["--system-site-packages"]
    # With --without-pip, this needs no python3-venv package.
    node.run([sys.executable, "-Im", "venv", "--without-pip", *options, venv])
    disk.flush_tree(venv)


def _pip_settings(node: Node, path: Path, ours: Dict[str, List[str]]) -> Iterator[Change]:
    """Add values to [install]. The user's own settings and comments stay."""
    import configparser

    before = after = files.read(path) or ""
    settings = configparser.RawConfigParser()
    try:
        settings.read_string(before, str(path))
    except configparser.Error as error:
        raise TaskError(
            "{} is not a valid pip configuration".format(path),
            hint="Correct it or delete it.",
            evidence="line {}".format(getattr(error, "lineno", "unknown")),
        ) from None
    for key, values in ours.items():
        separator = "," if key == "no-binary" else " "
        # [install] hides [global], so what the user has there is carried over.
        inherited = settings.get("global", key, fallback="")
        present = settings.get("install", key, fallback=inherited).replace(separator, " ").split()
        absent = [value for value in values if value not in present]
        if absent:
            after = _with_setting(after, key, separator.join(present + absent))
    if after != before:
        yield from files.content(node, path, after)


def _with_setting(text: str, key: str, value: str) -> str:
    """Return an INI file with `key` set in [install], and all comments and other lines kept."""
    lines = [line.rstrip("\n") + "\n" for line in files.split_lines(text)]
    if not any(line.strip().startswith("[install]") for line in lines):
        lines.append("[install]\n")
    edited: List[str] = []
    in_section, old_indent = False, None
    for number, line in enumerate(lines):
        words = line.strip()
        if not _is_setting(line):
            edited.append(line)
            continue
        # A line that is indented further continues the value before it.
        if old_indent is not None and _indent(line) > old_indent:
            continue
        old_indent = None
        in_section = words.startswith("[install]") if words.startswith("[") else in_section
        if in_section and re.match(re.escape(key) + r"\s*[=:]", words, re.IGNORECASE):
            old_indent = _indent(line)
            continue
        edited.append(line)
        if words.startswith("[install]"):
            following = next(filter(_is_setting, lines[number + 1 :]), "")
            edited.append("{}{} = {}\n".format(" " * _indent(following), key, value))
    return "".join(edited)


def _is_setting(line: str) -> bool:
    return line.strip()[:1] not in ("", "#", ";")


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
