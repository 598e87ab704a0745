"""The options of each command, in a function `NAME_options`.

They are kept apart from the commands, so that `--help` and completion import none of those.
"""

from __future__ import annotations

import argparse

from jetfleet.cli.options import controller, jobs, nodes


def configure(command: str, parser: argparse.ArgumentParser) -> None:
    functions = vars(controller) | vars(jobs) | vars(nodes)
    functions[f"{command}_options"](parser)
