"""A screen with colour, and a live row for each node of the running task."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TextIO

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from jetfleet.events import Event, HostFinished, Progress, TaskFinished, TaskStarted
from jetfleet.node.values import format_size
from jetfleet.report.pace import Pace
from jetfleet.report.problems import HINT_STYLE
from jetfleet.report.screen import Screen
from jetfleet.report.text import Line, fold, hosts_by, printable
from jetfleet.report.transcript import STYLES

# A quick task never gets a live view, which would only flicker.
_LIVE_AFTER_SECONDS = 0.3


class TerminalScreen(Screen):
    can_redraw = True

    def __init__(self, file: TextIO) -> None:
        super().__init__(file)
        self._console = Console(file=file, highlight=False, markup=False, emoji=False)
        self._spinner = Spinner("dots" if self._console.encoding.startswith("utf") else "line")
        # The running tasks, keyed by their hosts. There are several with `strategy: free`.
        self._tasks: dict[tuple[str, ...], tuple[str, float]] = {}
        self._hosts: dict[str, Progress | HostFinished | None] = {}
        self._pace = Pace()
        self._live: Live | None = None
        self._pinned: list[Text] = []

    def write(self, lines: Iterable[Line]) -> None:
        texts = [text for line in lines for text in self._wrapped(line)]
        if texts:
            with self._lock:
                self._console.print(Text("\n").join(texts), soft_wrap=True)

    def pin(self, lines: Iterable[Line]) -> None:
        with self._lock:
            pinned = [styled(line) for line in lines][: self._console.height - 2]
            for text in pinned:
                # With room for the ^C that a terminal echoes, which must not start a new row.
                text.truncate(self._console.width - 3, overflow="ellipsis")
            had_some, self._pinned = bool(self._pinned), pinned
            if pinned:
                self._start_live()
            elif had_some:
                self.close()

    def follow(self, event: Event) -> None:
        if isinstance(event, TaskStarted):
            self._tasks[event.hosts] = (event.name, time.monotonic())
            self._hosts.update(dict.fromkeys(event.hosts))
            with self._lock:
                self._start_live()
        elif isinstance(event, Progress | HostFinished) and event.host in self._hosts:
            if isinstance(event, Progress) and event.total:
                parts = (
                    f"{format_size(event.done)} of {format_size(event.total)}",
                    self._pace.describe(event, time.monotonic()),
                    event.text,
                )
                event = replace(event, text=", ".join(filter(None, parts)))
            self._hosts[event.host] = event
        elif isinstance(event, TaskFinished):
            self._tasks.pop(event.hosts, None)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        with self._lock:
            self.close()
            try:
                yield
            finally:
                if self._tasks:
                    self._start_live()

    def close(self) -> None:
        with self._lock:
            if self._live:
                self._live.stop()
                self._live = None

    def _wrapped(self, line: Line) -> list[Text]:
        """Return the line wrapped under its indent. A command stays one line, to be copied."""
        text = styled(line)
        indent = len(line[0].text) if line and line[0].text.isspace() else 0
        room = self._console.width - indent
        is_prose = text.plain.endswith(".") or (indent > 2 and line[-1].style != HINT_STYLE)
        if not indent or not is_prose or room < 40 or text.cell_len <= self._console.width:
            return [text]
        return [Text(" " * indent) + part for part in text[indent:].wrap(self._console, room)]

    def _start_live(self) -> None:
        if self._live is None:
            self._live = Live(
                get_renderable=self._view,
                console=self._console,
                transient=True,
                refresh_per_second=8,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._live.start()

    def _view(self) -> RenderableType:
        now = time.monotonic()
        tasks = [(task, now - start, hosts) for hosts, (task, start) in self._tasks.copy().items()]
        views = (self._task_view(*task) for task in tasks if task[1] >= _LIVE_AFTER_SECONDS)
        return Group(*views, *self._pinned)

    def _task_view(self, task: str, elapsed: float, hosts: tuple[str, ...]) -> RenderableType:
        grid = Table.grid(padding=(0, 2))
        for _ in range(3):
            grid.add_column(no_wrap=True, overflow="ellipsis")
        indent = " " * (14 if self._console.width >= 72 else 2)
        rows = hosts_by((host, _state_of(self._hosts.get(host))) for host in hosts)
        for (text, style, done, total), names in list(rows.items())[: self._console.height - 4]:
            bar = ProgressBar(total, done, width=20) if total else ""
            label = Text(indent + printable(fold(names)), "bold")
            room = self._console.width - label.cell_len - (24 if total else 2)
            grid.add_row(label, Text(printable(text)[: max(20, room)], style), bar)
        heading = Text.assemble(
            "  ",
            self._spinner.render(time.monotonic()),  # type: ignore[arg-type]
            f" {elapsed:6.0f} s  ",
            (printable(task), "bold"),
            no_wrap=True,
        )
        return Group(heading, grid)


def styled(line: Line) -> Text:
    return Text.assemble(*((printable(span.text), span.style) for span in line))


def _state_of(event: Progress | HostFinished | None) -> tuple[str, str, int, int]:
    if isinstance(event, HostFinished):
        cause = f": {event.problem.message}" if event.problem else ""
        return event.status.value + cause, STYLES[event.status], 0, 0
    if event is None:
        return "working", "dim", 0, 0
    return event.text, "", event.done, event.total
