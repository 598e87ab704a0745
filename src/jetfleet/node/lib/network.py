"""The node's network interfaces and routes, asked of the kernel without starting `ip`."""

import contextlib
import os
import socket
import struct
from typing import Dict, Iterator, List, NamedTuple, Optional, Set, Tuple

# From linux/rtnetlink.h, linux/if_link.h and linux/if.h.
_GET_LINK, _GET_ADDRESS, _GET_ROUTE = 18, 22, 26
_REQUEST, _DUMP_REQUEST = 0x1, 0x301
_ERROR, _DONE = 2, 3
_LINK_MAC, _LINK_NAME, _LINK_MTU = 1, 3, 4
_ADDRESS_LOCAL = 2
_ROUTE_TO, _ROUTE_FROM, _ROUTE_INTERFACE = 1, 2, 4
_UP_AND_RUNNING = 0x41
# A socket's state in /proc/net/tcp.
_LISTEN = "0A"

_MESSAGE = struct.Struct("=IHHII")
_ATTRIBUTE = struct.Struct("=HH")
_LINK = struct.Struct("=BxHiII")
_ADDRESS = struct.Struct("=BBBBi")
_ROUTE = struct.Struct("=BBB9x")

_Replies = Iterator[Tuple[Tuple[int, ...], Dict[int, bytes]]]


class Address(NamedTuple):
    ip: str
    prefix: int


class Interface(NamedTuple):
    """A network interface. `up` means enabled and with a carrier. `addresses` are IPv4.

    The primary address comes first.
    """

    name: str
    up: bool
    addresses: List[Address]
    mac: str
    mtu: int


class Route(NamedTuple):
    interface: str
    gateway: Optional[str]


def interfaces() -> List[Interface]:
    """Return all interfaces, loopback included, in the kernel's order."""
    addresses: Dict[int, List[Address]] = {}
    for (_, prefix, _, _, index), values in _dump(_GET_ADDRESS, _ADDRESS, socket.AF_INET):
        if _ADDRESS_LOCAL in values:
            address = Address(socket.inet_ntoa(values[_ADDRESS_LOCAL]), prefix)
            addresses.setdefault(index, []).append(address)
    return [
        Interface(
            name=os.fsdecode(values[_LINK_NAME].rstrip(b"\0")),
            up=flags & _UP_AND_RUNNING == _UP_AND_RUNNING,
            addresses=addresses.get(index, []),
            mac=":".join("{:02x}".format(byte) for byte in values.get(_LINK_MAC, b"")),
            mtu=struct.unpack("=I", values[_LINK_MTU])[0],
        )
        for (_, _, index, flags, _), values in _dump(_GET_LINK, _LINK, socket.AF_UNSPEC)
    ]


def source_address(peer: str) -> Optional[str]:
    """Return the local address that routes to `peer`, or None if there is no route.

    Nothing is sent to the peer. A name is looked up first, and IPv4 is preferred.
    """
    try:
        candidates = socket.getaddrinfo(peer, 9, type=socket.SOCK_DGRAM)
    except (OSError, UnicodeError):
        return None
    for family, kind, _, _, address in sorted(candidates, key=lambda c: c[0] != socket.AF_INET):
        try:
            with socket.socket(family, kind) as probe:
                # For UDP, connecting only chooses the route.
                probe.connect(address)
                return str(probe.getsockname()[0])
        except OSError:
            continue
    return None


def interface_to(peer: str, source: str) -> Optional[str]:
    """Return the interface by which packets from `source` to `peer` leave, or None if none do.

    Linux goes by its routes, and not by the interface that holds `source`.
    """
    body = _ROUTE.pack(socket.AF_INET, 32, 32)
    for key, address in ((_ROUTE_TO, peer), (_ROUTE_FROM, source)):
        body += _ATTRIBUTE.pack(_ATTRIBUTE.size + 4, key) + socket.inet_aton(address)
    try:
        _, values = next(_ask(_GET_ROUTE, _REQUEST, body, _ROUTE))
        return socket.if_indextoname(struct.unpack("=I", values[_ROUTE_INTERFACE])[0])
    except (OSError, KeyError):
        return None


def default_route() -> Optional[Route]:
    """Return the IPv4 default route with the lowest metric."""
    with open("/proc/net/route") as table:
        rows = [line.split() for line in table][1:]
    defaults = [row for row in rows if row[1] == row[7] == "00000000" and row[0] != "*"]
    if not defaults:
        return None
    best = min(defaults, key=lambda row: int(row[6]))
    gateway = int(best[2], 16)
    return Route(best[0], socket.inet_ntoa(struct.pack("=I", gateway)) if gateway else None)


def listening() -> Set[Tuple[str, int]]:
    """Return the address and port of each listening TCP socket.

    An IPv6 socket on every address takes IPv4 too, and so has 0.0.0.0. Any other IPv6 one has "".
    """
    found = set()
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with contextlib.suppress(FileNotFoundError), open(table) as file:
            for row in (row for row in map(str.split, file) if row[3] == _LISTEN):
                number, port = (int(digits, 16) for digits in row[1].split(":"))
                is_ipv4 = table.endswith("tcp") or not number
                found.add((socket.inet_ntoa(struct.pack("=I", number)) if is_ipv4 else "", port))
    return found


def _dump(kind: int, header: struct.Struct, family: int) -> _Replies:
    """Read a whole table of the kernel."""
    return _ask(kind, _DUMP_REQUEST, bytes([family]).ljust(header.size, b"\0"), header)


def _ask(kind: int, flags: int, body: bytes, header: struct.Struct) -> _Replies:
    """Send a netlink request, and yield each reply as its fixed fields and its attributes."""
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        kernel.send(_MESSAGE.pack(_MESSAGE.size + len(body), kind, flags, 1, 0) + body)
        while True:
            for answer, payload in _records(kernel.recv(1 << 16), _MESSAGE):
                if answer == _DONE:
                    return
                if answer == _ERROR:
                    number = -struct.unpack_from("=i", payload)[0]
                    raise OSError(number, os.strerror(number), "netlink")
                attributes = dict(_records(payload[header.size :], _ATTRIBUTE))
                yield header.unpack_from(payload), attributes


def _records(data: bytes, header: struct.Struct) -> Iterator[Tuple[int, bytes]]:
    """Split netlink messages or attributes: both start with a length and a type, padded to 4."""
    offset = 0
    while offset + header.size <= len(data):
        length, kind = header.unpack_from(data, offset)[:2]
        yield kind, data[offset + header.size : offset + length]
        offset += max(header.size, (length + 3) & ~3)
