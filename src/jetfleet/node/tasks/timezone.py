"""The `timezone` task."""

import os
from typing import Iterator

from jetfleet.node import files
from jetfleet.node.model import Change, MissingError, task
from jetfleet.node.runtime import Node
from jetfleet.node.system.changes import system_file
from jetfleet.node.values import PatternValue

_ZONES = "/usr/share/zoneinfo"
_LINK = "/etc/localtime"
_NAME_FILE = "/etc/timezone"


class Zone(PatternValue):
    """A time zone, such as Europe/Berlin."""

    pattern = r"[\w+-]+(/[\w+-]+)*"
    error = "'{}' is not a time zone such as Europe/Berlin"


@task
def timezone(node: Node, *, name: Zone) -> Iterator[Change]:
    """Set the node's time zone."""
    rules = os.path.join(_ZONES, name.text)
    if not os.path.isfile(rules) or not (files.read(rules) or "").startswith("TZif"):
        raise MissingError(
            "the node knows no time zone called {}".format(name),
            hint="The package tzdata puts them in {}; mind the capitals.".format(_ZONES),
        )
    # timedatectl makes the link relative.
    if not os.path.islink(_LINK) or os.readlink(_LINK) != ".." + rules:
        yield from files.symlink(node, _LINK, rules, force=True)
    # Newer systems have dropped this file; older ones' tzdata goes by it.
    if (files.read(_NAME_FILE) or name.text).strip() != name.text:
        yield from system_file(node, _NAME_FILE, name.text + "\n")
