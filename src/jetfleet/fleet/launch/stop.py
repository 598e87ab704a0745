"""Ends a job's processes on all its nodes."""

from __future__ import annotations

from collections.abc import Iterable

from jetfleet.engine.host import Host
from jetfleet.engine.runner import HostRunner
from jetfleet.fleet.common import checked
from jetfleet.fleet.launch.job import Job, NodeJob
from jetfleet.node.launch.folder import GRACE_SECONDS, JobName
from jetfleet.node.launch.watch import stop_job
from jetfleet.node.model import Result


def stop(
    runner: HostRunner, job: Job, names: Iterable[str], reason: str, grace: float = GRACE_SECONDS
) -> dict[str, int]:
    """Stop the job and update `job`. Return how many processes ended on each node that answered."""

    def end(host: Host) -> int:
        def parse(reply: Result) -> int:
            if "job" not in reply:
                return 0
            job.by_host[host.name] = NodeJob.parse(reply["job"])
            return checked.count(reply["ended"])

        name, job_id = JobName(job.name), job.description.id
        return host.ask(stop_job, parse, name=name, job_id=job_id, reason=reason, grace=grace)

    return runner.each(f"Stop {job.name}", end, names, together=True, announce=False)
