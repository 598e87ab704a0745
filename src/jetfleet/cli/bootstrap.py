"""`jetfleet bootstrap`"""

from __future__ import annotations

import argparse
import shlex
from collections.abc import Callable, Sequence

from jetfleet.cli.session import Session
from jetfleet.fleet.bootstrap.run import bootstrap
from jetfleet.report.text import Span


def run(args: argparse.Namespace) -> int:
    with Session(args) as session:
        fleet = session.open_run(lock=not args.check, one_password=True)
        return report(
            session,
            args,
            lambda: bootstrap(fleet, skipped=args.skip, passwordless_sudo=args.passwordless_sudo),
            next_steps=[["apply", args.inventory]],
        )


def report(
    session: Session,
    args: argparse.Namespace,
    action: Callable[[], None],
    *,
    next_steps: Sequence[Sequence[str]],
) -> int:
    """Do the work, shown as `apply` shows it, and name the commands that follow a change."""
    session.work_in_tasks(action)
    recap = session.recap
    session.write_recap()
    if recap.has_changes and not (args.check or session.interrupted or recap.exit_code):
        commands = " && ".join(shlex.join(["jetfleet", *words]) for words in next_steps)
        session.write([[Span("Next: "), Span(commands, "bold")]])
    return session.finish(lambda: {"check": args.check, **recap.document()})
