"""Splits the command that `run` and `exec` are given into its variables and its arguments."""

import re
from typing import List, Sequence, Tuple

# What the environment of every such command has.
VARIABLES = {
    # Python holds its output back when that is not a terminal.
    "PYTHONUNBUFFERED": "1",
    # A first-level `bash -c` under sshd reads ~/.bashrc, as the login shell has done already.
    "SHLVL": "1",
}

_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=", re.ASCII)


def split_assignments(words: Sequence[str]) -> Tuple[List[str], List[str]]:
    """Return the leading `NAME=value` words of an argument list, and the words after them."""
    start = 1 if len(words) > 1 and words[0] == "env" and _ASSIGNMENT.match(words[1]) else 0
    end = start
    while end < len(words) and _ASSIGNMENT.match(words[end]):
        end += 1
    return list(words[start:end]), list(words[end:])


def with_assignments(assignments: Sequence[str], argv: Sequence[str]) -> List[str]:
    """Return the argument list that runs `argv` with those variables set."""
    return ["env", *assignments, *argv] if assignments else list(argv)
