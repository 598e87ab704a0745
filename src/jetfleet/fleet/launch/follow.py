"""Brings a job's output from its nodes, line by line, and keeps its state up to date."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from jetfleet.engine.host import Host
from jetfleet.engine.runner import HostRunner
from jetfleet.errors import Problem
from jetfleet.events import HostFinished, Status, TaskFinished, TaskStarted, Warned
from jetfleet.fleet.common.command import BACKLOG_END, MAX_BACKLOG, OutputLines
from jetfleet.fleet.common.follow_log import follow_log
from jetfleet.fleet.launch.blame import FREE_SPACE, first_failure
from jetfleet.fleet.launch.investigate import investigate
from jetfleet.fleet.launch.job import Job, State
from jetfleet.fleet.launch.log import Log, Timestamps
from jetfleet.fleet.launch.stop import stop
from jetfleet.node.launch import policy
from jetfleet.node.launch.folder import AFTER_FAILURE, ON_REQUEST, JobName
from jetfleet.node.launch.resume import resume_job

# How long a lost node is tried again once there is nothing else to follow.
_PATIENCE_SECONDS = 20.0
# Ctrl-C has to wait until a piece has been shown, which takes long if its lines are short.
_SHOWN_PIECE_BYTES = 32 << 10


class Follower:
    """Shows the logs of the nodes `names`, from their last `tail` lines on."""

    def __init__(
        self,
        runner: HostRunner,
        job: Job,
        names: Iterable[str],
        tail: int | None = None,
        *,
        timestamps: bool = False,
    ) -> None:
        self._runner = runner
        self._job = job
        self._names = tuple(names)
        self._tail = tail
        self._timestamps = timestamps
        self._title = f"Follow {job.name}"
        self._logs: dict[str, Log] = {}
        self._lines: dict[str, OutputLines] = {}
        self._full: set[str] = set()
        self._running = set(self._names)
        self._away: set[str] = set()
        self._policy = job.description.policy
        self._resumes = False

    def show(self) -> None:
        with self._shown():
            self._catch_up(self._names)
            investigate(self._runner, self._job, self._names)

    def follow(self, until: Callable[[], bool]) -> None:
        """Show the output until `until` holds or the job ends, without changing the job."""
        with self._shown():
            self._follow(until)
            self._report_failure()

    def supervise(self, on_interrupt: Callable[[], None]) -> None:
        """Like `follow`, but Ctrl-C stops the job, and a node that has rebooted is resumed.

        The nodes end a failed job themselves. It is stopped from here too, for those that cannot
        hear their peers.
        """
        self._resumes = True
        with self._shown():
            try:
                self._follow(until=self._has_failed)
                if self._has_failed():
                    self._stop(AFTER_FAILURE)
            except KeyboardInterrupt:
                on_interrupt()
                self._stop(ON_REQUEST)
                raise
            finally:
                self._report_failure()

    @contextlib.contextmanager
    def _shown(self) -> Iterator[None]:
        self._runner.run.events.emit(TaskStarted(self._title, self._names))
        try:
            yield
        finally:
            for lines in self._lines.values():
                lines.finish()
            self._runner.run.events.emit(TaskFinished(self._title, self._names))

    def _stop(self, reason: str) -> None:
        names = [name for name in self._names if not self._is_lost(name)]
        stopped = list(stop(self._runner, self._job, names, reason))
        if reason == ON_REQUEST:
            stopped = list(
                self._runner.each(self._title, self._skip_backlog, stopped, announce=False)
            )
        self._catch_up(stopped)

    def _skip_backlog(self, host: Host) -> None:
        """Go to the end of the log, since someone who pressed Ctrl-C is waiting."""
        log = self._log_of(host)
        end = log.start_of_tail(host, 0)
        if end - log.offset > MAX_BACKLOG:
            hint = f"It is all in the log: jetfleet logs INVENTORY {self._job.name}"
            self._lines[host.name].skip(end - BACKLOG_END - log.offset, hint)
            log.seek(end - BACKLOG_END)

    def _catch_up(self, names: Iterable[str]) -> None:
        self._runner.each(
            self._title, lambda host: self._log_of(host).catch_up(host), names, announce=False
        )

    def _follow(self, until: Callable[[], bool]) -> None:
        def follow_node(host: Host) -> None:
            sizes = follow_log(
                host,
                lambda: self._log_of(host).read_on(host, wait=True),
                patience=self._policy.restart_timeout
                if self._policy.restarts
                else _PATIENCE_SECONDS,
                hint="The job was not stopped there. `jetfleet jobs` finds it again.",
                may_give_up=lambda: not self._running - self._away,
            )
            try:
                while not until() and self._has_more(host, next(sizes)):
                    pass
            finally:
                self._running.discard(host.name)

        self._runner.each(self._title, follow_node, self._names, together=True, announce=False)

    def _has_more(self, host: Host, size: int | None) -> bool:
        """Report on one read, which found the log's size or failed. Return whether to go on."""
        if size is None:
            if host.name not in self._away:
                self._away.add(host.name)
                self._warn(host, f"lost the connection to {host.name}; trying again")
            return not self._is_lost(host.name)
        if host.name in self._away:
            self._away.remove(host.name)
            self._warn(host, f"{host.name} is back, and none of its output was lost")
        is_behind = self._logs[host.name].offset < size
        if not is_behind:
            self._lines[host.name].show_progress()
        self._warn_of_full_disk(host)
        is_running = self._job.by_host[host.name].state is State.RUNNING
        return is_behind or is_running or self._may_resume(host)

    def _is_lost(self, name: str) -> bool:
        """Return whether the node is away and its peers have given it up, and record that."""
        ending, own = self._job.ending, self._job.by_host[name]
        if name in self._away and ending and ending.cause in (policy.LOST, policy.ABSENT):
            self._job.by_host[name] = replace(own, state=State.LOST, awaits=None, is_away=True)
        return self._job.by_host[name].is_away

    def _may_resume(self, host: Host) -> bool:
        if not self._job.by_host[host.name].is_resumable or self._job.ending:
            return False
        if self._resumes:
            host.call(resume_job, name=JobName(self._job.name), job_id=self._job.description.id)
        host.sleep(1)
        states = [each.state for each in list(self._job.by_host.values())]
        return self._resumes or State.RUNNING in states

    def _warn_of_full_disk(self, host: Host) -> None:
        node_job = self._job.by_host[host.name]
        # A failure names the disk itself.
        is_well = not node_job.faults and node_job.state is not State.LOST
        if node_job.full_disk and is_well and host.name not in self._full:
            self._full.add(host.name)
            message = (
                f"the disk of {node_job.full_disk} on {host.name} is full, so output may be lost"
            )
            host.events.emit(Warned(Problem(message, FREE_SPACE)))

    def _has_failed(self) -> bool:
        shares = list(self._job.by_host.values())
        has_ended = any(
            each.state is not State.RUNNING and not each.is_resumable for each in shares
        )
        return has_ended and not self._policy.keep_going and bool(first_failure(self._job))

    def _report_failure(self) -> None:
        investigate(self._runner, self._job, self._names)
        if failure := first_failure(self._job):
            failed = HostFinished(failure.host, self._title, Status.FAILED, problem=failure.problem)
            self._runner.run.events.emit(failed)

    def _log_of(self, host: Host) -> Log:
        if host.name not in self._logs:
            lines = OutputLines(host, "stdout")

            def on_emptied() -> None:
                lines.finish()
                self._warn(host, f"the log on {host.name} was emptied; going on from its start")

            log = Log(self._job, lines.feed, on_emptied=on_emptied, piece_size=_SHOWN_PIECE_BYTES)
            if self._timestamps:
                times = Timestamps(lines, self._job.name, self._job.description.id)
                log.take, log.after_read = times.take, times.show
            if self._tail is not None:
                log.seek(log.start_of_tail(host, self._tail))
            self._lines[host.name], self._logs[host.name] = lines, log
        return self._logs[host.name]

    def _warn(self, host: Host, message: str) -> None:
        host.events.emit(Warned(Problem(message)))
