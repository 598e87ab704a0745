"""`jetfleet jobs`"""

from __future__ import annotations

import argparse
from functools import partial

from jetfleet.cli.job_session import JobSession
from jetfleet.errors import InputError
from jetfleet.fleet.launch.documents import job_document
from jetfleet.fleet.launch.find import all_jobs
from jetfleet.fleet.launch.prune import Pruned, prune
from jetfleet.report.jobs import jobs_lines
from jetfleet.report.text import Span, count


def run(args: argparse.Namespace) -> int:
    if args.prune:
        return _prune(args)
    if args.check or args.older_than is not None:
        raise InputError(f"{'--check' if args.check else '--older-than'} goes with --prune")
    with JobSession(args) as session:
        jobs = session.with_runner(all_jobs) or []
        if jobs:
            session.write(jobs_lines(jobs))
        elif not session.interrupted and not session.recap.exit_code:
            session.write([[Span("There are no jobs on these nodes. `jetfleet run` starts one.")]])
        return session.conclude(jobs=list(map(job_document, jobs)))


def _prune(args: argparse.Namespace) -> int:
    with JobSession(args) as session:
        pruned = session.with_runner(partial(prune, days=args.older_than or 0, check=args.check))
        if pruned:
            session.write(jobs_lines(pruned.removed) if pruned.removed else [])
            session.write(
                [Span(f"Kept {job.name}: {why}.", "yellow")] for job, why in pruned.spared
            )
            removed = (
                f"{'Would remove' if args.check else 'Removed'} {count(len(pruned.removed), 'job')}"
            )
            session.write([[Span(removed, "bold"), Span(f", leaving {len(pruned.remaining)}.")]])
        pruned = pruned or Pruned()
        return session.conclude(
            jobs=list(map(job_document, pruned.remaining)),
            removed=list(map(job_document, pruned.removed)),
            check=args.check,
        )
