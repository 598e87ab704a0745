"""Connects to a target locally or over SSH, and imports the SSH libraries only when needed."""

from __future__ import annotations

import threading
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from jetfleet.transport.base import KnownHost, Link, Prompter, Target
from jetfleet.transport.cancel_scope import CancelScope
from jetfleet.transport.local import LocalLink, local_host_keys
from jetfleet.transport.settings import DEFAULT_PORT, local_account
from jetfleet.transport.ssh_config import SshConfig

if TYPE_CHECKING:
    from jetfleet.transport.credentials import Credentials
    from jetfleet.transport.ssh import SshConnector


class Connector:
    """Opens links, from many threads, sharing keys, answers and jump hosts among them."""

    def __init__(self, prompter: Prompter, *, accept_new: bool = False) -> None:
        self._prompter = prompter
        self._accept_new = accept_new
        self._scope = CancelScope()
        self._config = SshConfig(self._scope)
        self._importing = threading.Lock()
        self._ssh_connector: SshConnector | None = None

    def connect(self, target: Target) -> Link:
        """Log in. Raise UnreachableError, or InputError for ssh options that cannot be read."""
        if target.local:
            link = LocalLink(target.local_folder)
            self._scope.on_cancel(link.close)
            return link
        if self._ssh_connector is None:
            # Importing the libraries takes 0.2 s, during which `ssh -G` can run.
            with ThreadPoolExecutor(1) as pool:
                pool.submit(self._ssh)
                self._config.resolve(target)
        return self._ssh().connect(target)

    def describe(self, target: Target) -> KnownHost:
        if target.local:
            port, user = target.port or DEFAULT_PORT, local_account()[0]
            return KnownHost(target.host, port, user, local_host_keys())
        settings = self._config.resolve(target)
        keys = tuple(map(str, self._ssh().host_keys.recorded(settings)))
        return KnownHost(settings.hostname, settings.port, settings.user, keys)

    def credentials(self) -> Credentials:
        from jetfleet.transport.credentials import Credentials

        return Credentials(self._ssh())

    def close(self) -> None:
        self._scope.cancel()

    def _ssh(self) -> SshConnector:
        with self._importing:
            if self._ssh_connector is None:
                from jetfleet.transport.ssh import SshConnector

                self._ssh_connector = SshConnector(
                    self._prompter, self._config, self._scope, accept_new=self._accept_new
                )
            return self._ssh_connector
