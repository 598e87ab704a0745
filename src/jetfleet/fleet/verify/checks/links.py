"""Checks logins and the network, from the controller to each node and between the nodes."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from jetfleet.fleet.cluster.pairs import at_fault
from jetfleet.fleet.verify.observed import FleetSurvey, NodeSurvey, Part
from jetfleet.fleet.verify.verdicts import (
    Verdict,
    Verdicts,
    applying,
    blocked,
    could_not_run,
    failed,
    failed_with,
    first_of,
    majority,
    passed,
    warned,
)

Pairs = dict[tuple[str, str], str]

_GIGABIT = 1000
# A link is slow below this share of its speed. Above a gigabit, a small board's CPU is the limit.
_SLOW_SHARE = 0.4
_CABLE = "Try another cable and another port of the switch; `ethtool` shows what was negotiated."
_NO_ROUTE = "Check firewalls and ListenAddress in sshd_config, or set `cluster_address`."
_SHOWN_PAIRS = 2


def ssh(node: NodeSurvey, fleet: FleetSurvey) -> Verdicts:
    if node.problem:
        yield failed_with(node.problem)
        return
    failures = _pairs(node, fleet, lambda each: each.refused_logins)
    if own := at_fault(failures, prefer_source=True).get(node.name):
        outward = [pair for pair in own if pair[0] == node.name]
        cause = "its peers cannot log in to this node without a prompt"
        if outward:
            cause = "this node cannot log in to its peers without a prompt"
        evidence = _listed(failures, outward or own)
        yield failed(
            f"{cause}, and mpirun, which launches as a tree, needs that between all pairs",
            evidence,
            _NO_ROUTE if "connect to host" in evidence else applying("hostfile"),
            matters=node.settings.uses_mpi or node.get("names").get("hostfile") is not None,
        )
    if len(fleet.members(node)) == 1:
        yield passed("reached and trusted")
    elif node.refused_logins is None:
        yield _peers_not_tried(node, fleet)
    elif node.dead_links:
        reason = "reached and trusted, but it has no connection to a peer: see network"
        yield blocked(reason, ["network"], fleet.members(node))
    elif fleet.quick:
        yield passed("reached and trusted; has its peers' keys")
    else:
        yield passed("reached and trusted; logs in to its peers")


def network(node: NodeSurvey, fleet: FleetSurvey) -> Verdicts:
    if node.address_problem:
        yield failed_with(node.address_problem)
        return
    link, address = _link(node), node.cluster_address
    if address is None:
        yield could_not_run(node.errors.get("network", "its addresses could not be read"))
        return
    failures = _pairs(node, fleet, lambda each: {**(each.dead_links or {}), **each.stalls})
    if own := at_fault(failures).get(node.name):
        yield failed(
            "TCP between this node and a peer does not get through",
            _listed(failures, own),
            "Let the nodes reach each other on all TCP ports, and give them one MTU. If they "
            "meet at other addresses than these, set `cluster_address`.",
        )
    peers = [each for each in fleet.cluster(node) if each.cluster_address and each is not node]
    faults = list(_poor_link(address.interface, link, list(map(_link, peers)))) if peers else []
    faults = faults or list(_detours(node, address.interface))
    yield from faults or _slow_links(node, fleet)
    if peers and node.dead_links is None:
        yield _peers_not_tried(node, fleet)
        return
    speed = [f"{link['speed']} Mbit/s"] if _speed(link) else []
    rates = [f"measured {_megabits(min(node.rates.values())):.0f} Mbit/s"] if node.rates else []
    yield passed(", ".join([str(address), *speed, f"MTU {link['mtu']}", *rates]))


def _peers_not_tried(node: NodeSurvey, fleet: FleetSurvey) -> Verdict:
    if error := node.errors.get("peers"):
        return could_not_run(f"its peers could not be tried: {error}")
    reason = "reached and trusted, but there was no peer that it could try to connect to"
    return blocked(reason, ["ssh", "network"], fleet.members(node))


def _poor_link(name: str, link: Part, peers: list[Part]) -> Verdicts:
    fastest = max(_GIGABIT, *majority(map(_speed, peers)), 0)
    if link["wireless"]:
        fix = "Use a cable, and set `cluster_address` to its address if SSH arrives by Wi-Fi."
        yield warned("the cluster's traffic goes over Wi-Fi", f"{name} is wireless", fix)
    elif 0 < _speed(link) < fastest or link["duplex"] == "half":
        evidence = f"{name} runs at {link['speed']} Mbit/s, {link['duplex']} duplex"
        yield warned("the link is slow, and every collective waits for it", evidence, _CABLE)
    sizes = [link["mtu"], *(each["mtu"] for each in peers)]
    if [link["mtu"]] != majority(sizes):
        others = " and ".join(map(str, sorted(set(sizes) - {link["mtu"]})))
        yield warned(
            "the MTU differs within the cluster, which can stall large messages",
            f"{name} has the MTU {link['mtu']}; its peers have {others}",
            "Give every node and the switch the same: `sudo ip link set INTERFACE mtu SIZE`.",
        )


def _detours(node: NodeSurvey, own: str) -> Verdicts:
    """Warn if the routes send the cluster's traffic out by another interface than `own`."""
    others = {peer: name for peer, name in node.routes.items() if _has_detour(node, peer)}
    if not others:
        return
    links = node["network"]["links"]
    is_wireless = any(links.get(name, {}).get("wireless") for name in others.values())
    lines = [f"the route to {peer} leaves by {name}, not {own}" for peer, name in others.items()]
    yield warned(
        f"the cluster's traffic leaves by {'Wi-Fi' if is_wireless else 'another interface'}, and "
        "not by the interface that has the cluster address",
        first_of(lines, _SHOWN_PAIRS),
        "Where two interfaces share a subnet, Linux takes the route with the lower metric "
        "(`ip route`). Disconnect the other one, raise its metric, or set `cluster_address`.",
    )


