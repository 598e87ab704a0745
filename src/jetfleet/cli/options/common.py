"""The options that several commands share."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable


def add_inventory_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "inventory",
        metavar="INVENTORY",
        nargs="?",
        help="the INI or YAML file of the nodes, or a folder of them (default: the project's)",
    )
    add("-l", "--limit", metavar="PATTERN", help="only these hosts or groups")
    add(
        "-e",
        "--extra-vars",
        metavar="VARS",
        action="append",
        default=[],
        help="NAME=VALUE, a {mapping} or @FILE; wins over all other variables",
    )
    add("--json", action="store_true", help="print one JSON document; progress goes to stderr")
    add = parser.add_argument_group("ansible-vault").add_argument
    add(
        "--vault-password-file",
        "--vault-pass-file",
        metavar="FILE",
        action="append",
        default=[],
        help="a file that holds the password, or a program that prints it",
    )
    add(
        "-J",
        "--ask-vault-pass",
        "--ask-vault-password",
        action="store_true",
        help="ask for the password first",
    )


def add_fleet_options(parser: argparse.ArgumentParser) -> None:
    add_inventory_options(parser)
    add = parser.add_argument
    count = whole_number("a whole number above 0", lowest=1)
    add("-f", "--forks", metavar="N", type=count, default=64, help="nodes at once (default 64)")
    add("-v", "--verbose", action="count", default=0, help="show every change and result")
    add = parser.add_argument_group("logging in").add_argument
    add("-u", "--user", help="the user, where the inventory names none")
    add("--private-key", metavar="FILE", help="the key, where the inventory names none")
    add("-k", "--ask-pass", action="store_true", help="ask for the login password first")
    add("-K", "--ask-become-pass", action="store_true", help="ask for the sudo password first")
    add("--accept-new", action="store_true", help="trust and record host keys not seen before")


def add_dry_run_options(parser: argparse._ActionsContainer) -> None:
    add = parser.add_argument
    add("-C", "--check", action="store_true", help="show what would change, and change no node")
    add("-D", "--diff", action="store_true", help="show how files change")


def add_relay_option(parser: argparse._ActionsContainer) -> None:
    effect = "send each node its own copy of large files, from this machine"
    parser.add_argument("--no-relay", dest="relay", action="store_false", help=effect)


def add_yes_option(parser: argparse.ArgumentParser, effect: str) -> None:
    parser.add_argument("-y", "--yes", dest="assume_yes", action="store_true", help=effect)


def seconds(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise argparse.ArgumentTypeError(f"'{text}' is not a number of seconds above 0")
    return value


def whole_number(what: str, lowest: int = 0) -> Callable[[str], int]:
    """Return an option type for a whole number. Its error says that the text is not `what`."""

    def parse(text: str) -> int:
        if not text.isdecimal() or len(text) > 9 or int(text) < lowest:
            raise argparse.ArgumentTypeError(f"'{text}' is not {what}")
        return int(text)

    return parse
