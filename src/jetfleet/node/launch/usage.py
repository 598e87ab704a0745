"""Records what a job uses on this node: energy, memory and heat.

The samples are lines of JSON that are only appended. Each carries the totals so far, so the last
one is the summary, also after a power cut.
"""

import contextlib
import os
import re
import resource
import time
from typing import Any, Callable, Dict, Generic, Iterator, Optional, Set, TypeVar

from jetfleet.node.jetson import sensors
from jetfleet.node.jobs import processes, record
from jetfleet.node.jobs.record import Job
from jetfleet.node.launch import folder as layout
from jetfleet.node.launch.folder import JobName
from jetfleet.node.lib import sysfs
from jetfleet.node.lib.process_tree import Process, all_pids
from jetfleet.node.lib.stored import DamagedError, StoredFormat
from jetfleet.node.model import Result, task
from jetfleet.node.runtime import Node
from jetfleet.node.top.usage import memory

T = TypeVar("T")

FORMAT = StoredFormat("a sample of a job's usage", 1)
TOTALS = (
    *("joules", "peak_memory_mb", "peak_board_memory_mb", "peak_temperature_c"),
    *("throttled_seconds", "over_current_events"),
)

_FILE = "usage.jsonl"
# Each of the four kinds of reading may take this share of a core. A slow board reads less often.
_SHARE = 0.002
# A sample is stored each second at first, and later less often.
_FIRST_SECONDS, _LATER_INTERVAL = 600, 10
_READ_BYTES = 256 << 10


def summary(job: Job) -> Dict[str, Any]:
    """Return the totals so far. A job that an earlier release started has none."""
    last = _last_sample(job)
    return {name: last.get(name) for name in TOTALS}


def measured_seconds(job: Job) -> Optional[float]:
    """Return how long the job has run here. Unlike its record, this lasts through a reboot."""
    return _last_sample(job).get("seconds")


@task
def read_usage(node: Node, *, name: JobName, job_id: str, offset: int) -> Result:
    """Return some `samples` from that offset on, and the `offset` of the next."""
    job = layout.find(name, job_id)
    data = record.read_part(_path(job), offset, _READ_BYTES) if job else b""
    whole = data[: data.rfind(b"\n") + 1]
    return {"samples": list(_parse(whole)), "offset": offset + len(whole)}


class Sampler:
    """Measures what a job uses. `root` is a folder laid out like a board's /."""

    def __init__(self, job: Job, root: str = "") -> None:
        self._job = job
        self._values = _last_sample(job)
        self._board = _Paced(lambda: _read_board(root))
        self._members = _Paced(_Members(job).find)
        self._largest = _Paced(lambda: _largest_ever_mb(self._members.get()))
        self._shared_size = _Paced(lambda: _proportional_mb(self._members.get()))
        self._began = self._previous = self._store_at = time.monotonic()
        self._last_board: Dict[str, Any] = {}

    def sample(self, is_last: bool = False) -> None:
        now, board = time.monotonic(), self._board.get(force=is_last)
        span, self._previous = now - self._previous, now
        before, self._last_board = self._last_board or board, board
        watts = [each["power_w"] for each in (before, board) if each["power_w"] is not None]
        self._add("joules", span * sum(watts) / len(watts) if watts else None)
        throttling, events = board["throttling"], board["over_current"]
        self._add("throttled_seconds", None if throttling is None else span * bool(throttling))
        if None not in (events, before["over_current"]):
            self._add("over_current_events", max(0, events - before["over_current"]))
        size = self._shared_size.get()
        self._keep_peak("memory_mb", size, self._largest.get(force=is_last))
        self._keep_peak("board_memory_mb", board["board_memory_mb"])
        self._keep_peak("temperature_c", board["temperature_c"])
        self._add("seconds", span)
        self._values.update(board, memory_mb=size, time=time.time())
        if is_last or now >= self._store_at:
            self._store_at = now + (_LATER_INTERVAL - 0.5) * (now - self._began > _FIRST_SECONDS)
            self._store()

    def _add(self, name: str, amount: Optional[float]) -> None:
        if amount is not None:
            self._values[name] = (self._values.get(name) or 0) + amount

    def _keep_peak(self, name: str, *readings: Optional[float]) -> None:
        known = [each for each in (self._values.get("peak_" + name), *readings) if each is not None]
        self._values["peak_" + name] = max(known, default=None)

    def _store(self) -> None:
        values = {k: round(v, 2) if isinstance(v, float) else v for k, v in self._values.items()}
        # A full disk must not end the job. The first line break ends a line that it has cut short.
        with contextlib.suppress(OSError), open(_path(self._job), "a") as file:
            file.write("\n" + FORMAT.dump(values, indent=None))


