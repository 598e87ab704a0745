"""Finds jobs again. The nodes are the only record, so any controller can."""

from __future__ import annotations

import re

from jetfleet.engine.host import Host
from jetfleet.engine.runner import HostRunner
from jetfleet.errors import InputError, suggest
from jetfleet.fleet.launch.job import Job, NodeJob, State, assemble, meant_by_name
from jetfleet.node.launch.watch import list_jobs

TITLE = "Look for jobs"


def jobs_on(host: Host) -> list[NodeJob]:
    return host.ask(list_jobs, lambda reply: list(map(NodeJob.parse, reply["jobs"])))


def all_jobs(runner: HostRunner) -> list[Job]:
    return assemble(runner.each(TITLE, jobs_on))


def job_named(runner: HostRunner, name: str) -> Job | None:
    """Return the job that `NAME`, `NAME@ID` or `ID` stands for.

    None if it may be on a node that did not answer.
    """
    found = runner.each(TITLE, jobs_on)
    jobs = assemble(found)
    stem, _, id_start = name.partition("@")
    named = [job for job in jobs if job.name == stem and job.description.id.startswith(id_start)]
    named = named or [job for job in jobs if job.description.id == name]
    meant = [job for job in named if job.state is State.RUNNING]
    if re.fullmatch(r".+-[0-9]+", name):
        # Two controllers that use different nodes may each have given out this number.
        meant = [job for job in named if not job.is_earlier or job in meant]
    if len(meant) > 1:
        raise InputError(
            f"{len(meant)} jobs are called '{name}'",
            evidence="\n".join(f"{job.full_name} on {', '.join(job.by_host)}" for job in meant),
            hint="Give one of these names, or choose by its nodes with -l.",
        )
    if not named and len(found) == len(runner.names):
        hint = suggest(name, (job.name for job in jobs), "`jetfleet jobs INVENTORY` lists them.")
        raise InputError(f"there is no job '{name}' on these nodes", hint=hint)
    return next(iter(meant_by_name(named).values()), None)
