"""Finds the error that ended a program in its output, and looks it up among the known ones."""

from __future__ import annotations

import re
from dataclasses import dataclass

from jetfleet.fleet.common.signatures import NO_DAEMON, SIGNATURES

UNKNOWN = "jetfleet knows no cause for this error beyond its own text."

_RANK_PREFIX = re.compile(r"(?m)^(?:\[rank ?\d+\]:? ?)+")
# Warnings of Python and of torch's C++ code, and the frames of a C++ stack.
_NOISE = re.compile(r"Warning: |^\[?W\d*[ :]|^ *(warnings\.)?warn\(|^frame #|^\s*$")
# A frame of a traceback, with the source lines that are indented below it.
_FRAME = re.compile(r'(?m)^( *)File ".*", line \d+.*\n(?:\1 +.*\n)*')
_TRACEBACK = "Traceback (most recent call last):"
# The line before a traceback that continues, or merely follows, the one above it.
_CONTINUES = ("The above exception was", "During handling of the above", "Exception ignored in")
# A launcher's own exception, which says only that its child failed.
_CHILD_FAILED = re.compile(r"[\w.]*(ChildFailedError|CalledProcessError)\b")
# Open MPI puts its messages between such lines, and the cause comes before pages of advice.
_MPI_RULE = "-" * 70
_PLAIN_LINES = 4
# With more lines than this below its last frame, the program went on after a traceback.
_MESSAGE_LINES = 30


@dataclass(frozen=True)
class Diagnosis:
    cause: str
    fix: str
    id: str = ""


def diagnose(error: str, earlier: str = "") -> Diagnosis | None:
    """Return the first known failure in `error`, or in `earlier` output if that explains it."""
    # Source lines hold words such as `cuda` and `timeout`, whatever the error is.
    messages = _FRAME.sub("", _RANK_PREFIX.sub("", error))
    for signature in SIGNATURES:
        match = re.search(signature.pattern, error if signature.reads_source else messages)
        if not match and signature.symptom and re.search(signature.symptom, messages):
            match = re.search(signature.pattern, earlier)
        if match:
            cause, fix = (text.format(*match.groups()) for text in (signature.cause, signature.fix))
            return Diagnosis(cause, fix, signature.id)
    return None


def diagnose_failure(output: str, end: str) -> Diagnosis | None:
    """Return why a program failed. `end` says how, as "was killed by SIGKILL" does."""
    # SIGKILL leaves no time to print an error, so the output is about something else.
    return diagnose(end if "SIGKILL" in end else f"{fatal_error(output)}\n{end}", output)


def missing_daemon(output: str) -> str | None:
    """Return the program that mpirun failed to start on a peer. Its output does not say which."""
    found = re.search(NO_DAEMON, output)
    return found[1] if found else None


def fatal_error(output: str) -> str:
    """Return the last traceback with those that led to it, or else the last few lines.

    Warnings and handled errors are left out.
    """
    lines = _RANK_PREFIX.sub("", output).splitlines()
    return "\n".join(_last_error([line for line in lines if not _NOISE.search(line)]))


def _last_error(lines: list[str]) -> list[str]:
    starts = [number for number, line in enumerate(lines) if line.startswith(_TRACEBACK)]
    if starts:
        before, traceback = lines[: starts[-1]], lines[starts[-1] :]
        if any(map(_CHILD_FAILED.match, traceback)):
            return _last_error(before) + traceback
        if any(line.startswith(("  File ", _TRACEBACK)) for line in traceback[-_MESSAGE_LINES:]):
            is_chained = before and before[-1].startswith(_CONTINUES)
            return (_last_error(before[:-1]) if is_chained else []) + traceback
    return lines if any(_MPI_RULE in line for line in lines) else lines[-_PLAIN_LINES:]
