"""Edits the lines of one swap file in fstab's text, and keeps every other byte."""

import os
import re
from typing import Iterator, List, Optional

from jetfleet.node import files
from jetfleet.node.runtime import shell_line
from jetfleet.node.system.changes import appended

PATH = "/etc/fstab"

# With nofail, the node boots even when the file or its disk is gone.
_OPTIONS = "sw,nofail"


def read() -> str:
    return files.read(PATH) or ""


def rows(text: str) -> Iterator[List[str]]:
    """Return the fields of each entry. /proc/swaps and /proc/mounts have the same form."""
    return filter(None, map(_fields, files.split_lines(text)))


def escaped(field: str) -> str:
    return re.sub(r"[ \t\n\\]", lambda found: "\\{:03o}".format(ord(found[0])), field)


def options_of(text: str, path: str) -> Optional[List[str]]:
    """Return the options of the swap file's entry, or None if it has none."""
    entries = [fields for fields in rows(text) if _is_entry(fields, path)]
    return ",".join(entries[0][3:4]).split(",") if entries else None


def has_our_entry(text: str, path: str) -> bool:
    """Return whether the swap file's line is as jetfleet writes it. A user's line is kept as is."""
    return _line(path, _OPTIONS) in files.split_lines(text)


def with_entry(text: str, path: str, *, nofail: bool = False) -> str:
    """Return fstab with exactly one line that turns the file on. A fitting line is kept."""
    lines = list(files.split_lines(text))
    places = [place for place, line in enumerate(lines) if _is_entry(_fields(line), path)]
    if not places:
        return appended(text, _line(path, _OPTIONS).rstrip())
    working = [place for place in places if _works(_fields(lines[place]), nofail)]
    kept = (working or places)[0]
    if not working:
        fields = _fields(lines[kept])
        options = fields[3].split(",") if fields[2:3] == ["swap"] and fields[3:] else ["sw"]
        options = [option for option in options if option not in ("noauto", "nofail", "")]
        lines[kept] = _line(path, ",".join([*options, "nofail"]))
    return "".join(line for place, line in enumerate(lines) if place == kept or place not in places)


def without_entry(text: str, path: str) -> str:
    return "".join(line for line in files.split_lines(text) if not _is_entry(_fields(line), path))


def by_hand(before: str, after: str, path: str) -> str:
    """Return a shell line with the same effect as the edit."""
    old, new = (
        [line.rstrip("\n") for line in files.split_lines(text) if _is_entry(_fields(line), path)]
        for text in (before, after)
    )
    patterns = [re.sub(r"([\\.*\[^$|])", r"\\\1", line) for line in sorted(set(old))]
    commands = [shell_line(["sed", "-i", r"\|^{}$|d".format(each), PATH]) for each in patterns]
    if new:
        gap = [""] if before and not before.endswith("\n") else []
        commands.append("{} >> {}".format(shell_line(["printf", r"%s\n", *gap, *new]), PATH))
    return " && ".join(commands)


def _fields(line: str) -> List[str]:
    words = re.findall(r"[^ \t\r\n]+", line)
    if words and words[0].startswith("#"):
        return []
    return [re.sub(r"\\([01][0-7]{2})", lambda code: chr(int(code[1], 8)), word) for word in words]


def _line(path: str, options: str) -> str:
    return "{} none swap {} 0 0\n".format(escaped(path), options)


def _is_entry(fields: List[str], path: str) -> bool:
    """Return whether a line, even a broken one, is for the swap file and mounts nothing."""
    if not fields or not fields[0].startswith("/") or "\0" in fields[0]:
        return False
    mounts = len(fields) > 2 and fields[1].startswith("/") and fields[2] != "swap"
    return not mounts and os.path.realpath(fields[0]) == path


def _works(fields: List[str], nofail: bool) -> bool:
    if len(fields) < 4 or fields[2] != "swap" or not all(map(str.isdigit, fields[4:6])):
        return False
    options = fields[3].split(",")
    return "noauto" not in options and ("nofail" in options or not nofail)
