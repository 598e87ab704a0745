"""The connections of a run, and the heartbeat that keeps their agents alive."""

from __future__ import annotations

import threading

from jetfleet.node.agent.wire import HEARTBEAT_SECONDS
from jetfleet.remote.connection import Connection, LockClaim, Settings
from jetfleet.remote.relay import Relay
from jetfleet.remote.sudo import SudoPassword
from jetfleet.transport.base import Prompter
from jetfleet.transport.connector import Connector


class ConnectionPool:
    """The connections of one run.

    With a `claim`, each node is locked against other provisioning runs while connected.
    """

    def __init__(
        self, connector: Connector, prompter: Prompter, claim: LockClaim | None = None
    ) -> None:
        self.connector = connector
        self.interrupted = threading.Event()
        self.sudo_password = SudoPassword(prompter)
        self._claim = claim
        self._relay = Relay()
        self._connections: dict[str, Connection] = {}
        self._lock = threading.Lock()
        self._closed = threading.Event()

    def get(self, settings: Settings) -> Connection:
        """Return the node's connection. Replace it if its settings have changed."""
        name = settings.target.name
        with self._lock:
            previous = self._connections.get(name)
            if previous and previous.settings == settings:
                return previous
            connection = self._connections[name] = Connection(
                settings,
                self.connector,
                self.sudo_password,
                self.interrupted,
                self._claim,
                self._relay,
            )
        if previous:
            previous.close()
        else:
            # A thread for each node, so that one stalled link does not silence the others.
            threading.Thread(target=self._keep_alive, args=(name,), daemon=True).start()
        return connection

    @property
    def connections(self) -> dict[str, Connection]:
        return dict(self._connections)

    def close(self) -> None:
        self._closed.set()
        for connection in list(self._connections.values()):
            connection.close()
        self.connector.close()

    def _keep_alive(self, name: str) -> None:
        while not self._closed.wait(HEARTBEAT_SECONDS):
            self._connections[name].ping()
