"""`jetfleet init`"""

from __future__ import annotations

import argparse
import shlex
import sys
from pathlib import Path

from jetfleet.cli.failures import print_document
from jetfleet.errors import InputError
from jetfleet.project import starter
from jetfleet.report.screen import open_screen
from jetfleet.report.text import Span, count, fold


def run(args: argparse.Namespace) -> int:
    folder = Path(args.folder)
    if args.prefix and not args.hosts:
        raise InputError("--prefix names the boards of --hosts, and there are none")
    hosts = starter.parse_hosts(args.hosts, args.prefix or "orin") if args.hosts else None
    written, kept = starter.write(folder, starter.texts(hosts, args.user, args.jetpack))
    inventory = str(folder / starter.INVENTORY)
    lines = [[Span("  wrote  ", "green"), Span(str(path))] for path in written]
    lines += [[Span("  kept   ", "yellow"), Span(str(path))] for path in kept]
    if hosts:
        listed = f"It lists {count(len(hosts), 'board')}, {fold(hosts)}. Check the user and "
        advice = listed + "the JetPack release in it, then:"
    else:
        advice = f"Put your boards, their user and their JetPack release in {inventory}, then:"
    lines += [[], [Span(advice)]]
    for command in ("bootstrap", "apply"):
        lines.append([Span(f"  jetfleet {command} {shlex.quote(inventory)}", "bold")])
    open_screen(sys.stderr if args.json else sys.stdout).write(lines)
    if args.json:
        print_document(0, {"inventory": inventory, "written": written, "kept": kept})
    return 0
