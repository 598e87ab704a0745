"""Changes that a system program makes, or that rewrite one of the system's own files."""

import os
import re
from typing import Any, Callable, Iterable, Iterator, Mapping, Optional, Sequence

from jetfleet.node import files
from jetfleet.node.lib.process import Completed
from jetfleet.node.model import NEEDS_ROOT, Change, Diff, MissingError, TaskError
from jetfleet.node.runtime import Node, Word, describe_end, shell_line

ROOT_HINT = "If this needs root, add `become: true` to the task or the play."
# For programs whose messages are read.
ENGLISH = {"LC_ALL": "C.UTF-8", "LANGUAGE": ""}


def running(
    node: Node,
    summary: str,
    argv: Sequence[Word],
    *,
    stdin: Optional[str] = None,
    env: Optional[Mapping[str, str]] = None,
    hint: str = "",
    once: bool = False,
    interruptible: bool = False,
) -> Change:
    """Return a change that runs one command. `stdin` is shown in the administrator's line."""
    data = None if stdin is None else stdin.encode("utf-8", "surrogateescape")

    def apply() -> Completed:
        return checked(node, summary, argv, hint, stdin=data, env=env, interruptible=interruptible)

    feed = "" if stdin is None else _printing(stdin) + " | "
    return Change(summary, apply, once=once, by_hand=feed + shell_line(argv))


def checked(
    node: Node, summary: str, argv: Sequence[Word], hint: str = "", **options: Any
) -> Completed:
    """Like `Node.run`, with an error that says that the command could not do `summary`."""
    completed = node.run(argv, check=False, **options)
    if completed.rc != 0:
        raise failure(summary, completed, hint)
    return completed


def require_program(node: Node, program: str, package: str) -> None:
    if not node.which(program):
        hint = "Install the package {} first.".format(package)
        raise MissingError(program + ": command not found", hint=hint)


def apply_all(changes: Iterable[Change]) -> None:
    """Apply several changes, as the parts of one change's `apply`."""
    for change in changes:
        change.apply()


def failure(summary: str, completed: Completed, hint: str = "") -> TaskError:
    """Return the error for a command that could not do `summary`, quoting its first words."""
    lines = completed.last_lines.splitlines() or ["the command " + describe_end(completed)]
    return TaskError(
        "could not {}: {}".format(summary, lines[0]),
        hint=hint if os.geteuid() == 0 else " ".join(filter(None, (hint, ROOT_HINT))),
        evidence="\n".join(lines[1:]),
        result={"rc": completed.rc},
        code=NEEDS_ROOT if os.geteuid() else "",
    )


def system_file(
    node: Node,
    path: Word,
    text: str,
    *,
    mode: files.ModeLike = None,
    owner: Optional[str] = None,
    group: Optional[str] = None,
) -> Iterator[Change]:
    """Like `files.content`, with a line for an administrator. A new file is readable by all."""
    before = files.read(path)
    if before is None and mode is None:
        mode = 0o644
    wanted = files.Attributes(mode, owner, group)
    for change in files.content(node, path, text, **wanted._asdict()):
        if before and before.endswith("\n") and text.startswith(before):
            line = "{} | tee -a {}".format(_printing(text[len(before) :]), shell_line([path]))
        else:
            line = "{} | tee {}".format(_printing(text), shell_line([path]))
        change.by_hand = change.by_hand or " && ".join([line, *wanted.by_hand(path)])
        yield change


def appended(document: str, line: str) -> str:
    """Return the text with a line appended. A last line without a line end gets one first."""
    return document + ("\n" if document and not document.endswith("\n") else "") + line + "\n"


def without_credentials(text: str) -> str:
    """Return `https://user:token@host` without its login, for display."""
    return re.sub(r"(?<=://)[^/\s]+@", "****@", text)


def masked(change: Change, mask: Callable[[str], str] = without_credentials) -> Change:
    """Hide secrets in a change's diff, and drop a line for an administrator that would show one."""
    if mask(change.by_hand) != change.by_hand:
        change.by_hand = ""
    if change.diff:
        change.diff = Diff(*map(mask, change.diff))
    return change


def _printing(text: str) -> str:
    lines = [line.rstrip("\n") for line in files.split_lines(text)]
    return shell_line(["printf", r"%s\n", *lines]) if lines else "true"
