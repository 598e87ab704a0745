"""All that is known of the nodes. `gather` fills it in, and the checks read it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from jetfleet.errors import Problem
from jetfleet.fleet.cluster.addresses import NetworkAddress
from jetfleet.fleet.python.lockfile import Lock
from jetfleet.fleet.python.requirements import Requirements
from jetfleet.fleet.verify.optional import OPTIONAL_PARTS
from jetfleet.fleet.verify.settings import VerifySettings

if TYPE_CHECKING:
    from jetfleet.fleet.rendezvous.run import Report as Rendezvous

Part = Mapping[str, Any]


class NotReadError(Exception):
    """A check needs a `part` of the survey that the node could not read."""

    def __init__(self, part: str, reason: str) -> None:
        super().__init__(reason)
        self.part = part


@dataclass(eq=False)
class NodeSurvey:
    """One node. `survey` has the parts of `node.verify.survey`; None stands for not tried."""

    name: str
    settings: VerifySettings
    requirements: Requirements = field(default_factory=Requirements)
    lock: Lock | None = None
    problem: Problem | None = None
    """Why nothing more could be asked of it."""
    is_unreachable: bool = False
    host_key: str = ""
    survey: dict[str, Any] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    """By part, why it could not be read."""
    skew: float = 0.0
    """The least that its clock can be off by."""
    clock_offset: float | None = None
    """How far its clock is ahead, less the time that its reply took to arrive."""
    cluster_address: NetworkAddress | None = None
    address_problem: Problem | None = None
    dead_links: dict[str, str] | None = None
    """By peer, why this node could not connect to it."""
    refused_logins: dict[str, str] | None = None
    routes: dict[str, str] = field(default_factory=dict)
    """By peer, the interface by which this node's packets to it leave."""
    looked_up: dict[str, list[str]] = field(default_factory=dict)
    """The addresses of the cluster's hostnames that its /etc/hosts lacks."""
    rates: dict[str, float] = field(default_factory=dict)
    """By peer, the bytes a second that arrived from it."""
    stalls: dict[str, str] = field(default_factory=dict)
    """By peer, why sending to it and back failed."""
    torch: Part | None = None
    rendezvous: dict[str, Rendezvous | str] = field(default_factory=dict)
    """By backend: how it went, or why this node took no part."""
    failed: set[str] = field(default_factory=set)
    """The checks that have failed so far, whose consequences later ones need not report."""

    @property
    def measurements(self) -> dict[str, Any]:
        """What was measured, as numbers. What was not is None or left out."""
        all_reduce = {
            backend: {
                "latency_ms": round(max(rank.latency for rank in outcome.ranks) * 1e3, 3),
                "bandwidth_mb_per_s": round(min(rank.bandwidth for rank in outcome.ranks) / 1e6, 3),
            }
            for backend, outcome in self.rendezvous.items()
            if not isinstance(outcome, str) and not outcome.faults and len(outcome.ranks) > 1
        }
        return {
            "clock_offset_s": None if self.clock_offset is None else round(self.clock_offset, 3),
            "bandwidth_mbit_per_s": {
                peer: round(rate * 8 / 1e6, 1) for peer, rate in self.rates.items()
            },
            "all_reduce": all_reduce,
        }

    def wants(self, id_: str) -> bool:
        """False for the check of something optional that the inventory does not ask of it."""
        return id_ not in OPTIONAL_PARTS or bool(OPTIONAL_PARTS[id_].setting(self.settings))

    def __getitem__(self, part: str) -> Part:
        found = self.get(part)
        if not found and part not in self.survey:
            raise NotReadError(part, self.errors.get(part, f"the node did not tell of its {part}"))
        return found

    def get(self, part: str) -> Part:
        """Return a part of the survey, which is empty if it was not read."""
        found = self.survey.get(part)
        return found if isinstance(found, dict) else {}


@dataclass(frozen=True)
class FleetSurvey:
    """The surveys of all `nodes` within the limit."""

    nodes: Mapping[str, NodeSurvey]
    ids: Sequence[str]
    """The checks that were asked for."""
    quick: bool = False
    outside: Mapping[str, str | None] = field(default_factory=dict)
    """The cluster of each node outside the limit, or None where that is unknown."""
    outside_addresses: dict[str, str] = field(default_factory=dict)
    """The cluster addresses of those nodes, where the inventory tells."""

    @property
    def reached(self) -> list[NodeSurvey]:
        return [each for each in self.nodes.values() if not each.problem]

    def members(self, node: NodeSurvey) -> list[NodeSurvey]:
        """The nodes of its cluster, itself and lost ones included, in the inventory's order."""
        name = node.settings.cluster_name
        return [each for each in self.nodes.values() if each.settings.cluster_name == name]

    def absent(self, node: NodeSurvey) -> list[str]:
        """The members of its cluster that the limit leaves out."""
        own = node.settings.cluster_name
        return [name for name, cluster in self.outside.items() if cluster in (own, None)]

    def is_alone(self, node: NodeSurvey) -> bool:
        """Whether it has peers, and the limit leaves out all of them."""
        return len(self.members(node)) == 1 and bool(self.absent(node))

    def cluster(self, node: NodeSurvey) -> list[NodeSurvey]:
        """The members that answer."""
        return [each for each in self.members(node) if not each.problem]

    def hostnames(self, node: NodeSurvey) -> dict[str, NodeSurvey]:
        """The members that have a cluster address, by hostname. Shared ones are left out."""
        named = [(str(e.get("names").get("hostname")).lower(), e) for e in self.cluster(node)]
        uses = Counter(name for name, _ in named)
        return {
            name: e for name, e in named if e.cluster_address and e.get("names") and uses[name] == 1
        }

    def addresses(self, node: NodeSurvey) -> dict[str, NetworkAddress]:
        """The cluster addresses of the members that answer and have one."""
        return {
            each.name: each.cluster_address for each in self.cluster(node) if each.cluster_address
        }
