"""The options of the commands for jobs and their files."""

from __future__ import annotations

import argparse
import re

from jetfleet.cli.options.common import (
    add_fleet_options,
    add_relay_option,
    seconds,
    whole_number,
)


def run_options(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "jetfleet run INVENTORY [--torch | --mpi] [OPTIONS] -- COMMAND...\n"
        "       jetfleet run INVENTORY --file JOB.yaml [OPTIONS]"
    )
    parser.epilog = (
        "A COMMAND of one word is a shell line; several words arrive unchanged. A .py file, -m\n"
        "and python run in the provisioned Python. Ctrl-C stops the job everywhere.\n\nexamples:\n"
        "  jetfleet run inventories/lab.yaml --torch --push examples -- train.py\n"
        "  jetfleet run inventories/lab.yaml --torch --push . --restarts 3 --detach -- train.py\n"
        "  jetfleet run inventories/lab.yaml --file job.yaml --push .\n"
        "  jetfleet run inventories/lab.yaml -- 'echo rank $RANK of $WORLD_SIZE'"
    )
    parser.set_defaults(words=[], mode="plain")
    add_fleet_options(parser)
    group = parser.add_argument_group("the job")
    mode = group.add_mutually_exclusive_group().add_argument
    for name, launcher in (("torch", "torchrun"), ("mpi", "mpirun")):
        text = f"launch through {launcher}"
        mode(f"--{name}", dest="mode", action="store_const", const=name, help=text)
    add = group.add_argument
    add("--file", metavar="JOB.yaml", help="run the parts of a job file, in place of a COMMAND")
    add("--push", metavar="DIR", help="copy this folder to ~/jetfleet-work/ first, and run in it")
    add("--chdir", metavar="PATH", help="the folder on the nodes to run in, and to push to")
    add("--image", metavar="NAME", help="run in this container image, in place of `torch_image`")
    add("--name", help="the job's name (default: the script's, with a number)")
    add("--detach", action="store_true", help="return once the job has started")
    add("--nproc-per-node", metavar="N", help="ranks on each node, for --torch and --mpi")
    text = "a variable for each rank; NAME alone takes this machine's value"
    add("--env", metavar="NAME=VALUE", action="append", default=[], help=text)
    text = "more options for torchrun or mpirun, as in --launcher-args='--bind-to core'"
    add("--launcher-args", metavar="ARGS", help=text)
    add("--wait", action="store_true", help="start once no other job is using the nodes")
    add("--timestamps", action="store_true", help="begin each line with when it was written")
    text = "hold this rank until a debugger attaches, as from VS Code"
    add("--debug", metavar="RANK", type=whole_number("the number of a rank"), help=text)
    add = parser.add_argument_group("when something fails").add_argument
    add("--restarts", metavar="N", help="start again up to N times, after a failure or a reboot")
    text = "end the job if it prints nothing for this long, after saving its stacks"
    add("--stall-timeout", metavar="S", type=seconds, help=text)
    add("--keep-going", action="store_true", help="let the other nodes finish when one fails")
    with_push = parser.add_argument_group("with --push")
    _add_safety_options(with_push)
    add_relay_option(with_push)


def jobs_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "examples:\n  jetfleet jobs inventories/lab.yaml\n"
        "  jetfleet jobs inventories/lab.yaml --prune --older-than 30"
    )
    add_fleet_options(parser)
    add = parser.add_argument_group("pruning").add_argument
    add("--prune", action="store_true", help="remove the records and logs of ended jobs")
    add("--older-than", metavar="DAYS", type=_days, help="only those that ended that long ago")
    add("-C", "--check", action="store_true", help="list them, and remove nothing")


def logs_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "It only reads: Ctrl-C leaves the job running.\n\nexamples:\n"
        "  jetfleet logs inventories/lab.yaml train-1 --follow --tail 20\n"
        "  jetfleet logs inventories/lab.yaml train-1 --save-dir runs/train-1"
    )
    add_fleet_options(parser)
    add = parser.add_argument
    add("name", metavar="NAME", help="the job, as `jetfleet jobs` lists it")
    add("--follow", action="store_true", help="go on until the job ends, and fail if it does")
    lines = whole_number("a number of lines")
    add("--tail", metavar="N", type=lines, help="begin with each node's last N lines")
    add("--timestamps", action="store_true", help="begin each line with when it was written")
    add("--save-dir", metavar="DIR", help="write the logs, exit codes, versions and usage there")


def stacks_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "It needs no root, and the job runs on.\n\n"
        "example:\n  jetfleet stacks inventories/lab.yaml train-1"
    )
    add_fleet_options(parser)
    add = parser.add_argument
    add("name", metavar="NAME", help="the job, as `jetfleet jobs` lists it")
    add("--all", action="store_true", help="also show other threads and child processes")


def stop_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "It ends all that the job started, and nothing else. The logs stay.\n\n"
        "example:\n  jetfleet stop inventories/lab.yaml train-1"
    )
    add_fleet_options(parser)
    add = parser.add_argument
    add("name", metavar="NAME", help="the job, as `jetfleet jobs` lists it")
    add("--grace", metavar="S", type=seconds, help="from SIGTERM to SIGKILL (default 10)")


def push_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "A folder's content lands in DEST. Left out are .git, __pycache__, virtual environments,\n"
        "files of keys and passwords, and what the project's .gitignore or .jetfleetignore names.\n"
        "A file that has changed on a node since it was copied is kept. So are a running job's.\n\n"
        "examples:\n  jetfleet push inventories/lab.yaml ./mnist data/mnist\n"
        "  jetfleet push inventories/lab.yaml --from orin01 run/last.pt run/"
    )
    _add_copy_options(
        parser,
        source="a file or folder on this machine, or on the node of --from",
        dest="where it goes on each node; a relative path is in the user's home",
    )
    parser.add_argument("--no-ignore", action="store_true", help="leave out only --exclude's")
    parser.add_argument("--from", metavar="NODE", dest="holder", help="copy from this node instead")
    add_relay_option(parser)


def pull_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "A folder's content, or a file, lands in DEST/NODE, or with --merge in DEST.\n\n"
        "example:\n  jetfleet pull inventories/lab.yaml jetfleet-work/examples/results results"
    )
    _add_copy_options(
        parser,
        source="a file or folder on the nodes; a relative path is in the user's home",
        dest="a folder on this machine, which gets one for each node",
    )
    parser.add_argument(
        "--merge", action="store_true", help="gather all nodes' files in DEST, unless they conflict"
    )


def _add_copy_options(parser: argparse.ArgumentParser, *, source: str, dest: str) -> None:
    add_fleet_options(parser)
    add = parser.add_argument
    add("source", metavar="SOURCE", type=_path, help=source)
    add("dest", metavar="DEST", type=_path, help=dest)
    add(
        "--exclude",
        metavar="PATTERN",
        action="append",
        default=[],
        help="leave out what matches, as in .gitignore",
    )
    add("--delete", action="store_true", help="remove what SOURCE lacks, unless it is ignored")
    _add_safety_options(parser)
    add("-C", "--check", action="store_true", help="show what would be copied, and copy nothing")


def _add_safety_options(parser: argparse._ActionsContainer) -> None:
    add = parser.add_argument
    add("--force", action="store_true", help="replace even files that changed at the destination")
    add("--follow-links", action="store_true", help="copy what links point to, and not the links")


def _path(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("it is empty")
    return text


def _days(text: str) -> float:
    if not re.fullmatch(r"[0-9]{1,6}(\.[0-9]+)?", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a number of days")
    return float(text)
