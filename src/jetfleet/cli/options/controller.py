"""The options of the commands that work on this machine."""

from __future__ import annotations

import argparse
import os
from pathlib import Path

from jetfleet.cli.options.common import (
    add_inventory_options,
    whole_number,
)

STALE_DAYS = 30


def init_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "It connects to nothing, and never overwrites a file.\n\nexamples:\n"
        "  jetfleet init lab --hosts '192.168.1.[11:14]'\n"
        "  jetfleet init --hosts 'nano[1:4].local' --user nvidia --jetpack 4.6"
    )
    add = parser.add_argument
    add("folder", metavar="DIR", nargs="?", default=".", help="default: the current folder")
    add(
        "--hosts",
        metavar="HOSTS",
        action="append",
        default=[],
        help="addresses or names, joined by commas, with ranges such as [11:14]",
    )
    add("--prefix", help="names the boards given by address (default: orin01, ...)")
    add("-u", "--user", help="the account made at first boot")
    add("--jetpack", metavar="VERSION", help="the release that the boards must run, such as 6.2")
    add("--json", action="store_true", help="print one JSON document")


def inventory_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Values are shown as written, not rendered, and secrets are masked.\n\nexamples:\n"
        "  jetfleet inventory inventories/lab.yaml -l orin03\n"
        "  jetfleet inventory hosts.ini --graph"
    )
    add_inventory_options(parser)
    parser.add_argument("--graph", action="store_true", help="show the groups as a tree")
    parser.add_argument(
        "--playbook-dir",
        metavar="DIR",
        type=_folder,
        help="read group_vars/ and host_vars/ as a playbook in this folder would",
    )
    # It logs in nowhere.
    parser.set_defaults(
        verbose=0,
        user=None,
        private_key=None,
        ask_pass=False,
        ask_become_pass=False,
        accept_new=False,
        forks=1,
    )


def cache_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "examples:\n  jetfleet cache list\n"
        "  jetfleet cache add ~/Downloads/torch-1.11.0-cp38-cp38-linux_aarch64.whl\n"
        "  jetfleet cache prune --check"
    )
    actions = parser.add_subparsers(dest="action", required=True, metavar="list | add | prune")

    def action(name: str, summary: str, example: str) -> argparse.ArgumentParser:
        made = actions.add_parser(
            name,
            help=summary,
            description=f"{summary.capitalize()}.",
            epilog=f"example: jetfleet cache {name} {example}",
            allow_abbrev=False,
        )
        made.add_argument("--json", action="store_true", help="print one JSON document")
        return made

    action("list", "show the builds, downloads and packages that are kept", "--json")
    add = action("add", "keep files, to be used in place of downloads", "wheels/").add_argument
    add("sources", metavar="SOURCE", nargs="+", help="a file, a folder of files, or a URL")
    add("--name", help="the name to keep one file under, where jetfleet asks for another")
    add("--for", metavar="URL", dest="address", help="use one file in place of this address")
    prune = action("prune", "remove what has not been used and can be fetched again", "'ucx-*'")
    add = prune.add_argument
    add("names", metavar="NAME", nargs="*", help="remove these instead: a name, pattern or hash")
    days = whole_number("a whole number of days")
    add("--older-than", metavar="DAYS", type=days, help=f"default: {STALE_DAYS}")
    add("--all", action="store_true", help="remove everything, builds and added files too")
    add("-C", "--check", action="store_true", help="show what would go, and remove nothing")


def completion_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = 'example, for ~/.bashrc:\n  eval "$(jetfleet completion bash)"'
    parser.add_argument("shell", choices=("bash", "zsh"))


def sim_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "example:\n  jetfleet sim up --nodes 4"
    from jetfleet.sim.boards import BOARDS, DEFAULT_BOARD

    actions = parser.add_subparsers(dest="action", required=True, metavar="up | down")
    up = actions.add_parser("up", help="start simulated boards and write an inventory for them")
    up.add_argument("--nodes", type=int, default=3, metavar="N", help="how many (default: 3)")
    up.add_argument(
        "--board",
        default=DEFAULT_BOARD,
        metavar="NAME",
        help=f"one of {', '.join(BOARDS)}, or ./FOLDER with a real board's files "
        "(default: %(default)s)",
    )
    actions.add_parser("down", help="stop them and remove their files and swap")


def demo_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "example:\n  jetfleet demo --keep"
    parser.add_argument(
        "--keep", action="store_true", help="leave the fleet up; `jetfleet sim down` removes it"
    )


def _folder(text: str) -> Path:
    if not os.path.isdir(text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a folder")
    return Path(text)
