"""Decides whether to trust a host's key, by the same files and options as ssh."""

from __future__ import annotations

import re
import shlex
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from jetfleet.errors import Location, UnreachableError
from jetfleet.node.lib.known_hosts import AUTHORITY, REVOKED, host_field
from jetfleet.transport import known_hosts
from jetfleet.transport.base import Offer
from jetfleet.transport.cancel_scope import CancelScope
from jetfleet.transport.known_hosts import KnownKey
from jetfleet.transport.programs import run_program
from jetfleet.transport.public_key import PublicKey
from jetfleet.transport.questions import Questions
from jetfleet.transport.revoked_keys import find_revocation
from jetfleet.transport.settings import DEFAULT_PORT, Settings

_IMPOSTOR_HINT = "Another machine may have its address, or be listening in."
_REPLACE_KEYS = "Give the host new keys: remove /etc/ssh/ssh_host_* there and run 'ssh-keygen -A'."


class ChangedKeyError(UnreachableError):
    """Another key is on record for the host."""


@contextmanager
def suggesting_trust(node: str) -> Iterator[None]:
    """Make the error for a changed key suggest `jetfleet trust`, which works only for nodes."""
    try:
        yield
    except ChangedKeyError as error:
        raise UnreachableError(
            error.problem.message,
            evidence=error.problem.evidence,
            hint=f"{_IMPOSTOR_HINT} If you re-flashed the board, accept its new key:\n"
            f"jetfleet trust INVENTORY -l {shlex.quote(node)}",
        ) from None


class HostKeys:
    def __init__(self, questions: Questions, scope: CancelScope, *, accept_new: bool) -> None:
        self._scope = scope
        self._questions = questions
        self._accept_new = accept_new
        self._asking = threading.Lock()
        self._answers: dict[tuple[str, PublicKey], bool] = {}

    def recorded(self, settings: Settings) -> list[PublicKey]:
        """Return the host's known keys, without those that are revoked."""
        entries = self._entries(settings, settings.known_as)
        revoked = _keys(entries, REVOKED)
        return [
            key
            for key in _keys(entries)
            if key not in revoked and not self._revocation(settings, key)
        ]

    def verify(self, settings: Settings, key: PublicKey, ip: str | None = None) -> None:
        """Raise UnreachableError unless the key is known, or is new and gets accepted."""
        if ip and settings.check_host_ip:
            self._check_ip(settings, key, ip)
        if self._is_known(settings, key):
            return
        if not self._accepts_new_key(settings, key):
            raise _unknown(settings, key)
        if not settings.user_known_hosts:
            return
        with known_hosts.locked(settings.user_known_hosts[0]) as file:
            # Another thread or run may have recorded this key meanwhile, or a different one.
            if not self._is_known(settings, key):
                known_hosts.append(file, settings.known_as, key, hashed=settings.hash_known_hosts)

    def judge(self, settings: Settings, key: PublicKey) -> Offer:
        """Return what `verify` would decide, without asking or recording anything."""
        try:
            is_trusted = self._is_known(settings, key)
            is_new = not is_trusted
        except ChangedKeyError:
            is_trusted = is_new = False
        would_ask = settings.on_unknown_key == "ask" and not settings.batch_mode
        on_record = tuple(map(str, self.recorded(settings)))
        needs_consent = is_new and would_ask and not self._accept_new
        return Offer(settings.address, str(key), on_record, is_trusted, needs_consent)

    def add(self, settings: Settings, keys: Sequence[PublicKey]) -> None:
        """Record keys that the user has accepted, or that came over a verified connection."""
        # Also remember them for this run, since known_hosts may be /dev/null.
        self._answers.update({(settings.known_as, key): True for key in keys})
        for path in settings.user_known_hosts[:1]:
            with known_hosts.locked(path) as file:
                recorded, hashed = self.recorded(settings), settings.hash_known_hosts
                for key in (key for key in keys if key not in recorded):
                    known_hosts.append(file, settings.known_as, key, hashed=hashed)

    def replace(self, settings: Settings, keys: Sequence[PublicKey]) -> list[Location]:
        """Record only these keys. Return where others remain: under a wildcard or system-wide."""
        for path in settings.user_known_hosts:
            known_hosts.replace(path, settings.known_as, keys)
        self.add(settings, keys)
        entries = self._entries(settings, settings.known_as)
        return [each.location for each in entries if not each.marker and each.key not in keys]

    def _entries(
        self, settings: Settings, name: str, key: PublicKey | None = None
    ) -> list[KnownKey]:
        paths = settings.user_known_hosts + settings.global_known_hosts
        entries = [entry for path in paths for entry in known_hosts.find_in_file(name, path)]
        if settings.known_hosts_command:
            output = self._run_known_hosts_command(settings, name, key)
            entries += known_hosts.find_in_text(name, output, "KnownHostsCommand")
        return entries

    def _run_known_hosts_command(self, settings: Settings, name: str, key: PublicKey | None) -> str:
        tokens = {"H": name, "I": "ORDER", "f": "NONE", "t": "NONE", "K": "NONE"}
        if key:
            tokens.update(I="HOSTNAME", f=key.fingerprint, t=key.type, K=str(key).split()[1])
        argv = [
            re.sub("%([HIftK])", lambda token: tokens[token[1]], word)
            for word in settings.known_hosts_command
        ]
        done = run_program(argv, self._scope)
        if done.returncode != 0:
            raise UnreachableError(
                f"The KnownHostsCommand for {settings.address} exited with code {done.returncode}",
                evidence=done.stderr,
                hint="Host keys are checked against its output. Run it by hand to see why.",
            )
        return done.stdout

    def _revocation(self, settings: Settings, key: PublicKey) -> Location | None:
        path = settings.revoked_host_keys
        return find_revocation(path, key, self._scope) if path else None

    def _check_ip(self, settings: Settings, key: PublicKey, ip: str) -> None:
        """Apply CheckHostIP: the lines for the host's IP address must not contradict the key."""
        name = host_field(ip, settings.port)
        entries = self._entries(settings, name, key) if name != settings.known_as else []
        _refuse_if_revoked(settings, key, entries)
        plain = [entry for entry in entries if not entry.marker]
        if plain and key not in _keys(entries) and settings.on_unknown_key != "accept":
            removal = shlex.join(["ssh-keygen", "-R", name, "-f", plain[-1].location.path])
            raise UnreachableError(
                f"The host key of {settings.address} differs from the key for its address, {ip}",
                evidence=_comparison(plain[-1], key),
                hint=f"{_IMPOSTOR_HINT} If the address has moved, remove its old key:\n{removal}",
            )

    def _is_known(self, settings: Settings, key: PublicKey) -> bool:
        """Return False for a new host. Raise if the key has changed, is revoked or is too short."""
        if location := self._revocation(settings, key):
            raise _revoked(settings, key, location)
        if key.is_rsa_shorter_than(bits := settings.minimum_rsa_bits):
            raise UnreachableError(
                f"The RSA host key of {settings.address} is shorter than {bits} bits",
                hint=f"RequiredRSASize in your ssh config sets this limit. {_REPLACE_KEYS}",
            )
        entries = self._entries(settings, settings.known_as, key)
        plain = [entry for entry in entries if not entry.marker]
        if not plain and settings.port != DEFAULT_PORT and not settings.host_key_alias:
            # As in ssh, a line without a port also counts on other ports if the key is the same.
            portless = self._entries(settings, settings.hostname.lower(), key)
            entries += [entry for entry in portless if entry.key == key]
        _refuse_if_revoked(settings, key, entries)
        if key in _keys(entries):
            return True
        if plain:
            alike = [entry for entry in plain if entry.key.type == key.type]
            raise _changed(settings, key, (alike or plain)[-1])
        for entry in entries:
            if entry.marker == AUTHORITY:
                raise _only_certified(settings, key, entry)
        return False

    def _accepts_new_key(self, settings: Settings, key: PublicKey) -> bool:
        if self._accept_new or settings.on_unknown_key == "accept":
            return True
        if settings.on_unknown_key == "refuse":
            return False
        with self._asking:
            if (settings.known_as, key) not in self._answers:
                self._answers[settings.known_as, key] = self._questions.confirm(
                    settings,
                    f"{settings.address} is new. Its {key.type} host key is {key.fingerprint}. "
                    "Trust it?",
                )
            return self._answers[settings.known_as, key]


