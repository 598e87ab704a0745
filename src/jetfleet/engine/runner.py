"""Runs a function for many hosts outside a playbook, and reports how it went on each."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from jetfleet.engine import login, parallel
from jetfleet.engine.host import CallCancelledError, Host, NodeError
from jetfleet.engine.run import Run
from jetfleet.engine.team import Meeting
from jetfleet.errors import InputError, JetfleetError, Problem, UnreachableError
from jetfleet.events import HostFinished, Status, TaskFinished, TaskStarted
from jetfleet.node.model import Result, TaskError
from jetfleet.transport.base import KnownHost

T = TypeVar("T")

# These fail one host. Any other exception is a bug, and ends the run.
HOST_ERRORS = (JetfleetError, TaskError, OSError)


class HostFailedError(Exception):
    """Work that needs all its hosts failed on one. The runner has reported why."""


def describe_failure(error: JetfleetError | TaskError | OSError) -> tuple[Status, Problem, Result]:
    """Return the status and problem of the host that raised `error`, and its partial result."""
    if isinstance(error, OSError):
        cause = f"on the controller: {error.strerror or error}"
        return Status.FAILED, Problem(cause, evidence=str(error.filename or "")), {}
    if isinstance(error, TaskError):
        problem = Problem(error.message, error.hint, error.evidence, code=error.code)
        return Status.FAILED, problem, error.result
    status = Status.UNREACHABLE if isinstance(error, UnreachableError) else Status.FAILED
    return status, error.problem, error.result if isinstance(error, NodeError) else {}


@dataclass(frozen=True)
class _InventoryPeers:
    """The `Peers` of work outside a play: all hosts of the inventory, whatever `--limit` says."""

    run: Run

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.run.inventory.hosts)

    def arguments(self, name: str) -> dict[str, Any]:
        return {}

    def known(self, name: str) -> KnownHost:
        scope = self.run.variables.scope(name, None)
        settings = login.settings_for(name, scope, self.run.options, None)
        return self.run.pool.connector.describe(settings.target)


class HostRunner:
    """Works on the nodes of a run, as the login user.

    With `cleans_up`, Ctrl-C ends only the current call of `each`. The connections stay usable, so
    that a later call can still stop what was started.
    """

    def __init__(self, run: Run, *, cleans_up: bool = False) -> None:
        if not run.nodes:
            raise InputError("there is no node to work on", hint="Look at the inventory and -l.")
        self.run = run
        self.names = tuple(run.nodes)
        # The latest failure of each host that has had one.
        self.failures: dict[str, HostFinished] = {}
        # Login variables may use it. As in Ansible, it is the current folder without a playbook.
        run.variables.magic.setdefault("playbook_dir", os.getcwd())
        self._settings = run.settings(self.names)
        self._cleans_up = cleans_up

    def each(
        self,
        title: str,
        work: Callable[[Host], T],
        hosts: Iterable[str] | None = None,
        *,
        together: bool = False,
        announce: bool = True,
    ) -> dict[str, T]:
        """Return what `work` returned for each host, in order. A host that fails is left out.

        With `together`, all run at once whatever `--forks` says, and can join a team. Without
        `announce`, no task heading is shown, but failures are still reported.
        """
        names = self.names if hosts is None else tuple(hosts)
        if beyond_limit := [name for name in names if name not in self._settings]:
            self._settings |= self.run.settings(beyond_limit)
        interrupted = threading.Event() if self._cleans_up else self.run.pool.interrupted
        meeting = Meeting(names, interrupted)
        results: dict[str, T] = {}

        def run_on(name: str) -> None:
            host = self.run.host(
                name,
                self.run.variables.scope(name, None),
                lambda: self._settings[name],
                interrupted=interrupted,
                # The connections watch only the run's own event, so each call gets this one.
                overdue=interrupted if self._cleans_up else None,
                meeting=meeting,
                play_peers=_InventoryPeers(self.run),
            )
            try:
                self._report(host, title, lambda: results.setdefault(name, work(host)))
            finally:
                meeting.leave(name)

        announce = announce and bool(names)
        if announce:
            self.run.events.emit(TaskStarted(title, names))
        try:
            limit = len(names) if together else self.run.options.forks
            parallel.for_each(names, run_on, limit=limit, interrupted=interrupted)
        finally:
            if announce:
                self.run.events.emit(TaskFinished(title, names))
        return {name: results[name] for name in names if name in results}

    def on_all(
        self, title: str, work: Callable[[Host], T], hosts: Sequence[str] = (), **options: bool
    ) -> dict[str, T]:
        """Like `each`, but raise HostFailedError if a host fails. Without `hosts`, use all."""
        results = self.each(title, work, hosts or self.names, **options)
        if len(results) < len(hosts or self.names):
            raise HostFailedError
        return results

    def _report(self, host: Host, title: str, work: Callable[[], object]) -> None:
        started, outcome = time.monotonic(), host.outcome
        problem: Problem | None = None
        try:
            value = work()
            result = value if isinstance(value, dict) else {}
            status = Status.CHANGED if outcome.changes else Status.OK
        except CallCancelledError:
            return
        except HOST_ERRORS as error:
            status, problem, result = describe_failure(error)
        host.raise_if_interrupted()
        finished = HostFinished(
            host.name,
            title,
            status,
            changes=tuple(outcome.changes),
            notes=tuple(outcome.notes),
            warnings=tuple(outcome.warnings),
            needs_root=tuple(outcome.needs_root),
            problem=problem,
            result=result,
            seconds=time.monotonic() - started,
        )
        if problem:
            self.failures[host.name] = finished
        self.run.events.emit(finished)
