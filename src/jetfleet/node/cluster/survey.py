"""Where a node is on its networks, and at which address the controller reached it."""

import socket
from typing import List, Optional, Set, Tuple

from jetfleet.node import files
from jetfleet.node.lib import network
from jetfleet.node.model import Result, task
from jetfleet.node.runtime import Node

_ANY = "0.0.0.0"


@task
def survey_network(node: Node) -> Result:
    """Return the node's addresses. Run it as the login user, since sudo drops SSH_CONNECTION."""
    # The server's end as sshd sees it, so behind any name, jump host or forwarded port.
    fields = node.environment.get("SSH_CONNECTION", "").split()
    arrival, port = (fields[2], int(fields[3])) if len(fields) == 4 else ("", 22)
    interfaces = [each for each in network.interfaces() if each.up and each.addresses]
    listening = network.listening()
    route = network.default_route()
    return {
        "addresses": [
            {
                "interface": interface.name,
                "address": "{}/{}".format(address.ip, address.prefix),
                "ssh_port": _ssh_port(address.ip, port, listening),
            }
            for interface in interfaces
            for address in interface.addresses
        ],
        "arrival": _first_address(interfaces, _holder_of(arrival)) if ":" in arrival else arrival,
        "default": _first_address(interfaces, route.interface if route else None),
    }


def _first_address(interfaces: List[network.Interface], name: Optional[str]) -> Optional[str]:
    return next((each.addresses[0].ip for each in interfaces if each.name == name), None)


def _holder_of(ipv6_address: str) -> Optional[str]:
    """Return the interface with this address. A `.local` name often resolves to IPv6."""
    digits = socket.inet_pton(socket.AF_INET6, ipv6_address.partition("%")[0]).hex()
    rows = map(str.split, (files.read("/proc/net/if_inet6") or "").splitlines())
    return next((row[-1] for row in rows if row[0] == digits), None)


def _ssh_port(address: str, arrival_port: int, listening: Set[Tuple[str, int]]) -> int:
    """Return sshd's port at this address. A tunnel may end at one that is only on loopback."""
    for port in (arrival_port, 22):
        if (address, port) in listening or (_ANY, port) in listening:
            return port
    return arrival_port
