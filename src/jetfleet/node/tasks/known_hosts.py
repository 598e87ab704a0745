"""The `known_hosts` task."""

import os
from pathlib import Path
from typing import Any, List, Optional

from jetfleet.node import files
from jetfleet.node.lib import permissions
from jetfleet.node.lib.editing import Presence
from jetfleet.node.lib.known_hosts import REVOKED, Entry, hash_name, parse
from jetfleet.node.model import Plan, TaskError, task
from jetfleet.node.runtime import Node
from jetfleet.node.system import accounts, public_keys
from jetfleet.node.system.changes import appended
from jetfleet.node.values import TextValue

_DEFAULT_PATH = Path("~/.ssh/known_hosts")


class HostKeys(TextValue):
    """Lines of known_hosts, as ssh-keyscan prints them."""

    def __init__(self, value: Any) -> None:
        super().__init__(value)
        lines = list(filter(public_keys.has_content, self.text.splitlines()))
        self.entries = [entry for entry in map(parse, lines) if entry and _is_whole(entry)]
        if len(self.entries) != len(lines):
            raise ValueError("each line needs a host and its key, as in `HOST ssh-ed25519 AAAA...`")


@task(aliases={"host": "name"})
def known_hosts(
    node: Node,
    *,
    name: str,
    key: Optional[HostKeys] = None,
    path: Path = _DEFAULT_PATH,
    hash_host: bool = False,
    state: Presence = Presence.PRESENT,
) -> Plan:
    """Add or remove a host's keys in known_hosts. A new key replaces an old one of its type."""
    host = name.strip().lower()
    given = key.entries if key else []
    if state is Presence.PRESENT and not given:
        raise TaskError("`key` is needed", hint="`ssh-keyscan {}` prints its lines.".format(host))
    if not all(entry.names(host) or entry.matches(host) for entry in given):
        raise TaskError(
            "`key` has a line that is not for {}".format(host),
            hint="`name` is one name or address; with a port, write both as [HOST]:PORT.",
        )
    folder = os.path.dirname(os.path.abspath(path))
    accounts.refuse_planted_links(folder, str(path))
    before = files.read(path)
    if state is Presence.PRESENT:
        if not os.path.isdir(folder):
            yield from files.directory(node, folder, mode=0o700)
        yield from files.content(node, path, _with(before or "", host, given, hash_host))
    elif before is not None:
        yield from files.content(node, path, _without(before, host, given))
    asked = {"name": name, "key": key, "path": path, "hash_host": hash_host}
    return {**permissions.describe(path), **asked, "state": state}


def _with(document: str, host: str, given: List[Entry], hash_host: bool) -> str:
    kept, held = [], set()
    for line in files.split_lines(document):
        old = parse(line)
        of_its_type = [
            new
            for new in given
            if old
            and (old.names(host) or old.hosts == new.hosts)
            and (old.marker, old.key_type) == (new.marker, new.key_type)
        ]
        same = [new for new in of_its_type if old and _is_equivalent(old, new)]
        held.update(same)
        # A revoked key stays revoked when another one is.
        if same or not of_its_type or (old and old.marker == REVOKED):
            kept.append(line)
    document = "".join(kept)
    for new in given:
        if new not in held:
            held.add(new)
            hosts = hash_name(host) if hash_host else new.hosts
            document = appended(document, str(new._replace(hosts=hosts)))
    return document


def _is_equivalent(old: Entry, new: Entry) -> bool:
    hosts = (old.hosts, new.hosts)
    is_hashed = any(each.startswith("|") for each in hosts)
    has_all_names = is_hashed or set(hosts[0].split(",")) >= set(hosts[1].split(","))
    return old.key_data == new.key_data and has_all_names


def _without(document: str, host: str, given: List[Entry]) -> str:
    def is_unwanted(old: Optional[Entry]) -> bool:
        if old is None or not old.names(host):
            return False
        keys = [(new.marker, new.key_data) for new in given]
        return (old.marker, old.key_data) in keys if given else not old.marker

    return "".join(line for line in files.split_lines(document) if not is_unwanted(parse(line)))


def _is_whole(entry: Entry) -> bool:
    key = public_keys.parse(entry.key)
    return bool(key and public_keys.is_whole(key))
