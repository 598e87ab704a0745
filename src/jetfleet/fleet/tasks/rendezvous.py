"""Proves that a cluster's nodes can train together."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from jetfleet.engine.host import Host, across_batches, together
from jetfleet.engine.team import Team
from jetfleet.errors import JetfleetError, Problem
from jetfleet.events import ClusterTested
from jetfleet.fleet.cluster.absent import absent_members
from jetfleet.fleet.cluster.addresses import locate
from jetfleet.fleet.common.settings import Backend
from jetfleet.fleet.rendezvous.run import meet
from jetfleet.fleet.rendezvous.settings import RendezvousSettings
from jetfleet.fleet.rendezvous.state import RankState
from jetfleet.node.lib.environment import export_variables
from jetfleet.node.model import Result, task


@task
@together
@across_batches
def rendezvous(host: Host, *, settings: RendezvousSettings) -> Result:
    """Start one rank on each node, and check all_reduce, broadcast, send/recv and a DDP step.

    Returns the node's `rank`, the `world_size`, its `torch` version and `devices` by backend; for
    mpi also the `libmpi` that it loaded, and whether that is `cuda_aware`.
    """
    cluster_name, backends = settings.cluster_name, settings.backends
    team = host.join(cluster_name)
    if reason := _reason_to_skip(host, team, backends):
        if host.name == team.members[0]:
            host.note(f"the rendezvous was skipped: {reason}")
        return {"skipped": True}
    addresses = locate(host, team, settings.cluster_address)
    rank = list(addresses).index(host.name)
    if rank == 0 and not _report_coverage(host, cluster_name, addresses):
        return {"skipped": True}
    devices = {}
    mpi: Result = {}
    # mpi last, so that the others are proved whatever becomes of it.
    for backend in sorted(set(backends), key=lambda each: (each is Backend.MPI, each)):
        report = meet(host, team, addresses, backend, settings)
        own = report.ranks[rank]
        if own.lacks_libuv:
            host.as_login.call(export_variables, name="libuv", variables={"USE_LIBUV": "0"})
            host.note(f"torch {own.torch} lacks libuv, so new shells now export USE_LIBUV=0")
        if report.faults:
            raise _failure(host.name, backend, report.faults)
        if rank == 0:
            host.note(_summary(backend, report.ranks))
        if backend is Backend.MPI:
            host.note(f"torch loaded {own.mpi_library}")
            mpi = {"libmpi": own.libmpi, "cuda_aware": own.cuda_aware}
        devices[backend.value] = own.device
    return {
        "rank": rank,
        "world_size": len(addresses),
        "torch": own.torch,
        "devices": devices,
        **mpi,
    }


def _reason_to_skip(host: Host, team: Team, backends: Sequence[Backend]) -> str:
    if host.check:
        return "it does not run under --check"
    if len(host.variables["ansible_play_batch"]) < len(host.variables["ansible_play_hosts"]):
        return "under `serial` it runs after the last batch, on all nodes together"
    return "" if _agree_on_backends(team, backends) else "`dist_backends` is empty"


def _agree_on_backends(team: Team, backends: Sequence[Backend]) -> bool:
    wanted = team.share(", ".join(sorted({each.value for each in backends})))
    if len(set(wanted.values())) > 1:
        raise JetfleetError(
            f"the nodes of the cluster '{team.name}' have different `dist_backends`",
            hint="Give them the same, or split the cluster with `cluster_name`.",
            evidence="\n".join(f"{name}: [{each}]" for name, each in wanted.items()),
        )
    return bool(backends)


def _report_coverage(host: Host, cluster_name: str, present: Collection[str]) -> bool:
    """Say which members are absent. Return whether enough are present to test anything."""
    # A node whose cluster cannot be worked out may well be a member.
    absent = tuple(absent_members(host.peers, cluster_name, present, host.peers.names))
    is_alone = bool(absent) and len(present) == 1
    host.events.emit(ClusterTested(cluster_name, () if is_alone else tuple(present), absent))
    if is_alone:
        host.note(f"the rendezvous was skipped: no other node of '{cluster_name}' is in this run")
    elif absent:
        host.warn(
            f"the rendezvous ran on only {len(present)} of the {len(present) + len(absent)} nodes "
            f"of the cluster '{cluster_name}', without {', '.join(absent)}"
        )
    return not is_alone


def _failure(name: str, backend: Backend, faults: Mapping[str, Problem]) -> JetfleetError:
    own = faults.get(name)
    if own is None:
        return JetfleetError(f"the {backend.value} rendezvous stopped: see {', '.join(faults)}")
    return JetfleetError(f"{backend.value}: {own.message}", hint=own.hint, evidence=own.evidence)


def _summary(backend: Backend, ranks: Sequence[RankState]) -> str:
    versions = " and ".join(dict.fromkeys(each.torch for each in ranks))
    on_cpu = [each.name for each in ranks if each.device == "cpu"]
    if len(on_cpu) == len(ranks):
        tensors = "CPU tensors (require_cuda is false)"
    else:
        exceptions = ["send/recv"] if backend is Backend.GLOO and len(ranks) > 1 else []
        exceptions += on_cpu
        tensors = "CUDA tensors" + (f" (CPU for {', '.join(exceptions)})" if exceptions else "")
    count, steps = ("1 rank", "") if len(ranks) == 1 else (f"{len(ranks)} ranks", ", send/recv")
    return (
        f"{count} passed all_reduce, broadcast{steps} and a DDP step over {backend.value}, "
        f"with torch {versions} on {tensors}"
    )
