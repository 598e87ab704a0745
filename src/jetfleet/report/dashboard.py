"""The display of `jetfleet top` on a terminal, redrawn until the user presses q."""

from __future__ import annotations

import contextlib
import os
import select
import sys
import termios
import time
import tty
from collections.abc import Iterator
from typing import TextIO

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from jetfleet.report.screen import Screen
from jetfleet.report.terminal import styled
from jetfleet.report.top import ASCII_BARS, BARS, TopView

_REDRAW_SECONDS = 0.5


class Dashboard(Screen):
    """Takes over the whole terminal, and restores it for a prompt and on closing."""

    def __init__(self, file: TextIO, view: TopView) -> None:
        super().__init__(file)
        self._console = Console(file=file, highlight=False, markup=False, emoji=False)
        self._taken = contextlib.ExitStack()
        self._live: Live | None = None
        self._keyboard: int | None = None
        self._view = view
        self._bars = BARS if self._console.encoding.startswith("utf") else ASCII_BARS
        self._due = 0.0

    def refresh(self) -> bool:
        """Redraw the screen if that is due. Return False once the user quits."""
        with self._lock:
            if time.monotonic() >= self._due:
                lines = map(styled, self._view.screen(*self._console.size, self._bars))
                texts = [Text.assemble(line, no_wrap=True) for line in lines]
                (self._live or self._take_terminal()).update(Group(*texts), refresh=True)
                self._due = time.monotonic() + _REDRAW_SECONDS
            if self._keyboard is None or not select.select([self._keyboard], [], [], 0)[0]:
                return True
            typed = os.read(self._keyboard, 1024)
            return bool(typed) and b"q" not in typed.lower()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        with self._lock:
            self.close()
            yield

    def close(self) -> None:
        with self._lock:
            self._live = self._keyboard = None
            self._taken.close()

    def _take_terminal(self) -> Live:
        with contextlib.suppress(OSError, ValueError, termios.error):
            keyboard = sys.stdin.fileno()
            # A background job would be stopped for touching the terminal's settings.
            if os.tcgetpgrp(keyboard) == os.getpgrp():
                before = termios.tcgetattr(keyboard)
                self._taken.callback(termios.tcsetattr, keyboard, termios.TCSAFLUSH, before)
                tty.setcbreak(keyboard)
                self._keyboard = keyboard
        live = Live(
            console=self._console,
            screen=True,
            auto_refresh=False,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._live = self._taken.enter_context(live)
        return live
