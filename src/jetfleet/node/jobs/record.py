"""A job is a folder. Reading it changes nothing and starts no process.

job.json   what was started, and by which process; written before the command runs
log        the command's stdout and stderr
stderr     only where the two streams are kept apart
exit.json  how it ended; appears by a rename
stopped    says that the end was asked for
"""

import enum
import os
from typing import Any, Dict, List, NamedTuple, Optional

from jetfleet.node.jobs import processes
from jetfleet.node.lib.process_tree import Process
from jetfleet.node.lib.stored import StoredFormat

FORMAT = StoredFormat("a job's record", 1)

RECORD = "job.json"
LOG = "log"
STDERR = "stderr"
EXIT = "exit.json"
STOPPED = "stopped"


class State(enum.Enum):
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    # Its end was not recorded: the node restarted, or its supervisor was killed.
    LOST = "lost"


class Job(NamedTuple):
    """A job's state when it was read. `rc` is negative for a signal; times are the node's."""

    folder: str
    state: State
    argv: List[str]
    metadata: Dict[str, Any]
    # `kill -- -PID` reaches the job's process group.
    supervisor: Process
    token: str
    same_boot: bool
    started: float
    # Of the monotonic clock, since a board's date jumps when it finds a time server.
    seconds: Optional[float]
    rc: Optional[int]
    stopped: bool

    @property
    def log_path(self) -> str:
        return os.path.join(self.folder, LOG)

    def read_log(self, offset: int = 0, limit: int = 256 << 10) -> bytes:
        """Return up to `limit` bytes of the log. A negative offset counts from the end."""
        return read_part(self.log_path, offset, limit)


def read_part(path: str, offset: int, limit: int) -> bytes:
    """Return up to `limit` bytes of a file, which may be absent. See `Job.read_log`."""
    try:
        with open(path, "rb") as file:
            file.seek(offset if offset >= 0 else max(0, file.seek(0, os.SEEK_END) + offset))
            return file.read(limit)
    except FileNotFoundError:
        return b""


def read(folder: str) -> Optional[Job]:
    """Return the job in a folder, or None if none was started there."""
    record = FORMAT.read(os.path.join(folder, RECORD))
    if record is None:
        return None
    supervisor = Process(*record["keeper"])
    same_boot = record["boot_id"] == processes.boot_id()
    # In this order: a supervisor writes the exit file and then leaves.
    is_alive = same_boot and supervisor.is_alive()
    end = FORMAT.read(os.path.join(folder, EXIT))
    if end is not None:
        state, seconds = State.DONE if end["rc"] == 0 else State.FAILED, end["seconds"]
    elif is_alive:
        state, seconds = State.RUNNING, processes.uptime() - record["uptime"]
    else:
        state, seconds = State.LOST, None
    return Job(
        folder=folder,
        state=state,
        argv=record["argv"],
        metadata=record["metadata"],
        supervisor=supervisor,
        token=record["token"],
        same_boot=same_boot,
        started=record["started"],
        seconds=seconds,
        rc=None if end is None else end["rc"],
        stopped=os.path.exists(os.path.join(folder, STOPPED)),
    )
