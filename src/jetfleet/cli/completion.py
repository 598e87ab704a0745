"""`jetfleet completion`"""

from __future__ import annotations

import argparse

import shtab

from jetfleet.cli import COMMANDS
from jetfleet.cli.failures import print_text
from jetfleet.cli.options import configure

_FILE_METAVARS = ("INVENTORY", "PLAYBOOK", "FILE", "SOURCE", "DEST")


def run(args: argparse.Namespace) -> int:
    # The script is static, so pressing Tab never waits for Python.
    parser = argparse.ArgumentParser(prog="jetfleet")
    commands = parser.add_subparsers()
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary)
        configure(name, command)
        for action in command._actions:
            if action.metavar in (*_FILE_METAVARS, "DIR"):
                vars(action)["complete"] = (
                    shtab.DIRECTORY if action.metavar == "DIR" else shtab.FILE
                )
    print_text(shtab.complete(parser, shell=args.shell))
    return 0
