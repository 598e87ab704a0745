"""`Run`: what one command shares among its hosts, from the inventory to the connections."""

from __future__ import annotations

import contextlib
import getpass
import os
import socket
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from jetfleet.engine import login, parallel
from jetfleet.engine.host import AptDownloads, Host
from jetfleet.engine.options import Options
from jetfleet.engine.variables import Variables
from jetfleet.errors import Findings, InputError, Location
from jetfleet.events import EventBus
from jetfleet.masking import SECRETS
from jetfleet.node.values import text_of
from jetfleet.project.inventory import Inventory
from jetfleet.project.layout import is_bundled
from jetfleet.project.model import Play
from jetfleet.project.patterns import select
from jetfleet.project.sensitive import spelled_out
from jetfleet.project.textfile import read_text
from jetfleet.remote.connection import LockClaim, Settings
from jetfleet.remote.pool import ConnectionPool
from jetfleet.templating.scope import Scope
from jetfleet.transport.base import Prompter
from jetfleet.transport.connector import Connector


class Run(contextlib.AbstractContextManager["Run"]):
    """Nothing connects until a task needs it. With `lock`, other such runs are kept out."""

    def __init__(
        self,
        inventory: Inventory,
        options: Options,
        events: EventBus,
        prompter: Prompter,
        findings: Findings,
        *,
        lock: bool = False,
        apt_downloads: AptDownloads | None = None,
    ) -> None:
        self.inventory = inventory
        self.options = options
        self.events = events
        self.findings = findings
        self.variables = Variables(inventory, options)
        # Whom a play may run on, the implicit localhost included; and the inventory's among them.
        self.hosts = self._within_limit()
        self.nodes = [host for host in self.hosts if host in inventory]
        self.prompter = prompter
        self.apt_downloads = apt_downloads
        self._lock = lock
        for secret in (options.password, options.become_password):
            SECRETS.add(secret)
        SECRETS.keep_visible([*inventory.hosts, *inventory.groups])
        self._hide_passwords(inventory.hosts, None)

    def __exit__(self, *_: Any) -> None:
        if "pool" in vars(self):
            self.pool.close()

    @cached_property
    def pool(self) -> ConnectionPool:
        connector = Connector(self.prompter, accept_new=self.options.accept_new)
        return ConnectionPool(connector, self.prompter, _claim() if self._lock else None)

    def settings(self, hosts: Sequence[str], play: Play | None = None) -> dict[str, Settings]:
        """How to log in to each host. Raises InputError for all the bad values at once."""
        self._hide_passwords(hosts, play)
        folder = play.folder if play and not is_bundled(play.folder) else None
        settings = {}
        for host in hosts:
            with self.findings.collecting():
                settings[host] = login.settings_for(
                    host, self.variables.scope(host, play), self.options, folder
                )
        self.findings.raise_errors()
        return settings

    def host(self, name: str, scope: Scope, settings: Callable[[], Settings], **own: Any) -> Host:
        """Return a Host with the run's options, except for the fields given in `own`.

        It calls `settings` each time that it needs its connection.
        """
        shared: dict[str, Any] = {
            "interrupted": self.pool.interrupted,
            "check": self.options.check,
            "diff": self.options.diff,
            "findings": self.findings,
            "prompter": self.prompter,
            "assume_yes": self.options.assume_yes,
            "spare_jobs": self.options.spare_jobs,
            "force": self.options.force,
            "relay": self.options.relay,
        }
        return Host(name, scope, lambda: self.pool.get(settings()), self.events, **(shared | own))

    def for_each(
        self, hosts: Sequence[str], work: Callable[[str], None], *, together: bool = False
    ) -> None:
        limit = len(hosts) if together else self.options.forks
        parallel.for_each(hosts, work, limit=limit, interrupted=self.pool.interrupted)

    def _within_limit(self) -> list[str]:
        limit, location = self.options.limit, Location("--limit")
        if limit is None:
            return self.inventory.hosts_and_localhost
        if limit.startswith("@"):
            limit = ",".join(read_text(Path(os.path.expanduser(limit[1:]))).split())
        chosen = set(select(self.inventory, limit, location, self.findings, strict=True))
        if not chosen:
            raise InputError(
                f"'{self.options.limit}' leaves no host",
                hint=f"The groups are: {', '.join(self.inventory.groups)}.",
                location=location,
            )
        return [host for host in self.inventory.hosts_and_localhost if host in chosen]

    def _hide_passwords(self, hosts: Iterable[str], play: Play | None) -> None:
        """Learn the secrets of the inventory and the play, whether or not a task reads them."""
        layers = [*self.inventory.all_layers(), *self.options.extra_vars]
        if play:
            layers += play.fixed_variables
            layers += [
                layer for role in play.all_roles for layer in (*role.defaults, *role.variables)
            ]
        for _, _, secret in spelled_out(layers):
            SECRETS.add(secret)
        users = (
            layer.get(name) for layer in layers for name in ("ansible_user", "ansible_ssh_user")
        )
        SECRETS.keep_visible(user for user in users if isinstance(user, str))
        for host in hosts:
            scope = self.variables.scope(host, play)
            for name in login.SECRET_VARIABLES:
                # A bad value is reported by `settings`, if this host is in the run.
                with contextlib.suppress(InputError):
                    SECRETS.add(login.read_variable(scope, (name,), text_of))


def _claim() -> LockClaim:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = f"user {os.getuid()}"
    since = time.strftime("%Y-%m-%d %H:%M %Z")
    holder = f"{user} on {socket.gethostname()}, process {os.getpid()}, since {since}"
    return LockClaim(holder, os.urandom(8).hex())
