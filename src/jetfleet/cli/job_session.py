"""What `run`, `jobs`, `logs` and `stop` have in common."""

from __future__ import annotations

import argparse
import re
import shlex
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from jetfleet.cli.session import Session
from jetfleet.engine.runner import HostRunner
from jetfleet.errors import InputError
from jetfleet.events import HostFinished, Status
from jetfleet.fleet.launch.documents import job_document
from jetfleet.fleet.launch.find import job_named
from jetfleet.fleet.launch.job import Job, State
from jetfleet.node.launch.folder import JobName
from jetfleet.report.jobs import JobView, state_lines
from jetfleet.report.text import Line, Span
from jetfleet.report.usage import usage_lines

T = TypeVar("T")


class JobSession(Session):
    def __init__(self, args: argparse.Namespace) -> None:
        super().__init__(args)
        self.job: Job | None = None
        self.view = JobView(self.stdout, self.stderr)

    def with_runner(self, action: Callable[[HostRunner], T]) -> T | None:
        """Call `work` with a runner that can still stop the job after Ctrl-C."""
        runner = HostRunner(self.open_run(), cleans_up=True)

        def shown() -> T:
            try:
                return action(runner)
            finally:
                self.view.flush()

        return self.work(shown, self.view)

    def with_job(self, action: Callable[[HostRunner, Job], T]) -> T | None:
        """Find the job that the command names, and call `action` if a node has told of it."""
        name = self._args.name
        # `@` and the start of an id choose an earlier job of that name.
        job_name(re.sub(r"@[0-9a-f]{4,16}$", "", name))

        def found(runner: HostRunner) -> T | None:
            self.job = job_named(runner, name)
            return action(runner, self.job) if self.job else None

        return self.with_runner(found)

    def say(self, lines: Iterable[Line]) -> None:
        self.stdout.pin([])
        self.write(lines, self.stderr)

    def say_state(self, job: Job) -> None:
        """Show what the job has used, and how it stands."""
        self.say([*usage_lines(job), *state_lines(job)])

    def offer_commands(self, job: Job) -> None:
        limit = ["-l", self._args.limit] if self._args.limit else []
        where = shlex.join(
            [self._args.inventory, job.full_name if job.is_earlier else job.name, *limit]
        )
        commands = (f"jetfleet logs {where} --follow", f"jetfleet stop {where}")
        self.say([Span("  "), Span(command, "bold")] for command in commands)

    def fail_unless_done(self, job: Job) -> None:
        """Fail a command that waited for a job, if that was stopped or its end is unknown.

        An unknown end is accepted under `-l`, which may have left the node out.
        """
        if job.state is State.STOPPED:
            self.recap(HostFinished(next(iter(job.by_host)), job.name, Status.FAILED))
        elif job.state is State.UNKNOWN and not self._args.limit:
            self.recap(HostFinished(next(iter(job.by_host)), job.name, Status.UNREACHABLE))

    def conclude(self, **fields: Any) -> int:
        if self._args.command != "jobs":
            fields["job"] = job_document(self.job) if self.job else None
        return self.finish(lambda: {**fields, "node_errors": self.recap.errors()})


def job_name(text: str) -> str:
    try:
        return JobName(text).text
    except ValueError as error:
        raise InputError(str(error)) from None
