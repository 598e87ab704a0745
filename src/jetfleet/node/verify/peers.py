"""Tests a node's connections to its peers, their speed, and its logins to them."""

import contextlib
import re
import socket
import time
from typing import Dict, List

from jetfleet.node.cluster.logins import AT_ONCE, log_in, log_in_cheaply
from jetfleet.node.lib import network
from jetfleet.node.lib.threads import each_at_once
from jetfleet.node.model import Result, TaskError, task
from jetfleet.node.runtime import Node

_SENDING_SECONDS = 0.3
_MOST_BYTES = 64 << 20
_STALL_SECONDS = 15.0


@task(one_shot=True)
def try_peers(
    node: Node,
    *,
    address: str,
    ports: Dict[str, int],
    logins: Dict[str, List[str]],
    patience: float,
) -> Result:
    """Return the errors of the `links` and `logins` that failed, by the peer's address.

    `ports` has every node's port, and `logins` has the names that the user may know each peer by.
    `routes` has the interface that leads to each peer.
    """
    links = _try_links(node, address, ports, patience) if ports else {}
    targets = [peer for peer in logins if peer not in links]
    errors = each_at_once(lambda peer: _log_in(node, [peer, *logins[peer]]), targets, AT_ONCE)
    return {
        "links": links,
        "routes": {peer: network.interface_to(peer, address) for peer in ports if peer != address},
        "logins": {peer: error for peer, error in zip(targets, errors) if error},
    }


@task
def look_up_names(node: Node, *, names: List[str]) -> Result:
    """Return the IPv4 `addresses` of each name, as this node's programs get them."""

    def look_up(name: str) -> List[str]:
        found = node.run(["getent", "ahostsv4", "--", name], check=False, timeout=15).stdout
        return sorted({line.split()[0] for line in found.splitlines()})

    return {"addresses": dict(zip(names, each_at_once(look_up, names)))}


@task(one_shot=True)
def time_link(node: Node, *, address: str, port: int, listen: bool) -> Result:
    """Return the incoming `rate` in bytes/s. One end listens at `address`; the other connects."""
    deadline = time.monotonic() + _STALL_SECONDS
    try:
        if listen:
            with _listener(address, port, 1) as server:
                server.settimeout(_STALL_SECONDS)
                connection = server.accept()[0]
        else:
            connection = _connect(node, address, port, deadline)
        with connection:
            connection.settimeout(_STALL_SECONDS)
            if not listen:
                _send(connection)
            rate = _receive(node, connection)
            if listen:
                _send(connection)
    except OSError as error:
        raise TaskError(_reason(error)) from None
    return {"rate": rate}


def _try_links(node: Node, address: str, ports: Dict[str, int], patience: float) -> Dict[str, str]:
    """Connect to each peer on a port such as gloo and MPI use. A firewall may admit only SSH."""
    deadline = time.monotonic() + patience
    peers = [peer for peer in ports if peer != address]

    def try_link(peer: str) -> str:
        try:
            _connect(node, peer, ports[peer], deadline).close()
        except OSError as error:
            return _reason(error)
        return ""

    with _listener(address, ports[address], len(peers)) as server:
        errors = each_at_once(try_link, peers)
        with contextlib.suppress(socket.timeout):
            for _ in peers:
                server.settimeout(max(0.01, deadline - time.monotonic()))
                server.accept()[0].close()
    return {peer: error for peer, error in zip(peers, errors) if error}


def _listener(address: str, port: int, callers: int) -> socket.socket:
    server = socket.socket()
    try:
        server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        server.bind((address, port))
        server.listen(callers + 8)
    except OSError:
        server.close()
        raise
    return server


def _connect(node: Node, address: str, port: int, deadline: float) -> socket.socket:
    while True:
        connection = socket.socket()
        connection.settimeout(max(1.0, deadline - time.monotonic()))
        try:
            connection.connect((address, port))
            return connection
        except OSError as error:
            connection.close()
            # Refused may only mean that the peer is not listening yet.
            if not isinstance(error, ConnectionRefusedError) or time.monotonic() > deadline:
                raise
        node.sleep(0.02)


def _send(connection: socket.socket) -> None:
    block, until = bytes(64 << 10), time.monotonic() + _SENDING_SECONDS
    for _ in range(_MOST_BYTES // len(block)):
        connection.sendall(block)
        if time.monotonic() > until:
            break
    connection.shutdown(socket.SHUT_WR)


def _receive(node: Node, connection: socket.socket) -> float:
    space = bytearray(1 << 20)
    total = connection.recv_into(space, 1)
    started = time.monotonic()
    while total <= _MOST_BYTES:
        node.sleep(0)
        size = connection.recv_into(space)
        if not size:
            break
        total += size
    return total / max(time.monotonic() - started, 1e-6)


def _reason(error: OSError) -> str:
    return error.strerror or str(error)


def _log_in(node: Node, spellings: List[str]) -> str:
    """Return the error if no name of the peer works. known_hosts may have only one of them."""
    errors = []
    for spelling in spellings:
        try:
            error = log_in_cheaply(node, spelling)
        except TaskError as missing:
            return missing.message
        if "Host key verification" in error and _takes_any_key(node, spelling):
            unchecked = ["StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null"]
            error = log_in(node, spelling, unchecked)
        if not error:
            return ""
        errors.append("ssh {}: {}".format(spelling, error))
    return errors[0]


def _takes_any_key(node: Node, target: str) -> bool:
    """Return whether the user's ssh settings accept an unknown host key."""
    settings = node.run(["ssh", "-G", "--", target], check=False, timeout=10).stdout
    return bool(re.search(r"^stricthostkeychecking (false|no|off|accept-new)$", settings, re.M))