def _keys(entries: list[KnownKey], marker: str = "") -> list[PublicKey]:
    return list(dict.fromkeys(entry.key for entry in entries if entry.marker == marker))


def _how_to_compare(key: PublicKey) -> str:
    kind = key.type.removeprefix("ssh-").partition("-")[0]
    return f"'ssh-keygen -lf /etc/ssh/ssh_host_{kind}_key.pub' on the host shows its fingerprint."


def _unknown(settings: Settings, key: PublicKey) -> UnreachableError:
    return UnreachableError(
        f"The host key of {settings.address} is not known: {key.type} {key.fingerprint}",
        hint=f"If this is your first connection to it, add --accept-new. {_how_to_compare(key)}",
    )


def _comparison(old: KnownKey, key: PublicKey) -> str:
    return (
        f"on record: {old.key.type} {old.key.fingerprint} ({old.location})\n"
        f"offered:   {key.type} {key.fingerprint}"
    )


def _changed(settings: Settings, key: PublicKey, old: KnownKey) -> UnreachableError:
    removal = shlex.join(["ssh-keygen", "-R", settings.known_as, "-f", old.location.path])
    return ChangedKeyError(
        f"The host key of {settings.address} has changed",
        evidence=_comparison(old, key),
        hint=f"{_IMPOSTOR_HINT} If it was installed anew, remove the old key and run again with "
        f"--accept-new:\n{removal}",
    )


def _refuse_if_revoked(settings: Settings, key: PublicKey, entries: list[KnownKey]) -> None:
    for entry in entries:
        if entry.marker == REVOKED and entry.key == key:
            raise _revoked(settings, key, entry.location)


def _revoked(settings: Settings, key: PublicKey, location: Location) -> UnreachableError:
    return UnreachableError(
        f"The host key of {settings.address} is revoked",
        evidence=f"{key.type} {key.fingerprint} ({location})",
        hint=_REPLACE_KEYS,
    )


def _only_certified(settings: Settings, key: PublicKey, entry: KnownKey) -> UnreachableError:
    path = (*settings.user_known_hosts, entry.location.path)[0]
    return UnreachableError(
        f"{settings.address} is known only through {AUTHORITY}, and jetfleet cannot check "
        "host certificates",
        evidence=f"authority: {entry.location}\noffered:   {key.type} {key.fingerprint}",
        hint=f"{_how_to_compare(key)} If it is the one offered, record the key itself:\n"
        f"echo {shlex.quote(f'{settings.known_as} {key}')} >> {shlex.quote(path)}",
    )
