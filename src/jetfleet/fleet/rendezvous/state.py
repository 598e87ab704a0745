"""What the controller knows of each rank, from the lines that it prints."""

from __future__ import annotations

import contextlib
import json
import math
import time
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from jetfleet.engine.replies import MALFORMED
from jetfleet.errors import Problem
from jetfleet.fleet.launch.job import Mode, NodeJob, State
from jetfleet.node.launch.policy import shows_lost_peer
from jetfleet.node.lib.text import tail
from jetfleet.node.rendezvous.rank import MARKER
from jetfleet.node.runtime import describe_exit

_MAX_LINE = 64 << 10
_MAX_OUTPUT = 8 << 10


class Stage(IntEnum):
    """A step of the rank program, named after its method.

    LOAD, REACH and TORCHRUN happen in torchrun's process, and are left out under mpirun.
    """

    START = 0
    LOAD = 1
    REACH = 2
    TORCHRUN = 3
    LOAD_RANK = 4
    OPEN_DEVICE = 5
    JOIN = 6
    ALL_REDUCE = 7
    BROADCAST = 8
    SEND_RECV = 9
    DDP = 10
    MEASURE = 11
    DONE = 12

    @property
    def phrase(self) -> str:
        return _PHRASES[self]


_PHRASES = {
    Stage.START: "while starting Python",
    Stage.LOAD: "while importing torch",
    Stage.REACH: "while connecting to the master",
    Stage.TORCHRUN: "in torchrun",
    Stage.LOAD_RANK: "while importing torch",
    Stage.OPEN_DEVICE: "while opening the GPU",
    Stage.JOIN: "in init_process_group",
    Stage.ALL_REDUCE: "in all_reduce",
    Stage.BROADCAST: "in broadcast",
    Stage.SEND_RECV: "in send/recv",
    Stage.DDP: "in the DDP step",
    Stage.MEASURE: "while timing all_reduce",
    Stage.DONE: "after its last step",
}
_PLAIN_FIELDS = {
    **dict.fromkeys(("torch", "device", "error", "trace"), str),
    **dict.fromkeys(("libmpi", "mpi_version"), str),
    **dict.fromkeys(("mpi_has_cuda", "cuda_aware"), bool),
    **dict.fromkeys(("waiting", "at_store", "lacks_libuv"), bool),
    **dict.fromkeys(("latency", "bandwidth"), float),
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
        for key, kind in _PLAIN_FIELDS.items():
            if key in report:
                setattr(self, key, kind(report[key]))
        if "stage" in report:
            self.stage = Stage[report["stage"].upper()]
            if self.stage >= Stage.LOAD_RANK:
                self.listening_since = min(self.listening_since, self.last_heard)
        if "master_error" in report:
            self.master_error = report["master_error"] and str(report["master_error"])
        if "link" in report:
            peer, error = report["link"]
            self.links[int(peer)] = (error and str(error), self.last_heard)
        if "wrong" in report:
            self.wrong = tuple(map(int, report["wrong"]))
