"""`jetfleet logs`"""

from __future__ import annotations

import argparse
from pathlib import Path

from jetfleet.cli.job_session import JobSession
from jetfleet.engine.runner import HostRunner
from jetfleet.errors import InputError
from jetfleet.fleet.launch import save
from jetfleet.fleet.launch.follow import Follower
from jetfleet.fleet.launch.job import Job
from jetfleet.report.jobs import failure_of
from jetfleet.report.text import Span


def run(args: argparse.Namespace) -> int:
    folder = Path(args.save_dir).expanduser() if args.save_dir else None
    if folder and args.timestamps and not args.follow:
        hint = f"To keep the times: jetfleet logs {args.name} --timestamps > FILE"
        raise InputError("--save-dir writes the logs as they are, without timestamps", hint=hint)
    with JobSession(args) as session:

        def work(runner: HostRunner, job: Job) -> None:
            if folder:
                save.check_folder(folder, job)
            follower = Follower(runner, job, job.by_host, args.tail, timestamps=args.timestamps)
            if args.follow:
                session.view.expect_output()
                follower.follow(until=lambda: bool(session.stdout.broken) and not folder)
                session.fail_unless_done(job)
            elif not folder:
                session.view.expect_output()
                follower.show()
                session.say(failure_of(job))
            if folder:
                save.save(runner, job, folder)
                session.say([[Span("Saved in "), Span(str(folder), "bold")]])

        session.with_job(work)
        if session.job:
            session.say_state(session.job)
        return session.conclude()
