"""Writes lines of plain text. `terminal.py` adds colour and a live view."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TextIO

from jetfleet.events import Event, HostFinished, Progress, Status, TaskFinished, TaskStarted
from jetfleet.report.text import Line, Span, fold, hosts_by, plain

_SLOW_TASK_SECONDS = 10.0
_FOLDING_SECONDS = 2.0
_STOPS = (Status.FAILED, Status.UNREACHABLE)


class Screen:
    """Writes plain lines, with an occasional progress line so that a piped run shows activity."""

    can_redraw = False
    _PROGRESS_SECONDS = 10.0

    def __init__(self, file: TextIO) -> None:
        self._file = file
        self._lock = threading.RLock()
        self._quiet_since: dict[str, float] = {}
        self._unreported: dict[str, str] = {}
        # The write error that ended the output, and a callback for when that happens.
        self.broken: OSError | None = None
        self.on_broken: Callable[[], None] = lambda: None

    def write(self, lines: Iterable[Line]) -> None:
        text = "".join(plain(line) + "\n" for line in lines)
        with self._lock:
            try:
                self._file.write(text)
                self._file.flush()
            except OSError as error:
                # Neither `jetfleet apply | head` nor a full disk may stop a run.
                discard_output(self._file, error)
                self.broken = error
                self.on_broken()

    def pin(self, lines: Iterable[Line]) -> None:
        """Keep these lines below all others until the next call, if the screen `can_redraw`."""

    def follow(self, event: Event) -> None:
        """Update the progress display with an event."""
        if isinstance(event, TaskStarted):
            self._quiet_since.update(dict.fromkeys(event.hosts, time.monotonic()))
        elif isinstance(event, Progress):
            now = time.monotonic()
            if now - self._quiet_since.setdefault(event.host, now) >= self._PROGRESS_SECONDS:
                self._quiet_since[event.host] = now
                share = f" ({100 * event.done // event.total}%)" if event.total else ""
                self.write([[Span(f"  ...         {event.host}: {event.text}{share}")]])
        elif isinstance(event, HostFinished) and event.problem and event.status in _STOPS:
            with self._lock:
                cause = event.problem.message.partition("\n")[0]
                self._unreported[event.host] = f"{event.status.value}: {cause}"
                if len(self._unreported) == 1:
                    timer = threading.Timer(failure_delay(event), self._report_failures)
                    timer.daemon = True
                    timer.start()
        elif isinstance(event, TaskFinished):
            with self._lock:
                for host in event.hosts:
                    self._unreported.pop(host, None)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Hold back all output while the user answers a prompt."""
        with self._lock:
            yield

    def close(self) -> None:
        return None

    def _report_failures(self) -> None:
        """Print failures early. The transcript waits for a task's last node, perhaps for hours."""
        with self._lock:
            causes, self._unreported = hosts_by(self._unreported.items()), {}
            for cause, hosts in causes.items():
                self.write([[Span(f"  ...         {fold(hosts)} {cause}")]])


def is_terminal(file: TextIO) -> bool:
    return file.isatty() and os.environ.get("TERM") != "dumb"


def open_screen(file: TextIO) -> Screen:
    if is_terminal(file):
        # Imported here, because rich is slow to import and a pipe does not need it.
        from jetfleet.report.terminal import TerminalScreen

        return TerminalScreen(file)
    return Screen(file)


def failure_delay(failure: HostFinished) -> float:
    """Return how many seconds to hold a node's failure, so as to report it with the others."""
    return max(_FOLDING_SECONDS, _SLOW_TASK_SECONDS - failure.seconds)


def discard_output(file: TextIO, error: OSError) -> None:
    """Discard all further output to `file`, and say why unless the pipe was simply closed."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), file.fileno())
    if not isinstance(error, BrokenPipeError):
        with contextlib.suppress(OSError):
            print(f"error: the output is lost: {error.strerror}", file=sys.stderr, flush=True)
