"""Finds processes and their descendants in /proc."""

import contextlib
import os
from typing import Callable, Dict, List, NamedTuple, Optional, Set


class _Status(NamedTuple):
    parent: int
    session: int
    started: int


class Process(NamedTuple):
    """A process, known by its id and start time together, because an id alone is used again."""

    pid: int
    started: int

    def is_alive(self) -> bool:
        status = _status(self.pid)
        return status is not None and status.started == self.started

    def send(self, number: int) -> None:
        if self.is_alive():
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(self.pid, number)


def own_process() -> Process:
    status = _status(os.getpid())
    assert status
    return Process(os.getpid(), status.started)


def all_pids() -> Set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit()}


def with_descendants(
    is_chosen: Callable[[Process], bool], session: Optional[int], among: Optional[Set[int]] = None
) -> Set[Process]:
    """Return the living processes that are chosen or in `session`, and their descendants.

    `among` limits the search to those ids.
    """
    table = {pid: _status(pid) for pid in (all_pids() if among is None else among)}
    children: Dict[int, List[Process]] = {}
    pending = []
    for pid, status in table.items():
        if status is not None:
            process = Process(pid, status.started)
            children.setdefault(status.parent, []).append(process)
            if status.session == session or is_chosen(process):
                pending.append(process)
    found = set()
    while pending:
        process = pending.pop()
        found.add(process)
        pending.extend(children.pop(process.pid, []))
    return found


def _status(pid: int) -> Optional[_Status]:
    try:
        with open("/proc/{}/stat".format(pid), "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
    except OSError:
        return None
    # A zombie that has threads left is only a main thread that ended first.
    if len(fields) < 20 or (fields[0] in b"ZX" and int(fields[17]) <= 1):
        return None
    return _Status(int(fields[1]), int(fields[3]), int(fields[19]))
