"""The types through which other packages use connections. Importing this loads no SSH library."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Protocol

from jetfleet.errors import JetfleetError, UnreachableError


class LoginRefusedError(UnreachableError):
    """The server refused the login. Do not retry: that could lock the account or ban this host."""


class PortClosedError(JetfleetError):
    """Nothing listens on the port that a tunnel leads to."""


# What sshd, PAM and sudo say when a password has to be changed before it can be used.
PASSWORD_EXPIRED = re.compile(
    r"password (has|is) expired|required to change your password|new (unix )?password:",
    re.IGNORECASE,
)


def password_expired(account: str, evidence: str) -> LoginRefusedError:
    return LoginRefusedError(
        f"The password of {account} has expired",
        evidence=evidence.strip(),
        hint="Log in there once with ssh, which asks for a new password. Then run again.",
    )


@dataclass(frozen=True)
class Target:
    """How the inventory says to reach a node. Fields that are None come from the ssh config."""

    name: str
    host: str
    port: int | None = None
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    private_key: str | None = None
    ssh_args: tuple[str, ...] = ()
    # Run commands on the controller itself, without SSH, starting in `local_folder`.
    local: bool = False
    local_folder: str | None = None


class Prompter(Protocol):
    """Asks the person at the terminal, one question at a time, from any thread."""

    def secret(self, question: str) -> str | None:
        """Read without echo, and mask the answer in all output. Return None with no terminal."""

    def text(self, question: str) -> str | None:
        """Read a line with echo. Return None without a terminal."""

    def confirm(self, question: str) -> bool | None:
        """Ask a yes/no question. Return None, which counts as no, without a terminal."""


class Stream(Protocol):
    """The standard streams of one remote command. One thread may send while another receives."""

    def send(self, data: bytes | memoryview, timeout: float) -> None:
        """Write all of `data`. Raise ConnectionLostError if closed, or stalled for `timeout`."""

    def receive(self, timeout: float) -> bytes | None:
        """Return the next bytes of stdout and stderr, b"" at the end, or None after `timeout`."""

    def close(self) -> None:
        """End the command's input and wake any thread in `send` or `receive`. Never raises."""


class Duplex(Protocol):
    """A TCP connection, or an SSH channel that stands for one."""

    def recv(self, size: int, /) -> bytes: ...

    def sendall(self, data: bytes, /) -> None: ...

    def shutdown(self, how: int, /) -> None: ...

    def close(self) -> None: ...


class Link(Protocol):
    """A logged-in connection to a node whose host key was verified."""

    @property
    def user(self) -> str: ...

    @property
    def host_key(self) -> str:
        """The node's verified host key, as "TYPE BASE64" text."""

    def open(self, command: str) -> Stream:
        """Start a shell command without a terminal, or raise ConnectionLostError."""

    def interact(self, command: str | None) -> int:
        """Run a command, or a login shell, on our own standard streams. Return its exit code."""

    def forward(self, host: str, port: int) -> Duplex:
        """Connect from the node to a TCP port. Raise PortClosedError if nothing listens there."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class KnownHost:
    """What the controller knows of a node without connecting to it."""

    hostname: str
    port: int
    user: str
    host_keys: tuple[str, ...]


@dataclass(frozen=True)
class Offer:
    """The host key that a node presents, compared with known_hosts. Keys are "TYPE BASE64"."""

    address: str
    key: str
    on_record: tuple[str, ...]
    is_trusted: bool
    # The host is new, and StrictHostKeyChecking says to ask.
    needs_consent: bool


@dataclass(frozen=True)
class UserKey:
    """The user's login key. `path` is None for an agent's key, `public` for one not yet created."""

    path: str | None
    public: str | None
