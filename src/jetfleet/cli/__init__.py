"""The `jetfleet` command. Each subcommand is a module with a function `run`.

Start-up is most of a short run, so only the chosen command is imported, once its options are read.
"""

from __future__ import annotations

import argparse
import gc
import importlib
import sys

from jetfleet import __version__

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import NoReturn

COMMANDS = {
    "init": "start a project, with an inventory of your boards",
    "bootstrap": "prepare freshly flashed boards: your SSH key, names, identities and clocks",
    "apply": "provision the nodes, or run a playbook on them",
    "lock": "write down the exact Python packages that each kind of node gets",
    "run": "start a job on all nodes: through torchrun, through mpirun, or as it is",
    "jobs": "list the jobs on the nodes, or remove ended ones",
    "logs": "show, follow or save a job's output",
    "stacks": "show where each rank of a running job is, and which one is the odd one out",
    "stop": "end a job on all its nodes",
    "push": "copy what differs in a file or folder to every node",
    "pull": "copy what differs from every node, into a folder for each",
    "verify": "say whether the nodes are ready, and if not, which one, why and the fix",
    "selftest": "provision, verify and train, and report whether the defaults held on your boards",
    "top": "watch the load, memory, heat and power of every node",
    "exec": "run a command on every node",
    "ssh": "open a shell on a node, or forward one of its ports",
    "facts": "show each node's board, JetPack and CUDA",
    "trust": "accept the new host key of a re-flashed board, here and on its peers",
    "clean": "free the space of old builds, venvs and models on the nodes, or undo all",
    "inventory": "show the hosts, groups and variables, and where each value is from",
    "cache": "list, add to or prune the builds and downloads that this machine keeps",
    "completion": "print the script that completes commands in bash or zsh",
    "sim": "start or remove a simulated fleet on this machine",
    "demo": "provision three simulated nodes, ending in a torch.distributed test",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # argparse would exit with 2, which here means that a node failed.
        from jetfleet.errors import InputError

        raise InputError(message, hint=f"See `{self.prog} --help`.")


def main(argv: Sequence[str] | None = None) -> int:
    if argv is not None:
        return _run(list(argv))
    # Nearly all objects are modules' and last to the end. Searching them for cycles, at the
    # start and again at the exit, would take a seventh of a short run.
    gc.set_threshold(200_000)
    try:
        return _run(sys.argv[1:])
    finally:
        gc.freeze()


def _run(words: list[str]) -> int:
    # What follows `--` belongs to the nodes, and must not be read as our options.
    split = words.index("--") if "--" in words else len(words)
    ours, theirs = words[:split], words[split + 1 :]
    if not ours or ours[0] in ("-h", "--help", "--version"):
        _overview().parse_args(ours or ["--help"])
    from jetfleet.cli.failures import guarded

    def dispatch() -> int:
        args = parse(ours, theirs)
        return int(args.run(args))

    return guarded(dispatch, as_json="--json" in ours)


def _overview() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="jetfleet",
        usage="jetfleet COMMAND [OPTIONS]",
        description="Provision NVIDIA Jetson boards for distributed PyTorch, over SSH.\n\n"
        "commands:\n" + "\n".join(f"  {name:12}{summary}" for name, summary in COMMANDS.items()),
        epilog="example:\n  jetfleet apply inventories/lab.yaml",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"jetfleet {__version__}")
    return parser


def parse(ours: list[str], theirs: list[str]) -> argparse.Namespace:
    """Read the words before and after `--`. The result's `run` is the command's function."""
    from jetfleet.cli.options import configure
    from jetfleet.errors import InputError, suggest

    name = ours[0]
    if name not in COMMANDS:
        hint = suggest(name, COMMANDS, f"The commands are: {', '.join(COMMANDS)}.")
        raise InputError(f"'{name}' is not a command", hint=hint)
    parser = _Parser(
        prog=f"jetfleet {name}",
        description=f"{COMMANDS[name][0].upper()}{COMMANDS[name][1:]}.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        # An abbreviation that works today would break when an option is added.
        allow_abbrev=False,
    )
    configure(name, parser)
    takes_words = parser.get_default("words") is not None
    has_subcommands = any(action.nargs == argparse.PARSER for action in parser._actions)
    read = parser.parse_known_args if has_subcommands else parser.parse_known_intermixed_args
    args, strays = read(ours[1:])
    if takes_words and strays and not theirs:
        parser.error(f"put `--` before the command: jetfleet {name} INVENTORY -- COMMAND")
    if strays or (theirs and not takes_words):
        parser.error(f"unrecognized arguments: {(strays or theirs)[0].partition('=')[0]}")
    args.command, args.words = name, theirs
    if "inventory" in args:
        from jetfleet.cli.default_inventory import fill_in

        fill_in(args, parser)
    args.run = importlib.import_module(f"jetfleet.cli.{name}").run
    return args
