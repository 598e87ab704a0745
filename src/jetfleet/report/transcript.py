"""The output of a playbook run: each task once, with hosts grouped by their result."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Sequence

from jetfleet.events import (
    Changed,
    Event,
    FileDiff,
    HostFinished,
    Output,
    PlayStarted,
    Status,
    TaskFinished,
    Warned,
)
from jetfleet.report.problems import problem_lines, warning_lines
from jetfleet.report.text import Line, Span, fold, hosts_by, paragraph

STYLES = {
    Status.OK: "green",
    Status.CHANGED: "yellow",
    Status.SKIPPED: "dim",
    Status.UNKNOWN: "magenta",
    Status.IGNORED: "magenta",
    Status.RESCUED: "magenta",
    Status.FAILED: "bold red",
    Status.UNREACHABLE: "bold red",
}

_INDENT = 14
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_MAX_CHANGES = 12


class Transcript:
    """Prints each task when it has finished. With `verbose`, it shows every change and result."""

    def __init__(self, write: Callable[[Iterable[Line]], None], *, verbose: bool = False) -> None:
        self._write = write
        self._verbose = verbose
        self._finished: dict[str, HostFinished] = {}

    def __call__(self, event: Event) -> None:
        if isinstance(event, PlayStarted):
            self._write([[Span(event.name, "bold"), Span(f"  {fold(event.hosts)}", "dim")]])
        elif isinstance(event, Warned):
            self._write(warning_lines(event.problem))
        elif isinstance(event, Output) and self._verbose:
            self._write([[Span(f"{' ' * _INDENT}{event.host}: ", "bold"), Span(event.text, "dim")]])
        elif isinstance(event, HostFinished):
            self._finished[event.host] = event
        elif isinstance(event, TaskFinished):
            finished = [self._finished.pop(host) for host in event.hosts if host in self._finished]
            groups = [[each for each in finished if each.status is status] for status in Status]
            shown = (g for g in groups if any(self._verbose or not _is_switched_off(e) for e in g))
            self._write([line for group in shown for line in self._lines(group)])

    def _lines(self, group: Sequence[HostFinished]) -> Iterator[Line]:
        status, seconds = group[0].status, max(each.seconds for each in group)
        yield [
            Span(f"  {status.value}".ljust(_INDENT), STYLES[status]),
            Span(group[0].task),
            Span(f"  {fold(each.host for each in group)}", "dim"),
            Span(f"  {seconds:.0f} s" if seconds >= 2 else "", "dim"),
        ]

        def lead(hosts: Sequence[str]) -> list[Span]:
            return [] if len(hosts) == len(group) else [Span(f"{fold(hosts)}: ", "bold")]

        yield from self._change_lines(group, lead)
        for note, hosts in hosts_by((e.host, note) for e in group for note in e.notes).items():
            yield from paragraph(_INDENT, note, lead=lead(hosts))
        for change, hosts in hosts_by((e.host, c) for e in group for c in e.needs_root).items():
            yield from paragraph(_INDENT, f"needs root: {change.summary}", "dim", lead(hosts))
        for warning, hosts in hosts_by((e.host, w) for e in group for w in e.warnings).items():
            heading = [Span("warning: ", "bold yellow"), *lead(hosts)]
            yield from problem_lines(warning, _INDENT, "", heading)
        for problem, hosts in hosts_by((e.host, e.problem) for e in group if e.problem).items():
            if status is Status.UNKNOWN:
                text = f"unknown until earlier changes apply ({problem.message})"
                yield from paragraph(_INDENT, text, "dim", lead(hosts))
            else:
                yield from problem_lines(problem, _INDENT, "red", lead(hosts))
        for each in (each for each in group if self._verbose and each.result):
            result = json.dumps(each.result, default=str, ensure_ascii=False)
            yield from paragraph(_INDENT, result, "dim", [Span(f"{each.host}: ", "bold")])

    def _change_lines(
        self, group: Sequence[HostFinished], lead: Callable[[Sequence[str]], list[Span]]
    ) -> Iterator[Line]:
        changes: dict[Changed, list[str]] = hosts_by((e.host, c) for e in group for c in e.changes)
        is_whole = self._verbose or any(change.diff for change in changes)
        shown = list(changes.items())[: None if is_whole else _MAX_CHANGES]
        for change, hosts in shown:
            yield from paragraph(_INDENT, change.summary, "dim", lead(hosts))
            yield from _diff_lines(change.diff) if change.diff else ()
        if len(shown) < len(changes):
            yield from paragraph(_INDENT, f"and {len(changes) - len(shown)} more (-v)", "dim")


def _is_switched_off(finished: HostFinished) -> bool:
    """Return whether a bundled task was skipped with nothing to say, as when its role is off."""
    has_details = finished.notes or finished.warnings or finished.needs_root
    return finished.is_bundled and finished.status is Status.SKIPPED and not has_details


def _diff_lines(diff: FileDiff) -> Iterator[Line]:
    import difflib

    before, after = diff.before.splitlines(keepends=True), diff.after.splitlines(keepends=True)
    for text in difflib.unified_diff(before, after, diff.path, diff.path, n=2):
        yield from paragraph(_INDENT, text, _DIFF_STYLES.get(text[0], ""))
