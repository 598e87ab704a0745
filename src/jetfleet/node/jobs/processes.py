"""Finds the processes that belong to a job, and tells one boot from another."""

import time
from typing import List, Optional, Set

from jetfleet.node.lib.process_tree import Process, own_process, with_descendants

# In the environment of all that a job starts.
TOKEN_VARIABLE = "JETFLEET_JOB"


def boot_id() -> str:
    with open("/proc/sys/kernel/random/boot_id") as file:
        return file.read().strip()


def uptime() -> float:
    return time.clock_gettime(time.CLOCK_MONOTONIC)


def of_job(supervisor: Process, token: str, known: Set[Process]) -> Set[Process]:
    """Return a job's living processes, apart from its supervisor."""
    # Once the supervisor is gone, a session of its number may be a stranger's.
    return carrying(token, known, supervisor.pid if supervisor.is_alive() else None) - {supervisor}


def carrying(
    token: str, known: Set[Process], session: Optional[int] = None, among: Optional[Set[int]] = None
) -> Set[Process]:
    """Return the processes that have the token, are `known` or are in `session`.

    Their descendants are included, and the caller never is. `among` limits the search to those ids.
    """
    mark = "{}={}".format(TOKEN_VARIABLE, token).encode()

    def belongs(process: Process) -> bool:
        return process in known or mark in _environment(process.pid)

    return with_descendants(belongs, session, among) - {own_process()}


def _environment(pid: int) -> List[bytes]:
    try:
        with open("/proc/{}/environ".format(pid), "rb") as file:
            return file.read().split(b"\0")
    except OSError:
        return []
