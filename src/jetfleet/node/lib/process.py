"""Runs a child process under a deadline, and can end it with everything that it started."""

import contextlib
import os
import select
import signal
import subprocess
import threading
import time
from typing import Callable, Mapping, NamedTuple, Optional, Sequence, Set

from jetfleet.node.lib.process_tree import Process, with_descendants
from jetfleet.node.model import CancelledError

OutputHandler = Callable[[str, bytes], None]

# Of a longer stream we keep the end, where the error is.
MAX_KEPT_OUTPUT = 16 << 20
_POLL_SECONDS = 0.05
_GRACE_SECONDS = 1.0
# Most commands are over by then, and so do not pay for a guard.
_UNGUARDED_SECONDS = 0.2
_GUARD = 'read -r _; kill -s TERM -- "-$1" && sleep 1 && kill -s KILL -- "-$1"'


class Completed(NamedTuple):
    """How a process ended. `rc` is negative for death by a signal.

    `survived` says that it timed out and part of it runs on, and `truncated` that a stream was
    longer than `MAX_KEPT_OUTPUT`.
    """

    rc: int
    stdout: str
    stderr: str
    timed_out: bool
    survived: bool = False
    truncated: bool = False

    @property
    def last_lines(self) -> str:
        """The end of the output, as evidence for an error."""
        return "\n".join((self.stderr.strip() or self.stdout.strip()).splitlines()[-15:])


def run(
    argv: Sequence[str],
    *,
    cancelled: Optional[threading.Event],
    env: Mapping[str, str],
    cwd: Optional[str] = None,
    stdin: Optional[bytes] = None,
    timeout: Optional[float] = None,
    on_output: Optional[OutputHandler] = None,
) -> Completed:
    """Run a child process. Without `cancelled`, it runs to its end even if the agent is stopped."""
    deadline = None if timeout is None else time.monotonic() + timeout
    guard_from = time.monotonic() + _UNGUARDED_SECONDS
    child = subprocess.Popen(
        argv,
        stdin=subprocess.DEVNULL if stdin is None else subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        cwd=cwd,
        env=env,
        bufsize=0,
        start_new_session=True,
    )
    output = _Output(child, on_output)
    finished = survived = False
    guard = None
    # `on_output` blocks while its reader is slow, and the child must not live on meanwhile.
    watchdog = _Watchdog(child, deadline, cancelled)
    try:
        if on_output:
            watchdog.start()
        if stdin is not None:
            threading.Thread(target=_feed, args=(child, stdin), daemon=True).start()
        while not finished:
            finished = output.wait_briefly()
            if watchdog.is_due():
                # It may have ended in time, while `on_output` was blocked.
                finished = child.poll() is not None
                break
            if cancelled and not (finished or guard) and time.monotonic() > guard_from:
                guard = _start_guard(child.pid)
    finally:
        finished = not watchdog.stop() and finished
        if not finished:
            survived = not end_tree(child.pid, reap=child.poll)
        if guard:
            guard.kill()
            guard.communicate()
        output.drain()
    if not finished and cancelled and cancelled.is_set():
        raise CancelledError
    # An old sudo refuses the user's signals, and a process stuck in a driver takes none.
    rc = -int(signal.SIGKILL) if survived and child.poll() is None else child.wait()
    stdout, stderr = output.text("stdout"), output.text("stderr")
    return Completed(rc, stdout, stderr, not finished, survived, output.is_truncated)


def end_tree(leader: int, reap: Callable[[], object] = lambda: None) -> bool:
    """End a session and its descendants by SIGTERM, then SIGKILL. Return False if any survive."""
    members = with_descendants(lambda _: False, leader)
    for number in (signal.SIGTERM, signal.SIGKILL):
        deadline = time.monotonic() + _GRACE_SECONDS
        signalled: Set[Process] = set()
        while members and time.monotonic() < deadline:
            for member in members - signalled:
                member.send(number)
            signalled |= members
            time.sleep(0.01)
            reap()
            members = with_descendants(members.__contains__, leader)
    return not members


def _start_guard(group: int) -> "subprocess.Popen[bytes]":
    """Start a shell that ends the process group when its input closes, as when we are killed."""
    return subprocess.Popen(
        ["/bin/sh", "-c", _GUARD, "jetfleet-guard", str(group)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def _feed(child: "subprocess.Popen[bytes]", data: bytes) -> None:
    assert child.stdin
    remaining = memoryview(data)
    with contextlib.suppress(BrokenPipeError), child.stdin:
        while remaining:
            remaining = remaining[os.write(child.stdin.fileno(), remaining) :]


class _Watchdog(threading.Thread):
    """Ends a child's tree at its deadline, or when the request is cancelled."""

    def __init__(
        self,
        child: "subprocess.Popen[bytes]",
        deadline: Optional[float],
        cancelled: Optional[threading.Event],
    ) -> None:
        super().__init__(daemon=True)
        self._child = child
        self._deadline = deadline
        self._cancelled = cancelled
        self._stopped = threading.Event()
        self._ended_child = False

    def is_due(self) -> bool:
        is_late = self._deadline is not None and time.monotonic() >= self._deadline
        return is_late or bool(self._cancelled and self._cancelled.is_set())

    def run(self) -> None:
        while not self._stopped.wait(_POLL_SECONDS) and self._child.poll() is None:
            if self.is_due():
                self._ended_child = True
                end_tree(self._child.pid, reap=self._child.poll)
                return

    def stop(self) -> bool:
        """Stop watching. Return whether it had ended the child."""
        self._stopped.set()
        if self.is_alive():
            self.join()
        return self._ended_child


class _Output:
    """Reads both of a child's streams."""

    def __init__(
        self, child: "subprocess.Popen[bytes]", on_output: Optional[OutputHandler]
    ) -> None:
        assert child.stdout and child.stderr
        self._child = child
        self._on_output = on_output
        self._open = {child.stdout: "stdout", child.stderr: "stderr"}
        self._kept = {"stdout": bytearray(), "stderr": bytearray()}
        self._dropped = {"stdout": 0, "stderr": 0}

    def wait_briefly(self) -> bool:
        """Return True once the child has ended, even if a daemon of its own holds the pipes."""
        if self._open:
            self._read(_POLL_SECONDS)
        else:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._child.wait(_POLL_SECONDS)
        return self._child.poll() is not None

    def drain(self) -> None:
        # Bounded, because such a daemon may go on writing for ever.
        for _ in range(32):
            if not self._open or not self._read(0):
                break
        for pipe in self._open:
            pipe.close()

    @property
    def is_truncated(self) -> bool:
        return any(self._dropped.values())

    def text(self, stream: str) -> str:
        dropped = self._dropped[stream]
        notice = "[{} earlier bytes left out]\n".format(dropped) if dropped else ""
        return notice + self._kept[stream].decode("utf-8", "replace")

    def _read(self, timeout: float) -> bool:
        ready = select.select(list(self._open), [], [], timeout)[0]
        for pipe in ready:
            data = os.read(pipe.fileno(), 64 << 10)
            stream = self._open[pipe]
            if not data:
                del self._open[pipe]
                pipe.close()
                continue
            kept = self._kept[stream]
            kept += data
            excess = max(0, len(kept) - MAX_KEPT_OUTPUT)
            del kept[:excess]
            self._dropped[stream] += excess
            if self._on_output:
                self._on_output(stream, data)
        return bool(ready)
