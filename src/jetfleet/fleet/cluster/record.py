"""The cluster record, which every member stores so that one which is away keeps its entry."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv4Network
from typing import Annotated

from jetfleet.engine.host import Host
from jetfleet.engine.replies import MALFORMED, typed
from jetfleet.errors import JetfleetError
from jetfleet.fleet.cluster.values import Slots
from jetfleet.fleet.common import checked
from jetfleet.node.cluster.membership import RECORD_FILE, record_format
from jetfleet.node.lib.stored import Document

_Address = Annotated[IPv4Address, checked.address]
_Key = Annotated[str, checked.key]
_Slots = Annotated[int, lambda slots: Slots(slots).number]


@dataclass(frozen=True)
class Member:
    """One node's entry. A field that is None is not known yet.

    `board` identifies the hardware. `other_addresses` are those besides `address` that its logins
    may come from. `revision` grows with each change, so that a stale entry loses to a newer one.
    It is 0 for an entry that was made from the inventory, before the node joined.
    """

    name: str
    address: _Address
    subnet: Annotated[IPv4Network, IPv4Network] | None
    user: Annotated[str, checked.user]
    ssh_port: Annotated[int, checked.port]
    slots: _Slots
    public_key: _Key | None
    host_keys: tuple[_Key, ...]
    board: Annotated[str, checked.board] | None = None
    other_addresses: tuple[_Address, ...] = ()
    revision: checked.Count = field(default=0, compare=False)
    hostname: Annotated[str | None, plain_hostname] = None

    @property
    def addresses(self) -> tuple[IPv4Address, ...]:
        return (self.address, *self.other_addresses)


@dataclass(frozen=True)
class Record:
    cluster: str = ""
    members: tuple[Member, ...] = ()


_FORMAT = record_format(JetfleetError)


def load(host: Host, text: str | None) -> Record:
    """Parse the record that a node sent. Return an empty one if it is missing or damaged."""
    try:
        return Record() if text is None else parse(text)
    except MALFORMED:
        host.warn(f"{RECORD_FILE} is damaged, so nothing is taken from it")
        return Record()


def parse(text: str) -> Record:
    document = _FORMAT.load(text)
    return Record(str(document["cluster"]), typed(document["members"], tuple[Member, ...]))


def dump(record: Record) -> str:
    return _FORMAT.dump({"cluster": record.cluster, "members": list(map(_entry, record.members))})


def plain_hostname(value: object) -> str | None:
    """Return the hostname if it is one label. A node must not claim a name such as pypi.org."""
    pattern = r"(?!localhost$|0x[\da-f]+$|\d+$)\w[\w-]{0,62}"
    is_plain = isinstance(value, str) and re.fullmatch(pattern, value, re.ASCII | re.IGNORECASE)
    return str(value) if is_plain else None


def _entry(member: Member) -> Document:
    return {
        "name": member.name,
        "board": member.board,
        "hostname": member.hostname,
        "address": str(member.address),
        "other_addresses": list(map(str, member.other_addresses)),
        "subnet": str(member.subnet) if member.subnet else None,
        "user": member.user,
        "ssh_port": member.ssh_port,
        "slots": member.slots,
        "public_key": member.public_key,
        "host_keys": member.host_keys,
        "revision": member.revision,
    }
