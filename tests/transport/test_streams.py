"""Streams move bytes without stalling, and everything ends when told to."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import paramiko
import pytest
from support.process import wait_until
from transport.lab import USER, Lab, failure, free_port, output, read_all
from transport.relay import Relay

from jetfleet.errors import ConnectionLostError
from jetfleet.transport import handshake
from jetfleet.transport.base import Link

MEBIBYTE = 1024 * 1024


@pytest.fixture
def link(lab: Lab) -> Link:
    return lab.connector().connect(lab.target(lab.server("MaxSessions 2").port))


def test_bytes_come_back_unchanged_while_another_thread_sends(link: Link) -> None:
    data = os.urandom(20 * MEBIBYTE)
    stream = link.open(f"head -c {len(data)}")
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(stream.send, memoryview(data), 10)
        assert read_all(stream) == data
        sending.result()


def test_a_flood_on_stderr_does_not_stall_stdout(link: Link) -> None:
    received = read_all(link.open(f"head -c {12 * MEBIBYTE} /dev/zero >&2; printf done"))
    assert len(received) == 12 * MEBIBYTE + 4
    assert b"done" in received


def test_silence_is_none_and_the_end_is_empty(link: Link) -> None:
    stream = link.open("read line; printf %s $line")
    assert stream.receive(0.05) is None
    stream.send("grüß\n".encode(), 5)
    assert read_all(stream) == "grüß".encode()
    assert stream.receive(0) == b""


def test_round_trips_wait_for_no_timer(link: Link) -> None:
    stream = link.open("cat")
    seconds = []
    for _ in range(21):
        started = time.monotonic()
        stream.send(b"a", 5)
        stream.send(b"\n", 5)
        while stream.receive(5) == b"a":
            pass
        seconds.append(time.monotonic() - started)
    assert min(seconds[1:]) < 0.01


def test_closing_a_stream_ends_its_input_and_wakes_a_reader(lab: Lab, link: Link) -> None:
    mark = lab.folder / "saw-the-end"
    stream = link.open(f"cat; touch {mark}")
    with ThreadPoolExecutor() as pool:
        receiving = pool.submit(stream.receive, 30)
        stream.close()
        assert receiving.result(5) == b""
    wait_until(mark.exists, "the mark is there", 10)
    with pytest.raises(ConnectionLostError):
        stream.send(b"late", 5)
    assert output(link) == USER


def test_a_command_that_does_not_read_times_the_sender_out(link: Link) -> None:
    with pytest.raises(ConnectionLostError, match="took no data"):
        link.open("sleep 30").send(bytes(8 * MEBIBYTE), 0.2)
    assert output(link) == USER


def test_too_many_commands_at_once(link: Link) -> None:
    streams = [link.open("cat"), link.open("cat")]
    with pytest.raises(ConnectionLostError, match="refused to start a command"):
        link.open("cat")
    assert [stream.receive(0) for stream in streams] == [None, None]


@pytest.mark.parametrize("ended_by", ["timeout", "close"])
def test_a_frozen_network_cannot_hold_a_sender(
    lab: Lab, monkeypatch: pytest.MonkeyPatch, ended_by: str
) -> None:
    def small_buffer(*args: object) -> socket.socket:
        # On loopback the buffer would outgrow SSH's window, and TCP would never be what blocks.
        sock = real_dial(*args)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 16384)
        return sock

    real_dial = handshake.dial
    monkeypatch.setattr(handshake, "dial", small_buffer)
    relay = lab.cleanup.enter_context(closing(Relay(lab.server().port)))
    stream = lab.connector(accept_new=True).connect(lab.target(relay.port)).open("echo; cat")
    assert stream.receive(10) == b"\n"
    relay.freeze()
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(stream.send, bytes(8 * MEBIBYTE), 30 if ended_by == "close" else 0.2)
        if ended_by == "close":
            time.sleep(0.2)
            stream.close()
        assert isinstance(sending.exception(5), ConnectionLostError)
    assert stream.receive(5) == b""


def test_close_ends_links_and_connects_in_flight_and_leaves_nothing(lab: Lab) -> None:
    jump, server = lab.server(), lab.server()
    mute = lab.cleanup.enter_context(socket.create_server(("127.0.0.1", 0), backlog=0))
    pid_files = [lab.folder / "proxy", lab.folder / "match"]
    hangs = [f"sleep 60 & echo $! > {path}.new; mv {path}.new {path}; wait" for path in pid_files]
    lab.configure(
        *("Host proxied", f"ProxyCommand sh -c '{hangs[0]}'"),
        f'Match originalhost matched exec "{hangs[1]}"',
    )
    hanging = [lab.target(mute.getsockname()[1])] * 12
    hanging += [lab.target(free_port(), host=name) for name in ("proxied", "matched")]
    threads, descriptors = set(threading.enumerate()), set(os.listdir("/proc/self/fd"))
    connector = lab.connector()
    stream = connector.connect(lab.target(server.port, "-J", f"127.0.0.1:{jump.port}")).open("cat")

    with ThreadPoolExecutor(len(hanging)) as pool:
        failures = [pool.submit(failure, connector, target) for target in hanging]
        wait_until(lambda: all(path.exists() for path in pid_files), "all run", 10)
        connector.close()
        assert {each.result(3).message for each in failures} == {"The connection was cancelled"}

    assert stream.receive(0) == b""
    assert set(threading.enumerate()) <= threads
    assert set(os.listdir("/proc/self/fd")) <= descriptors
    wait_until(
        lambda: not any(_is_running(path.read_text().strip()) for path in pid_files),
        "all have ended",
        10,
    )


def _is_running(pid: str) -> bool:
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


def test_a_failed_handshake_prints_nothing_and_lets_the_process_exit(lab: Lab) -> None:
    lab.configure("""ProxyCommand sh -c 'echo SSH-2.0-fake; read greeting; echo not a packet'""")
    script = (
        "import sys\n"
        "from jetfleet.errors import UnreachableError\n"
        "from jetfleet.transport.base import Target\n"
        "from jetfleet.transport.connector import Connector\n"
        f"try: Connector(None).connect({lab.target(22)!r})\n"
        "except UnreachableError: sys.exit(4)\n"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=12)
    assert (done.returncode, done.stdout, done.stderr) == (4, b"", b"")


class _IgnoresCommands(paramiko.ServerInterface):
    def check_auth_none(self, username: str) -> int:
        return paramiko.AUTH_SUCCESSFUL

    def check_channel_request(self, kind: str, chanid: int) -> int:
        return paramiko.OPEN_SUCCEEDED

    def check_channel_exec_request(self, channel: paramiko.Channel, command: bytes) -> bool:
        time.sleep(1.5)
        return True


def test_a_command_that_is_never_acknowledged_times_out(lab: Lab, monkeypatch) -> None:
    monkeypatch.setattr("jetfleet.transport.link.STALL_SECONDS", 0.5)
    link = lab.connector().connect(lab.target(lab.stand_in_server(_IgnoresCommands())))
    with pytest.raises(ConnectionLostError):
        link.open("true")


class _IsSlowToOpenASession(_IgnoresCommands):
    def check_channel_request(self, kind: str, chanid: int) -> int:
        time.sleep(0.3)
        return paramiko.OPEN_FAILED_ADMINISTRATIVELY_PROHIBITED


def test_a_slow_session_gets_the_whole_connect_timeout(lab: Lab, monkeypatch) -> None:
    monkeypatch.setattr("jetfleet.transport.link.STALL_SECONDS", 0.01)
    link = lab.connector().connect(lab.target(lab.stand_in_server(_IsSlowToOpenASession())))
    with pytest.raises(ConnectionLostError, match="refused to start a command"):
        link.open("true")
