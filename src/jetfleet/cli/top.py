"""`jetfleet top`"""

from __future__ import annotations

import argparse
import contextlib
import math
import os
import sys

from jetfleet.cli.failures import print_document
from jetfleet.cli.session import Session
from jetfleet.engine.runner import HostRunner
from jetfleet.errors import ExitCode, InputError
from jetfleet.events import HostFinished, exit_code_for
from jetfleet.fleet.top.monitor import keep_sampling, sample_once
from jetfleet.fleet.top.sample import Reading
from jetfleet.report.command_output import failure_lines
from jetfleet.report.dashboard import Dashboard
from jetfleet.report.prompt import TerminalPrompter
from jetfleet.report.samples import SampleFile, reading_document
from jetfleet.report.screen import is_terminal
from jetfleet.report.top import ScrollingTables, TopView

_STDOUT = "-"


def run(args: argparse.Namespace) -> int:
    if args.json and args.csv == _STDOUT:
        raise InputError("--json and `--csv -` cannot share stdout", hint="Name a file for --csv.")
    with Session(args) as session:
        last = _watch(session, args)
        ends = [HostFinished(r.host, "top", r.status, problem=r.problem) for r in last]
        session.stderr.write(failure_lines(ends))
        exit_code = exit_code_for({reading.status for reading in last})
        exit_code = ExitCode.INTERRUPTED if session.interrupted else exit_code
        if args.json:
            print_document(exit_code, {"hosts": {r.host: reading_document(r) for r in last}})
        return exit_code


def _watch(session: Session, args: argparse.Namespace) -> list[Reading]:
    """Show the samples until the user quits, and return each node's last reading."""
    is_once, has_table = args.once or args.json, args.csv != _STDOUT
    fleet = session.open_run()
    session.show_warnings()
    # A single sample does not go stale while a slow node is waited for.
    view = TopView(fleet.nodes, math.inf if is_once else args.interval)
    is_live = has_table and not is_once
    dashboard = Dashboard(sys.stdout, view) if is_live and is_terminal(sys.stdout) else None
    tables = ScrollingTables(sys.stdout, view) if is_live and not dashboard else None
    screens = [dashboard] if dashboard else []
    fleet.prompter = prompter = TerminalPrompter(screens)
    runner = HostRunner(fleet)
    with contextlib.ExitStack() as stack:
        path = args.csv if has_table else None
        recording = stack.enter_context(SampleFile(path)) if args.csv is not None else None
        for ending in (
            *(each.close for each in screens),
            prompter.close,
            fleet.pool.interrupted.set,
        ):
            stack.callback(ending)
        try:
            for readings in (
                [sample_once(runner)] if is_once else keep_sampling(runner, args.interval)
            ):
                view.add(readings)
                if recording:
                    recording.write(readings)
                if tables:
                    tables.refresh()
                if dashboard and not dashboard.refresh():
                    break
        except KeyboardInterrupt:
            session.interrupted = True
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if has_table:
        session.write(view.summary())
    return view.latest
