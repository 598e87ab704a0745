"""A job as its nodes report it. Their reports are checked, since a node is not trusted."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Annotated, Any, NamedTuple

from jetfleet.engine.replies import typed
from jetfleet.errors import Problem
from jetfleet.fleet.common import checked
from jetfleet.fleet.launch.origin import Origin
from jetfleet.fleet.launch.usage import Usage
from jetfleet.masking import SECRETS
from jetfleet.node.launch import policy
from jetfleet.node.launch.folder import MAIN_PART, ON_REQUEST, JobName
from jetfleet.node.launch.policy import Ending, Policy, shows_lost_peer

_SIGNALLED = 128

CheckedName = Annotated[str, lambda name: JobName(name).text]
_Command = Annotated[tuple[str, ...], lambda words: tuple(SECRETS.mask_command([*map(str, words)]))]
_Slots = Annotated[int, lambda slots: checked.whole_number(slots, "slots", 1, 1 << 20)]


class Mode(str, Enum):
    PLAIN = "plain"
    TORCH = "torch"
    MPI = "mpi"


class State(str, Enum):
    RUNNING = "running"
    FAILED = "failed"
    LOST = "lost"  # a node restarted or stays away, or the job's supervisor was killed
    STOPPED = "stopped"
    UNKNOWN = "unknown"  # the nodes that were asked are done, and others were not asked
    DONE = "done"


# What these causes make of a job, whatever became of its ranks.
_STATE_AFTER = {
    policy.FINISHED: State.DONE,
    **dict.fromkeys((policy.LOST, policy.ABSENT, policy.INTERRUPTED), State.LOST),
    **dict.fromkeys((policy.STALL, policy.NOT_READY, policy.NOT_COPIED), State.FAILED),
}


class Rank(NamedTuple):
    """Ranks count within their part."""

    part: CheckedName
    number: checked.Count

    def __str__(self) -> str:
        return f"rank {self.number}" + ("" if self.part == MAIN_PART else f" of {self.part}")


@dataclass(frozen=True)
class Part:
    """One command of a job. `command` is for display: its secrets are masked."""

    name: CheckedName
    mode: Mode
    command: _Command
    nodes: tuple[str, ...]
    slots: tuple[_Slots, ...]


@dataclass(frozen=True)
class Description:
    """What every node of a job records. `started` is by the clock of its controller.

    `mode` and `command` are those of the first part. A job of the first release has no `origin`.
    """

    id: str
    name: CheckedName
    mode: Mode
    command: _Command
    nodes: tuple[str, ...]
    slots: tuple[_Slots, ...]
    started: Annotated[float, _seconds]
    parts: tuple[Part, ...]
    policy: Policy = field(default_factory=Policy)
    origin: Origin | None = None
    # Only the names of the user's variables, since any value may be a secret.
    env: tuple[str, ...] = ()

    @classmethod
    def parse(cls, record: Mapping[str, Any]) -> Description:
        # A job of the first release has no `parts`, and is its own only part.
        parts = record.get("parts") or [{**record, "name": MAIN_PART}]
        job = typed({**record, "parts": parts}, cls)
        checked.count(job.policy.restarts)
        _seconds(job.policy.restart_timeout)
        return job


@dataclass(frozen=True)
class Fault:
    """A rank that failed, or its launcher if `rank` is None. `when` is by our clock."""

    rank: Rank | None
    rc: int
    output: str
    when: float

    @property
    def is_consequence(self) -> bool:
        return shows_lost_peer(self.output)


@dataclass(frozen=True)
class NodeJob:
    """One node's share of a job. Exit codes are as a shell gives them."""

    job: Description
    node_rank: int
    state: State
    rc: int | None
    seconds: float | None
    ranks: Mapping[Rank, int | None]
    faults: tuple[Fault, ...]
    restarted: bool
    stop_was_asked: bool
    # A later job has been given its name on this node.
    is_earlier: bool
    # A folder of the job whose disk is full, or was when a rank ended.
    full_disk: str | None
    usage: Usage
    # Why each earlier attempt ended, and why the whole job did, as far as this node knows.
    restarts: tuple[Ending, ...]
    ending: Ending | None
    # The node that it has long been waiting for, to restart.
    awaits: int | None
    is_resumable: bool
    folder: str | None
    # Its peers have reported it lost, and it has not answered since.
    is_away: bool = False

    @classmethod
    def parse(cls, record: Any) -> NodeJob:
        for secret in record["secrets"]:
            SECRETS.add(str(secret))
        job, state = Description.parse(record["job"]), State(record["state"])
        faults = tuple(map(_fault, record["faults"]))
        if state is not State.RUNNING and (faults or record["stopped"]):
            state = State.FAILED if faults else State.STOPPED
        ranks = {_rank(number, *part): _exit_code(rc) for number, rc, *part in record["ranks"]}
        # torchrun and mpirun put an exit code of their own in the place of a rank's.
        codes = [*(_exit_code(fault.rc) for fault in faults), *ranks.values()]
        rc = next(filter(None, codes), _exit_code(record["rc"]))
        ending, awaits = record.get("ending"), record.get("awaits")
        return cls(
            job=job,
            node_rank=_node(record["job"]["node_rank"], job),
            state=state,
            rc=None if state is State.RUNNING else rc,
            seconds=None if record["seconds"] is None else _seconds(record["seconds"]),
            ranks=ranks,
            faults=faults,
            restarted=bool(record["restarted"]),
            stop_was_asked=record["reason"] == ON_REQUEST
            or bool(ending and ending["cause"] == policy.REQUEST),
            is_earlier=bool(record["is_earlier"]),
            full_disk=str(record["full_disk"]) if record["full_disk"] else None,
            usage=typed(record.get("usage", {}), Usage),
            restarts=tuple(_ending(each, job) for each in record.get("restarts", ())),
            ending=_ending(ending, job) if ending else None,
            awaits=None if awaits is None else _node(awaits, job),
            is_resumable=bool(record.get("is_resumable")),
            folder=str(record["folder"]) if record.get("folder") else None,
        )


