"""Detects that a changed host key is another node's, because two boards swapped addresses."""

from __future__ import annotations

import contextlib
import shlex
from dataclasses import replace

from jetfleet.engine.host import Host
from jetfleet.engine.replies import entry, having
from jetfleet.engine.run import Run
from jetfleet.errors import JetfleetError, UnreachableError
from jetfleet.fleet.bootstrap.steps import describe_key
from jetfleet.fleet.cluster import record
from jetfleet.fleet.cluster.absent import known_host
from jetfleet.node.cluster.identity import read_identity
from jetfleet.node.cluster.membership import read_membership
from jetfleet.node.lib.known_hosts import host_field
from jetfleet.transport.base import KnownHost, Offer


def refuse_another_nodes_key(run: Run, host: Host, offer: Offer) -> None:
    """Raise if the key is on record for another node, and that board has moved to this address."""
    holders = {
        name: known
        for name in host.peers.names
        if name != host.name and (known := known_host(host.peers, name))
        if offer.key in known.host_keys
    }
    if not holders or any(_still_offers(run, name, offer.key) for name in holders):
        # A card that was cloned from another node's, which bootstrap gives a key of its own.
        return
    name, known = next(iter(holders.items()))
    # known_hosts goes by address, so it looks the same once the inventory has been corrected.
    own_name = _name_of_board(run, host, known)
    if own_name == host.name:
        return
    name = own_name if own_name in holders else name
    forget = shlex.join(["ssh-keygen", "-R", _known_as(holders[name])])
    raise UnreachableError(
        f"the key that {offer.address} offers is {name}'s, so that board seems to have moved here",
        evidence=f"offered: {describe_key(offer.key)}",
        hint="Give the boards their old addresses, or correct ansible_host in the inventory and "
        f"run this again. If this board really is {host.name}, first forget that key:\n{forget}",
    )


def _still_offers(run: Run, name: str, key: str) -> bool:
    target = run.settings([name])[name].target
    with contextlib.suppress(UnreachableError):
        return target.local or run.pool.connector.credentials().offer(target).key == key
    return False


def _name_of_board(run: Run, host: Host, holder: KnownHost) -> str | None:
    """Log in, verifying the key as `holder`'s, and return the name that the board last had."""
    settings = host.connect().settings
    ssh_args = ("-o", f"HostKeyAlias={_known_as(holder)}", *settings.target.ssh_args)
    aliased = replace(settings, target=replace(settings.target, ssh_args=ssh_args))
    board = replace(host.as_login, connect=lambda: run.pool.get(aliased))
    with contextlib.suppress(JetfleetError):
        parse = having(record=str | None, public_key=str | None)
        found = board.ask(read_membership, parse, name=host.name)
        for member in record.load(board, found["record"]).members:
            if member.public_key and member.public_key == found["public_key"]:
                return member.name
        hostname = board.ask(read_identity, entry("hostname", str))
        return host.name if hostname == host.name.split(".")[0] else hostname
    return None


def _known_as(known: KnownHost) -> str:
    return host_field(known.hostname, known.port)
