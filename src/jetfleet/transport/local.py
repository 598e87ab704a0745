"""`ansible_connection: local`: the command is a child process of the controller."""

from __future__ import annotations

import contextlib
import os
import select
import socket
import subprocess
import threading

from jetfleet.errors import ConnectionLostError, JetfleetError
from jetfleet.transport.base import PortClosedError
from jetfleet.transport.settings import local_account

_CHUNK = 1 << 20
_EXIT_SECONDS = 5.0


class LocalStream:
    def __init__(self, command: str, folder: str | None) -> None:
        # Unlike a pipe, a socket can be shut down, which wakes the threads that wait on it.
        self._socket, theirs = socket.socketpair()
        with theirs:
            try:
                self._process = subprocess.Popen(
                    ["/bin/sh", "-c", command],
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=theirs.fileno(),
                    cwd=folder,
                    # As over SSH, the command gets neither our Ctrl-C nor our terminal.
                    start_new_session=True,
                )
            except OSError as error:
                self._socket.close()
                raise JetfleetError(f"cannot start a process on the controller: {error}") from None
        self._socket.setblocking(False)
        self._closing = threading.Lock()

    def send(self, data: bytes | memoryview, timeout: float) -> None:
        rest = memoryview(data).cast("B")
        try:
            while rest:
                if not self._ready(select.POLLOUT, timeout):
                    raise ConnectionLostError(f"The local agent took no data for {timeout:g} s")
                with contextlib.suppress(BlockingIOError):
                    rest = rest[self._socket.send(rest) :]
        except (OSError, ValueError):
            raise ConnectionLostError("The local agent has ended") from None

    def receive(self, timeout: float) -> bytes | None:
        try:
            return self._socket.recv(_CHUNK) if self._ready(select.POLLIN, timeout) else None
        except BlockingIOError:
            return None
        except (OSError, ValueError):
            return b""

    def close(self) -> None:
        with self._closing:
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
            # The agent exits when its input ends. Under sudo we could not kill it anyway.
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_SECONDS)
            self._socket.close()

    def _ready(self, event: int, timeout: float) -> bool:
        poller = select.poll()
        poller.register(self._socket, event)
        return bool(poller.poll(timeout * 1000))


class LocalLink:
    def __init__(self, folder: str | None) -> None:
        self._folder = folder
        self._streams: list[LocalStream] = []
        self.user = local_account()[0]

    @property
    def host_key(self) -> str:
        """The host key that this machine's sshd presents to other nodes."""
        if not (keys := local_host_keys()):
            raise JetfleetError(
                "the controller has no SSH host key, so other nodes could not log in to it",
                hint="Install openssh-server on it, or leave it out of the cluster.",
            )
        return keys[0]

    def open(self, command: str) -> LocalStream:
        self._streams.append(stream := LocalStream(command, self._folder))
        return stream

    def interact(self, command: str | None) -> int:
        words = ["-l"] if command is None else ["-c", command]
        return subprocess.call([os.environ.get("SHELL") or "/bin/sh", *words], cwd=self._folder)

    def forward(self, host: str, port: int) -> socket.socket:
        try:
            return socket.create_connection((host, port))
        except OSError as error:
            raise PortClosedError(f"cannot connect to {host}:{port}: {error.strerror}") from None

    def close(self) -> None:
        for stream in self._streams:
            stream.close()


def local_host_keys() -> tuple[str, ...]:
    keys = []
    for kind in ("ed25519", "ecdsa", "rsa"):
        path = f"/etc/ssh/ssh_host_{kind}_key.pub"
        with contextlib.suppress(OSError), open(path, errors="replace") as file:
            keys.append(" ".join(file.readline().split()[:2]))
    return tuple(filter(None, keys))
