"""Jump hosts, proxy commands, busy servers, and nodes that cannot be reached."""

from __future__ import annotations

import select
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from support.process import wait_until
from transport.lab import PASSWORD, USER, Lab, Person, failure, free_port, output
from transport.relay import Relay

from jetfleet.errors import ConnectionLostError
from jetfleet.transport import ssh
from jetfleet.transport.base import LoginRefusedError


def test_forty_nodes_share_one_connection_to_each_jump_host(lab: Lab) -> None:
    outer, inner, node = lab.server(), lab.server(), lab.server("MaxStartups 10")
    lab.configure("Host outer", "HostName 127.0.0.1", f"Port {outer.port}")
    target = lab.target(node.port, "-J", f"outer,{USER}@127.0.0.1:{inner.port}")
    with ThreadPoolExecutor(40) as pool:
        links = pool.map(lab.connector().connect, [target] * 40)
        assert list(pool.map(output, links)) == [USER] * 40
    assert [server.count("Connection from") for server in (outer, inner, node)] == [1, 1, 40]
    assert node.count("MaxStartups") == 0


def test_a_jump_hosts_key_is_verified(lab: Lab) -> None:
    jump, node = lab.server(known=False), lab.server()
    problem = failure(lab.connector(), lab.target(node.port, "-J", f"127.0.0.1:{jump.port}"))
    assert problem.message.startswith("At the jump host: The host key of")
    assert node.count("Connection from") == 0


def test_the_hints_for_a_failing_jump_host_are_about_the_jump_host(lab: Lab) -> None:
    down = failure(lab.connector(), lab.target(free_port(), "-J", f"127.0.0.1:{free_port()}"))
    assert "jump host's name and port" in down.hint

    lab.authorize()
    target = lab.target(free_port(), "-J", f"127.0.0.1:{lab.server().port}")
    refused = failure(lab.connector(), target, LoginRefusedError)
    assert "from your ssh config" in refused.hint
    assert "ansible_user" not in refused.hint


def test_a_jump_host_is_never_sent_the_nodes_password(lab: Lab) -> None:
    lab.authorize()
    jump, node = (lab.server("PasswordAuthentication yes") for _ in range(2))
    target = lab.target(node.port, "-J", f"127.0.0.1:{jump.port}", password=PASSWORD)
    assert "password: none was given" in failure(lab.connector(), target).evidence
    assert lab.whoami(target, Person([PASSWORD])) == USER


@pytest.mark.parametrize(
    ("forwarding", "reason", "hint"),
    [("yes", "Connection refused", "no SSH server"), ("no", "", "AllowTcpForwarding")],
)
def test_a_jump_host_says_why_it_cannot_connect(
    lab: Lab, forwarding: str, reason: str, hint: str
) -> None:
    jump, port = lab.server(f"AllowTcpForwarding {forwarding}"), free_port()
    problem = failure(lab.connector(), lab.target(port, "-J", f"127.0.0.1:{jump.port}"))
    assert f"cannot connect to 127.0.0.1 port {port}: {reason}" in problem.message
    assert hint in problem.hint


def test_a_lost_jump_host_is_connected_again(lab: Lab) -> None:
    relay = lab.cleanup.enter_context(closing(Relay(lab.server().port)))
    connector = lab.connector(accept_new=True)
    target = lab.target(lab.server().port, "-J", f"127.0.0.1:{relay.port}")
    link = connector.connect(target)
    stream = link.open("cat")

    relay.cut()

    assert stream.receive(10) == b""
    with pytest.raises(ConnectionLostError):
        link.open("true")
    assert output(connector.connect(target)) == USER


def test_a_proxy_command_carries_the_connection(lab: Lab) -> None:
    jump, node = lab.server(), lab.server()
    command = f"ssh -F {lab.config_file} -p {jump.port} -W %h:%p 127.0.0.1"
    assert lab.whoami(lab.target(node.port, "-o", f"ProxyCommand={command}")) == USER
    assert jump.count("Accepted publickey") == 1


