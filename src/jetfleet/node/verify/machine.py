"""Reads disks, memory and processes from /proc and the kernel's log."""

import contextlib
import os
import re
import time
from typing import Dict, Iterator, List, Optional, Tuple

from jetfleet.node.jobs.processes import TOKEN_VARIABLE
from jetfleet.node.lib import network, permissions
from jetfleet.node.model import Result, task
from jetfleet.node.runtime import Node
from jetfleet.node.swap import system

RECENT_SECONDS = 24 * 3600

_KERNEL_LOG = "/var/log/kern.log"
_LOG_TAIL = 512 << 10
_KILL = re.compile(r"(?:Out of memory: )?Killed process \d+ \((.*?)\)")
_LAUNCHERS = re.compile(
    r"torchrun|torch\.distributed\.(run|launch)|mpirun|mpiexec|orterun|[op]rted"
)
_RANK_VARIABLES = (b"OMPI_COMM_WORLD_RANK", b"RANK")
# Set by a launcher, and never by hand.
_LAUNCHED = (b"OMPI_COMM_WORLD_RANK", b"TORCHELASTIC_RUN_ID", TOKEN_VARIABLE.encode())


def read_disks(venv: str) -> Result:
    """Return the free space of each file system that an experiment writes to, by folder."""
    disks: Dict[int, Tuple[str, Result]] = {}
    for folder in filter(os.path.isdir, ("/", os.path.expanduser("~"), venv, "/tmp")):
        status = os.statvfs(folder)
        figures = {
            "free": status.f_bavail * status.f_frsize,
            "size": status.f_blocks * status.f_frsize,
            "out_of_inodes": bool(status.f_files) and not status.f_favail,
            # A root or a venv may be read-only by design.
            "read_only": bool(status.f_flag & os.ST_RDONLY),
        }
        if not figures["read_only"] or folder not in ("/", venv):
            disks.setdefault(os.stat(folder).st_dev, (folder, figures))
    return dict(disks.values())


@task
def read_memory(node: Node) -> Result:
    """Return the RAM, and recent out-of-memory `kills`: oldest first, or None without a log."""
    counted = re.search(r"^oom_kill (\d+)", _read_or_empty("/proc/vmstat"), re.MULTILINE)
    logs = [log for log in (_kills_in_buffer(), _kills_in_log()) if log is not None]
    recent = [[kill for kill in log if 0 <= kill["age"] < RECENT_SECONDS] for log in logs]
    return {
        "total": system.memory("MemTotal"),
        "available": system.memory("MemAvailable"),
        "kills": max(recent, key=len)[-20:] if recent else None,
        "kills_since_boot": int(counted.group(1)) if counted else None,
    }


def read_processes() -> Result:
    """Return the running `ranks` and launchers of distributed jobs, and the `ports` in use."""
    ranks = []
    for pid in sorted(map(int, filter(str.isdigit, os.listdir("/proc")))):
        with contextlib.suppress(OSError):
            rank = _as_rank(pid)
            ranks += [rank] if rank else []
    return {"ranks": ranks[:50], "ports": sorted({port for _, port in network.listening()})}


def _as_rank(pid: int) -> Optional[Result]:
    folder = "/proc/{}/".format(pid)
    words = _read_or_empty(folder + "cmdline").split("\0")
    names = [os.path.basename(word) for word in words[:4]]
    is_python = names[0].startswith("python")
    launchers = [name for name in names[: 4 if is_python else 1] if _LAUNCHERS.fullmatch(name)]
    # Another user's variables cannot be read, so of their jobs only the launcher is found.
    entries = _read_or_empty(folder + "environ").encode().split(b"\0") if words[0] else []
    variables = dict(entry.partition(b"=")[::2] for entry in entries)
    has_peers = b"WORLD_SIZE" in variables or b"OMPI_COMM_WORLD_SIZE" in variables
    rank = next((variables[name] for name in _RANK_VARIABLES if name in variables), None)
    # Where a shell has exported RANK, the user's editor and our own probes have it too.
    is_launched = any(name in variables for name in _LAUNCHED) and not _is_shell(names[0])
    is_rank = rank is not None and has_peers and (is_launched or _has_torch(folder))
    # The ranks of another `verify` end by themselves.
    if b"JETFLEET_RENDEZVOUS" in variables or not (launchers or is_rank):
        return None
    status = os.stat(folder)
    # Not the arguments, which may hold a token.
    scripts = [os.path.basename(word) for word in words[1:] if word.endswith(".py")]
    return {
        "pid": pid,
        "user": permissions.names_of(status)[0] or str(status.st_uid),
        "is_own": status.st_uid == os.getuid(),
        "command": " ".join([*(launchers or names)[:1], *scripts[:1]]),
        "rank": rank and rank.decode(),
        "job": variables.get(b"JETFLEET_JOB_NAME", b"").decode(),
        "job_id": variables.get(b"JETFLEET_JOB_ID", b"").decode(),
    }


def _has_torch(folder: str) -> bool:
    return "/libtorch" in _read_or_empty(folder + "maps")


def _is_shell(name: str) -> bool:
    return name.lstrip("-") in ("sh", "bash", "dash", "zsh", "fish")


def _kills_in_buffer() -> Optional[List[Result]]:
    """Return the kills in the kernel's buffer, or None if only root may read it."""
    try:
        descriptor = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return None
    now = time.clock_gettime(time.CLOCK_MONOTONIC)
    try:
        records = ((record, _KILL.search(record)) for record in _records(descriptor))
        return [_kill(hit, now - int(text.split(",")[2]) / 1e6) for text, hit in records if hit]
    finally:
        os.close(descriptor)


def _records(descriptor: int) -> Iterator[str]:
    for _ in range(50000):
        try:
            record = os.read(descriptor, 8192)
        except BrokenPipeError:
            continue  # The record was overwritten.
        except OSError:
            return
        if not record:
            return
        yield record.decode(errors="replace")


def _kills_in_log() -> Optional[List[Result]]:
    """Return the kills in kern.log, or None. A board's first user may read it, through adm."""
    try:
        with open(_KERNEL_LOG, "rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_TAIL))
            text = log.read().decode(errors="replace")
    except OSError:
        return None
    lines = ((line, _KILL.search(line)) for line in text.splitlines() if "Killed process" in line)
    return [_kill(hit, _age(line)) for line, hit in lines if hit]


def _age(line: str) -> float:
    """Return the age in seconds of a line in rsyslog's old or new format, or -1."""
    year = time.localtime().tm_year
    forms = [("{} {}".format(each, line[:15]), "%Y %b %d %H:%M:%S") for each in (year, year - 1)]
    for text, form in [(line[:19], "%Y-%m-%dT%H:%M:%S"), *forms]:
        with contextlib.suppress(ValueError):
            age = time.time() - time.mktime(time.strptime(text, form))
            if age >= 0:
                return age
    return -1


def _kill(match: "re.Match[str]", age: float) -> Result:
    return {"program": match.group(1), "line": match.group(), "age": age}


def _read_or_empty(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return file.read().decode(errors="replace")
    except OSError:
        return ""
