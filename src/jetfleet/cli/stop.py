"""`jetfleet stop`"""

from __future__ import annotations

import argparse

from jetfleet.cli.job_session import JobSession
from jetfleet.fleet.launch.stop import stop
from jetfleet.node.launch.folder import GRACE_SECONDS, ON_REQUEST
from jetfleet.report.jobs import state_lines
from jetfleet.report.text import Span


def run(args: argparse.Namespace) -> int:
    with JobSession(args) as session:
        grace = args.grace or GRACE_SECONDS
        ended = session.with_job(
            lambda runner, job: stop(runner, job, job.by_host, ON_REQUEST, grace)
        )
        if session.job:
            session.write(state_lines(session.job))
        if ended:
            total = sum(ended.values())
            text = f"Ended {total} process{'es' * (total != 1)}."
            session.write([[Span(text if total else "No process was left to end.")]])
        return session.conclude(ended=ended or {})
