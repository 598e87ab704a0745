"""`jetfleet trust`"""

from __future__ import annotations

import argparse

from jetfleet.cli.bootstrap import report
from jetfleet.cli.session import Session
from jetfleet.errors import InputError
from jetfleet.fleet.bootstrap.trust import Trust


def run(args: argparse.Namespace) -> int:
    if not args.limit:
        raise InputError(
            "name the node whose new key you mean to trust",
            hint=f"For example: jetfleet trust {args.inventory} -l orin02",
        )
    with Session(args) as session:
        fleet = session.open_run()
        next_steps = [["bootstrap", args.inventory, "-l", args.limit], ["apply", args.inventory]]
        return report(session, args, Trust(fleet, args.fingerprint).execute, next_steps=next_steps)
