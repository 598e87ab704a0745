"""`jetfleet facts`"""

from __future__ import annotations

import argparse

from jetfleet.cli.session import Session
from jetfleet.engine.runner import HostRunner
from jetfleet.fleet.facts.read import read_facts
from jetfleet.fleet.facts.recording import folders_for
from jetfleet.report.command_output import failure_lines
from jetfleet.report.facts import facts_lines, recorded_lines
from jetfleet.report.recap import problem_document


def run(args: argparse.Namespace) -> int:
    with Session(args) as session:
        runner = HostRunner(session.open_run())
        folders = folders_for(args.record, runner.names) if args.record else {}
        session.work(
            lambda: runner.each(
                "Read the boards", lambda host: read_facts(host, record_in=folders)
            ),
            session.stdout.follow,
        )
        finished = [each for name in runner.names for each in session.recap.by_host.get(name, ())]
        session.write(facts_lines({e.host: e.result["jetson"] for e in finished if not e.problem}))
        recorded = {e.host: str(folders[e.host]) for e in finished if folders and not e.problem}
        session.write(recorded_lines(sorted(recorded.values())))
        session.stderr.write(failure_lines(finished))
        hosts = {
            each.host: {
                "jetson": each.result.get("jetson"),
                "recording": recorded.get(each.host),
                "error": problem_document(each.problem),
            }
            for each in finished
        }
        return session.finish(lambda: {"hosts": hosts})
