"""`jetfleet stacks`"""

from __future__ import annotations

import argparse

from jetfleet.cli.job_session import JobSession
from jetfleet.errors import InputError
from jetfleet.fleet.launch.job import State
from jetfleet.fleet.launch.stacks import fold_ranks, read_processes
from jetfleet.report.jobs import state_lines
from jetfleet.report.stacks import group_lines, process_lines, stacks_document
from jetfleet.report.text import Span


def run(args: argparse.Namespace) -> int:
    with JobSession(args) as session:
        processes = session.with_job(read_processes) or []
        job, has_stacks = session.job, any(each.threads for each in processes)
        is_complete = not session.interrupted and not session.recap.exit_code
        if job and job.state is not State.RUNNING and is_complete and not has_stacks:
            hint = f"`jetfleet logs {args.name}` shows how it ended."
            raise InputError(f"{args.name} is not running, and no stacks were saved", hint=hint)
        groups = fold_ranks(processes)
        if job:
            is_saved = has_stacks and job.state is not State.RUNNING
            note = [[Span("These stacks were saved when it stalled.")]] if is_saved else []
            session.say([*state_lines(job), *note, []])
        session.write(process_lines(processes) if args.all else group_lines(groups))
        return session.conclude(**stacks_document(groups, processes))
