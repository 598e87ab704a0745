"""The node's name, now and after the next boot."""

import os
from typing import Iterator

from jetfleet.node import files
from jetfleet.node.model import Change, Result
from jetfleet.node.runtime import Node, shell_line
from jetfleet.node.system.changes import system_file
from jetfleet.node.values import PatternValue

PATH = "/etc/hostname"

_LABEL = r"\w(?:[\w-]*\w)?"


class Hostname(PatternValue):
    """Up to 64 letters, digits, hyphens and dots."""

    pattern = r"(?=.{{1,64}}$){0}(\.{0})*".format(_LABEL)
    error = "{!r} is not a hostname: use up to 64 letters, digits, hyphens and dots"


def named(node: Node, hostname: Hostname) -> Iterator[Change]:
    """Yield the changes that set the live name and /etc/hostname. /etc/hosts is not touched."""
    name = str(hostname)
    if "_" in name:
        node.warn("systemd may drop the underscore from the hostname {} at boot".format(name))
    lines = (line.strip() for line in (files.read(PATH) or "").splitlines())
    if [line for line in lines if line and not line.startswith("#")] != [name]:
        yield from system_file(node, PATH, name + "\n")
    current = os.uname().nodename
    if current != name:
        import socket

        yield Change(
            "rename {} to {}".format(current, name),
            lambda: socket.sethostname(name),
            by_hand=shell_line(["hostname", name]),
        )


def facts(nodename: str) -> Result:
    fqdn = _fqdn(nodename)
    return {
        "nodename": nodename,
        "hostname": nodename.partition(".")[0],
        "fqdn": fqdn,
        "domain": fqdn.partition(".")[2],
    }


def _fqdn(nodename: str) -> str:
    """Return the full name from /etc/hosts alone, because a lab's network may have no DNS."""
    for line in files.read_or_empty("/etc/hosts").splitlines():
        names = line.partition("#")[0].split()[1:]
        if nodename in names:
            dotted = [name for name in names if "." in name and not name.startswith("localhost")]
            return dotted[0] if dotted else nodename
    return nodename
