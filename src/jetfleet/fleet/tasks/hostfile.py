"""Joins nodes into a cluster."""

from __future__ import annotations

from collections.abc import Sequence

from jetfleet.engine.host import Host, across_batches, together
from jetfleet.engine.team import Team
from jetfleet.fleet.cluster import documents, logins, record
from jetfleet.fleet.cluster.addresses import (
    NetworkAddress,
    is_address,
    locate_surveyed,
    network_variables,
)
from jetfleet.fleet.cluster.admission import Admission, admit
from jetfleet.fleet.cluster.record import Member, Record
from jetfleet.fleet.cluster.roster import Roster, build_roster
from jetfleet.fleet.cluster.settings import HostfileSettings
from jetfleet.fleet.cluster.values import Slots
from jetfleet.fleet.common import checked
from jetfleet.node.cluster.etc_hosts import etc_hosts
from jetfleet.node.cluster.key import cluster_key
from jetfleet.node.cluster.membership import write_membership
from jetfleet.node.model import Result, task


@task
@together
@across_batches
def hostfile(host: Host, *, settings: HostfileSettings) -> Result:
    """Give the nodes of a cluster the same MPI hostfile and names, and SSH logins to each other.

    A node of another cluster is refused, unless `--force` is given. Returns the node's `address`
    and `interface`, and the names of the cluster's `members`.
    """
    cluster_name = settings.cluster_name
    team = host.join(cluster_name)
    admission, survey = admit(host, team)
    if admission.refusal:
        host.warn(f"{admission.refusal.problem.message}, and --force takes it")
    held = team.share(admission.record)
    own = locate_surveyed(survey, host, team, settings.cluster_address)[host.name]
    present = team.share(_own_entry(host, admission, own, settings.slots))
    # Looking up absent nodes takes time, and the answers can vary.
    roster = team.work_out_once(lambda: build_roster(host.peers, cluster_name, present, held))
    members = roster.as_seen_by(host.name)
    names = documents.names_in_etc_hosts(members)
    host.as_login.call(
        write_membership,
        hostfile_path=settings.path,
        hostfile=documents.hostfile(members),
        authorized_keys=documents.authorized_keys(members),
        known_hosts=documents.known_hosts(members),
        ssh_config=documents.ssh_config(members),
        variables=network_variables(own.interface, (m.subnet for m in members if m.subnet)),
        record=record.dump(Record(cluster_name, tuple(members))),
    )
    _warn_of_gaps(host, roster, tuple(members) != admission.record.record.members, names[host.name])
    host.as_root.call(
        etc_hosts,
        names={str(each.address): names[each.name] for each in members},
        addresses={str(each.address): list(map(str, each.addresses)) for each in members},
    )
    if not host.check:
        _prove_logins(host, team, members)
    return {"address": str(own.address), "interface": own.interface, "members": list(names)}


def _own_entry(host: Host, admission: Admission, own: NetworkAddress, slots: Slots) -> Member:
    node = admission.node

    def parse(reply: Result) -> Member:
        public_key = reply["public_key"]
        return Member(
            name=host.name,
            board=node.board,
            hostname=admission.hostname,
            address=own.address,
            # Its routes may send a login out by another interface, or from another address.
            other_addresses=tuple(each for each in node.addresses if each != own.address),
            subnet=own.subnet,
            user=checked.user(host.connect().link.user),
            ssh_port=own.ssh_port,
            slots=slots.number,
            public_key=None if host.check and public_key is None else checked.key(public_key),
            host_keys=node.host_keys,
        )

    return host.as_login.ask(cluster_key, parse, name=host.name, stale=admission.stale_key)


def _warn_of_gaps(host: Host, roster: Roster, has_changed: bool, own_names: Sequence[str]) -> None:
    for name, reason in roster.left_out.items():
        host.warn(
            f"{name} takes no part in this run and is left out of the hostfile: {reason}",
            hint="Apply to the whole cluster once it is up.",
        )
    if roster.absent and has_changed:
        host.warn(
            f"the cluster's entries changed without {', '.join(roster.absent)}, "
            "so logins to and from there may fail",
            hint="Apply to the whole cluster once every node is up.",
        )
    if not own_names and not is_address(host.name):
        host.note(f"'{host.name}' cannot serve as a hostname, so peers know this node by address")


def _prove_logins(host: Host, team: Team, members: Sequence[Member]) -> None:
    # A name leads to the same options as its address, so only a node that changed tries it.
    has_changed = bool(host.outcome.changes)
    names = documents.host_names(members)
    spellings = {
        each.name: [str(each.address), *(names[each.name][:1] if has_changed else ())]
        for each in members
    }
    logins.raise_own_fault(host.name, logins.failed_logins(host, team, spellings))
