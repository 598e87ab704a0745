"""Runs the rendezvous among the nodes that earlier checks have found fit for it."""

from __future__ import annotations

import functools
from dataclasses import replace
from pathlib import Path

from jetfleet.engine.host import Host
from jetfleet.engine.runner import HostRunner
from jetfleet.fleet.common.settings import Backend
from jetfleet.fleet.rendezvous.run import meet
from jetfleet.fleet.verify.gather import ask_nodes
from jetfleet.fleet.verify.observed import FleetSurvey, NodeSurvey

_NEEDED = ("cuda", "torch", "distributed", "network", "idle")
_NEEDED_BY_MPI = (*_NEEDED, "ssh", "mpi")


def run_rendezvous(runner: HostRunner, fleet: FleetSurvey) -> None:
    # mpi last, so that the others are proved whatever becomes of it.
    for backend in sorted(Backend, key=lambda each: each is Backend.MPI):
        wanting = [
            node
            for node in fleet.reached
            if backend in node.settings.backends and not fleet.is_alone(node)
        ]
        reasons = {node: _why_unfit(node, backend) for node in wanting}
        fit = [node for node in wanting if not reasons[node]]
        for node in fit:
            members = fleet.members(node)
            if len(members) > 1 and sum(each in fit for each in members) == 1:
                reasons[node] = "none of its peers is ready for it"
        for node in wanting:
            node.rendezvous[backend.value] = reasons[node] or "it did not run"
        ready = [node for node in wanting if not reasons[node]]
        work = functools.partial(_take_part, fleet, backend)
        ask_nodes(runner, f"Meet over {backend.value}", ready, work, together=True)


def _why_unfit(node: NodeSurvey, backend: Backend) -> str:
    needed = _NEEDED_BY_MPI if backend is Backend.MPI else _NEEDED
    if causes := [each for each in needed if each in node.failed]:
        return f"it cannot take part: see {causes[0]}"
    if node.address_problem:
        return node.address_problem.message
    is_known = node.cluster_address and node.get("python")
    return "" if is_known else "its address or its Python is not known"


def _take_part(fleet: FleetSurvey, backend: Backend, host: Host, node: NodeSurvey) -> None:
    settings = node.settings
    team = host.join(settings.cluster_name)
    addresses = {name: held for name in team.members if (held := fleet.nodes[name].cluster_address)}
    if not settings.image:
        # The Python that the other checks have looked at.
        settings = replace(settings, python=Path(str(node["python"].get("path"))))
    node.rendezvous[backend.value] = meet(
        host, team, addresses, backend, settings, measure=True, variables=host.environment
    )
