"""paramiko's transport, limited to the algorithms that both jetfleet and the ssh config allow."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterable

from jetfleet.transport.paramiko_hooks import HookedTransport
from jetfleet.transport.public_key import CERTIFICATE_SUFFIX
from jetfleet.transport.settings import Settings
from jetfleet.transport.ssh_socket import SshSocket

WINDOW_BYTES = 8 * 1024 * 1024

# GCM comes first because it takes a quarter less CPU time.
_CIPHERS = (
    "aes128-gcm@openssh.com",
    "aes256-gcm@openssh.com",
    "aes128-ctr",
    "aes192-ctr",
    "aes256-ctr",
)
_MACS = (
    "hmac-sha2-256-etm@openssh.com",
    "hmac-sha2-512-etm@openssh.com",
    "hmac-sha2-256",
    "hmac-sha2-512",
)

# paramiko logs each dropped connection with a traceback, which would end up on stderr.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


class SshTransport(HookedTransport):
    sock: SshSocket

    def __init__(self, sock: SshSocket, settings: Settings, known_types: Collection[str]) -> None:
        """`known_types` are the types of the host's keys in known_hosts, which are preferred."""
        super().__init__(sock, default_window_size=WINDOW_BYTES)
        # The handshake's own limit, ConnectTimeout, must expire before these two.
        self.banner_timeout = self.handshake_timeout = 2 * settings.connect_timeout
        options = self.get_security_options()
        options.ciphers = _filter(_CIPHERS, settings.ciphers)
        options.digests = _filter(_MACS, settings.macs)
        options.kex = _filter(("curve25519-sha256", *options.kex), settings.kex)
        options.key_types = sorted(
            _filter(options.key_types, settings.host_key_algorithms),
            key=lambda name: ("ssh-rsa" if name.startswith("rsa-") else name) not in known_types,
        )
        self.disabled_algorithms = {
            "pubkeys": [
                name
                for name in self.preferred_pubkeys
                if not (settings.signs_with(name) or settings.signs_with(name + CERTIFICATE_SUFFIX))
            ]
        }

    @property
    def preferred_keys(self) -> tuple[str, ...]:
        """Leave out the host certificate types, which paramiko requests but does not verify."""
        return tuple(self.get_security_options().key_types)


def _filter(supported: Iterable[str], allowed: Collection[str] | None) -> list[str]:
    return [name for name in supported if allowed is None or name in allowed]
