"""Checks that each node has its own identity, and knows the others by the right addresses."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from ipaddress import ip_address

from jetfleet.fleet.cluster.addresses import NetworkSurvey, is_address
from jetfleet.fleet.cluster.documents import awaits_bootstrap, hosts_entries
from jetfleet.fleet.common.settings import Backend
from jetfleet.fleet.verify.observed import FleetSurvey, NodeSurvey, Part
from jetfleet.fleet.verify.verdicts import (
    Verdicts,
    applying,
    blocked,
    explained,
    failed,
    first_of,
    passed,
    skipped,
    warned,
)

_Table = list[tuple[str, str]]

_REWRITE = applying("hostfile")
_TRAITS: dict[str, tuple[Callable[[Part], set[str]], str]] = {
    "hostname": (
        lambda found: {found["hostname"]},
        "logs and launchers cannot tell them apart, and torchrun's c10d rendezvous hangs",
    ),
    "machine id": (
        lambda found: {found["machine_id"]} - {None},
        "DHCP may hand cloned cards one address",
    ),
    "SSH host key": (
        lambda found: set(found["host_keys"].values()),
        "each of these cloned cards can pose as the others",
    ),
}


def identity(node: NodeSurvey, fleet: FleetSurvey) -> Verdicts:
    others = [each for each in fleet.reached if each is not node and each.get("identity")]
    for trait, (values_of, risk) in _TRAITS.items():
        own = values_of(node["identity"])
        twins = [each for each in others if own & values_of(each["identity"])]
        # A node that has its inventory name for a hostname keeps it; the others must change.
        if twins and own != {node.name}:
            value = min(own & values_of(twins[0]["identity"]))
            names = [each.name for each in fleet.reached if each is node or each in twins]
            listed = ", ".join(names) if len(names) <= 4 else f"{len(names)} nodes"
            evidence = f"{listed} have the {trait} {value if trait == 'hostname' else value[:16]}"
            yield warned(f"nodes share one {trait}, so {risk}", evidence, "jetfleet bootstrap")
    yield passed("hostname, machine id and host keys are its own")


def hosts(node: NodeSurvey, fleet: FleetSurvey) -> Verdicts:
    found = node["names"]
    table = list(hosts_entries(found["etc_hosts"]))
    if node.address_problem and len(fleet.members(node)) > 1:
        yield blocked(
            f"its address is not known: {node.address_problem.message}", ["network"], [node]
        )
    ssh_table = list(_ssh_entries(found.get("ssh_block", "")))
    found_wrong = [
        *_stale_names(node, fleet, {"/etc/hosts": table, "~/.ssh/config": ssh_table}),
        *_interfaces(node, fleet, table),
    ]
    yield from found_wrong or _hostnames(node, fleet, table)
    path = found["hostfile_path"]
    if found["hostfile"] is None:
        if node.settings.uses_mpi:
            yield warned("there is no hostfile for mpirun", f"{path} is missing", _REWRITE)
        yield skipped(f"there is no hostfile at {node.settings.hostfile.path}")
    elif faults := list(_hostfile_faults(node, fleet, found["hostfile"], table)):
        evidence = "\n".join(f"{path} {fault}" for fault in faults)
        yield failed("the hostfile does not agree with the inventory", evidence, _REWRITE)
    else:
        yield passed("the hostfile and /etc/hosts agree with the inventory")


def _ssh_entries(block: str) -> Iterator[tuple[str, str]]:
    """Yield each name in jetfleet's block of the ssh config, with its address."""
    for names, address in re.findall(r"^Host (.+)\n\s*HostName (\S+)", block, re.MULTILINE):
        yield from ((name.lower(), address) for name in names.split() if name != address)


def _addresses(node: NodeSurvey) -> set[str]:
    return {each["address"].partition("/")[0] for each in node.get("network").get("addresses", ())}


def _stale_names(node: NodeSurvey, fleet: FleetSurvey, tables: Mapping[str, _Table]) -> Verdicts:
    # By name, the cluster address and then the node's others.
    held = {
        each.name.lower(): [str(each.cluster_address.address), *_addresses(each)]
        for each in fleet.cluster(node)
        if each.cluster_address
    }
    for name, address in _absent_addresses(node, fleet).items():
        # It may have addresses on other networks, of which the inventory says nothing.
        listed = [at for each, at in tables["/etc/hosts"] if each == name.lower()]
        held[name.lower()] = [address, *(at for at in listed if not _is_in_subnet(at, node))]
    wrong = [
        f"{path} gives {name} the address {address}, but it has {held[name][0]}"
        for path, table in tables.items()
        for name, address in table
        if name in held and address not in held[name]
        if name != node.name.lower() or not address.startswith("127.")
    ]
    if wrong:
        yield failed("a node's name leads to another address", "\n".join(wrong), _REWRITE)


def _hostnames(node: NodeSurvey, fleet: FleetSurvey, table: _Table) -> Verdicts:
    """Check that each member's hostname, its own too, leads to that member from this node."""
    wrong, fix = [], _REWRITE
    for name, owner in fleet.hostnames(node).items():
        found = [at for each, at in table if each == name] or node.looked_up.get(name)
        reachable = {at for at in _addresses(owner) if not at.startswith("127.")}
        if found is not None and not reachable.intersection(found):
            outcome = f"resolves to {found[0]}" if found else "does not resolve"
            wrong.append(f"{name}, the hostname of {owner.name}, {outcome}")
            if awaits_bootstrap(owner.name, name):
                fix = f"jetfleet bootstrap\n{_REWRITE}"
    if wrong and node.settings.backends and len(fleet.addresses(node)) > 1:
        cause = "`torchrun --rdzv-backend c10d` would hang, since it finds nodes by their hostnames"
        yield warned(cause, first_of(wrong, 3), fix)


