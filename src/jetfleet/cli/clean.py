"""`jetfleet clean`"""

from __future__ import annotations

import argparse

from jetfleet.cli.session import Session
from jetfleet.fleet.clean.run import Cleaning
from jetfleet.node.values import format_size
from jetfleet.report.text import Span


def run(args: argparse.Namespace) -> int:
    with Session(args) as session:
        fleet = session.open_run(lock=not args.check, force=args.force, spare_jobs=True)
        cleaning = Cleaning(fleet, everything=args.all)
        session.work_in_tasks(cleaning.execute)
        session.write_recap()
        if total := sum(cleaning.freed.values()):
            verb = "This would free" if args.check else "Freed"
            session.write([[Span(f"{verb} {format_size(total)}.", "bold")]])
        document = session.recap.document()
        for name, host in document["hosts"].items():
            host["freed_bytes"] = cleaning.freed[name]
        return session.finish(lambda: {"check": args.check, **document})