def test_a_failing_proxy_command_shows_its_complaint_but_not_itself(lab: Lab) -> None:
    lab.configure("ProxyCommand sh -c 'echo no tunnel to %h >&2; exit 3' my-token")
    problem = failure(lab.connector(), lab.target(22))
    assert problem.message == "The ProxyCommand for 127.0.0.1 exited with code 3"
    assert problem.evidence == "no tunnel to 127.0.0.1"
    assert "my-token" not in repr(problem)


def test_a_server_that_drops_connections_is_tried_again(lab: Lab) -> None:
    relay = lab.cleanup.enter_context(closing(Relay(lab.server().port, drop_first=2)))
    assert output(lab.connector(accept_new=True).connect(lab.target(relay.port))) == USER
    assert relay.accepted == 3


def test_a_server_that_is_full_is_given_up_on(lab: Lab, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(ssh, "_RETRY_DELAYS", (0, 0))
    server = lab.server("MaxStartups 1")
    with socket.create_connection(("127.0.0.1", server.port)):
        wait_until(lambda: server.count("Connection from"), "it is dialled", 10)
        problem = failure(lab.connector(), lab.target(server.port))
    assert problem.message.endswith("closed the connection before the login")
    assert "MaxStartups" in problem.hint


def test_a_refused_connection(lab: Lab) -> None:
    port = free_port()
    problem = failure(lab.connector(), lab.target(port))
    assert problem.message == f"Cannot connect to 127.0.0.1 port {port}: Connection refused"
    assert "no SSH server listens" in problem.hint


def test_a_connection_or_a_greeting_that_never_comes(lab: Lab) -> None:
    lab.configure("ConnectTimeout 1")
    # A backlog of none holds one connection, which is never greeted, and ignores the next.
    with socket.create_server(("127.0.0.1", 0), backlog=0) as deaf, ThreadPoolExecutor() as pool:
        target = lab.target(deaf.getsockname()[1])
        greeting = pool.submit(failure, lab.connector(), target)
        assert select.select([deaf], [], [], 10)[0]
        assert "timed out after 1 s" in failure(lab.connector(), target).message
        assert "sent no SSH greeting" in greeting.result().message


def test_no_route(lab: Lab) -> None:
    # In a new network namespace even loopback is down.
    script = (
        "from jetfleet.transport.base import Target\n"
        "from jetfleet.transport.connector import Connector\n"
        f"Connector(None).connect({lab.target(22)!r})"
    )
    command = ["unshare", "--map-root-user", "--net", sys.executable, "-c", script]
    stderr = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    assert "UnreachableError: Cannot connect to 127.0.0.1: Network is unreachable" in stderr


def test_a_name_that_does_not_resolve(lab: Lab, monkeypatch: pytest.MonkeyPatch) -> None:
    def no_such_name(*_args: object) -> None:
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", no_such_name)
    problem = failure(lab.connector(), lab.target(22, host="orin.local"))
    assert problem.message == "The name orin.local does not resolve"
    assert "mDNS" in problem.hint


@pytest.mark.parametrize("weak", ["Ciphers aes128-cbc,3des-cbc", "MACs hmac-md5,hmac-sha1"])
def test_weak_algorithms_are_refused(lab: Lab, weak: str) -> None:
    problem = failure(lab.connector(), lab.target(lab.server(weak).port))
    assert "no algorithm in common" in problem.message


def test_gcm_is_preferred(lab: Lab) -> None:
    server = lab.server("LogLevel DEBUG1")
    lab.connector().connect(lab.target(server.port))
    wait_until(lambda: server.count("cipher: "), "a cipher is logged", 10)
    assert server.count("cipher: aes128-gcm") == 2


@pytest.mark.parametrize("name", ["curve25519-sha256", "curve25519-sha256@libssh.org"])
def test_curve25519_works_by_either_name(lab: Lab, name: str) -> None:
    assert lab.whoami(lab.target(lab.server(f"KexAlgorithms {name}").port)) == USER
