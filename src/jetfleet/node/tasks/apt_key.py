"""The `apt_key` task."""

import base64
import glob
import os
import re
from pathlib import Path
from typing import Any, Dict, Iterator, List, Optional

from jetfleet.node import files
from jetfleet.node.lib import editing
from jetfleet.node.lib.editing import Presence
from jetfleet.node.model import Change, Plan, TaskError, task
from jetfleet.node.runtime import Node, shell_line
from jetfleet.node.system import openpgp
from jetfleet.node.system.changes import without_credentials
from jetfleet.node.system.openpgp import Key
from jetfleet.node.values import TextValue

_OLD_KEYRING = "/etc/apt/trusted.gpg"
_FOLDER = _OLD_KEYRING + ".d"
_UNPROVEN_SUBKEY = (
    "It lists that id as a subkey, without an RSA signature by the subkey to prove it. Set `id` to "
    "the primary key's fingerprint as the repository's owner publishes it."
)

Keyrings = Dict[str, List[Key]]


class KeyId(TextValue):
    """A key's fingerprint, or its last 16 or 8 digits."""

    def __init__(self, value: Any) -> None:
        super().__init__(value)
        self.text = re.sub(r"^0X|\s", "", self.text.upper())
        if not re.fullmatch(r"[0-9A-F]{8}|[0-9A-F]{16,40}", self.text):
            raise ValueError("'{}' is not a key's id or fingerprint".format(value))


@task
def apt_key(
    node: Node,
    *,
    url: Optional[str] = None,
    file: Optional[Path] = None,
    data: Optional[str] = None,
    keyserver: Optional[str] = None,
    id: Optional[KeyId] = None,
    keyring: Optional[Path] = None,
    state: Presence = Presence.PRESENT,
) -> Plan:
    """Add or remove a key that apt trusts to sign packages.

    With `id`, only that key is taken from the source. A subkey's id is accepted only if it is an
    RSA subkey that has signed its primary key. An expired key is replaced by its renewed version.
    The task needs neither apt-key nor gpg.
    """
    editing.refuse_together(url=url, file=file, data=data, keyserver=keyserver)
    if id is None and not (url or file or data):
        raise TaskError(
            "`id` is needed" if keyserver else "`url`, `file`, `data` or `id` is needed"
        )
    before = _read_keyrings(keyring)
    held = [key for keys in before.values() for key in keys]
    keys = [key for key in held if id and key.has_id(id.text)]
    present = state is Presence.PRESENT
    if id is None or (present and all(key.expired for key in keys)):
        keys = _offered(node, on_keyserver(keyserver, id) if keyserver else url, file, data, id)

    after = dict(before)
    for key in keys:
        known = [each for each in held if each.fingerprint == key.fingerprint]
        if present and key.expired:
            node.warn("the key {} has expired".format(key.fingerprint))
        if present and known and (key.expired or not all(each.expired for each in known)):
            continue
        after = {path: [k for k in ring if k not in known] for path, ring in after.items()}
        if present:
            path = str(keyring or "{}/{}.gpg".format(_FOLDER, key.fingerprint))
            after[path] = [*after.get(path, []), key]
    # The old copy of a renewed key goes only once the new one is in.
    for path in sorted(after, key=lambda path: len(after[path]) < len(before.get(path, []))):
        if after[path] != before.get(path, []):
            yield from _write(node, path, after[path])
    long_id = keys[0].fingerprint[-16:] if keys else str(id)[-16:]
    return {
        "id": id or long_id,
        "key_id": id or long_id,
        "fp": long_id,
        "short_id": long_id[-8:],
        "before": _ids(before),
        "after": _ids(after),
    }


def _read_keyrings(only: Optional[Path]) -> Keyrings:
    trusted = [_OLD_KEYRING, *sorted(glob.glob(_FOLDER + "/*.gpg") + glob.glob(_FOLDER + "/*.asc"))]
    found = {}
    for path in filter(os.path.exists, [str(only)] if only else trusted):
        try:
            found[path] = openpgp.read_keys(Path(path).read_bytes())
        except ValueError:
            # Of the trusted ones, apt passes over such a file too.
            if only:
                raise TaskError("{} is not a keyring that apt can read".format(path)) from None
    return found


def on_keyserver(server: str, key_id: Optional[KeyId]) -> str:
    scheme, _, address = server.rstrip("/").rpartition("://")
    if scheme in ("", "hkp") and ":" not in address:
        address += ":11371"
    scheme = "https" if scheme in ("hkps", "https") else "http"
    return "{}://{}/pks/lookup?op=get&options=mr&search=0x{}".format(scheme, address, key_id)


def _offered(
    node: Node, url: Optional[str], file: Optional[Path], data: Optional[str], id: Optional[KeyId]
) -> List[Key]:
    if not (url or file or data):
        raise TaskError(
            "the node has no valid key {}".format(id),
            hint="Say where it is with `url`, `file`, `data` or `keyserver`.",
        )
    origin = without_credentials(url or str(file or "`data`"))
    content = _download(node, url) if url else file.read_bytes() if file else str(data).encode()
    try:
        keys = openpgp.read_keys(content)
    except ValueError:
        keys = []
    if not keys:
        raise TaskError("{} holds no OpenPGP public key".format(origin))
    chosen = [key for key in keys if id is None or key.has_id(id.text)]
    if id and not chosen:
        others = ", ".join(key.fingerprint for key in keys)
        is_listed = any(key.lists_subkey(id.text) for key in keys)
        raise TaskError(
            "{} does not hold the key {}, but {}".format(origin, id, others),
            hint=_UNPROVEN_SUBKEY if is_listed else "",
        )
    if id and len({key.fingerprint for key in chosen}) > 1:
        raise TaskError(
            "{} holds several keys with the id {}".format(origin, id),
            hint="Set `id` to the whole fingerprint that the repository's owner publishes.",
        )
    return chosen


def _download(node: Node, url: str) -> bytes:
    if node.apt_through_controller and url.startswith(("http://", "https://")):
        return b"".join(node.receive(node.download(url)))
    # Late, because urllib and ssl are slow to import.
    from jetfleet.node.system.download import fetch_keys

    return fetch_keys(node, url)


def _write(node: Node, path: str, keys: List[Key]) -> Iterator[Change]:
    if not keys:
        yield from files.absent(node, path)
        return
    # apt reads keyrings as the user _apt.
    if not os.path.isdir(os.path.dirname(os.path.abspath(path))):
        yield from files.directory(node, os.path.dirname(path), mode=0o755)
    content = openpgp.write_keys(keys, armoured=path.endswith(".asc"))
    for change in files.content(node, path, content, mode="a+r"):
        encoded = base64.b64encode(content).decode()
        change.by_hand = "echo {} | base64 -d | tee {}".format(encoded, shell_line([path]))
        yield change


def _ids(keyrings: Keyrings) -> List[str]:
    return [key.fingerprint[-16:] for keys in keyrings.values() for key in keys]
