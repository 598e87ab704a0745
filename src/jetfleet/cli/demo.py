"""Provision three simulated boards with real PyTorch, twice."""

from __future__ import annotations

import argparse
import json
import subprocess
import sys

from jetfleet.cli.failures import print_text
from jetfleet.errors import JetfleetError
from jetfleet.sim import lab
from jetfleet.sim.boards import DEFAULT_BOARD

_NODES = 3


def run(args: argparse.Namespace) -> int:
    _announce(f"Starting {_NODES} nodes that pose as Orin Nanos. SSH and PyTorch are real.")
    with lab.running(_NODES, DEFAULT_BOARD, keep=args.keep) as started:
        print_text(started.describe())
        try:
            return _apply_twice(str(started.inventory))
        finally:
            if args.keep:
                print_text(f"\nThe simulated fleet is still up. {started.next_steps()}")


def _apply_twice(inventory: str) -> int:
    apply = [sys.executable, "-m", "jetfleet", "apply", inventory]
    _announce(f"jetfleet apply {inventory}")
    if code := subprocess.call(apply):
        return code

    _announce("The same again, which should change nothing.")
    second = subprocess.run([*apply, "--json"], stdout=subprocess.PIPE, check=False)
    if second.returncode:
        return second.returncode
    if changed := sum(host["changed"] for host in json.loads(second.stdout)["hosts"].values()):
        raise JetfleetError(
            f"The second apply reported {changed} changed, where it should report none.",
            hint="That is a fault in jetfleet. Please report it with the output above.",
        )
    _announce(
        f"{_NODES} nodes passed a torch.distributed rendezvous on CPU tensors; "
        "the second apply reported 0 changed."
    )
    return 0


def _announce(text: str) -> None:
    print_text(f"\n[SIMULATED] {text}\n")