def _is_in_subnet(text: str, node: NodeSurvey) -> bool:
    return bool(
        node.cluster_address
        and is_address(text)
        and ip_address(text) in node.cluster_address.subnet
    )


def _absent_addresses(node: NodeSurvey, fleet: FleetSurvey) -> dict[str, str]:
    known = fleet.outside_addresses
    return {name: known[name] for name in fleet.absent(node) if name in known}


def _interfaces(node: NodeSurvey, fleet: FleetSurvey, table: _Table) -> Verdicts:
    """Check the interface that a job started by hand would use. `run` chooses one itself."""
    hostname, variables = node["names"]["hostname"], node["names"]["interfaces"]
    links, addresses = node["network"]["links"], node["network"]["addresses"]
    chosen = variables.get("GLOO_SOCKET_IFNAME")
    if missing := [name for name in (chosen.split(",") if chosen else ()) if name not in links]:
        evidence = f"its interfaces are {', '.join(links)}"
        yield explained(f"Unable to find address for: {missing[0]}", evidence)
    if len(fleet.members(node)) + len(fleet.absent(node)) == 1 or not node.settings.backends:
        return
    # NCCL jobs use gloo only on request, and MPI jobs never.
    uses_gloo = Backend.GLOO in node.settings.backends
    loopback = [each for name, each in table if name == hostname.lower() and each[:4] == "127."]
    if loopback and not chosen:
        evidence = f"the hostname resolves to {loopback[0]}, and GLOO_SOCKET_IFNAME is not set"
        yield explained("connect [127.0.1.1]: Connection refused", evidence, matters=uses_gloo)
    elif not chosen and node["names"].get("hostname_resolves") is False:
        evidence = f"{hostname} does not resolve, and GLOO_SOCKET_IFNAME is not set"
        yield failed("gloo would offer its peers 127.0.0.1", evidence, _REWRITE, matters=uses_gloo)
    elif chosen and not missing and not _lead_to_peers(node, chosen.split(",")):
        cause = "GLOO_SOCKET_IFNAME names an interface that does not lead to other boards"
        yield failed(cause, f"it is {chosen}", _REWRITE, matters=uses_gloo)
    others = set().union(*(_addresses(each) for each in fleet.cluster(node) if each is not node))
    shared = [
        f"{each['interface']} has {address}, as on its peers"
        for each in addresses
        if (address := each["address"].partition("/")[0]) in others and address[:4] != "127."
    ]
    if shared and node.settings.uses_mpi and "OMPI_MCA_btl_tcp_if_include" not in variables:
        yield explained("Open MPI failed to TCP connect to a peer", shared[0])


def _lead_to_peers(node: NodeSurvey, interfaces: list[str]) -> bool:
    addresses = NetworkSurvey.parse(node["network"]).addresses
    return {each.interface for each in addresses if each.leads_to_peers}.issuperset(interfaces)


def _hostfile_faults(
    node: NodeSurvey, fleet: FleetSurvey, text: str, table: _Table
) -> Iterator[str]:
    members, unknown = fleet.members(node), []
    # The resolver takes a name's first line.
    resolved = dict(reversed(table))
    slots: dict[str, int | None] = {}
    for words in filter(None, (line.partition("#")[0].split() for line in text.splitlines())):
        entry = words[0].rpartition("@")[2]
        named = [each for each in members if _is_called(each, entry, resolved)]
        owners = [node] if entry in ("localhost", "127.0.0.1") else named
        count = re.search(r" slots=(\d+)", " ".join(words))
        slots |= {each.name: int(count[1]) if count else None for each in owners}
        unknown += [] if owners else [entry]
    for each in members:
        wanted = each.settings.hostfile.slots.number
        if each.name not in slots and each.cluster_address:
            yield f"lacks {each.name} ({each.cluster_address.address})"
        elif slots.get(each.name) not in (None, wanted):
            yield f"gives {each.name} {slots[each.name]} slots, and `hostfile_slots` is {wanted}"
    absent = _absent_addresses(node, fleet)
    if absent:
        # Any other entry may be the hostname or a second address of a node outside the limit.
        unknown = [s for s in unknown if _is_in_subnet(s, node) and s not in absent.values()]
    # An entry may belong to a node whose address is not known.
    if (
        unknown
        and len(absent) == len(fleet.absent(node))
        and all(each.cluster_address for each in members)
    ):
        yield f"lists {', '.join(unknown)}, which is no node of the cluster"


def _is_called(node: NodeSurvey, entry: str, table: dict[str, str]) -> bool:
    hostname = node.get("names").get("hostname", node.name)
    names = {node.name.lower(), hostname.lower()}
    # Names from DNS or Avahi have a domain.
    if names & {entry.lower(), entry.lower().partition(".")[0]}:
        return True
    return table.get(entry.lower(), entry) in _addresses(node) and not entry.startswith("127.")
