"""Opens a TCP connection that can be cancelled, and explains why one failed."""

from __future__ import annotations

import errno
import os
import selectors
import socket
import time
from contextlib import suppress
from typing import Any

from jetfleet.errors import UnreachableError
from jetfleet.transport.cancel_scope import POLL_SECONDS, STALL_SECONDS, CancelScope
from jetfleet.transport.settings import Settings

_Addresses = list[tuple[socket.AddressFamily, tuple[Any, ...]]]

_IS_IT_ON = "Check that the board is on and on this network, and that the address is still its own."
_HINTS = {
    "refused": "Something has this address, but no SSH server listens there. Check the address and "
    "the port; a board starts sshd only once it has booted and finished its first-boot set-up.",
    "timed out": f"{_IS_IT_ON} A firewall or a VPN that is off looks the same.",
    "no route": _IS_IT_ON,
    "host is down": _IS_IT_ON,
    "unreachable": "There is no route to that network. Check the cable, Wi-Fi or VPN.",
    "open files": "Raise the limit with 'ulimit -n 4096', or use fewer nodes at once.",
    "prohibited": "The jump host forbids forwarding. It needs 'AllowTcpForwarding yes'.",
    "open failed": "The jump host may forbid forwarding. It needs 'AllowTcpForwarding yes'.",
    "name": "Check the spelling, or give the node's IP address as ansible_host.",
}

# A slow node may take longer to answer, but its kernel acknowledges what it is sent. This notices a
# dead one as soon as a missing heartbeat would, also while an agent is only starting.
_UNACKNOWLEDGED_SECONDS = 15


_JUMP_HOST_HINT = (
    "Check the jump host's name and port (ProxyJump or -J), and that it is on and can be reached "
    "from here. The node itself has not been tried."
)
# These causes lie before the host that is being connected to.
_EARLIER_CAUSES = ("open files", "prohibited")


def hint_for(reason: str, to: Settings) -> str:
    """Return the hint for a failed connection. It goes by text, as a jump host sends no errno."""
    cause = next((words for words in _HINTS if words in reason.lower()), "no route")
    return _JUMP_HOST_HINT if to.is_jump_host and cause not in _EARLIER_CAUSES else _HINTS[cause]


def dial(settings: Settings, scope: CancelScope) -> socket.socket:
    reason = ""
    for family, address in _look_up(settings, scope):
        try:
            return _connect(family, address, settings, scope)
        except OSError as error:
            reason = error.strerror or str(error)
    raise UnreachableError(
        f"Cannot connect to {settings.address}: {reason}", hint=hint_for(reason, settings)
    )


def _look_up(settings: Settings, scope: CancelScope) -> _Addresses:
    def addresses(flags: int) -> _Addresses:
        found = socket.getaddrinfo(
            settings.hostname, settings.port, settings.address_family, socket.SOCK_STREAM, 0, flags
        )
        return [(family, address) for family, _, _, _, address in found]

    with suppress(OSError, UnicodeError):
        return addresses(socket.AI_NUMERICHOST)

    try:
        return scope.call(lambda: addresses(0), max(settings.connect_timeout, STALL_SECONDS))
    except (OSError, UnicodeError) as error:
        reason = str(error)
    mdns = " A .local name needs mDNS (Avahi) at both ends, on one network."
    raise UnreachableError(
        f"The name {settings.hostname} does not resolve",
        evidence=reason,
        hint=hint_for("name", settings) + (mdns if settings.hostname.endswith(".local") else ""),
    )


def _connect(
    family: socket.AddressFamily, address: tuple[Any, ...], settings: Settings, scope: CancelScope
) -> socket.socket:
    sock = socket.socket(family, socket.SOCK_STREAM)
    try:
        sock.setblocking(False)
        if settings.bind_address:
            sock.bind((settings.bind_address, 0))
        code = sock.connect_ex(address)
        if code == errno.EINPROGRESS:
            code = _await_connection(sock, settings.connect_timeout, scope)
        if code:
            raise OSError(code, os.strerror(code))
        # Without this a request in two writes takes 44 ms instead of 0.3.
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        if user_timeout := getattr(socket, "TCP_USER_TIMEOUT", None):
            sock.setsockopt(socket.IPPROTO_TCP, user_timeout, _UNACKNOWLEDGED_SECONDS * 1000)
    except BaseException:
        sock.close()
        raise
    return sock


def _await_connection(sock: socket.socket, timeout: float, scope: CancelScope) -> int:
    deadline = time.monotonic() + timeout
    with selectors.DefaultSelector() as selector:
        selector.register(sock, selectors.EVENT_WRITE)
        while not selector.select(POLL_SECONDS):
            scope.check()
            if time.monotonic() > deadline:
                raise TimeoutError(f"timed out after {timeout:g} s")
    return sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
