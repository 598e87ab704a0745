"""The options of the commands that provision, check and reach the nodes."""

from __future__ import annotations

import argparse
import re
from pathlib import Path
from typing import NamedTuple

from jetfleet.cli.options.common import (
    add_dry_run_options,
    add_fleet_options,
    add_relay_option,
    add_yes_option,
    seconds,
)

_STEPS = ("key", "clock", "machine-id", "host-keys", "hostname")
_SHORTEST_INTERVAL = 0.1


def bootstrap_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "The password is asked for once, and serves SSH and sudo. Password login stays on.\n\n"
        "examples:\n  jetfleet bootstrap inventories/lab.yaml\n"
        "  jetfleet bootstrap inventories/lab.yaml --yes -e @password.yaml"
    )
    add_fleet_options(parser)
    add_dry_run_options(parser)
    add = parser.add_argument
    add_yes_option(parser, "trust new host keys and rename without asking")
    add("--passwordless-sudo", action="store_true", help="let the user sudo without a password")
    add(
        "--skip",
        metavar="STEP",
        type=_steps,
        action="extend",
        default=[],
        help=f"leave out any of: {', '.join(_STEPS)}",
    )


def trust_options(parser: argparse.ArgumentParser) -> None:
    parser.usage = "jetfleet trust INVENTORY -l NODE [OPTIONS]"
    parser.epilog = (
        "On a terminal it shows the old and the new key, and asks.\n"
        "A script needs --fingerprint or --yes.\n\n"
        "example:\n  jetfleet trust inventories/lab.yaml -l orin02"
    )
    add_fleet_options(parser)
    add_dry_run_options(parser)
    add_yes_option(parser, "accept whatever key the node offers")
    parser.add_argument(
        "--fingerprint",
        metavar="SHA256:...",
        type=_fingerprint,
        help="accept only this key, as `ssh-keygen -l` shows it on the board",
    )


def apply_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "example:\n  jetfleet apply inventories/lab.yaml --check --diff"
    add_fleet_options(parser)
    add = parser.add_argument
    add(
        "playbook",
        metavar="PLAYBOOK",
        nargs="?",
        help="default: playbooks/site.yaml of the inventory's project, else the bundled one",
    )
    add_dry_run_options(parser)
    add("-t", "--tags", metavar="T", action="append", default=[], help="only tasks with these tags")
    add("--skip-tags", metavar="T", action="append", default=[], help="leave out these tags")
    add_yes_option(parser, "go past the prompts of `pause` without asking")
    add_relay_option(parser)
    add(
        "--force",
        action="store_true",
        help="disturb running jobs, and take nodes of other clusters",
    )
    add("--syntax-check", action="store_true", help="check the files, and connect to nothing")
    add("--list-tasks", action="store_true", help="list the tasks, and connect to nothing")


def lock_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "It changes no node. Commit the file: apply follows it, and verify compares with it.\n\n"
        "examples:\n  jetfleet lock inventories/lab.yaml\n"
        "  jetfleet lock inventories/lab.yaml --upgrade transformers"
    )
    add_fleet_options(parser)
    parser.add_argument(
        "--upgrade",
        metavar="NAME",
        nargs="?",
        action="append",
        help="move NAME, or without one everything, to the newest that fits; may be repeated",
    )


def clean_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "It removes old builds, unfinished transfers, and the venvs and models that no inventory "
        "uses any more. Your own files, lines and packages stay, also under --all.\n\nexamples:\n"
        "  jetfleet clean inventories/lab.yaml --check\n"
        "  jetfleet clean inventories/lab.yaml --all -l orin03"
    )
    add_fleet_options(parser)
    add_dry_run_options(parser)
    add = parser.add_argument
    add("--all", action="store_true", help="also undo the provisioning")
    add("--force", action="store_true", help="go on in spite of running jobs and other projects")


def verify_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "It changes nothing and needs no sudo. The checks are: ssh, jetpack, cuda, torch,\n"
        "distributed, mpi, swap, disk, memory, clock, identity, hosts, network, power, thermal,\n"
        "idle, drift and rendezvous. If the inventory asks for them, there are also components,\n"
        "apt, storage, models and time.\n\nexamples:\n"
        "  jetfleet verify inventories/lab.yaml && ./train.sh\n"
        "  jetfleet verify inventories/lab.yaml --quick --against runs/42/fleet.json"
    )
    add_fleet_options(parser)
    add = parser.add_argument_group("checking").add_argument
    add("--quick", action="store_true", help="no torch import, bandwidth or rendezvous")
    add("--strict", action="store_true", help="fail on a warning too")
    add("--only", metavar="ID,...", type=_ids, action="extend", help="run just these checks")
    add("--junit", metavar="FILE", type=Path, help="also write the report as JUnit XML")
    add("--save", metavar="FILE", type=Path, help="record the fleet's state")
    add("--against", metavar="FILE", type=Path, help="fail on what has changed since --save")


