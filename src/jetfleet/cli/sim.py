"""Start or remove a simulated fleet on this machine."""

from __future__ import annotations

import argparse

from jetfleet.cli.failures import print_text
from jetfleet.sim import lab


def run(args: argparse.Namespace) -> int:
    if args.action == "down":
        print_text("The simulated fleet is gone." if lab.down() else "No simulated fleet is up.")
        return 0
    with lab.running(args.nodes, args.board, keep=True) as started:
        print_text(f"A simulated fleet is up ({args.board}; no GPU):")
        print_text(f"{started.describe()}\n\n{started.next_steps()}")
    return 0
