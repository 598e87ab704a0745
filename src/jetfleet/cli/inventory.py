"""`jetfleet inventory`"""

from __future__ import annotations

import argparse

from jetfleet.cli.session import Session
from jetfleet.engine.listing import Listing, warn_of_bad_logins
from jetfleet.report.inventory import graph_lines, inventory_document, inventory_lines


def run(args: argparse.Namespace) -> int:
    with Session(args) as session:
        fleet = session.open_run()
        warn_of_bad_logins(fleet)
        listing = Listing(fleet, session.vault.files)
        session.show_warnings()
        if not args.json:
            session.write(graph_lines(listing) if args.graph else inventory_lines(listing))
        return session.finish(lambda: inventory_document(listing))
