"""Runs a command on another node of the cluster and reads its output, using the cluster's keys."""

import contextlib
import os
import select
import shlex
import subprocess
import tempfile
import time
from typing import Any, Dict, Iterator, List, NamedTuple, Optional, Sequence

from jetfleet.node.agent.wire import CHUNK_SIZE, widen_pipe
from jetfleet.node.cluster.key import KEY_FILE
from jetfleet.node.cluster.membership import KNOWN_HOSTS_FILE, RECORD_FILE, record_format
from jetfleet.node.lib.stored import NewerFormatError
from jetfleet.node.model import TaskError
from jetfleet.node.runtime import Node, shell_line

_OPTIONS = (
    *("BatchMode=yes", "StrictHostKeyChecking=yes", "UpdateHostKeys=no", "CheckHostIP=no"),
    *("IdentitiesOnly=yes", "IdentityAgent=none", "GlobalKnownHostsFile=/dev/null"),
    *("ConnectTimeout=8", "ServerAliveInterval=2", "ServerAliveCountMax=3", "LogLevel=ERROR"),
    # Boards have AES instructions. The default cipher and key exchange cost several times more.
    "Ciphers=aes128-gcm@openssh.com,aes256-gcm@openssh.com,aes128-ctr,aes256-ctr",
    "KexAlgorithms=curve25519-sha256,curve25519-sha256@libssh.org,ecdh-sha2-nistp256",
)
# What comes before this line is the output of login scripts.
_START = b"jetfleet-output-follows\n"


class PeerError(TaskError):
    """The login to a peer failed, or its command did."""

    code = "peer"


class Cluster(NamedTuple):
    """The cluster as one user's files on this node describe it. `key` is this node's public key."""

    home: str
    name: str
    key: str
    members: List[Dict[str, Any]]

    def member(self, field: str, value: str) -> Dict[str, Any]:
        """Return the entry of the member that has this `name` or `public_key`."""
        for member in self.members:
            if member[field] == value:
                return member
        raise PeerError("{} is not in this node's cluster".format(value))


def read_cluster(home: str) -> Optional[Cluster]:
    """Return the cluster, or None unless the hostfile role has given this user its files."""
    try:
        with open(_below(home, RECORD_FILE)) as file, open(_below(home, KEY_FILE) + ".pub") as key:
            record, public_key = record_format().load(file.read()), " ".join(key.read().split()[:2])
        members = [each for each in record["members"] if each["public_key"]]
        return Cluster(home, record["cluster"], public_key, members)
    except (OSError, ValueError, KeyError, TypeError, NewerFormatError):
        return None


class PeerCommand:
    """A command that runs on a peer until it ends or is closed. Its input stays open and empty."""

    def __init__(self, cluster: Cluster, member: Dict[str, Any], argv: Sequence[str]) -> None:
        self._peer = member["name"]
        self._buffer = bytearray()
        self._has_started = False
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        script = "echo {}; exec {}".format(_START.decode().strip(), shell_line(argv))
        # No config file is read, so that root's agent logs in just as the user's does.
        command = ["ssh", "-F", "/dev/null", "-i", _below(cluster.home, KEY_FILE)]
        command += ['-oUserKnownHostsFile="{}"'.format(_below(cluster.home, KNOWN_HOSTS_FILE))]
        command += ["-o" + option for option in _OPTIONS]
        command += ["-p", str(member["ssh_port"]), "-l", member["user"], "--", member["address"]]
        try:
            self._ssh = subprocess.Popen(
                [*command, "exec /bin/sh -c " + shlex.quote(script)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                bufsize=0,
            )
        except OSError as error:
            raise PeerError("ssh cannot be started: {}".format(error.strerror)) from None
        assert self._ssh.stdout
        self._output = self._ssh.stdout.fileno()
        widen_pipe(self._output)

    def read(self, size: int, timeout: float) -> Optional[bytes]:
        """Return `size` bytes, or fewer at the end of the output, or None after `timeout`."""
        deadline = time.monotonic() + timeout
        while not self._has_started or len(self._buffer) < size:
            if not select.select([self._output], [], [], max(0, deadline - time.monotonic()))[0]:
                return None
            data = os.read(self._output, size - len(self._buffer) if self._has_started else size)
            if not data:
                self._raise_if_failed()
                break
            self._buffer += data
            if not self._has_started:
                _, found, rest = self._buffer.partition(_START)
                self._has_started = bool(found)
                self._buffer = rest if found else self._buffer[-len(_START) :]
        piece = bytes(self._buffer[:size])
        del self._buffer[:size]
        return piece

    def close(self) -> None:
        with self._ssh, self._errors:
            self._ssh.kill()

    def _raise_if_failed(self) -> None:
        if self._ssh.wait() != 0 or not self._has_started:
            self._errors.seek(0)
            lines = self._errors.read(64 << 10).decode("utf-8", "replace").strip().splitlines()
            cause = lines[-1] if lines else "the connection ended"
            raise PeerError("reading from {} failed: {}".format(self._peer, cause))


def output_of_peer(node: Node, name: str, argv: Sequence[str]) -> Iterator[bytes]:
    """Yield the output of a command on the member `name`. Call it as the login user."""
    cluster = read_cluster(os.path.expanduser("~"))
    if cluster is None:
        raise PeerError("this node has no cluster keys")
    with contextlib.closing(PeerCommand(cluster, cluster.member("name", name), argv)) as command:
        for piece in iter(lambda: command.read(CHUNK_SIZE, 0.2), b""):
            node.sleep(0)
            if piece:
                yield piece


def _below(home: str, path: str) -> str:
    return os.path.join(home, os.path.relpath(path, "~"))
