"""`jetfleet exec`"""

from __future__ import annotations

import argparse
from dataclasses import replace
from typing import Any

from jetfleet.cli.session import Session
from jetfleet.engine.host import Host
from jetfleet.engine.login import is_rootless, read_variable, user_to_become
from jetfleet.engine.run import Run
from jetfleet.engine.runner import HostRunner
from jetfleet.errors import InputError
from jetfleet.events import HostFinished
from jetfleet.fleet.common.command import run_command
from jetfleet.fleet.common.extra_vars import refuse_unread_extra_vars
from jetfleet.masking import SECRETS
from jetfleet.node.lib.arguments import to_bool
from jetfleet.node.lib.words import split_assignments
from jetfleet.project.layout import Project
from jetfleet.report.command_output import CommandOutput
from jetfleet.report.recap import problem_document
from jetfleet.report.text import Span
from jetfleet.templating.scope import Scope


def run(args: argparse.Namespace) -> int:
    if args.task and args.words:
        raise InputError("give either a command or -m TASK, not both")
    if args.task:
        return _run_task(args)
    if args.args or args.check or args.diff:
        raise InputError("-a, --check and --diff go with -m TASK", hint="A command always runs.")
    words = split_assignments(args.words)[1] if len(args.words) > 1 else args.words
    if not "".join(words).strip():
        hint = f"Put it after `--`: jetfleet exec {args.inventory} -- uname -r"
        raise InputError("there is no command to run", hint=hint)
    return _run_command(args)


def _run_task(args: argparse.Namespace) -> int:
    # Imported here, because a plain command needs no play engine.
    from jetfleet.engine.adhoc import named_task
    from jetfleet.engine.play import run_plays

    with Session(args) as session:
        project = Project.holding(session.inventory.path)
        play = named_task(args.task, args.args, project, session.findings, timeout=args.timeout)
        fleet = _open_run(session, args)
        session.work_in_tasks(lambda: run_plays(fleet, [play]), verbose=True)
        by_host = session.recap.by_host
        return session.finish(
            lambda: {"hosts": {h: _document(e, with_result=True) for h, e in by_host.items()}}
        )


def _run_command(args: argparse.Namespace) -> int:
    with Session(args) as session:
        fleet = _open_run(session, args)
        # Such as the value in `TOKEN=... ./upload.sh`.
        SECRETS.learn(args.words)
        refuse_unread_extra_vars(fleet, args.words)
        runner = HostRunner(fleet)

        def on_node(host: Host) -> object:
            user = user_to_become(host.variables, fleet.options.become, fleet.options.become_user)
            host = replace(host, user=user, rootless=is_rootless(host.variables))
            return run_command(host, words=args.words, timeout=args.timeout, needs_result=args.json)

        # Or `jetfleet exec ... -- tail -f LOG | head` would never end.
        session.stdout.on_broken = fleet.pool.interrupted.set
        output = CommandOutput(session.stdout, session.stderr)
        session.work(lambda: runner.each("exec", on_node), output)
        if session.interrupted:
            why = "Stopped, as its output goes nowhere." if session.stdout.broken else ""
            session.stderr.write([[Span(why or "Interrupted.", "bold yellow")]])
        by_host = session.recap.by_host
        return session.finish(
            lambda: {"hosts": {name: _document(by_host.get(name, [])) for name in runner.names}}
        )


def _open_run(session: Session, args: argparse.Namespace) -> Run:
    """Open the run under ansible.cfg's `become` and `become_user`. `--become` outranks it."""
    configured = Scope(session.config.keywords("become"))
    become = args.become or bool(read_variable(configured, ("become",), to_bool))
    return session.open_run(become=become, become_user=session.config.text("become_user"))


def _document(finished: list[HostFinished], with_result: bool = False) -> dict[str, Any]:
    result = finished[0].result if finished else {}
    return {
        "status": finished[0].status.value if finished else "interrupted",
        "rc": result.get("rc"),
        "stdout": result.get("stdout", ""),
        "stderr": result.get("stderr", ""),
        "error": problem_document(finished[0].problem) if finished else None,
        **({"result": result} if with_result else {}),
    }
