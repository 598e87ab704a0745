"""Real OpenSSH servers on loopback, with a client configuration and keys of their own."""

from __future__ import annotations

import os
import secrets
import socket
import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import paramiko
import pytest
from support.process import wait_until

from jetfleet.errors import JetfleetError, Problem, UnreachableError
from jetfleet.transport.base import Link, Stream, Target
from jetfleet.transport.connector import Connector

USER = "tester"
PASSWORD = f"pä ss-{secrets.token_hex(8)}"
PASSPHRASE = "open sesame"

# The account exists only in the server's mount namespace. The inner user namespace makes sshd an
# ordinary user's, which needs no privilege separation folder or account on this machine.
_CONFINED = """
mount --bind "$0/passwd" /etc/passwd && mount --bind "$0/pam.d" /etc/pam.d &&
exec unshare --user --map-user=1000 --map-group=1000 "$@"
"""
_PAM = """
auth required pam_unix.so nodelay
account required pam_permit.so
session required pam_permit.so
"""
_SERVER_DEFAULTS = (
    "PidFile none",
    "StrictModes no",
    "LogLevel VERBOSE",
    "PasswordAuthentication no",
    "KbdInteractiveAuthentication no",
)


def run(*argv: str | Path, **options: Any) -> str:
    return subprocess.run(argv, check=True, capture_output=True, text=True, **options).stdout


def public(key: Path) -> str:
    return " ".join(Path(f"{key}.pub").read_text().split()[:2])


def fingerprint(key: Path) -> str:
    return run("ssh-keygen", "-lf", f"{key}.pub").split()[1]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def read_all(stream: Stream) -> bytes:
    chunks = []
    while chunk := stream.receive(10):
        chunks.append(chunk)
    assert chunk == b"", "the stream did not end"
    return b"".join(chunks)


def output(link: Link, command: str = "id -un") -> str:
    with closing(link.open(command)) as stream:
        return read_all(stream).decode().strip()


def failure(
    connector: Connector, target: Target, kind: type[JetfleetError] = UnreachableError
) -> Problem:
    with pytest.raises(kind) as caught:
        connector.connect(target)
    assert caught.value.problem.hint
    assert PASSWORD not in repr(caught.value.problem)
    return caught.value.problem


@dataclass
class Person:
    """Answers from a script. Without one, there is no terminal."""

    secrets: list[str] = field(default_factory=list)
    agrees: bool = False
    thinks_for: float = 0
    asked: list[str] = field(default_factory=list)

    def secret(self, question: str) -> str | None:
        self.asked.append(question)
        time.sleep(self.thinks_for)
        return self.secrets.pop(0) if self.secrets else None

    def confirm(self, question: str) -> bool:
        self.asked.append(question)
        return self.agrees


@dataclass(frozen=True)
class Server:
    port: int
    log_file: Path

    @property
    def known_as(self) -> str:
        return f"[127.0.0.1]:{self.port}"

    def count(self, words: str) -> int:
        return self.log_file.read_text().count(words)


