"""Opens one SSH connection with fabric, and explains why that failed."""

from __future__ import annotations

from collections.abc import Callable
from urllib.parse import quote

import fabric
from paramiko import Channel, MissingHostKeyPolicy, PKey, SSHClient, SSHConfig
from paramiko.auth_strategy import AuthStrategy
from paramiko.ssh_exception import IncompatiblePeer

from jetfleet.errors import UnreachableError
from jetfleet.transport.cancel_scope import CancelScope
from jetfleet.transport.dial import dial, hint_for
from jetfleet.transport.link import SshLink, connection_lost
from jetfleet.transport.paramiko_hooks import ChannelRefusedError
from jetfleet.transport.proxy_command import ProxySocket
from jetfleet.transport.public_key import PublicKey
from jetfleet.transport.settings import Settings
from jetfleet.transport.ssh_socket import CONNECTION_ERRORS, SshSocket
from jetfleet.transport.ssh_transport import SshTransport

# fabric must read no files, because `ssh -G` has resolved the configuration.
_CONFIG = fabric.Config(lazy=True, ssh_config=SSHConfig())

KeyVerifier = Callable[[PublicKey, str | None], None]
"""Takes a host key and the host's IP address, if known. Raises if the key is not trusted."""


class DroppedError(UnreachableError):
    """The server closed the connection without a reason, so another try may succeed."""

    def __init__(self, settings: Settings, *, while_logging_in: bool) -> None:
        stage = "during the login" if while_logging_in else "before the login"
        super().__init__(
            f"{settings.address} closed the connection {stage}",
            hint="It may be booting, overloaded (MaxStartups), or blocking this machine after "
            "failed logins. Wait and try again; 'journalctl -u ssh' there says why.",
        )
        self.while_logging_in = while_logging_in


class _Connection(fabric.Connection):  # type: ignore[misc]
    # Without this attribute, fabric would write the value into the Config that all share.
    inline_ssh_env = None

    def open_gateway(self) -> Channel:
        """Open the tunnel. fabric's would wait an hour, and reconnect a jump host that we share."""
        channel: Channel = self.gateway.transport.open_channel(
            "direct-tcpip", (self.host, self.port), ("127.0.0.1", 0), timeout=self.connect_timeout
        )
        return channel


class Handshake(MissingHostKeyPolicy):
    """One attempt to connect. paramiko is given no host keys, so it asks this policy about each."""

    _host_key: PublicKey

    def __init__(
        self,
        settings: Settings,
        known_keys: list[PublicKey],
        verify: KeyVerifier,
        scope: CancelScope,
    ) -> None:
        self._settings = settings
        self._known_types = {key.type for key in known_keys}
        self._verify = verify
        self._scope = scope
        self._transport: SshTransport | None = None

    def connect(self, jump: SshLink | None, login: AuthStrategy) -> SshLink:
        settings = self._settings
        connection = _Connection(
            # Quoted, or fabric could take a part of the name for a user or a port.
            quote(settings.hostname),
            user=settings.user,
            port=settings.port,
            gateway=jump.connection if jump else None,
            connect_timeout=settings.connect_timeout,
            config=_CONFIG,
            connect_kwargs={"transport_factory": self._make_transport, "auth_strategy": login},
        )
        connection.host = settings.hostname
        connection.client.set_missing_host_key_policy(self)
        if settings.proxy_command:
            connection.connect_kwargs["sock"] = ProxySocket(settings, settings.proxy_command)
        elif not jump:
            connection.connect_kwargs["sock"] = SshSocket(dial(settings, self._scope))
        try:
            connection.open()
            return SshLink(connection, settings, self._host_key, self._scope)
        except BaseException as error:
            timed_out = isinstance(error, TimeoutError) or self._is_exchanging_keys()
            self._close()
            # paramiko's parsers raise ValueError for a malformed message.
            if not isinstance(error, (*CONNECTION_ERRORS, ValueError)):
                raise
            self._scope.check()
            raise self._explain(error, timed_out) from None
        finally:
            self._scope.forget(self._close)

    def missing_host_key(self, client: SSHClient, hostname: str, key: PKey) -> None:
        assert self._transport
        self._host_key = PublicKey(key.asbytes())
        self._verify(self._host_key, self._transport.sock.peer_ip)

    def _make_transport(self, sock: SshSocket | Channel, **_defaults: object) -> SshTransport:
        sock = SshSocket(sock) if isinstance(sock, Channel) else sock
        self._transport = SshTransport(sock, self._settings, self._known_types)
        self._scope.on_cancel(self._close)
        return self._transport

    def _is_exchanging_keys(self) -> bool:
        transport = self._transport
        return bool(transport and transport.is_active() and not transport.initial_kex_done)

    def _close(self) -> None:
        if self._transport:
            self._transport.stop_thread()

    def _explain(self, error: BaseException, timed_out: bool) -> UnreachableError:
        settings, transport = self._settings, self._transport
        if transport is None:
            return self._explain_tunnel(error)
        greeted = bool(transport.remote_version)
        if not greeted and (failure := transport.sock.failure()):
            return failure
        if timed_out:
            stage = "stopped answering during the login" if greeted else "sent no SSH greeting"
            return UnreachableError(
                f"The connection timed out: {settings.address} {stage}",
                hint="Check that this is the SSH port. A host that is out of memory also does "
                "this; for one that is merely slow, raise ConnectTimeout in your ssh config.",
            )
        if isinstance(error, IncompatiblePeer):
            return UnreachableError(
                f"{settings.address} and jetfleet have no algorithm in common",
                evidence=f"{error}\n{transport.remote_version}",
                hint="Its sshd_config must allow AES-GCM or AES-CTR, a SHA-2 MAC, and curve25519 "
                "or ECDH key exchange, as OpenSSH does by default. So must Ciphers, MACs, "
                "KexAlgorithms and HostKeyAlgorithms in your ssh config.",
            )
        if not transport.disconnect_reason and (
            not greeted or isinstance(error, (EOFError, OSError))
        ):
            return DroppedError(settings, while_logging_in=transport.initial_kex_done)
        return UnreachableError(
            f"The SSH handshake with {settings.address} failed",
            evidence=transport.disconnect_reason or str(error),
            hint="Connect with 'ssh -v' to see how far it gets.",
        )

    def _explain_tunnel(self, error: BaseException) -> UnreachableError:
        settings = self._settings
        assert settings.jump, "without a jump host, the transport is made first"
        if isinstance(error, ChannelRefusedError):
            reason = str(error)
        elif isinstance(error, TimeoutError):
            reason = f"timed out after {settings.connect_timeout:g} s"
        else:
            return connection_lost(f"the jump host {settings.jump.address}")
        return UnreachableError(
            f"The jump host {settings.jump.address} cannot connect to {settings.address}: {reason}",
            hint=hint_for(reason, settings),
        )