def _has_detour(node: NodeSurvey, peer: str) -> bool:
    return bool(
        node.cluster_address and node.routes.get(peer) not in (None, node.cluster_address.interface)
    )


def _slow_links(node: NodeSurvey, fleet: FleetSurvey) -> Verdicts:
    slow: Pairs = {}
    for receiver in fleet.cluster(node):
        for sender, rate in receiver.rates.items():
            source = fleet.nodes[sender]
            ends = [_link(receiver), _link(source)]
            # That is reported on the node with the route, and is no fault of a cable.
            if _has_detour(source, receiver.name) or _has_detour(receiver, sender):
                continue
            expected = min(_GIGABIT, *(_speed(end) or _GIGABIT for end in ends))
            if _megabits(rate) < _SLOW_SHARE * expected and not any(e["wireless"] for e in ends):
                slow[sender, receiver.name] = f"{_megabits(rate):.0f} Mbit/s of {expected}"
    if own := at_fault(slow).get(node.name):
        fix = f"{_CABLE} A busy CPU or other traffic slows it too."
        yield warned("the link carries far less than its speed allows", _listed(slow, own), fix)


def _pairs(
    node: NodeSurvey, fleet: FleetSurvey, by_peer: Callable[[NodeSurvey], Mapping[str, str] | None]
) -> Pairs:
    """Return the error of each (source, target) pair, except where the target has gone down."""
    return {
        (source.name, target): said
        for source in fleet.cluster(node)
        for target, said in (by_peer(source) or {}).items()
        if not fleet.nodes[target].problem
    }


def _listed(said: Pairs, pairs: list[tuple[str, str]]) -> str:
    lines = [f"{source} to {target}: {said[source, target]}" for source, target in pairs]
    return first_of(lines, _SHOWN_PAIRS)


def _link(node: NodeSurvey) -> Part:
    link: Part = (
        node["network"]["links"][node.cluster_address.interface] if node.cluster_address else {}
    )
    return link


def _speed(link: Part) -> int:
    """Return the link's speed in Mbit/s, or 0 if it is unknown."""
    return max(int(link["speed"] or 0), 0)


def _megabits(bytes_a_second: float) -> float:
    return bytes_a_second * 8 / 1e6
