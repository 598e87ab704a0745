"""Runs one rendezvous for one backend, as a temporary job."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from jetfleet.engine.host import Host, NodeError
from jetfleet.engine.replies import entry
from jetfleet.engine.team import Team
from jetfleet.errors import JetfleetError, Problem, UnreachableError
from jetfleet.fleet.cluster.addresses import NetworkAddress
from jetfleet.fleet.common.diagnosis import missing_daemon
from jetfleet.fleet.common.settings import Backend
from jetfleet.fleet.launch.job import Job, Mode, State
from jetfleet.fleet.launch.log import Log
from jetfleet.fleet.launch.request import PartRequest
from jetfleet.fleet.launch.spec import JobSpec, PartSpec, Setup, start_on
from jetfleet.fleet.launch.start import free_port
from jetfleet.fleet.rendezvous.blame import find_faults
from jetfleet.fleet.rendezvous.settings import RendezvousSettings
from jetfleet.fleet.rendezvous.state import RankState, Stage
from jetfleet.fleet.rendezvous.tracker import RankTracker
from jetfleet.node.launch.checks import check_launcher
from jetfleet.node.launch.folder import MAIN_PART
from jetfleet.node.launch.temporary import remove_job
from jetfleet.node.launch.torchrun import PROGRAM
from jetfleet.node.openmpi.probe import has_program
from jetfleet.node.python.env import PythonSpec
from jetfleet.node.rendezvous import rank as rank_program

_COMMAND = ("python", PROGRAM)
# Our deadline must come before torch's, since only we know which rank the others are waiting for.
_TORCH_EXTRA_SECONDS = 30


@dataclass(frozen=True)
class Report:
    """The outcome. `faults` has the nodes at fault, and is empty if the rendezvous passed."""

    ranks: Sequence[RankState]
    faults: Mapping[str, Problem]


@dataclass(frozen=True)
class _Readiness:
    probe_port: int = 0
    master_port: int = 0
    problem: Problem | None = None


def meet(
    host: Host,
    team: Team,
    addresses: Mapping[str, NetworkAddress],
    backend: Backend,
    settings: RendezvousSettings,
    *,
    measure: bool = False,
    variables: Mapping[str, str] | None = None,
) -> Report:
    """Run the rendezvous and remove its job. All members of the team call this together.

    Each gets the same report, except that a member whose node was lost raises UnreachableError.
    The master's port and timeout hold for all.
    """
    host, names = host.as_login, list(addresses)
    mode = Mode.MPI if backend is Backend.MPI else Mode.TORCH
    answers = team.share(_prepare(host, mode, settings, is_master=host.name == names[0]))
    dropped = _Readiness(problem=Problem("the node dropped out before its rank started"))
    ready = [answers.get(name, dropped) for name in names]
    timeout = team.agree(settings.timeout.number)
    if any(each.problem for each in ready):
        ranks = [RankState(name, n, problem=ready[n].problem) for n, name in enumerate(names)]
        return Report(ranks, find_faults(ranks, "", timeout, 0))

    rank_settings = {
        "backend": backend.value,
        "cuda": settings.require_cuda or backend is Backend.NCCL,
        "timeout": timeout + _TORCH_EXTRA_SECONDS,
        "measure": measure,
        "probes": [(str(addresses[x].address), answers[x].probe_port) for x in names],
    }
    part = PartSpec(
        request=PartRequest(_COMMAND, mode),
        slots=dict.fromkeys(names, 1),
        master_port=ready[0].master_port,
        variables={**(variables or {}), rank_program.SETTINGS_VARIABLE: json.dumps(rank_settings)},
    )
    spec = JobSpec(
        name="rendezvous",
        nodes=names,
        parts=[part],
        addresses=addresses,
        program=Path(rank_program.__file__).read_text("utf-8"),
    )
    tracker, job_id = team.agree((RankTracker(names, timeout), spec.id))
    _run_job(host, team, replace(spec, id=job_id), tracker, settings.python_spec, timeout)
    team.share(None)
    if daemon := missing_daemon(tracker.ranks[0].output):
        _look_for(daemon, host, tracker.ranks[names.index(host.name)])
        team.share(None)
    master = f"{addresses[names[0]].address}:{part.master_port}"
    return Report(tracker.ranks, find_faults(tracker.ranks, master, timeout, tracker.stopped_at))


def _prepare(
    host: Host, mode: Mode, settings: RendezvousSettings, *, is_master: bool
) -> _Readiness:
    port = settings.port.number if settings.port else None
    try:
        host.call(
            check_launcher, mode=mode.value, words=list(_COMMAND), python=settings.python_spec
        )
        return _Readiness(free_port(host, 0), free_port(host, port) if is_master else 0)
    except NodeError as error:
        return _Readiness(problem=error.problem)


def _look_for(daemon: str, host: Host, state: RankState) -> None:
    """Take the blame from mpirun if this is the node that lacks its daemon."""
    if state.rank and not host.ask(has_program, entry("found", bool), name=daemon):
        hint = "Install the same Open MPI as on its peers: `jetfleet apply --tags openmpi`."
        state.problem = Problem(f"mpirun cannot find {daemon} on this node", hint)


def _run_job(
    host: Host, team: Team, spec: JobSpec, tracker: RankTracker, python: PythonSpec, timeout: int
) -> None:
    """Start, follow and remove this node's share of the job."""
    state = next(each for each in tracker.ranks if each.name == host.name)
    is_lost = False
    try:
        with tracker.supervised():
            try:
                start_on(
                    host, team, spec, {MAIN_PART: Setup(python)}, timeout + _TORCH_EXTRA_SECONDS
                )
                _follow(host, Job(spec.description), tracker, state)
            except NodeError as error:
                with tracker.updating(state.rank) as current:
                    current.problem = error.problem
    except UnreachableError as error:
        # This counts after the stop too, since a silent node is noticed only then.
        is_lost = True
        state.problem = Problem(f"the node was lost {state.stage.phrase}")
        raise UnreachableError(
            f"{state}: {state.problem.message}",
            hint="Check its power supply and its cable. Its rank ends by itself.",
            evidence=error.problem.message,
        ) from None
    finally:
        # After Ctrl-C or a lost connection, the node does this by itself.
        if not is_lost:
            with contextlib.suppress(JetfleetError):
                host.call(remove_job, job_id=spec.id)


def _follow(host: Host, job: Job, tracker: RankTracker, state: RankState) -> None:
    """Keep the rank's state up to date until the rendezvous is stopped or the rank has ended."""

    def take(data: bytes) -> None:
        stage = state.stage
        with tracker.updating(state.rank) as current:
            current.read(data)
        if state.stage != stage:
            doing = "has passed" if state.stage == Stage.DONE else state.stage.phrase
            host.progress(f"rank {state.rank} {doing.removeprefix('while ')}")

    log = Log(job, take)
    while not tracker.stop.is_set():
        log.read_on(host, wait=True)
        own = job.by_host[host.name]
        if own.state is not State.RUNNING or own.faults or 0 in own.ranks.values():
            log.catch_up(host)
            with tracker.updating(state.rank) as current:
                current.note_end(job.by_host[host.name])
            return