class _Paced(Generic[T]):
    """A reading that is repeated only as often as its cost allows."""

    def __init__(self, read: Callable[[], T]) -> None:
        self._read = read
        self._due = 0.0
        self._value: Optional[T] = None

    def get(self, force: bool = False) -> T:
        now = time.monotonic()
        if force or self._value is None or now >= self._due:
            is_first, before = self._value is None, _cpu_seconds()
            self._value = self._read()
            # The first reading also pays for what is set up once.
            self._due = now + (0.5 if is_first else max(0.5, (_cpu_seconds() - before) / _SHARE))
        return self._value


class _Members:
    """Finds the job's processes, without looking again and again at all others."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._found: Set[Process] = set()
        # A new process is looked at twice, as it may be about to `exec` with the job's variables.
        self._seen_once, self._strangers = all_pids(), set()  # type: Set[int], Set[int]

    def find(self) -> Set[int]:
        present, job = all_pids(), self._job
        among = present - self._strangers
        self._found = processes.carrying(job.token, self._found, job.supervisor.pid, among)
        members = {each.pid for each in self._found}
        others = present - members
        self._strangers, self._seen_once = others & self._seen_once, others
        return members - {job.supervisor.pid}


def _cpu_seconds() -> float:
    return time.clock_gettime(time.CLOCK_THREAD_CPUTIME_ID)


def _read_board(root: str) -> Dict[str, Any]:
    found = sensors.from_sysfs(root)
    return {
        "power_w": sensors.total_watts(found.rails),
        "temperature_c": max(found.temperatures.values(), default=None),
        "throttling": found.throttling,
        "over_current": found.over_current,
        "gpu_percent": found.gpu_percent,
        # CUDA's allocations show only here.
        "board_memory_mb": memory(sysfs.text("/proc/meminfo") or "")["ram_used_mb"],
    }


def _proportional_mb(pids: Set[int]) -> float:
    """Return the processes' resident memory, in which pages that they share count once."""
    # JetPack 4's kernel has only the long form.
    name = "smaps_rollup" if os.path.exists("/proc/self/smaps_rollup") else "smaps"
    return sum(_kib(pid, name, b"Pss") for pid in pids) / 1024


def _largest_ever_mb(pids: Set[int]) -> float:
    """Return the kernel's own peak of the largest process, which misses nothing between samples."""
    ended = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    return max([ended, *(_kib(pid, "status", b"VmHWM") for pid in pids)]) / 1024


def _kib(pid: int, name: str, field: bytes) -> int:
    try:
        with open("/proc/{}/{}".format(pid, name), "rb") as file:
            return sum(map(int, re.findall(b"\n" + field + rb":\s+(\d+)", file.read())))
    except OSError:
        return 0


def _path(job: Job) -> str:
    return os.path.join(layout.own_folder(job), _FILE)


def _last_sample(job: Job) -> Dict[str, Any]:
    return [{}, *_parse(record.read_part(_path(job), -2048, 2048))][-1]


def _parse(data: bytes) -> Iterator[Dict[str, Any]]:
    for line in filter(None, data.splitlines()):
        with contextlib.suppress(DamagedError):
            yield FORMAT.load(line)
