"""Manages known_hosts and the user's own key, for the `bootstrap` and `trust` commands."""

from __future__ import annotations

import os
import socket
from collections.abc import Sequence

from cryptography.hazmat.primitives.asymmetric import ed25519
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from jetfleet.errors import JetfleetError, Location
from jetfleet.node.cluster.key import KEY_FILE
from jetfleet.node.lib.atomic import create_new
from jetfleet.transport.base import Offer, Target, UserKey
from jetfleet.transport.host_keys import suggesting_trust
from jetfleet.transport.key_file import to_openssh
from jetfleet.transport.public_key import CERTIFICATE_SUFFIX, PublicKey
from jetfleet.transport.settings import local_account
from jetfleet.transport.ssh import SshConnector


class Credentials:
    def __init__(self, ssh: SshConnector) -> None:
        self._ssh = ssh
        self._resolve = ssh.config.resolve

    @property
    def typed_password(self) -> str | None:
        """The login password that the user typed in this run, if any."""
        return self._ssh.node_password.last

    def offer(self, target: Target) -> Offer:
        """Read the host key without logging in. Raise for a revoked key, not for a changed one."""
        settings = self._resolve(target)
        return self._ssh.host_keys.judge(settings, _parsed([self._ssh.read_host_key(settings)])[0])

    def verify(self, target: Target, key: str) -> None:
        """Accept or refuse the key as a login would."""
        with suggesting_trust(target.name):
            self._ssh.host_keys.verify(self._resolve(target), _parsed([key])[0])

    def trust(self, target: Target, keys: Sequence[str]) -> None:
        """Record these host keys, in addition to those that are known."""
        self._ssh.host_keys.add(self._resolve(target), _parsed(keys))

    def trust_only(self, target: Target, keys: Sequence[str]) -> list[Location]:
        """Record these keys in place of the others. Return the lines that cannot be changed."""
        return self._ssh.host_keys.replace(self._resolve(target), _parsed(keys))

    def user_key(self, target: Target) -> UserKey:
        """Return the key that is offered to this node first."""
        settings = self._resolve(target)
        found = self._ssh.keyring.identities(settings)
        named = settings.private_key
        if named and _is_free(named):
            return UserKey(named, None)
        # A controller that is also a node offers the cluster key first. That is not the user's.
        cluster_key = os.path.expanduser(KEY_FILE)
        usable = [
            UserKey(each.file.path if each.file else None, str(each.public))
            for each in (*found.ready, *found.locked)
            if each.public and not each.public.type.endswith(CERTIFICATE_SUFFIX)
            if not (each.file and each.file.path == cluster_key)
        ]
        if usable:
            return next((key for key in usable if named and key.path == named), usable[0])
        # A new key must go to a path that ssh reads, or it would never be offered.
        free = [path for path in settings.identity_files if _is_free(path)]
        if not free:
            raise JetfleetError(
                "none of your SSH keys can be used",
                evidence="\n".join(found.unusable),
                hint="Name one with --private-key, or load one with ssh-add.",
            )
        return UserKey(next((path for path in free if path.endswith("ed25519")), free[0]), None)

    def make_user_key(self, path: str) -> str:
        """Create a key pair, without overwriting a file, and return the public key."""
        key = ed25519.Ed25519PrivateKey.generate()
        public = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
        os.makedirs(os.path.dirname(path) or ".", mode=0o700, exist_ok=True)
        create_new(path, to_openssh(key), 0o600)
        comment = f"{local_account()[0]}@{socket.gethostname()}"
        create_new(f"{path}.pub", b"%b %b\n" % (public, comment.encode()), 0o644)
        self._ssh.keyring.forget(path)
        return public.decode()


def _is_free(path: str) -> bool:
    return not (os.path.lexists(path) or os.path.lexists(f"{path}.pub") or path.endswith(".pub"))


def _parsed(keys: Sequence[str]) -> list[PublicKey]:
    parsed = [key for key in map(PublicKey.parse, keys) if key]
    assert parsed and len(parsed) == len(keys), "callers check the keys that a node names"
    return parsed
