"""What the controller knows of each rank, from the lines that it prints."""

from __future__ import annotations

import contextlib
import json
import math
import time
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, get_type_hints

from jetfleet.engine.replies import MALFORMED, typed
from jetfleet.errors import Problem
from jetfleet.fleet.launch.job import Mode, NodeJob, State
from jetfleet.node.launch.policy import shows_lost_peer
from jetfleet.node.lib.text import tail
from jetfleet.node.rendezvous.rank import MARKER
from jetfleet.node.runtime import describe_exit

_MAX_LINE = 64 << 10
_MAX_OUTPUT = 8 << 10


class Stage(IntEnum):
    """A step of the rank program, named after its method. Its `phrase` ends a message.

    LOAD, REACH and TORCHRUN happen in torchrun's process, and are left out under mpirun.
    """

    phrase: str

    START = 0, "while starting Python"
    LOAD = 1, "while importing torch"
    REACH = 2, "while connecting to the master"
    TORCHRUN = 3, "in torchrun"
    LOAD_RANK = 4, "while importing torch"
    OPEN_DEVICE = 5, "while opening the GPU"
    JOIN = 6, "in init_process_group"
    ALL_REDUCE = 7, "in all_reduce"
    BROADCAST = 8, "in broadcast"
    SEND_RECV = 9, "in send/recv"
    DDP = 10, "in the DDP step"
    MEASURE = 11, "while timing all_reduce"
    DONE = 12, "after its last step"

    def __new__(cls, order: int, phrase: str) -> Stage:
        stage = int.__new__(cls, order)
        stage._value_, stage.phrase = order, phrase
        return stage


# The fields of `RankState` that a rank reports as they are.
_REPORTED = {
    *("torch", "device", "lacks_libuv", "latency", "bandwidth", "error", "trace", "wrong"),
    *("libmpi", "mpi_version", "mpi_has_cuda", "cuda_aware", "waiting", "at_store", "master_error"),
}


@dataclass
class RankState:
    name: str
    rank: int
    stage: Stage = Stage.START
    torch: str = ""
    device: str = ""
    lacks_libuv: bool = False
    latency: float = 0.0
    bandwidth: float = 0.0
    """Measured with all_reduce, in seconds and in bytes a second."""
    libmpi: str = ""
    """The library that it really loaded."""
    mpi_version: str = ""
    mpi_has_cuda: bool = False
    cuda_aware: bool = False
    """What torch is told when it asks whether it may send a CUDA tensor."""
    mpirun_end: str = ""
    """On the master: how mpirun ended, if no rank of this node had failed before."""
    waiting: bool = False
    """It has done its part of this stage's collective."""
    at_store: bool = False
    master_error: str | None = None
    links: dict[int, tuple[str | None, float]] = field(default_factory=dict)
    """By peer: what the last attempt to connect to it ran into, and when."""
    listening_since: float = math.inf
    error: str = ""
    trace: str = ""
    wrong: tuple[int, ...] = ()
    """The ranks whose values arrived wrong."""
    end: str = ""
    """How its process, or its torchrun, ended by itself."""
    has_exit_code: bool = False
    """It exited, and was not killed by a signal."""
    problem: Problem | None = None
    """Why it could not be started, or how its node was lost."""
    output: str = ""
    """The end of what it and its launcher printed, without its reports."""
    last_heard: float = field(default_factory=time.monotonic)
    _unread: bytes = b""

    def __str__(self) -> str:
        return f"rank {self.rank} ({self.name})"

    @property
    def has_failed(self) -> bool:
        return self.stage != Stage.DONE and bool(self.error or self.end or self.problem)

    @property
    def mpi_library(self) -> str:
        cuda = "built without CUDA, so not CUDA-aware"
        if self.cuda_aware or self.mpi_has_cuda:
            cuda = f"built with CUDA, {'CUDA-aware' if self.cuda_aware else 'but found no GPU'}"
        return f"{self.libmpi} ({self.mpi_version}, {cuda})"

    @property
    def lost_a_peer(self) -> bool:
        """Whether its failure may be only the result of another rank's."""
        exited = self.has_exit_code and not self.error
        if self.libmpi and exited:
            # MPI raises nothing: it ends the process, with its error's number as the exit code.
            return self.stage >= Stage.JOIN
        is_connected = self.stage >= (Stage.TORCHRUN if exited else Stage.JOIN)
        return is_connected and shows_lost_peer(self.output if exited else self.error)

    def read(self, data: bytes) -> None:
        """Take in the next piece of the job's log."""
        *lines, rest = (self._unread + data).split(b"\n")
        self._unread = rest[-_MAX_LINE:]
        for line in (each.decode(errors="replace") for each in lines if each):
            if not line.startswith(MARKER):
                self.output = tail(f"{self.output}{line}\n", _MAX_OUTPUT)
                continue
            with contextlib.suppress(*MALFORMED):
                self._take(json.loads(line.removeprefix(MARKER)))

    def note_end(self, job: NodeJob) -> None:
        """Record how the rank or its launcher ended, once its whole log has been read."""
        self.read(b"\n")
        if job.state is State.LOST:
            self.problem = Problem(f"the job's supervisor was killed {self.stage.phrase}")
        elif 0 in job.ranks.values():
            self.end = "exited with 0"
        for fault in job.faults:
            end = describe_exit(fault.rc)
            if fault.rank is not None or job.job.mode is not Mode.MPI:
                self.end, self.has_exit_code = end, fault.rc > 0
            elif self.rank == 0:
                self.mpirun_end = end

    def _take(self, report: dict[str, Any]) -> None:
        self.last_heard = time.monotonic()
        for key in _REPORTED & report.keys():
            setattr(self, key, typed(report[key], _FIELD_TYPES[key]))
        if "stage" in report:
            self.stage = Stage[report["stage"].upper()]
            if self.stage >= Stage.LOAD_RANK:
                self.listening_since = min(self.listening_since, self.last_heard)
        if "link" in report:
            peer, error = report["link"]
            self.links[int(peer)] = (error and str(error), self.last_heard)


_FIELD_TYPES = get_type_hints(RankState)
