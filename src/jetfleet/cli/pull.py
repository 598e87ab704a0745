"""`jetfleet pull`"""

from __future__ import annotations

import argparse
from pathlib import Path

from jetfleet.cli.copying import copy
from jetfleet.fleet.launch.source import CopyOptions
from jetfleet.fleet.launch.transfer import puller


def run(args: argparse.Namespace) -> int:
    given = CopyOptions(args.exclude, args.delete, args.follow_links, args.force)
    pull = puller(args.source, Path(args.dest).expanduser(), given, merge=args.merge)
    return copy(args, lambda *_: pull)
