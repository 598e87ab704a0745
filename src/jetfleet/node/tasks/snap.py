"""The `snap` task."""

from typing import Dict, List, Optional

from jetfleet.node.lib.editing import Presence
from jetfleet.node.model import Plan, TaskError, task
from jetfleet.node.runtime import Node
from jetfleet.node.system.changes import ENGLISH, require_program, running
from jetfleet.node.values import PatternValue

_RISKS = ("stable", "candidate", "beta", "edge")


class SnapName(PatternValue):
    """The name of a snap in the store."""

    pattern = "[a-z0-9][a-z0-9_-]*"
    error = "'{}' is not the name of a snap in the store"


@task
def snap(
    node: Node,
    *,
    name: List[SnapName],
    state: Presence = Presence.PRESENT,
    channel: Optional[str] = None,
    classic: bool = False,
) -> Plan:
    """Install or remove snaps. One that tracks another `channel` is switched to this one."""
    if channel and len(name) > 1:
        raise TaskError("`channel` can be used only with a single snap")
    tracking = _installed(node)
    options = ["--classic"] if classic else []
    options += ["--channel=" + channel] if channel else []
    changed = []
    for each in dict.fromkeys(map(str, name)):
        if state is Presence.ABSENT:
            words = ["remove"] if each in tracking else []
        elif each not in tracking:
            words = ["install", *options]
        elif channel and not _tracks(tracking[each], channel):
            words = ["refresh", *options]
        else:
            words = []
        if words:
            changed.append(each)
            yield running(node, "{} the snap {}".format(words[0], each), ["snap", *words, each])
    key = "snaps_installed" if state is Presence.PRESENT else "snaps_removed"
    return {"classic": classic, "channel": channel, **({key: changed} if changed else {})}


def _installed(node: Node) -> Dict[str, str]:
    """Return the channel that each installed snap tracks."""
    require_program(node, "snap", "snapd")
    rows = [line.split() for line in node.run(["snap", "list"], env=ENGLISH).stdout.splitlines()]
    return {row[0]: row[3] for row in rows[1:] if len(row) > 3}


def _tracks(current: str, wanted: str) -> bool:
    """Compare channels, written TRACK/RISK/BRANCH. `snap list` does not show a branch's name.

    As in snap, `edge` means that risk of any track, and `1.28` means 1.28/stable.
    """
    have, want = current.split("/"), wanted.split("/")
    if have[0] in _RISKS:
        have.insert(0, "latest")
    if want[0] in _RISKS:
        want.insert(0, have[0])
    return [*have, "stable"][:2] == [*want, "stable"][:2]
