"""`jetfleet lock`"""

from __future__ import annotations

import argparse

from jetfleet.cli.session import Session
from jetfleet.fleet.pytorch.lock import Locking
from jetfleet.project.textfile import shown
from jetfleet.report.text import paragraph


def run(args: argparse.Namespace) -> int:
    upgrade = [] if None in (args.upgrade or ()) else args.upgrade
    with Session(args) as session:
        locking = Locking(session.open_run(), upgrade)
        lock, path = session.work_in_tasks(locking.execute), shown(locking.path)
        if not lock:
            summary = f"{path} was not written. To lock without a node that is off, use -l."
        elif locking.is_changed:
            summary = f"Wrote {path}. Commit it, and run `jetfleet apply`."
        else:
            summary = f"{path} is up to date."
        session.write(paragraph(0, summary, "bold"))
        environments = [
            {"platform": each.platform, "packages": {p.name: p.release for p in each.packages}}
            for each in (lock.environments if lock else ())
        ]
        errors = session.recap.errors()
        hosts = {name: {"error": errors.get(name)} for name in session.recap.by_host}
        fields = {"path": str(locking.path), "changed": locking.is_changed}
        return session.finish(lambda: {**fields, "environments": environments, "hosts": hosts})
