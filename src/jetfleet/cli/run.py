"""`jetfleet run`"""

from __future__ import annotations

import argparse
from dataclasses import replace

from jetfleet.cli.debugging import debugging_variables
from jetfleet.cli.job_request import read_folder, read_request
from jetfleet.cli.job_session import JobSession
from jetfleet.engine.runner import HostFailedError, HostRunner
from jetfleet.fleet.common.extra_vars import refuse_unread_extra_vars
from jetfleet.fleet.launch.follow import Follower
from jetfleet.fleet.launch.job import Job, State
from jetfleet.fleet.launch.placement import place
from jetfleet.fleet.launch.request import JobRequest
from jetfleet.fleet.launch.source import check_command, without_secrets
from jetfleet.fleet.launch.start import start
from jetfleet.fleet.launch.transfer import KEPT
from jetfleet.fleet.launch.turn import Turn
from jetfleet.report.jobs import started_line
from jetfleet.report.text import Span
from jetfleet.report.transfers import left_out_lines


def run(args: argparse.Namespace) -> int:
    with JobSession(args) as session:
        request = read_request(args, session.findings)

        def work(runner: HostRunner) -> None:
            try:
                job = session.job = _start(args, session, runner, request)
            except HostFailedError:
                return
            session.say([started_line(job)])
            if not args.detach:
                session.view.expect_output()
                stopping = [Span(f" Stopping {job.name} on all nodes...", "yellow")]
                follower = Follower(runner, job, runner.names, timestamps=args.timestamps)
                follower.supervise(lambda: session.say([stopping]))
                session.fail_unless_done(job)

        session.with_runner(work)
        if job := session.job:
            if not args.detach:
                session.say_state(job)
            if job.state in (State.RUNNING, State.UNKNOWN):
                session.offer_commands(job)
        elif session.interrupted:
            session.say([[Span("Interrupted before the job had started.", "bold yellow")]])
        else:
            session.say([[Span("The job was not started.", "bold"), Span(_advice(session))]])
        return session.conclude()


def _start(
    args: argparse.Namespace, session: JobSession, runner: HostRunner, request: JobRequest
) -> Job:
    if not request.file:
        refuse_unread_extra_vars(runner.run, request.parts[0].command)
    placement = place(runner.run, request)
    # A node that has no part need not be up.
    runner.names = tuple(n for n in runner.names if any(n in each for each in placement.values()))
    variables = debugging_variables(args, session, runner, request, placement)
    turn = Turn(runner, request)
    turn.take()
    # The folder may have changed meanwhile.
    tree, origin = read_folder(args) if turn.has_waited else (request.tree, request.origin)
    if tree:
        tree = without_secrets(tree, runner.run, session.vault_password_files)
        session.say(left_out_lines(tree))
        for part in request.parts:
            check_command(runner, tree, part.command, str(request.cwd))
    return start(runner, replace(request, tree=tree, origin=origin, variables=variables), placement)


def _advice(session: JobSession) -> str:
    """Return the sentence that says how to start the job after all, if there is a general way."""
    problems = [finished[-1].problem for finished in session.recap.by_host.values()]
    if any(problem and problem.code == KEPT for problem in problems):
        return " Save the nodes' changes with `jetfleet pull`, or replace them with `--force`."
    return "" if all(problems) else " A job needs all its nodes; `-l 'all:!NODE'` leaves one out."
