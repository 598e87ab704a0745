"""What `push` and `pull` have in common."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Mapping
from typing import Any

from jetfleet.cli.session import Session
from jetfleet.engine.host import Host
from jetfleet.engine.runner import HostRunner
from jetfleet.engine.sync import IncompleteError, Transfer
from jetfleet.report.recap import problem_document
from jetfleet.report.transfers import summary_line


def copy(
    args: argparse.Namespace,
    prepare: Callable[[Session, HostRunner], Callable[[Host], Transfer | None] | None],
    left_out: Mapping[str, str] | None = None,
) -> int:
    """Do on each node the work that `prepare` returns, if any. It may fill `left_out`."""
    done: dict[str, Transfer | None] = {}
    with Session(args) as session:
        runner = HostRunner(session.open_run())

        def work() -> None:
            action = prepare(session, runner)
            if action is None:
                return

            def on_node(host: Host) -> None:
                try:
                    done[host.name] = action(host)
                except IncompleteError as error:
                    done[host.name] = error.transfer
                    raise

            title = f"{args.command.capitalize()} {args.source} to {args.dest}"
            runner.each(title, on_node, together=args.command == "pull")

        session.work_in_tasks(work)
        copied = [each for each in done.values() if each]
        if session.interrupted or done:
            line = summary_line(copied, check=args.check, interrupted=session.interrupted)
            session.write([line])
        hosts = {
            each.host: {**_document(done.get(each.host)), "error": problem_document(each.problem)}
            for finished in session.recap.by_host.values()
            for each in finished
        }
        return session.finish(
            lambda: {"check": args.check, "hosts": hosts, "left_out": left_out or {}}
        )


def _document(transfer: Transfer | None) -> dict[str, Any]:
    if transfer is None:
        return {"folder": None, "written": [], "removed": [], "kept": [], "missed": {}, "bytes": 0}
    return {
        "folder": transfer.root,
        "written": transfer.written,
        "removed": transfer.removed,
        "kept": sorted(transfer.kept),
        "missed": transfer.missed,
        "bytes": transfer.size,
    }
