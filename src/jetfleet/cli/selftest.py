"""`jetfleet selftest`"""

from __future__ import annotations

import argparse
import contextlib
import io
import json
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from jetfleet.cli import parse
from jetfleet.cli.failures import print_document, print_text
from jetfleet.errors import ExitCode
from jetfleet.paths import bundled_dir
from jetfleet.report.selftest import SelfTest, Step

# The job's folder on the nodes is named after it, so none of the user's is replaced.
_FOLDER = "jetfleet-selftest"


def run(args: argparse.Namespace) -> int:
    variables = _step(args, "inventory").document
    boards = _step(args, "facts")
    result = SelfTest(variables, boards.document, [boards])
    for step in _steps(args) if boards.passed else ():
        result.steps.append(step)
        if not step.passed:
            break
    if args.json:
        print_document(result.exit_code, result.fields())
    else:
        print_text(result.markdown(), result.exit_code)
    return result.exit_code


def _steps(args: argparse.Namespace) -> Iterator[Step]:
    yield _step(args, "apply")
    yield replace(_step(args, "apply"), title="apply again", must_change_nothing=True)
    yield _step(args, "verify")
    with tempfile.TemporaryDirectory() as parent:
        folder = Path(parent, _FOLDER)
        folder.mkdir()
        shutil.copy2(bundled_dir() / "examples/train.py", folder)
        yield _step(args, "run", ["--torch", "--push", str(folder)], ["train.py"])


def _step(
    args: argparse.Namespace, command: str, options: Sequence[str] = (), words: Sequence[str] = ()
) -> Step:
    """Run another command with this one's options. It shows its progress on stderr."""
    own = parse([command, args.inventory, *options], list(words))
    vars(own).update(vars(args), command=command, run=own.run, words=own.words, json=True)
    started = time.monotonic()
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exit_code = int(own.run(own))
    if exit_code == ExitCode.INTERRUPTED:
        raise KeyboardInterrupt
    return Step(command, exit_code, time.monotonic() - started, json.loads(printed.getvalue()))
