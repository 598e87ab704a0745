"""The order in which keys and passwords are tried, as a paramiko AuthStrategy."""

from __future__ import annotations

import math
import re
import shlex
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from paramiko import AuthenticationException, BadAuthenticationType, PKey, SSHConfig
from paramiko.auth_strategy import AuthStrategy

from jetfleet.transport.base import PASSWORD_EXPIRED, LoginRefusedError, password_expired
from jetfleet.transport.keyring import Identities, Identity
from jetfleet.transport.paramiko_hooks import printable
from jetfleet.transport.settings import Settings
from jetfleet.transport.ssh_socket import CONNECTION_ERRORS
from jetfleet.transport.ssh_transport import SshTransport
from jetfleet.transport.typed_password import PasswordSource, TypedPassword

# sshd disconnects after six failures, and an agent with many keys must not use them all up.
_KEYS_BEFORE_PASSWORD = 3
# Longer than sshd's own limit, as a step may wait for a directory server or a push notification.
_STEP_TIMEOUT = 300.0
_PASSWORD_PROMPT = re.compile(r"(?!.*one.time).*password", re.IGNORECASE)


class NoLogin(AuthStrategy):
    """Sends nothing. For a connection that only reads the host key."""

    def __init__(self) -> None:
        super().__init__(SSHConfig())

    def get_sources(self) -> Iterator[Any]:
        return iter(())

    def authenticate(self, transport: Any) -> Any:
        return None


class _NoSignatureError(Exception):
    pass


class _OfferedKey(PKey):
    """Presents a key or a certificate to paramiko, whether a file or the agent signs for it."""

    def __init__(self, identity: Identity, transport: SshTransport) -> None:
        public = identity.public or (identity.file and identity.file.public)
        assert public
        self.public = public
        self._sign = partial(identity.sign, transport)

    def get_name(self) -> str:
        return self.public.type

    def asbytes(self) -> bytes:
        return self.public.blob

    def sign_ssh_data(self, data: bytes, algorithm: str | None = None) -> Any:
        if (signature := self._sign(data, algorithm or self.get_name())) is None:
            raise _NoSignatureError
        return signature


