"""Connects to nodes over SSH. Shares keys, answers and jump hosts, and retries dropped logins."""

from __future__ import annotations

import random
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from contextlib import closing
from functools import partial

from paramiko.auth_strategy import AuthStrategy

from jetfleet.errors import UnreachableError
from jetfleet.transport.base import LoginRefusedError, Prompter, Target
from jetfleet.transport.cancel_scope import CancelScope
from jetfleet.transport.handshake import DroppedError, Handshake, KeyVerifier
from jetfleet.transport.host_keys import HostKeys, suggesting_trust
from jetfleet.transport.keyring import Identities, Keyring
from jetfleet.transport.link import SshLink
from jetfleet.transport.login import Login, NoLogin
from jetfleet.transport.questions import Questions
from jetfleet.transport.settings import Settings
from jetfleet.transport.ssh_config import SshConfig
from jetfleet.transport.typed_password import TypedPassword

# By default sshd starts to drop connections when ten have not logged in yet.
_MAX_HANDSHAKES = 8
_RETRY_DELAYS = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6)


class SshConnector:
    def __init__(
        self, prompter: Prompter, config: SshConfig, scope: CancelScope, *, accept_new: bool
    ) -> None:
        self._scope = scope
        self._questions = Questions(prompter, scope)
        self.config = config
        self.host_keys = HostKeys(self._questions, scope, accept_new=accept_new)
        self.keyring = Keyring(scope)
        self.node_password = TypedPassword()
        self._lock = threading.Lock()
        self._handshake_slots: dict[Hashable, threading.Semaphore] = {}
        self._jump_links: dict[Settings, Future[SshLink]] = {}
        self._jump_passwords: dict[Settings, TypedPassword] = {}

    def connect(self, target: Target) -> SshLink:
        with suggesting_trust(target.name):
            return self._log_in(self.config.resolve(target), target.password, self.node_password)

    def _log_in(self, settings: Settings, password: str | None, typed: TypedPassword) -> SshLink:
        def login() -> Login:
            uses_keys = "publickey" in settings.methods
            identities = self.keyring.identities(settings) if uses_keys else Identities()
            ask = partial(self._questions.secret, settings)
            return Login(settings, identities, password, typed, ask)

        return self._connect(settings, partial(self.host_keys.verify, settings), login)

    def read_host_key(self, settings: Settings) -> str:
        """Return the host's key. It is not verified, so nothing is sent after the key exchange."""
        with closing(self._connect(settings, lambda _key, _ip: None, NoLogin)) as link:
            return link.host_key

    def _connect(
        self, settings: Settings, verify: KeyVerifier, make_login: Callable[[], AuthStrategy]
    ) -> SshLink:
        jump = self._jump_link(settings.jump) if settings.jump else None
        delays = iter(_RETRY_DELAYS)
        dropped_in_login = False
        while True:
            try:
                with self._slots_for(settings):
                    self._scope.check()
                    known_keys = self.host_keys.recorded(settings)
                    handshake = Handshake(settings, known_keys, verify, self._scope)
                    return handshake.connect(jump, make_login())
            except DroppedError as error:
                # sshd drops a login that waited too long for a person. The answer is kept, so
                # one more try is enough.
                delay = next(delays, None)
                if delay is None or dropped_in_login:
                    raise
                dropped_in_login = error.while_logging_in
            self._scope.sleep(delay * random.uniform(0.5, 1.5))

    def _slots_for(self, settings: Settings) -> threading.Semaphore:
        # Nodes that share a ProxyCommand usually share the sshd that it logs in to.
        server = (settings.jump, settings.hostname, settings.port)
        key = settings.proxy_template or server
        with self._lock:
            return self._handshake_slots.setdefault(key, threading.Semaphore(_MAX_HANDSHAKES))

    def _jump_link(self, settings: Settings) -> SshLink:
        """Return the jump host's link. One thread connects, and the others share its outcome."""
        with self._lock:
            shared = self._jump_links.get(settings)
            our_turn = shared is None or _has_ended(shared)
            if our_turn:
                self._jump_links[settings] = Future()
            shared = self._jump_links[settings]
            # Each jump host has a password of its own, so that it never sees the nodes'.
            typed = self._jump_passwords.setdefault(settings, TypedPassword())
        if our_turn:
            try:
                shared.set_result(self._log_in(settings, None, typed))
            except BaseException as error:
                shared.set_exception(error)
        try:
            return shared.result()
        except UnreachableError as error:
            problem = error.problem
            kind = LoginRefusedError if isinstance(error, LoginRefusedError) else UnreachableError
            raise kind(
                f"At the jump host: {problem.message}", hint=problem.hint, evidence=problem.evidence
            ) from None


def _has_ended(link: Future[SshLink]) -> bool:
    return link.done() and (
        link.exception() is not None or not link.result().connection.is_connected
    )