class Lab:
    def __init__(self, folder: Path, sshd: Sequence[str], cleanup: ExitStack) -> None:
        self.folder = folder
        self.cleanup = cleanup
        self._sshd = sshd
        self.known_hosts = folder / "known_hosts"
        self.config_file = folder / "config"
        self.authorized_keys = folder / "authorized_keys"
        self.host_key = self.key("host")
        self.user_key = self.key("user")
        self.authorize(self.user_key)
        self.configure()
        hashed = run("openssl", "passwd", "-5", "-stdin", input=PASSWORD).strip()
        (folder / "passwd").write_text(f"{USER}:{hashed}:1000:1000::{folder}:/bin/sh\n")
        (folder / "pam.d").mkdir()
        (folder / "pam.d" / "sshd").write_text(_PAM)

    def key(self, name: str, kind: str = "ed25519", *options: str, passphrase: str = "") -> Path:
        path = self.folder / name
        size = ("-b", "2048") if kind == "rsa" else ()
        common = ("-q", "-a", "1", "-C", name, "-N", passphrase, "-f", path)
        run("ssh-keygen", "-t", kind, *size, *options, *common)
        return path

    def authorize(self, *keys: Path) -> None:
        self.authorized_keys.write_text("".join(f"{public(key)}\n" for key in keys))

    def configure(self, *lines: str, keys: Sequence[Path] | None = None) -> None:
        """Write the client's configuration. An IdentityFile keeps ssh's default keys out of it."""
        files = [self.user_key] if keys is None else keys or [self.folder / "absent"]
        defaults = (
            "Host *",
            f"User {USER}",
            f"UserKnownHostsFile {self.known_hosts}",
            "GlobalKnownHostsFile /dev/null",
            *(f'IdentityFile "{path}"' for path in files),
        )
        self.config_file.write_text("\n".join((*lines, *defaults, "")))

    def server(self, *lines: str, host_keys: Sequence[Path] = (), known: bool = True) -> Server:
        port = free_port()
        server = Server(port, self.folder / f"sshd-{port}.log")
        host_keys = host_keys or [self.host_key]
        config = self.folder / f"sshd-{port}.conf"
        ours = (
            f"ListenAddress 127.0.0.1:{port}",
            f"AuthorizedKeysFile {self.authorized_keys}",
            *(f"HostKey {path}" for path in host_keys),
        )
        config.write_text("\n".join((*lines, *ours, *_SERVER_DEFAULTS, "")))
        namespaces = ("unshare", "--map-root-user", "--mount", "--pid", "--kill-child")
        with server.log_file.open("w") as log:
            process = self.start(
                *namespaces,
                *("sh", "-c", _CONFINED, self.folder),
                *(*self._sshd, "-D", "-e", "-f", config),
                stderr=log,
            )
        wait_until(
            lambda: server.count("Server listening") or process.poll() is not None,
            "sshd listens or exits",
            10,
        )
        assert process.poll() is None, server.log_file.read_text()
        if known:
            self.record(f"{server.known_as} {public(host_keys[0])}")
        return server

    def stand_in_server(self, behaviour: paramiko.ServerInterface) -> int:
        """Serve one connection with paramiko, for what sshd cannot do. Return the port."""
        listener = self.cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))

        def serve() -> None:
            transport = self.cleanup.enter_context(paramiko.Transport(listener.accept()[0]))
            transport.add_server_key(paramiko.Ed25519Key(filename=str(self.host_key)))
            transport.start_server(threading.Event(), behaviour)

        threading.Thread(target=serve, daemon=True).start()
        port = listener.getsockname()[1]
        self.record(f"[127.0.0.1]:{port} {public(self.host_key)}")
        return port

    def record(self, *lines: str) -> None:
        with self.known_hosts.open("a") as file:
            file.writelines(f"{line}\n" for line in lines)

    def agent(self, *keys: Path | str) -> Path:
        path = self.folder / "agent"
        agent = self.start("ssh-agent", "-D", "-a", path, stdout=subprocess.PIPE)
        # The socket exists before the agent listens on it. It prints its address after that.
        assert b"SSH_AUTH_SOCK" in agent.stdout.readline()
        run("ssh-add", *keys, env={**os.environ, "SSH_AUTH_SOCK": str(path)})
        return path

    def start(self, *argv: str | Path, **options: Any) -> subprocess.Popen[bytes]:
        process = self.cleanup.enter_context(subprocess.Popen(argv, **options))
        self.cleanup.callback(process.kill)
        return process

    def target(self, port: int | None, *ssh_args: str, **fields: Any) -> Target:
        fields.setdefault("host", "127.0.0.1")
        ssh_args = ("-F", str(self.config_file), *ssh_args)
        return Target(name="node", port=port, ssh_args=ssh_args, **fields)

    def connector(self, person: Person | None = None, *, accept_new: bool = False) -> Connector:
        connector = Connector(person or Person(), accept_new=accept_new)
        return self.cleanup.enter_context(closing(connector))

    def whoami(self, target: Target, person: Person | None = None) -> str:
        return output(self.connector(person).connect(target))