class Login(AuthStrategy):
    """Tries what needs no person first, and asks a question only when nothing else works."""

    _transport: SshTransport

    def __init__(
        self,
        settings: Settings,
        identities: Identities,
        password: str | None,
        typed: TypedPassword,
        ask: Callable[[str], str | None],
    ) -> None:
        super().__init__(SSHConfig())
        self._settings = settings
        self._identities = identities
        self._password = password
        self._typed = typed
        self._ask = ask
        self._account = f"{settings.user}@{settings.address}"
        self._outcomes = list(identities.unusable)
        self._server_methods: list[str] = []
        self._password_refused = False
        self._interactive_works = True

    def authenticate(self, transport: Any) -> Any:
        """Raise LoginRefusedError, or EOFError if the server disconnects without a reason."""
        self._transport = transport
        # As in ssh, the first request only learns which methods the server accepts.
        self._request(transport.auth_none)
        # A server may require several methods, so start over after each step that passes.
        steps = list(self.get_sources())
        while not transport.authenticated:
            passed = next((step for step in steps if step()), None)
            if passed is None:
                raise self._refusal()
            steps.remove(passed)

    def get_sources(self) -> Iterator[Any]:
        """Yield the steps in order, each a function that returns whether it passed."""
        keys = [partial(self._try_key, identity) for identity in self._identities.ready]
        yield from keys[:_KEYS_BEFORE_PASSWORD]
        if self._password is not None:
            yield partial(self._try_password, "the given password", lambda: self._password)
        yield from keys[_KEYS_BEFORE_PASSWORD:]
        yield from (partial(self._try_key, identity) for identity in self._identities.locked)
        if self._password is None and not self._settings.batch_mode:
            question = f"SSH password for {self._account}"
            log_in = partial(self._try_password, "password")
            yield partial(self._typed.use, log_in, self._ask, question)

    def _request(
        self, method: Callable[..., list[str]], *arguments: object, has_limit: bool = True
    ) -> bool:
        """Call one of the transport's `auth_*` methods, and return whether the step passed."""
        transport = self._transport
        transport.auth_timeout = _STEP_TIMEOUT if has_limit else math.inf
        started = time.monotonic()
        try:
            self._server_methods = method(self._settings.user, *arguments) or self._server_methods
        except BadAuthenticationType as error:
            self._server_methods = error.allowed_types
        except CONNECTION_ERRORS as error:
            # paramiko raises AuthenticationException for a timeout and a lost connection too.
            if not (isinstance(error, AuthenticationException) and transport.is_active()):
                transport.join(1)  # Let it read the server's reason for disconnecting.
                if transport.disconnect_reason or self._server_notice():
                    raise self._refusal() from None
                raise EOFError from None
            if has_limit and time.monotonic() - started >= _STEP_TIMEOUT:
                raise TimeoutError from None
        else:
            return True
        return False

    def _server_notice(self) -> str:
        """Return the banner that came with the last attempt. PAM sends one for a barred account."""
        attempt = self._transport.auth_handler
        # The first request, "none", gets the ordinary login banner.
        if attempt is None or attempt.auth_method == "none" or not attempt.banner:
            return ""
        return printable(attempt.banner.decode(errors="replace"))

    def _may_use(self, method: str) -> bool:
        is_offered = not self._server_methods or method in self._server_methods
        return is_offered and method in self._settings.methods

    def _record(self, label: str, passed: bool, reason: str = "refused") -> bool:
        outcome = "accepted, but the server wants more" if passed else reason
        self._outcomes.append(f"{label}: {outcome}")
        return passed

    def _try_key(self, identity: Identity) -> bool:
        if not self._may_use("publickey"):
            return False
        transport, file = self._transport, identity.file
        # Signing may need a passphrase or a touch, so first ask whether the key would be accepted.
        if identity.public and (file is None or file.is_locked):
            key = _OfferedKey(identity, transport)
            if not self._is_allowed(identity.label, key):
                return False
            if not self._request(transport.query_key, key):
                return self._record(identity.label, False)
        if file and not file.unlock(self._ask):
            return self._record(identity.label, False, file.problem)
        key = _OfferedKey(identity, transport)
        if not self._is_allowed(identity.label, key):
            return False
        try:
            return self._record(identity.label, self._request(transport.auth_publickey, key))
        except _NoSignatureError:
            return self._record(identity.label, False, "the agent would not sign with it")

    def _is_allowed(self, label: str, key: _OfferedKey) -> bool:
        """Apply PubkeyAcceptedAlgorithms and RequiredRSASize, and record a key that fails them."""
        names = {key.public.type.replace("ssh-rsa", f"rsa-sha2-{bits}") for bits in (256, 512)}
        is_short = key.public.is_rsa_shorter_than(self._settings.minimum_rsa_bits)
        if is_short or not any(map(self._settings.signs_with, names)):
            return self._record(label, False, "not allowed by your ssh config")
        return True

    def _try_password(self, label: str, source: PasswordSource) -> bool:
        """Use keyboard-interactive if the server asks anything there, and otherwise password."""
        was_sent = False

        def password() -> bytes:
            nonlocal was_sent
            if (text := source()) is None:
                self._record(label, False, "none was given")
                raise self._refusal()
            # It counts as refused until the server says otherwise, as it may just disconnect.
            was_sent = self._password_refused = True
            return text.encode(errors="surrogateescape")

        def answer(title: str, instructions: str, prompts: list[tuple[str, bool]]) -> list[bytes]:
            context = printable(f"{title} {instructions}")
            texts = [printable(prompt) for prompt, _echo in prompts]
            if PASSWORD_EXPIRED.search(message := " ".join([context, *texts])):
                raise password_expired(self._account, message)
            return [
                password()
                if not was_sent and _PASSWORD_PROMPT.match(text)
                else self._pass_on(f"{context} {text}".strip().removesuffix(":"))
                for text in texts
            ]

        transport, passed = self._transport, False
        if self._interactive_works and self._may_use("keyboard-interactive"):
            # Without a time limit, because a person may be typing.
            passed = self._request(transport.auth_interactive, answer, has_limit=False)
            self._interactive_works = passed or was_sent
        if not (passed or was_sent) and self._may_use("password"):
            passed = self._request(partial(transport.auth_password, fallback=False), password())
        if was_sent:
            self._password_refused = not self._record(label, passed)
        return passed

    def _pass_on(self, question: str) -> bytes:
        """Ask the user one of the server's questions, such as for a one-time code."""
        answer = self._ask(f"{self._account} asks: {question}")
        if answer is None:
            self._password_refused = False
            self._record("keyboard-interactive", False, f"no answer to {question!r}")
            raise self._refusal()
        return answer.encode(errors="surrogateescape")

    def _refusal(self) -> LoginRefusedError:
        lines = list(dict.fromkeys(self._outcomes)) or ["found no key to offer"]
        if self._server_methods:
            lines.append(printable(f"the server takes: {', '.join(self._server_methods)}"))
        if notice := self._server_notice():
            lines.append(f"the server says: {notice}")
        if self._transport.disconnect_reason:
            lines.append(f"the server hung up: {self._transport.disconnect_reason}")
        return LoginRefusedError(
            f"Cannot log in as {self._account}", evidence="\n".join(lines), hint=self._hint()
        )

    def _hint(self) -> str:
        if "account has expired" in self._server_notice():
            user = shlex.quote(self._settings.user)
            return f"Ask an administrator of that host to run `chage -E -1 {user}`."
        if self._settings.is_jump_host:
            return (
                "A jump host takes its user and key from your ssh config, not from the inventory. "
                "Set User and IdentityFile for it there, or write USER@HOST in ProxyJump."
            )
        if self._password_refused:
            return (
                "Check the user name (ansible_user or -u) and the password. A node with a "
                "password of its own needs ansible_password."
            )
        if "too many" in self._transport.disconnect_reason.lower():
            return (
                "The server allows only a few keys to be tried. Name the right one with "
                "--private-key, or with IdentityFile and 'IdentitiesOnly yes' in your ssh config. "
                "For a node that takes only a password, add -k."
            )
        check_user = "Check the user name (ansible_user or -u)."
        if self._may_use("password") or self._may_use("keyboard-interactive"):
            return (
                f"{check_user} Then give the password with -k, name a key with --private-key, or "
                "install yours with `jetfleet bootstrap`."
            )
        return (
            f"{check_user} Then name a key that it knows with --private-key, or add your public "
            "key to ~/.ssh/authorized_keys there."
        )
