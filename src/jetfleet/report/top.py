"""The table of `jetfleet top`."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TextIO

from jetfleet.fleet.top.sample import OVER_CURRENT, Reading, Sample
from jetfleet.report.text import Line, Span, count, fold, header, hosts_by, plain, printable, table

BARS = "▁▂▃▄▅▆▇█"
ASCII_BARS = "_.-=+*%#"

_MISSING = Span("-", "dim")
_KEPT = 60
_LONGEST_HISTORY = 20
_WARM_C, _HOT_C = 80, 90
_NEARLY_FULL = 0.9
_LATE_SECONDS = 5.0


class _Column(NamedTuple):
    """A table column. With `scale`, a history graph of that range follows the value."""

    heading: str
    field: str
    scale: tuple[float, float] | None = None


_COLUMNS = (
    _Column("CPU", "cpu_percent", (0, 100)),
    _Column("GPU", "gpu_percent", (0, 100)),
    _Column("RAM", "ram_used_mb"),
    _Column("swap", "swap_used_mb"),
    _Column("temp", "temperature_c", (30, 100)),
    _Column("power", "power_w"),
    _Column("mode", "power_mode"),
)


class TopView:
    """Each node's recent readings. A reading is no longer shown once the next is overdue."""

    def __init__(self, hosts: Sequence[str], interval: float) -> None:
        self._history: dict[str, deque[Reading]] = {host: deque(maxlen=_KEPT) for host in hosts}
        self.interval = interval

    def add(self, readings: Iterable[Reading]) -> None:
        for reading in readings:
            self._history[reading.host].append(reading)

    @property
    def latest(self) -> list[Reading]:
        return [readings[-1] for readings in self._history.values() if readings]

    def screen(self, width: int, height: int, bars: str) -> list[Line]:
        nodes = count(len(self._history), "node")
        title = f"{time.strftime('%X')}  {nodes}, every {self.interval:g} s  (q quits)"
        lines = self.lines(time.time(), width=width, height=height - 1, bars=bars)
        return [[Span(title, "dim")], *lines]

    def summary(self) -> list[Line]:
        """Return the table without history graphs, and without the nodes that have no sample."""
        sampled = [reading for reading in self.latest if reading.sample]
        if not sampled:
            return []
        last = TopView([reading.host for reading in sampled], self.interval)
        last.add(each for reading in sampled for each in self._history[reading.host])
        return last.lines(time.time())

    def lines(
        self, now: float, *, width: int = 0, height: int | None = None, bars: str = BARS
    ) -> list[Line]:
        """Return the table and its notes, with history graphs in the width that is left.

        If the nodes do not fit in `height`, those with a problem come first.
        """
        hosts, notes = list(self._history), list(self._notes(now))
        if height is not None and len(hosts) + len(notes) >= height:
            notes = notes[: height // 3]
            hosts.sort(key=lambda host: self._note(host, now) is None)
            room = max(1, height - len(notes) - 1)
            if len(hosts) > room:
                more = f"and {len(hosts) - room + 1} more nodes; choose some with --limit"
                hosts, notes = hosts[: room - 1], [[Span(more, "dim")], *notes]
        rows = [header("node", *(each.heading for each in _COLUMNS))]
        rows += [[Span(host, "cyan"), *self._cells(host, now)] for host in hosts]
        lines = list(table(rows))
        used = max(sum(len(span.text) for span in line) for line in lines)
        drawn = [(index, each) for index, each in enumerate(_COLUMNS, start=1) if each.scale]
        length = min(_LONGEST_HISTORY, (width - used) // len(drawn) - 1)
        for index, column in reversed(drawn) if length >= 2 else ():
            for host, line in zip([None, *hosts], lines, strict=True):
                history = list(self._history[host])[-length:] if host else []
                marks = [_bar(reading.sample, column, bars) for reading in history]
                value, blank = line[index], Span(" " * (length - len(marks)))
                line[index : index + 1] = [
                    value._replace(text=value.text[:-1]),
                    *(blank, *marks, Span("  ")),
                ]
        return [*lines, *notes]

    def _current(self, host: str, now: float) -> Sample | None:
        readings = self._history[host]
        is_fresh = readings and now - readings[-1].time < self.interval + _LATE_SECONDS
        return readings[-1].sample if is_fresh else None

    def _cells(self, host: str, now: float) -> list[Span]:
        sample = self._current(host, now)
        if sample is None:
            state = Span("away", "red") if self._history[host] else Span("...", "dim")
            return [state, *[Span("")] * (len(_COLUMNS) - 1)]
        causes = set(sample.throttling or ())
        heat = sample.temperature_c or 0
        style = "red" if heat >= _HOT_C else "yellow" if heat >= _WARM_C else ""
        return [
            _value("{:3.0f}%", sample.cpu_percent),
            _value("{:3.0f}%", sample.gpu_percent),
            _memory(sample.ram_used_mb, sample.ram_total_mb),
            _memory(sample.swap_used_mb, sample.swap_total_mb),
            _marked(_value("{:.0f}C", sample.temperature_c, style), bool(causes - {OVER_CURRENT})),
            _marked(_value("{:4.1f}W", sample.power_w), OVER_CURRENT in causes),
            Span(printable(sample.power_mode)) if sample.power_mode else _MISSING,
        ]

    def _notes(self, now: float) -> Iterator[Line]:
        for note, hosts in hosts_by((h, self._note(h, now)) for h in self._history).items():
            if note:
                yield [Span(f"{fold(hosts)}: ", "bold"), note]

    def _note(self, host: str, now: float) -> Span | None:
        readings = self._history[host]
        if not readings:
            return Span("connecting", "dim")
        last = readings[-1]
        if last.problem:
            cause = last.problem.message.partition("\n")[0]
            return Span(f"{last.status.value}: {cause}", "red")
        if (sample := self._current(host, now)) is None:
            return Span(f"no answer for {now - last.time:.0f} s", "yellow")
        for reading in reversed(readings):
            if reading.sample and reading.sample.throttling:
                causes = ", ".join(reading.sample.throttling)
                if reading is last:
                    return Span(f"throttled: {causes}", "bold red")
                return Span(f"throttled {now - reading.time:.0f} s ago: {causes}", "yellow")
        if sample.over_current_events:
            events = count(int(sample.over_current_events), "over-current event")
            return Span(f"{events} since boot", "yellow")
        return None


class ScrollingTables:
    """Prints a table for each interval. It avoids Screen, which would ignore a closed pipe."""

    def __init__(self, file: TextIO, view: TopView) -> None:
        self._file = file
        self._view = view
        self._due = 0.0

    def refresh(self) -> None:
        if not self._view.latest:
            # Wait a moment after the first reading, so that the first table has all nodes.
            self._due = time.monotonic() + min(1.0, self._view.interval)
        elif time.monotonic() >= self._due:
            lines = [time.strftime("%X"), *map(plain, self._view.lines(time.time()))]
            print(*lines, "", sep="\n", file=self._file, flush=True)
            self._due = time.monotonic() + self._view.interval


def _value(pattern: str, value: float | None, style: str = "") -> Span:
    return _MISSING if value is None else Span(pattern.format(value), style)


def _marked(value: Span, is_throttled: bool) -> Span:
    return Span(value.text + "!", "bold red") if is_throttled else value


def _memory(used: float | None, total: float | None) -> Span:
    if used is None or total is None:
        return _MISSING
    if not total:
        return Span("none", "dim")
    style = "red" if used >= _NEARLY_FULL * total else ""
    return Span(f"{used / 1024:.1f}/{total / 1024:.{0 if total > 10240 else 1}f}G", style)


def _bar(sample: Sample | None, column: _Column, bars: str) -> Span:
    value = getattr(sample, column.field, None)
    if sample is None or value is None or column.scale is None:
        return Span(" ")
    low, high = column.scale
    level = max(0, min(len(bars) - 1, int(len(bars) * (value - low) / (high - low))))
    return Span(bars[level], "red" if sample.throttling else "green")
