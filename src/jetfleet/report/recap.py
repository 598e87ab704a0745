"""Counts each host's results, and summarises a run as text or JSON."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from jetfleet.errors import ExitCode, Problem
from jetfleet.events import (
    ClusterTested,
    Event,
    HostFinished,
    PlayStarted,
    Status,
    Warned,
    exit_code_for,
)
from jetfleet.report.text import Line, Span, count, fold, header, hosts_by, paragraph, table
from jetfleet.report.transcript import STYLES

_ALWAYS_SHOWN = (Status.OK, Status.CHANGED, Status.SKIPPED, Status.FAILED, Status.UNREACHABLE)


class Recap:
    def __init__(self) -> None:
        self.by_host: dict[str, list[HostFinished]] = {}
        self._warnings: list[Problem] = []
        self._clusters: dict[str, ClusterTested] = {}

    def __call__(self, event: Event) -> None:
        if isinstance(event, PlayStarted):
            for host in event.hosts:
                self.by_host.setdefault(host, [])
        elif isinstance(event, HostFinished):
            self.by_host.setdefault(event.host, []).append(event)
        elif isinstance(event, Warned):
            self._warnings.append(event.problem)
        elif isinstance(event, ClusterTested):
            self._clusters[event.name] = event

    @property
    def exit_code(self) -> ExitCode:
        return exit_code_for({each.status for each in self._all})

    @property
    def has_changes(self) -> bool:
        return any(map(_changed, self._all))

    def errors(self) -> dict[str, dict[str, Any] | None]:
        """Return each host's last problem as JSON. A host that had none is left out."""
        return {each.host: problem_document(each.problem) for each in self._all if each.problem}

    def counts(self, host: str) -> dict[str, int]:
        """Return the host's tasks by status. As in Ansible, `ok` includes changed and ignored."""
        counts = Counter(each.status for each in self.by_host[host] for _ in range(each.weight))
        counts[Status.OK] += counts[Status.CHANGED] + counts[Status.IGNORED]
        counts[Status.CHANGED] = sum(map(_changed, self.by_host[host]))
        return {status.value: counts[status] for status in Status}

    def lines(self, *, check: bool, interrupted: bool = False) -> Iterator[Line]:
        present = {each.status for each in self._all}
        columns = [status for status in Status if status in _ALWAYS_SHOWN or status in present]
        alike = hosts_by((host, tuple(self.counts(host).items())) for host in self.by_host)
        rows = [header("node", *(status.value for status in columns))]
        for counts, hosts in alike.items():
            numbers = [(dict(counts)[status.value], STYLES[status]) for status in columns]
            rows.append([Span(fold(hosts)), *(Span(str(n), s if n else "dim") for n, s in numbers)])
        yield []
        yield from table(rows)
        yield []
        yield from self._root_lines()
        stops = ((e.host, (e.status, e.task, e.problem.message)) for e in self._stops if e.problem)
        for (status, task, message), hosts in hosts_by(stops).items():
            where = f" at '{task}'" if status is Status.FAILED else ""
            lead = [Span(f"{fold(hosts)} {status.value}{where}: ", "bold red")]
            yield from paragraph(0, message.partition("\n")[0], lead=lead)
        yield [self._verdict(check, interrupted)]

    def untested_lines(self) -> list[Line]:
        """Return a line for each cluster whose rendezvous ran without one of its members."""
        return [[_not_tested(each)] for each in self._untested]

    def document(self) -> dict[str, Any]:
        hosts = {
            host: {**self.counts(host), "tasks": [_task_document(each) for each in finished]}
            for host, finished in self.by_host.items()
        }
        return {
            "hosts": hosts,
            "warnings": [problem_document(each) for each in self._warnings],
            "untested_clusters": [each.name for each in self._untested],
        }

    @property
    def _untested(self) -> list[ClusterTested]:
        return [each for each in self._clusters.values() if each.absent]

    @property
    def _all(self) -> list[HostFinished]:
        return [each for finished in self.by_host.values() for each in finished]

    @property
    def _stops(self) -> list[HostFinished]:
        return [each for each in self._all if each.status in (Status.FAILED, Status.UNREACHABLE)]

    def _root_lines(self) -> Iterator[Line]:
        steps = {
            host: tuple(c.by_hand or f"# {c.summary}" for each in finished for c in each.needs_root)
            for host, finished in self.by_host.items()
        }
        if any(steps.values()):
            yield [Span("These steps need root and were skipped. In a root shell:", "yellow")]
            for commands, hosts in hosts_by(pair for pair in steps.items() if pair[1]).items():
                yield from paragraph(2, f"# on {fold(hosts)}", "dim")
                yield from paragraph(2, "\n".join(commands))
            yield []

    def _verdict(self, check: bool, interrupted: bool) -> Span:
        changed = sum(map(_changed, self._all))
        nodes = count(len({each.host for each in self._all if _changed(each)}), "node")
        everyone = count(len(self.by_host), "node")
        if interrupted:
            return Span("Interrupted. Run the same command again to go on.", "bold yellow")
        stopped = len({each.host for each in self._stops})
        unfinished = f"{stopped} of {everyone} did not finish" if stopped else ""
        if check:
            to_make = f"{count(changed, 'change')} to make on {nodes}" if changed else ""
            unknown = sum(each.status is Status.UNKNOWN for each in self._all)
            untold = f"{count(unknown, 'result')} unknown" if unknown and not changed else ""
            found = "; ".join(filter(None, (unfinished, to_make, untold))) or "nothing to change"
            return Span(f"Dry run: {found}. No node was changed.", "bold")
        if stopped:
            return Span(f"{unfinished}; {changed} changed.", "bold")
        if changed:
            return Span(f"Done: {changed} changed on {nodes}.", "bold green")
        if any(each.needs_root for each in self._all):
            return Span(f"Nothing more to do without root: 0 changed on {everyone}.", "bold")
        return Span(f"Nothing to do: 0 changed on {everyone}.", "bold green")


def _not_tested(cluster: ClusterTested) -> Span:
    extent = " as a whole" if cluster.hosts else ""
    reason = f"{fold(cluster.absent)} took no part"
    return Span(f"The cluster '{cluster.name}' was not tested{extent}: {reason}.", "bold yellow")


def _changed(finished: HostFinished) -> bool:
    """Return whether a task counts as changed. As in Ansible, a failed one does only if ignored."""
    is_ignored = finished.status is Status.IGNORED
    return finished.status is Status.CHANGED or (
        is_ignored and bool(finished.result.get("changed"))
    )


def problem_document(problem: Problem | None) -> dict[str, Any] | None:
    if problem is None:
        return None
    location = problem.location
    return {
        "message": problem.message,
        "hint": problem.hint,
        "evidence": problem.evidence,
        "file": location.path if location else None,
        "line": location.line if location and location.line else None,
    }


def _task_document(finished: HostFinished) -> dict[str, Any]:
    return {
        "name": finished.task,
        "status": finished.status.value,
        "changes": [change.summary for change in finished.changes],
        "needs_root": [change.by_hand or change.summary for change in finished.needs_root],
        "notes": list(finished.notes),
        "warnings": [problem_document(warning) for warning in finished.warnings],
        "error": problem_document(finished.problem),
    }
