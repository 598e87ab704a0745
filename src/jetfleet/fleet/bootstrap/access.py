"""The steps that give access: the nodes' host keys, the user's own key, and sudo."""

from __future__ import annotations

import contextlib
import getpass
import socket
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from jetfleet.engine.host import Host
from jetfleet.engine.replies import entry
from jetfleet.engine.run import Run
from jetfleet.errors import JetfleetError, UnreachableError
from jetfleet.events import Changed
from jetfleet.fleet.bootstrap.steps import Consent, ask_to_trust, describe_key
from jetfleet.node.bootstrap.access import allow_sudo, install_key, try_sudo
from jetfleet.transport.base import Offer, Target

_KEYS_ONLY = ("-o", "PreferredAuthentications=publickey")


class Access:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._answer = Consent()
        self._making_key = threading.Lock()

    def check_host_key(self, host: Host) -> None:
        target = host.connect().settings.target
        if target.local:
            return
        credentials = self._run.pool.connector.credentials()
        offer = credentials.offer(target)
        offers = host.join("all").share(offer)
        if offer.is_trusted:
            return
        ask = partial(self._ask_about, host, offers)
        agreed = self._answer.get(ask) if offer.needs_consent else None
        if agreed is False:
            raise UnreachableError("its host key was not accepted")
        if agreed:
            credentials.trust(target, [offer.key])
        credentials.verify(target, offer.key)
        if host.check:
            host.note(f"trusted {describe_key(offer.key)}, so as to log in")
        else:
            host.outcome.changes.append(Changed(f"trust {describe_key(offer.key)}"))

    def log_in(self, host: Host) -> None:
        connection, pool = host.connect(), self._run.pool
        connection.agent()
        if not connection.settings.target.local:
            pool.sudo_password.assume(pool.connector.credentials().typed_password)

    def install_user_key(self, host: Host) -> None:
        target = host.connect().settings.target
        if target.local:
            return
        with contextlib.suppress(UnreachableError):
            self._log_in_by_key(target)
            return
        key = self._user_key(host, target)
        if key is None:
            host.outcome.changes.append(Changed("add it to ~/.ssh/authorized_keys"))
            return
        host.as_login.call(install_key, key=f"{key} {_owner()}")
        if host.check:
            return
        try:
            self._log_in_by_key(target)
        except UnreachableError as error:
            raise JetfleetError(
                "your key is in ~/.ssh/authorized_keys there, and yet it cannot log in",
                evidence=error.problem.evidence or error.problem.message,
                hint="sshd ignores that file if others may write to the home folder "
                "(`chmod go-w ~`), or if sshd_config says so; `journalctl -u ssh` tells which. "
                "The password still works.",
            ) from None
        host.note(f"{describe_key(key)} logs in; password login is left as it was")

    def allow_sudo(self, host: Host) -> None:
        user = host.connect().link.user
        if user == "root" or (not host.rootless and _has_passwordless_sudo(host)):
            return
        host.as_root.call(allow_sudo, user=user)
        if not (host.check or host.rootless or _has_passwordless_sudo(host)):
            raise JetfleetError(
                "sudo still asks for a password",
                hint="A later rule overrides ours, or /etc/sudoers does not include "
                "/etc/sudoers.d. `sudo -l` on the node lists the rules in force.",
            )

    def _ask_about(self, host: Host, offers: Mapping[str, Offer]) -> bool | None:
        new = {name: offer for name, offer in offers.items() if offer.needs_consent}
        uses = Counter(offer.key for offer in offers.values())
        rows = []
        for key in dict.fromkeys(offer.key for offer in new.values()):
            rows += [f"  {name}, at {new[name].address}" for name in new if new[name].key == key]
            rows.append(f"      {describe_key(key)}")
        if any(uses[offer.key] > 1 for offer in new.values()):
            rows.append("Boards that show the same key were cloned from one card.")
        return ask_to_trust(host, ["These host keys are new:", *rows], "Trust them?")

    def _log_in_by_key(self, target: Target) -> None:
        by_key = replace(target, password=None, ssh_args=(*_KEYS_ONLY, *target.ssh_args))
        self._run.pool.connector.connect(by_key).close()

    def _user_key(self, host: Host, target: Target) -> str | None:
        """Return the user's public key, making one if needed. A dry run then returns None."""
        credentials = self._run.pool.connector.credentials()
        with self._making_key:
            key = credentials.user_key(target)
            if key.public or not key.path:
                return key.public
            summary = f"make the key {key.path} on this machine, without a passphrase"
            return host.change(summary, partial(credentials.make_user_key, key.path))


def replace_host_keys(run: Run, host: Host, keys: Sequence[str]) -> None:
    """Record these keys for the host in place of its others, and warn of lines that remain."""
    target = host.connect().settings.target
    for line in run.pool.connector.credentials().trust_only(target, keys):
        host.warn(f"{line} still trusts the old key", "Take it out of that line by hand.")


def _has_passwordless_sudo(host: Host) -> bool:
    return host.as_login.ask(try_sudo, entry("free", bool))


def _owner() -> str:
    with contextlib.suppress(KeyError, OSError):
        return f"{getpass.getuser()}@{socket.gethostname()}"
    return socket.gethostname()
