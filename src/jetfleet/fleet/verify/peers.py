"""What nodes can tell only together: whether they connect, log in, and how fast they send."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence

from jetfleet.engine.host import Host, NodeError
from jetfleet.engine.replies import entry, having, parse_reply, typed
from jetfleet.engine.runner import HostRunner
from jetfleet.errors import JetfleetError, Problem
from jetfleet.fleet.cluster.addresses import (
    NetworkAddress,
    NetworkSurvey,
    guess_address,
    known_address,
)
from jetfleet.fleet.cluster.documents import hosts_entries, is_hostname
from jetfleet.fleet.common import checked
from jetfleet.fleet.verify.gather import ask_nodes
from jetfleet.fleet.verify.observed import FleetSurvey, NodeSurvey
from jetfleet.node.cluster.survey import survey_network
from jetfleet.node.verify.keys import short_form
from jetfleet.node.verify.peers import look_up_names, time_link, try_peers
from jetfleet.node.verify.survey import survey_node

# How long a node waits for peers that were asked at the same moment, and on a second try.
_MEETING_SECONDS = (4.0, 15.0)
_NOT_TRIED = "not tried, and their keys are not in place either"


def find_addresses(fleet: FleetSurvey) -> None:
    """Find each node's cluster address as the hostfile role does."""
    surveys = {}
    for node in (each for each in fleet.reached if each.get("network")):
        try:
            survey = parse_reply(survey_network, NetworkSurvey.parse, node["network"])
            node.cluster_address = known_address(survey, node.settings.cluster_address)
            surveys[node] = survey
        except JetfleetError as error:
            node.address_problem = error.problem
    evident = {
        node: list(fleet.addresses(node).values()) for node in surveys if not node.cluster_address
    }
    for node, peers in evident.items():
        try:
            node.cluster_address = guess_address(surveys[node], peers)
        except JetfleetError as error:
            node.address_problem = error.problem
    for node in surveys:
        addresses, own = fleet.addresses(node).values(), node.cluster_address
        if own and sum(each.address == own.address for each in addresses) > 1:
            node.address_problem = Problem(
                f"several nodes have the same cluster address, {own.address}",
                "If they are one board, list it once. Otherwise give each an address of its own.",
            )
    for node in (each for each in surveys if each.address_problem):
        node.cluster_address = None


def with_peers(fleet: FleetSurvey) -> list[NodeSurvey]:
    return [
        node for node in fleet.reached if node.cluster_address and len(fleet.addresses(node)) > 1
    ]


def connect_all(runner: HostRunner, fleet: FleetSurvey) -> None:
    for patience in _MEETING_SECONDS:
        work = functools.partial(_try_links_and_logins, fleet, patience)
        ask_nodes(runner, "Connect the nodes to each other", with_peers(fleet), work, together=True)
        # A refusal may only mean that a busy peer came too late.
        errors = (error for node in fleet.reached for error in (node.dead_links or {}).values())
        if not any("refused" in error for error in errors):
            return


def _try_links_and_logins(
    fleet: FleetSurvey, patience: float, host: Host, node: NodeSurvey
) -> None:
    addresses = fleet.addresses(node)
    names = list(addresses)
    # Each starts with the one after it, so that no sshd gets all the logins at once.
    turn = names.index(node.name)
    peers = names[turn + 1 :] + names[:turn]
    targets = peers if "ssh" in fleet.ids else []
    untried: list[str] = []
    if fleet.quick:
        # A login costs more than all the rest, so one is tried only where the files look wrong.
        doubtful = [peer for peer in targets if not _has_keys_for(node, fleet.nodes[peer])]
        targets, untried = doubtful[:1], doubtful[1:]
    ports = {name: parse_reply(survey_node, _port_of, fleet.nodes[name]) for name in names}
    attempt = functools.partial(_try, host, node, addresses, patience)
    try:
        dead, refused = attempt(ports if "network" in fleet.ids else {}, targets)
        if untried and not refused:
            _, refused = attempt({}, [peer for peer in untried if peer not in dead])
        elif untried:
            refused |= dict.fromkeys(untried, _NOT_TRIED)
    except NodeError as error:
        node.errors["peers"] = error.problem.message
        return
    node.dead_links, node.refused_logins = dead, refused


def look_up_hostnames(fleet: FleetSurvey, host: Host, node: NodeSurvey) -> None:
    listed = dict(hosts_entries(str(node.get("names").get("etc_hosts"))))
    names = [name for name in fleet.hostnames(node) if name not in listed]
    if names and not node.settings.offline:
        parse = entry("addresses", dict[str, list[str]])
        node.looked_up = host.ask(look_up_names, parse, names=names)


def time_links(fleet: FleetSurvey, host: Host, node: NodeSurvey) -> None:
    """Measure each link of a ring, in three rounds at most. A slow node shows on both links."""
    team = host.join(node.settings.cluster_name)
    ring = [fleet.nodes[name] for name in team.members]
    pairs = list(zip(ring, [*ring[1:], ring[0]], strict=True))[: len(ring) if len(ring) > 2 else 1]
    last = [pairs.pop()] if len(ring) % 2 else []
    for turn in (pairs[::2], pairs[1::2], last):
        present = team.share(None)
        for listener, caller in (pair for pair in turn if node in pair):
            peer = caller if node is listener else listener
            is_dead = peer.name in (node.dead_links or ()) or node.name in (peer.dead_links or ())
            if peer is not node and peer.name in present and not is_dead:
                _time_link(host, node, peer.name, listener)


def _time_link(host: Host, node: NodeSurvey, peer: str, listener: NodeSurvey) -> None:
    assert listener.cluster_address
    address, port = str(listener.cluster_address.address), listener["network"]["port"]
    try:
        node.rates[peer] = host.ask(
            time_link, entry("rate", float), address=address, port=port, listen=node is listener
        )
    except NodeError as error:
        node.stalls[peer] = f"sending megabytes failed: {error.problem.message}"


def _try(
    host: Host,
    node: NodeSurvey,
    addresses: Mapping[str, NetworkAddress],
    patience: float,
    ports: Mapping[str, int],
    targets: Sequence[str],
) -> tuple[dict[str, str], dict[str, str]]:
    """Return the errors of the connections, and those of the logins, by peer."""
    if not (ports or targets):
        return {}, {}
    address = {name: str(held.address) for name, held in addresses.items()}
    found = host.ask(
        try_peers,
        having(links=dict[str, str], logins=dict[str, str], routes=dict[str, str | None]),
        address=address[node.name],
        patience=patience,
        ports={address[name]: port for name, port in ports.items()},
        logins={address[name]: [name] if is_hostname(name) else [] for name in targets},
    )
    links, logins, routes = found["links"], found["logins"], found["routes"]
    node.routes |= {name: routes[at] for name, at in address.items() if routes.get(at)}
    return (
        {name: f"{at}: {links[at]}" for name, at in address.items() if at in links},
        {name: logins[at] for name, at in address.items() if at in logins},
    )


def _port_of(node: NodeSurvey) -> int:
    return checked.port(node["network"]["port"])


def _has_keys_for(node: NodeSurvey, peer: NodeSurvey) -> bool:
    parse = functools.partial(typed, kind=dict[str, list[str]])
    own, theirs = (parse_reply(survey_node, parse, each.get("keys")) for each in (node, peer))
    is_let_in = set(own.get("own", ())).intersection(theirs.get("authorized", ()))
    return bool(is_let_in) and short_form(peer.host_key) in own.get("known", ())
