"""Start or remove a simulated fleet on this machine."""

from __future__ import annotations

import argparse

from jetfleet.sim import lab


def run(args: argparse.Namespace) -> int:
    if args.action == "down":
        print("The simulated fleet is gone." if lab.down() else "No simulated fleet is up.")
        return 0
    with lab.running(args.nodes, args.board, keep=True) as started:
        print(f"A simulated fleet is up ({args.board}; no GPU):")
        print(started.describe(), started.next_steps(), sep="\n\n")
    return 0
