"""Reports how the rendezvous went over each backend."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from jetfleet.fleet.verify.observed import FleetSurvey, NodeSurvey
from jetfleet.fleet.verify.verdicts import (
    Verdicts,
    blocked,
    explained,
    failed,
    failed_with,
    majority,
    passed,
    skipped,
)

if TYPE_CHECKING:
    from jetfleet.fleet.rendezvous.state import RankState

# The checks whose failure can keep a node from taking part, or stop its peers' ranks.
_CAUSES = ("ssh", "cuda", "torch", "distributed", "mpi", "network", "idle", "rendezvous")


def rendezvous(node: NodeSurvey, fleet: FleetSurvey) -> Verdicts:
    if fleet.quick or not node.settings.backends:
        yield skipped("--quick leaves it out" if fleet.quick else "`dist_backends` is empty")
        return
    members = fleet.members(node)
    if fleet.is_alone(node):
        yield skipped("the limit leaves out all its peers, so the cluster was not tested")
        return
    wanted = {each.name: _backends(each) for each in fleet.cluster(node)}
    if len(set(wanted.values())) > 1 and [wanted[node.name]] != majority(wanted.values()):
        yield failed(
            "the nodes of a cluster have different `dist_backends`",
            f"it has [{wanted[node.name]}]",
            "Give them the same, or split the cluster with `cluster_name`.",
        )
    summaries = []
    for backend, outcome in node.rendezvous.items():
        if isinstance(outcome, str):
            yield blocked(outcome, _CAUSES, members)
        elif fault := outcome.faults.get(node.name):
            yield failed_with(replace(fault, message=f"{backend}: {fault.message}"))
        elif outcome.faults:
            yield blocked(f"{backend} was stopped by {', '.join(outcome.faults)}", _CAUSES, members)
        else:
            size = len(members) + len(fleet.absent(node))
            summaries.append(f"{backend}: {_summary(outcome.ranks, size)}")
            if any(each.lacks_libuv for each in outcome.ranks if each.name == node.name):
                error = "use_libuv was requested but PyTorch was build without libuv support"
                yield explained(error, "the rendezvous passed only with USE_LIBUV=0")
    if summaries:
        yield passed("; ".join(summaries))


def _backends(node: NodeSurvey) -> str:
    return ", ".join(sorted({each.value for each in node.settings.backends}))


def _summary(ranks: Sequence[RankState], members: int) -> str:
    count = f"{len(ranks)} rank{'s' if len(ranks) > 1 else ''}"
    count += f" of {members}" if len(ranks) < members else ""
    tensors = " and ".join(sorted({"CPU" if each.device == "cpu" else "CUDA" for each in ranks}))
    if len(ranks) == 1:
        return f"{count}, {tensors} tensors"
    latency, bandwidth = max(each.latency for each in ranks), min(each.bandwidth for each in ranks)
    return (
        f"{count}, {tensors} tensors, all_reduce {latency * 1e3:.1f} ms, {bandwidth / 1e6:.0f} MB/s"
    )