@dataclass
class Job:
    """A job on all its nodes. `by_host` uses this inventory's names, which may have changed."""

    description: Description
    by_host: dict[str, NodeJob] = field(default_factory=dict)
    # For a problem that `investigate` has looked into: the node at fault, and a better account.
    findings: dict[Problem, tuple[str, Problem]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.description.name

    @property
    def is_earlier(self) -> bool:
        return any(node_job.is_earlier for node_job in self.by_host.values())

    @property
    def full_name(self) -> str:
        """The name that means this job even after a later one was given its name."""
        return f"{self.name}@{self.description.id[:8]}"

    @property
    def unseen(self) -> list[str]:
        seen = {node_job.node_rank for node_job in self.by_host.values()}
        return [name for rank, name in enumerate(self.description.nodes) if rank not in seen]

    @property
    def state(self) -> State:
        states = {node_job.state for node_job in self.by_host.values()}
        cause = self.ending.cause if self.ending else None
        if self.awaited is not None:
            return State.LOST
        if State.RUNNING not in states and cause in _STATE_AFTER:
            return _STATE_AFTER[cause]
        if State.RUNNING not in states and self.was_stopped:
            return State.STOPPED
        states |= {State.FAILED} if cause == policy.FAILURE and State.LOST not in states else set()
        states |= {State.UNKNOWN} if self.unseen else set()
        return next(state for state in State if state in states)

    @property
    def ending(self) -> Ending | None:
        """Why the job ended. A node that was cut off blames the others, so the majority counts."""
        endings = [each.ending for each in list(self.by_host.values()) if each.ending]
        votes = Counter((each.cause, each.node) for each in endings)
        return max(endings, key=lambda e: (e.cause in _STATE_AFTER, votes[e[1:3]]), default=None)

    @property
    def awaited(self) -> int | None:
        """The index of a node that is lost, while the job would still restart if it came back."""
        return next((n.awaits for n in list(self.by_host.values()) if n.awaits is not None), None)

    @property
    def restarts(self) -> list[str]:
        """Why each earlier attempt ended."""
        endings = max((each.restarts for each in self.by_host.values()), key=len, default=())
        return [each.text(self.description.nodes) for each in endings]

    def host_at(self, node_rank: int) -> str:
        seen = (host for host, each in list(self.by_host.items()) if each.node_rank == node_rank)
        return next(seen, self.description.nodes[node_rank])

    @property
    def was_stopped(self) -> bool:
        """Whether a user stopped it. Ranks that then lose their peers have not failed."""
        faults = [fault for node_job in self.by_host.values() for fault in node_job.faults]
        has_failed = any(each.rank is not None and not each.is_consequence for each in faults)
        return not has_failed and any(node_job.stop_was_asked for node_job in self.by_host.values())

    @property
    def seconds(self) -> float | None:
        known = [each.seconds for each in self.by_host.values() if each.seconds is not None]
        return max(known, default=None)


def assemble(by_host: Mapping[str, Iterable[NodeJob]]) -> list[Job]:
    """Group what the nodes report into jobs, oldest first."""
    jobs: dict[str, Job] = {}
    for host, node_jobs in by_host.items():
        for node_job in node_jobs:
            jobs.setdefault(node_job.job.id, Job(node_job.job)).by_host[host] = node_job
    return sorted(jobs.values(), key=lambda job: job.description.started)


def meant_by_name(jobs: Iterable[Job]) -> dict[str, Job]:
    """Return the job that each name stands for: the one that runs, else the newest."""
    # The nodes know which job came later, whatever the clocks of two controllers say.
    ordered = sorted(
        jobs,
        key=lambda job: (job.state is State.RUNNING, not job.is_earlier, job.description.started),
    )
    return {job.name: job for job in ordered}


def _fault(record: Mapping[str, Any]) -> Fault:
    return Fault(
        rank=None
        if record["rank"] is None
        else _rank(record["rank"], record.get("part", MAIN_PART)),
        rc=checked.whole_number(record["rc"], "an exit code", -255, 255),
        output=str(record["output"]),
        when=math.inf if record["ago"] is None else time.monotonic() - _seconds(record["ago"]),
    )


def _rank(number: object, part: object = MAIN_PART) -> Rank:
    return typed({"part": part, "number": number}, Rank)


def _node(value: object, job: Description) -> int:
    return checked.whole_number(value, "a node", 0, len(job.nodes) - 1)


def _ending(record: Mapping[str, Any], job: Description) -> Ending:
    ending = typed(record, Ending)
    _node(ending.node, job)
    ending.text(job.nodes)  # Raises for an unknown cause.
    return ending


def _exit_code(value: object) -> int | None:
    if value is None:
        return None
    rc = checked.whole_number(value, "an exit code", -255, 255)
    return rc if rc >= 0 else _SIGNALLED - rc


def _seconds(value: object) -> float:
    if not isinstance(value, int | float) or not 0 <= value < 1e11:
        raise ValueError(f"{value!r} is not a time")
    return float(value)
