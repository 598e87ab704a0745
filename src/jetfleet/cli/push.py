"""`jetfleet push`"""

from __future__ import annotations

import argparse
from collections.abc import Callable

from jetfleet.cli.copying import copy
from jetfleet.cli.session import Session
from jetfleet.engine.host import Host
from jetfleet.engine.runner import HostRunner
from jetfleet.engine.sync import Transfer
from jetfleet.fleet.launch.claim import check_jobs_spared
from jetfleet.fleet.launch.source import CopyOptions, source_tree, without_secrets
from jetfleet.fleet.launch.spread import spreader
from jetfleet.fleet.launch.transfer import push_to
from jetfleet.report.transfers import left_out_lines


def run(args: argparse.Namespace) -> int:
    given = CopyOptions(args.exclude, args.delete, args.follow_links, args.force, args.no_ignore)
    if args.holder is not None:
        paths = (args.source, args.dest)
        return copy(args, lambda _, runner: spreader(runner, args.holder, *paths, given))
    tree = source_tree(args.source, given, dest=args.dest)
    left_out: dict[str, str] = {}

    def prepare(session: Session, runner: HostRunner) -> Callable[[Host], Transfer]:
        vault_files = session.vault_password_files
        sent = without_secrets(tree, runner.run, vault_files, everything=args.no_ignore)
        left_out.update(sent.left_out)
        session.write(left_out_lines(sent))

        def push(host: Host) -> Transfer:
            check_jobs_spared(host, sent, args.dest, force=args.force)
            return push_to(host, sent, args.dest)

        return push

    return copy(args, prepare, left_out)
