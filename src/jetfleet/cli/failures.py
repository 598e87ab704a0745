"""The one place where an exception becomes a message and an exit code."""

from __future__ import annotations

import io
import json
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any

from jetfleet.errors import ExitCode, JetfleetError, Problem
from jetfleet.masking import SECRETS

JSON_SCHEMA = 1


def guarded(command: Callable[[], int], *, as_json: bool) -> int:
    SECRETS.clear()
    sys.excepthook = _print_crash
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) is None:
            # It was closed, as by `>&-`.
            setattr(sys, name, open(os.devnull, "w", errors="replace"))  # noqa: SIM115
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return command()
    except JetfleetError as error:
        return _report(error.problems, error.exit_code, as_json)
    except KeyboardInterrupt:
        return _report([Problem("interrupted")], ExitCode.INTERRUPTED, as_json)


def document_text(exit_code: int, fields: dict[str, Any]) -> str:
    document = {"schema": JSON_SCHEMA, "ok": exit_code == ExitCode.OK, **fields}
    return json.dumps(SECRETS.mask_document(document), indent=2)


def print_document(exit_code: int, fields: dict[str, Any]) -> None:
    print_text(document_text(exit_code, fields), exit_code)


def print_text(text: str, exit_code: int = ExitCode.OK) -> None:
    """Print to stdout. A closed pipe is ignored, and any other error fails a successful command."""
    try:
        print(text, flush=True)
    except OSError as error:
        from jetfleet.report.screen import discard_output

        discard_output(sys.stdout, error)
        if exit_code == ExitCode.OK and not isinstance(error, BrokenPipeError):
            raise SystemExit(ExitCode.FAILED) from None


def _print_crash(_kind: object, error: BaseException, _traceback: object) -> None:
    """Print the traceback of a bug, whose message may quote a secret."""
    import traceback

    sys.stderr.write(SECRETS.mask_output("".join(traceback.format_exception(error))))


def _report(problems: Sequence[Problem], exit_code: ExitCode, as_json: bool) -> int:
    from jetfleet.report.problems import error_lines
    from jetfleet.report.recap import problem_document
    from jetfleet.report.screen import open_screen

    open_screen(sys.stderr).write(line for problem in problems for line in error_lines(problem))
    if as_json:
        print_document(exit_code, {"errors": [problem_document(each) for each in problems]})
    return exit_code
