"""Gathers the Python stacks of a job's ranks, folds the identical ones and finds the odd one."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from jetfleet.engine.host import Host
from jetfleet.engine.replies import typed
from jetfleet.engine.runner import HostRunner
from jetfleet.fleet.common import checked
from jetfleet.fleet.launch.job import Job, Rank, State
from jetfleet.node.launch.folder import JobName
from jetfleet.node.launch.stacks import read_stacks
from jetfleet.node.model import Result

# Where a rank waits for its peers. DDP exchanges gradients inside `backward`.
_COMMUNICATION = re.compile(r"torch/(distributed/|nn/parallel/distributed|autograd/)|mpi4py/")


class Frame(NamedTuple):
    file: str
    line: checked.Count
    function: str
    source: str
    is_library: bool


# The innermost frame is last.
Stack = tuple[Frame, ...]


@dataclass(frozen=True)
class Process:
    """A Python process of a rank, with the main thread first. An `error` says why it has none."""

    host: str
    rank: Rank
    pid: checked.Count | None = None
    threads: tuple[Stack, ...] = ()
    error: str | None = None

    @property
    def stack(self) -> Stack:
        return self.threads[0] if self.threads else ()


@dataclass
class Group:
    """Ranks that stand at the same place, each represented by its oldest Python process."""

    members: list[Process]
    is_odd: bool = False

    @property
    def is_communicating(self) -> bool:
        # Only below the user's innermost frame: a wrapper such as DDP is also above the model.
        stack = self.members[0].stack
        own = max((n for n, frame in enumerate(stack) if not frame.is_library), default=-1)
        return any(_COMMUNICATION.match(frame.file) for frame in stack[own + 1 :])


def read_processes(runner: HostRunner, job: Job) -> list[Process]:
    """Return the job's Python processes by rank, and a placeholder for a rank that has none."""

    def read(host: Host) -> list[Process]:
        def parse(reply: Result) -> list[Process]:
            return [_process(host.name, each) for each in reply["processes"]]

        found = host.ask(read_stacks, parse, name=JobName(job.name), job_id=job.description.id)
        return [*found, *_without_python(job, host.name, found)]

    by_host = runner.each(f"Read the stacks of {job.name}", read, job.by_host, together=True)
    return sorted((each for own in by_host.values() for each in own), key=lambda each: each.rank)


def fold_ranks(processes: Sequence[Process]) -> list[Group]:
    """Group the ranks by their main thread's stack. In each part, the odd ones come last."""
    parts = dict.fromkeys(each.rank.part for each in processes)
    return [g for part in parts for g in _fold([p for p in processes if p.rank.part == part])]


def _fold(processes: Sequence[Process]) -> list[Group]:
    oldest: dict[tuple[str, Rank], Process] = {}
    for process in processes:
        oldest.setdefault((process.host, process.rank), process)
    places: dict[object, Group] = {}
    for process in oldest.values():
        # Nodes may have different versions of a library, so its line numbers do not count.
        place = tuple((f.file, f.function, 0 if f.is_library else f.line) for f in process.stack)
        places.setdefault((place, process.error), Group([])).members.append(process)
    groups = sorted(places.values(), key=lambda group: -len(group.members))
    for group in _odd(groups):
        group.is_odd = True
    return sorted(groups, key=lambda group: group.is_odd)


def _odd(groups: Sequence[Group]) -> Sequence[Group]:
    """Return those for which the others wait, or else those that differ from the majority."""
    busy = [group for group in groups if not group.is_communicating]
    if 0 < len(busy) < len(groups):
        return busy
    sizes = [len(group.members) for group in groups]
    return groups[1:] if sizes and sizes[0] > sum(sizes[1:]) else []


def _without_python(job: Job, host: str, found: Sequence[Process]) -> Iterator[Process]:
    node_job = job.by_host[host]
    for rank, rc in node_job.ranks.items():
        if all(each.rank != rank for each in found):
            if rc is not None:
                yield Process(host, rank, error=f"it has exited with {rc}")
            elif node_job.state is State.RUNNING:
                yield Process(host, rank, error="it has no Python process that can be read")
            else:
                yield Process(host, rank, error="it has ended")


def _process(host: str, record: Mapping[str, Any]) -> Process:
    rank = {"part": record["part"], "number": record["rank"]}
    return typed({**record, "host": host, "rank": rank}, Process)
