"""What the tasks that run a user's command share: when to run, and what to register."""

import json
import os
import re
import shlex
import time
from pathlib import Path
from typing import Any, List, Optional, Union

from jetfleet.node.agent.wire import MAX_MESSAGE
from jetfleet.node.lib.process import Completed
from jetfleet.node.model import Change, MissingError, Plan, Result, TaskError
from jetfleet.node.runtime import Node, describe_end, shell_line
from jetfleet.node.values import TextValue

_MAX_RESULT_BYTES = MAX_MESSAGE - (4 << 20)
_END_LENGTH = 64 << 10


class Words(TextValue):
    """Arguments, quoted as in a shell."""

    def __init__(self, value: Any) -> None:
        super().__init__(value)
        try:
            # A backslash at the end of a line continues it, as in a shell.
            self.words = shlex.split(re.sub(r"(?<=\s)\\\n", "", self.text))
        except ValueError as error:
            raise ValueError("cannot split it into words: {}".format(str(error).lower())) from None


def run_once(
    node: Node,
    argv: List[str],
    written: Union[str, List[str]],
    *,
    chdir: Optional[Path] = None,
    creates: Optional[Path] = None,
    removes: Optional[Path] = None,
    stdin: Optional[str] = None,
    warn: Optional[bool] = None,
    verbatim: bool = False,
) -> Plan:
    """Run `argv` unless `creates` or `removes` shows that it has run. `written` is for display.

    `verbatim` output keeps its last line end.
    """
    line = written if isinstance(written, str) else shell_line(written)
    if not line.strip():
        raise TaskError("there is no command to run")
    if warn is not None:
        node.warn("`warn` has no effect, and current Ansible refuses it; remove it")
    result: Result = {"cmd": written, "start": None, "end": None, "delta": None}
    reason = _reason_to_skip(chdir, creates, removes)
    if reason:
        return {**result, **_output(0, "skipped, since " + reason), "msg": "Did not run: " + reason}
    if chdir and not chdir.is_dir():
        raise MissingError("the folder {} (`chdir`) does not exist".format(chdir))
    ran: List[Completed] = []
    node.use_login_locale()

    def run() -> None:
        data = None if stdin is None else (stdin + "\n").encode("utf-8", "surrogateescape")
        started = time.time()
        try:
            ran.append(node.run(argv, check=False, cwd=chdir, stdin=data))
        except MissingError as error:
            error.result = {**result, **_output(2)}
            raise
        except OSError as error:
            raise TaskError(
                "{} cannot be started: {}".format(argv[0], error.strerror),
                result={**result, **_output(error.errno or 1)},
            ) from None
        result.update(_times(started, time.time()))

    by_hand = shell_line(argv)
    yield Change(
        "run " + _first_line(line),
        run,
        once=True,
        unpredictable=not (creates or removes),
        by_hand="(cd {} && {})".format(shell_line([chdir]), by_hand) if chdir else by_hand,
    )
    if not ran:
        return {**result, **_output(0), "msg": "Would have run, but this is a dry run"}
    # Raised only now, so that a failed command still counts as a change, as in Ansible.
    (completed,) = ran
    result.update(output_of(completed, verbatim=verbatim))
    if completed.rc != 0:
        raise TaskError(
            "`{}` {}".format(_first_line(line), describe_end(completed)),
            evidence=completed.last_lines,
            result=result,
        )
    return {**result, "msg": ""}


def output_of(completed: Completed, *, verbatim: bool = False) -> Result:
    """Return `rc` and both streams, as they are registered.

    Of output that is too large to send only the end is returned, and `output_truncated` is set.
    """
    streams = {"stdout": completed.stdout, "stderr": completed.stderr}
    # In JSON each stream is there twice, the second time as a list of lines.
    size = sum(2 * len(json.dumps(text)) + text.count("\n") for text in streams.values())
    is_truncated = completed.truncated or size > _MAX_RESULT_BYTES
    if is_truncated:
        streams = {name: _end_of(text) for name, text in streams.items()}
    return {
        **_output(completed.rc, **streams),
        **(streams if verbatim else {}),
        **({"output_truncated": True} if is_truncated else {}),
    }


def _end_of(text: str) -> str:
    if len(text) <= _END_LENGTH:
        return text
    return "[earlier output left out]\n" + text[-_END_LENGTH:].partition("\n")[2]


def _reason_to_skip(
    chdir: Optional[Path], creates: Optional[Path], removes: Optional[Path]
) -> Optional[str]:
    if creates and _exists(creates, chdir):
        return "{} exists".format(creates)
    if removes and not _exists(removes, chdir):
        return "{} does not exist".format(removes)
    return None


def _exists(pattern: Path, folder: Optional[Path]) -> bool:
    if os.path.lexists(os.path.join(folder or "", pattern)):
        return True
    import glob

    return any(glob.iglob(os.path.join(glob.escape(str(folder or "")), pattern)))


def streams_of(stdout: str, stderr: str) -> Result:
    """Return both streams as they are registered: as text, and as lists of lines."""
    texts = {"stdout": stdout, "stderr": stderr}
    return {**texts, **{name + "_lines": text.splitlines() for name, text in texts.items()}}


def _output(rc: int, stdout: str = "", stderr: str = "") -> Result:
    return {"rc": rc, **streams_of(stdout.rstrip("\r\n"), stderr.rstrip("\r\n"))}


def _times(start: float, end: float) -> Result:
    from datetime import datetime

    began, ended = datetime.fromtimestamp(start), datetime.fromtimestamp(end)
    return {"start": str(began), "end": str(ended), "delta": str(ended - began)}


def _first_line(line: str) -> str:
    """Return the first line whole. The controller cuts it, once it has masked the secrets."""
    first = line.strip().partition("\n")[0]
    return first if first == line.strip() else first + " ..."