def selftest_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "It runs apply twice, verify and a short training job, so it changes the nodes as apply\n"
        "does. The report is Markdown, and goes to stdout.\n\n"
        "example:\n  jetfleet selftest inventories/lab.yaml > report.md"
    )
    add_fleet_options(parser)


def facts_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "examples:\n  jetfleet facts inventories/lab.yaml\n"
        "  jetfleet facts inventories/lab.yaml -l orin01 --record boards"
    )
    add_fleet_options(parser)
    parser.add_argument(
        "--record",
        metavar="DIR",
        type=Path,
        help="save the files that were read in DIR/NODE, without addresses or serial numbers",
    )


def top_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "It needs no root and leaves nothing on the nodes. Press q to quit.\n\nexamples:\n"
        "  jetfleet top inventories/lab.yaml\n"
        "  jetfleet top inventories/lab.yaml --interval 5 --csv training.csv"
    )
    add_fleet_options(parser)
    add = parser.add_argument
    add("--once", action="store_true", help="take one sample and end; --json implies it")
    add("--csv", metavar="FILE", help="also add every sample to this file; - is stdout")
    add("--interval", metavar="S", type=_interval, default=1.0, help="between samples (default 1)")


def exec_options(parser: argparse.ArgumentParser) -> None:
    parser.usage = "jetfleet exec INVENTORY [OPTIONS] (-- COMMAND... | -m TASK [-a ARGS])"
    parser.epilog = (
        "A COMMAND of one word is a shell line; several words arrive unchanged.\n\nexamples:\n"
        "  jetfleet exec inventories/lab.yaml -- uname -r\n"
        "  jetfleet exec inventories/lab.yaml --become -- 'dmesg | tail -n 3'\n"
        "  jetfleet exec inventories/lab.yaml --become -m apt -a name=htop"
    )
    parser.set_defaults(words=[])
    add_fleet_options(parser)
    parser.add_argument("-b", "--become", action="store_true", help="run as root, through sudo")
    parser.add_argument("--timeout", metavar="S", type=seconds, help="end it after S seconds")
    group = parser.add_argument_group("running a task instead")
    add = group.add_argument
    add(
        "-m", "--module-name", metavar="TASK", dest="task", help="any task that a playbook can name"
    )
    add("-a", "--args", default="", help="its arguments: key=value words, or a {mapping}")
    add_dry_run_options(group)


def ssh_options(parser: argparse.ArgumentParser) -> None:
    parser.usage = "jetfleet ssh [INVENTORY] NODE [-L PORT] [OPTIONS] [-- COMMAND...]"
    parser.epilog = (
        "With -L and no COMMAND, it forwards until Ctrl-C and opens no shell.\n\nexamples:\n"
        "  jetfleet ssh inventories/lab.yaml orin01\n"
        "  jetfleet ssh inventories/lab.yaml orin01 -L 6006 -- tensorboard --logdir runs"
    )
    parser.set_defaults(words=[])
    add_fleet_options(parser)
    parser.add_argument("node", metavar="NODE", help="its name in the inventory")
    parser.add_argument(
        "-L",
        metavar="PORT",
        dest="forwards",
        type=_forward,
        action="append",
        default=[],
        help="forward the node's PORT to this machine; also LOCAL:PORT and LOCAL:HOST:PORT",
    )


def _steps(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    if unknown := [name for name in names if name not in _STEPS]:
        raise argparse.ArgumentTypeError(f"'{unknown[0]}' is not one of: {', '.join(_STEPS)}")
    return names


def _fingerprint(text: str) -> str:
    if not (match := re.fullmatch(r"(?:SHA256:)?([A-Za-z0-9+/]{43})=?", text.strip())):
        raise argparse.ArgumentTypeError("expected SHA256: and 43 characters")
    return f"SHA256:{match[1]}"


def _ids(text: str) -> list[str]:
    return [each.strip() for each in text.split(",")]


def _interval(text: str) -> float:
    if not _SHORTEST_INTERVAL <= (value := seconds(text)) <= 86400:
        raise argparse.ArgumentTypeError(f"give {_SHORTEST_INTERVAL} to 86400 seconds")
    return value


class _Forward(NamedTuple):
    local_port: int
    host: str
    port: int


def _forward(text: str) -> _Forward:
    found = re.fullmatch(r"(?:([0-9]{1,5}):(?:([\w.-]+):)?)?([0-9]{1,5})", text, re.ASCII)
    ports = [int(found[1] or found[3]), int(found[3])] if found else [0]
    if not found or not all(0 < port < 65536 for port in ports):
        raise argparse.ArgumentTypeError(f"'{text}' is not PORT, LOCAL:PORT or LOCAL:HOST:PORT")
    return _Forward(ports[0], found[2] or "localhost", ports[1])
