"""The checks. Each judges one node from what was gathered, and may look at its peers."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from jetfleet.fleet.verify.checks import (
    board,
    drift,
    links,
    mpi,
    names,
    optional,
    rendezvous,
    resources,
    torch,
)
from jetfleet.fleet.verify.observed import FleetSurvey, NodeSurvey
from jetfleet.fleet.verify.verdicts import Verdicts


class Definition(NamedTuple):
    """A check's function, and the `parts` of the node's survey that it reads."""

    judge: Callable[[NodeSurvey, FleetSurvey], Verdicts]
    parts: tuple[str, ...]


# Causes come before their effects, so a check can leave out what follows from an earlier failure.
CHECKS = {
    "ssh": Definition(links.ssh, ("network", "keys", "names")),
    "jetpack": Definition(board.jetpack, ("board", "l4t_packages")),
    "components": Definition(optional.components, ("components",)),
    "apt": Definition(optional.apt, ("apt",)),
    "storage": Definition(optional.storage, ("storage",)),
    "cuda": Definition(board.cuda, ("cuda", "gpu")),
    "torch": Definition(torch.torch, ("board", "python")),
    "distributed": Definition(torch.distributed, ("python",)),
    "mpi": Definition(mpi.mpi, ("mpi", "python")),
    "models": Definition(optional.models, ("models",)),
    "swap": Definition(resources.swap, ("swap",)),
    "disk": Definition(resources.disk, ("disk",)),
    "memory": Definition(resources.memory, ("memory", "shared_memory")),
    "time": Definition(optional.time, ("time",)),
    "clock": Definition(resources.clock, ()),
    "identity": Definition(names.identity, ("identity",)),
    "hosts": Definition(names.hosts, ("network", "names")),
    "network": Definition(links.network, ("network",)),
    "power": Definition(board.power, ("board", "power")),
    "thermal": Definition(board.thermal, ("sensors",)),
    "idle": Definition(resources.idle, ("processes",)),
    "drift": Definition(drift.drift, ("board", "python", "power")),
    "rendezvous": Definition(rendezvous.rendezvous, ("network", "python")),
}
