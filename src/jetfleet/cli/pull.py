"""`jetfleet pull`"""

from __future__ import annotations

import argparse
from pathlib import Path

from jetfleet.cli.copying import copy
from jetfleet.fleet.launch.transfer import puller


def run(args: argparse.Namespace) -> int:
    dest = Path(args.dest).expanduser()
    pull = puller(
        args.source,
        dest,
        exclude=args.exclude,
        delete=args.delete,
        follow_links=args.follow_links,
        force=args.force,
        merge=args.merge,
    )
    return copy(args, lambda *_: pull)
