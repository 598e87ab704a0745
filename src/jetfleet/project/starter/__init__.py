"""Writes the project for `jetfleet init`: the templates in files/, with the user's boards."""

from __future__ import annotations

import ipaddress
import json
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from jetfleet.errors import InputError, Location
from jetfleet.node.jetson.requirement import JetPackRequirement
from jetfleet.node.lib.atomic import create_new
from jetfleet.paths import bundled_dir
from jetfleet.project import ranges

INVENTORY = "inventories/lab.yaml"

# Each host's variables, keyed by host name.
Hosts = dict[str, dict[str, str]]

_FILES = Path(__file__).with_name("files")
_EXAMPLE = "examples/train.py"
_OPTION = Location("--hosts")
_MAX_HOSTS = 1000
_NAME = re.compile(r"[A-Za-z0-9]([\w-]{0,61}[A-Za-z0-9])?(\.[\w-]{1,63})*", re.ASCII)
# What YAML reads back as the same text. jetfleet keeps a number's text, so 5.10 may stay bare.
_PLAIN = re.compile(r"(?!(y|n|yes|no|on|off|true|false|null)$)\w[\w.-]*", re.ASCII | re.IGNORECASE)


def parse_hosts(options: Sequence[str], prefix: str) -> Hosts:
    """Parse `--hosts`. Boards given by name keep it; those given by address get numbered names."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9-]{0,50}", prefix):
        message = "use a letter, and then letters, digits and hyphens"
        raise InputError(message, location=Location("--prefix"))
    words = [word for option in options for word in re.split(r"[\s,]+", option) if word]
    targets = [target for word in words for target in _expand(word)]
    if not 0 < len(targets) <= _MAX_HOSTS:
        hint = "For example: --hosts '192.168.1.[11:14]'"
        raise InputError(f"name 1 to {_MAX_HOSTS} boards", hint=hint, location=_OPTION)
    if twice := [host for (host, _), uses in Counter(targets).items() if uses > 1]:
        raise InputError(f"{twice[0]} is named twice", location=_OPTION)
    labels = Counter(host.split(".")[0].lower() for host, _ in targets)
    width = max(2, len(str(len(targets))))
    numbered = (f"{prefix}{number:0{width}}" for number in range(1, 2 * len(targets) + 1))
    free = (name for name in numbered if name.lower() not in labels)
    hosts: Hosts = {}
    for host, port in targets:
        label = host.split(".")[0]
        is_name = label[0].isalpha() and ":" not in host and labels[label.lower()] == 1
        name = label if is_name else next(free)
        hosts[name] = {"ansible_host": host, **({"ansible_port": port} if port else {})}
    return hosts


def texts(hosts: Hosts | None, user: str | None, jetpack: str | None) -> dict[str, str]:
    """Return the text of each file, keyed by its path in the project."""
    found = {
        str(path.relative_to(_FILES)): path.read_text("utf-8")
        for path in sorted(_FILES.rglob("*.*"))
        if "__pycache__" not in path.parts
    }
    if user is not None and not re.fullmatch(r"\w[\w.@-]*", user, re.ASCII):
        raise InputError(f"{user!r} is not a user name", location=Location("--user"))
    try:
        JetPackRequirement(jetpack or "6")
    except ValueError as error:
        raise InputError(str(error), location=Location("--jetpack")) from None
    text = found[INVENTORY]
    for name, value in (("ansible_user", user), ("jetpack_version", jetpack)):
        if value:
            text = _replaced(rf"(?<=^    {name}: ).*", _scalar(value), text)
    if hosts:
        text = _replaced(r"(?<=^  hosts:\n)(    .*\n)+", "".join(map(_line, hosts.items())), text)
    return found | {INVENTORY: text, _EXAMPLE: (bundled_dir() / _EXAMPLE).read_text("utf-8")}


def write(folder: Path, files: Mapping[str, str]) -> tuple[list[Path], list[Path]]:
    """Create the files. Return those that were written, and those that already existed."""
    if os.path.lexists(folder / INVENTORY):
        raise InputError(
            f"{folder / INVENTORY} exists already, and nothing was written",
            hint="Edit it, or name another folder: jetfleet init DIR",
        )
    kept = [folder / name for name in files if os.path.lexists(folder / name)]
    new = {folder / name: text for name, text in files.items() if folder / name not in kept}
    written: list[Path] = []
    try:
        for path, text in new.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            create_new(str(path), text.encode())
            written.append(path)
    except OSError as error:
        for created in written:
            created.unlink()
        cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise InputError(
            f"cannot write to {error.filename or folder}: {cause}",
            hint="Name another folder: jetfleet init DIR",
        ) from None
    return written, kept


def _expand(word: str) -> list[tuple[str, str]]:
    """Return the hosts and ports in `HOST`, `HOST:PORT` or `[IPV6]:PORT`, with ranges expanded."""
    with_port = None if _is_address(word) else re.fullmatch(r"(.+):([0-9]{1,5})", word)
    pattern, port = with_port.groups() if with_port else (word, "")
    if port and not 0 < int(port) < 65536:
        raise InputError(f"{port} is not a port number", location=_OPTION)
    bare = pattern.strip("[]")
    hosts = [bare] if _is_address(bare) else ranges.expand(pattern, _OPTION)
    for host in hosts:
        is_mistyped = re.fullmatch(r"[0-9.-]*", host)
        if not _is_address(host) and (is_mistyped or not _NAME.fullmatch(host)):
            hint = "A range is written as in '192.168.1.[11:14]', and the user goes in --user."
            message = f"{host!r} is neither an address nor a host name"
            raise InputError(message, hint=hint, location=_OPTION)
    return [(host, port and str(int(port))) for host in hosts]


def _is_address(text: str) -> bool:
    try:
        return bool(ipaddress.ip_address(text))
    except ValueError:
        return False


def _line(host: tuple[str, Mapping[str, str]]) -> str:
    variables = ", ".join(f"{name}: {_scalar(value)}" for name, value in host[1].items())
    return f"    {_scalar(host[0])}: {{{variables}}}\n"


def _scalar(text: str) -> str:
    return text if _PLAIN.fullmatch(text) else json.dumps(text)


def _replaced(pattern: str, replacement: str, text: str) -> str:
    return re.sub(pattern, lambda _: replacement, text, count=1, flags=re.MULTILINE)
