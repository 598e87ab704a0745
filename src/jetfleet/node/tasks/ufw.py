"""The `ufw` task."""

import enum
import re
from typing import Iterator, List, Optional

from jetfleet.node import files
from jetfleet.node.lib import editing
from jetfleet.node.model import Change, TaskError, task
from jetfleet.node.runtime import Node
from jetfleet.node.system.changes import ENGLISH, checked, require_program, running


class State(str, enum.Enum):
    ENABLED = "enabled"
    DISABLED = "disabled"
    RELOADED = "reloaded"


class Action(str, enum.Enum):
    ALLOW = "allow"
    DENY = "deny"
    REJECT = "reject"
    LIMIT = "limit"


class Direction(str, enum.Enum):
    IN = "in"
    INCOMING = "incoming"
    OUT = "out"
    OUTGOING = "outgoing"
    ROUTED = "routed"


# As /etc/default/ufw spells them.
_TARGETS = {Action.ALLOW: "ACCEPT", Action.DENY: "DROP", Action.REJECT: "REJECT"}
_CHAINS = {"incoming": "INPUT", "outgoing": "OUTPUT", "routed": "FORWARD"}
_RULE = re.compile(r"^### tuple ### (.*)", re.MULTILINE)


@task(
    aliases={
        "policy": "default",
        "port": "to_port",
        "protocol": "proto",
        "from": "from_ip",
        "src": "from_ip",
        "to": "to_ip",
        "dest": "to_ip",
        "app": "name",
        "if": "interface",
    }
)
def ufw(
    node: Node,
    *,
    state: Optional[State] = None,
    default: Optional[Action] = None,
    direction: Optional[Direction] = None,
    rule: Optional[Action] = None,
    delete: bool = False,
    interface: Optional[str] = None,
    from_ip: str = "any",
    from_port: Optional[str] = None,
    to_ip: str = "any",
    to_port: Optional[str] = None,
    proto: Optional[str] = None,
    name: Optional[str] = None,
    comment: Optional[str] = None,
) -> Iterator[Change]:
    """Add or `delete` a firewall `rule`, set the `default` policy, or turn ufw on or off."""
    editing.refuse_together(name=name, proto=proto)
    if not (state or default or rule):
        raise TaskError("`state`, `default` or `rule` is needed")
    if interface and not direction:
        raise TaskError("`interface` needs `direction`")
    require_program(node, "ufw", "ufw")
    # The rule comes first, as it may be the one that keeps SSH open.
    if rule:
        words = ["delete", rule.value] if delete else [rule.value]
        words += [direction.value] if direction else []
        clauses = (
            *(("on", interface), ("from", from_ip), ("port", from_port), ("to", to_ip)),
            *(("port", to_port), ("proto", proto), ("app", name), ("comment", comment)),
        )
        words += [word for keyword, value in clauses if value for word in (keyword, value)]
        if _would_change_rules(node, words):
            yield running(node, "run ufw " + " ".join(words), ["ufw", *words])
    if default:
        yield from _policy(node, default, (direction or Direction.INCOMING).value)
    if state is State.RELOADED:
        yield running(node, "reload the firewall", ["ufw", "reload"], once=True)
    elif state and ("Status: active" in _ask(node, ["status"])) != (state is State.ENABLED):
        verb = "enable" if state is State.ENABLED else "disable"
        yield running(node, verb + " the firewall", ["ufw", "--force", verb])


def _would_change_rules(node: Node, words: List[str]) -> bool:
    """Compare the tables that a dry run prints, for IPv4 and IPv6, with the stored ones."""
    for table in _ask(node, ["--dry-run", *words]).split("*filter")[1:]:
        stored = files.read("/etc/ufw/user{}.rules".format("6" if ":ufw6-" in table else ""))
        if _RULE.findall(table) != _RULE.findall(stored or ""):
            return True
    return False


def _policy(node: Node, action: Action, direction: str) -> Iterator[Change]:
    if action not in _TARGETS or direction not in _CHAINS:
        raise TaskError("`default` is allow, deny or reject, for incoming, outgoing or routed")
    line = r'^DEFAULT_{}_POLICY="?{}\b'.format(_CHAINS[direction], _TARGETS[action])
    if not re.search(line, files.read("/etc/default/ufw") or "", re.MULTILINE):
        summary = "{} {} traffic by default".format(action.value, direction)
        yield running(node, summary, ["ufw", "default", action.value, direction])


def _ask(node: Node, words: List[str]) -> str:
    return checked(node, "run ufw " + " ".join(words), ["ufw", *words], env=ENGLISH).stdout
