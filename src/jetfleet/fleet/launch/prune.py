"""`jetfleet jobs --prune`: removes ended jobs from their nodes."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from jetfleet.engine.host import Host
from jetfleet.engine.runner import HostRunner
from jetfleet.fleet.launch.find import TITLE, jobs_on
from jetfleet.fleet.launch.job import Job, State, assemble
from jetfleet.node.launch.clean_up import remove_job
from jetfleet.node.launch.folder import JobName

_DAY = 24 * 3600


@dataclass(frozen=True)
class Pruned:
    """The result of pruning one node's jobs.

    `spared` has the reason for each ended job that is old enough and stays all the same.
    """

    removed: Sequence[Job] = ()
    remaining: Sequence[Job] = ()
    spared: Sequence[tuple[Job, str]] = ()


def prune(runner: HostRunner, days: float, *, check: bool) -> Pruned:
    """Remove the jobs that ended at least `days` ago. With `check`, only find them."""
    found = runner.each(TITLE, jobs_on)
    jobs = assemble(found)
    silent = set(runner.names) - set(found)
    old = [job for job in jobs if job.state is not State.RUNNING and _is_old(job, days)]
    # All nodes are asked first, so that a job never loses only some of its logs.
    busy = runner.each("Look for what they left running", partial(_remove, old, True), found)
    silent |= set(found) - set(busy)
    spared, removed = [], []
    for job in old:
        if hosts := sorted(silent & {*job.unseen, *job.by_host}):
            spared.append((job, f"{', '.join(hosts)} did not answer"))
        elif hosts := [host for host, ids in busy.items() if job.description.id in ids]:
            spared.append((job, f"it left processes on {', '.join(hosts)}, which `stop` ends"))
        else:
            removed.append(job)
    if removed and not check:
        done = runner.each("Remove jobs", partial(_remove, removed, False), busy)
        removed = [
            job
            for job in removed
            if all(host in done and job.description.id not in done[host] for host in job.by_host)
        ]
    return Pruned(removed, [job for job in jobs if job not in removed], spared)


def _is_old(job: Job, days: float) -> bool:
    return not days or job.description.started + (job.seconds or 0) <= time.time() - days * _DAY


def _remove(jobs: Sequence[Job], check: bool, host: Host) -> list[str]:
    """Return the ids of the jobs that still have processes on the node."""
    own = (job.description for job in jobs if host.name in job.by_host)
    return [
        job.id
        for job in own
        if host.call(remove_job, name=JobName(job.name), job_id=job.id, check=check).get("is_busy")
    ]
