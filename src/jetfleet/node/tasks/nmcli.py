"""The `nmcli` task."""

import enum
import re
from typing import Any, Dict, List, Optional

from jetfleet.node.lib import editing
from jetfleet.node.model import MissingError, Plan, TaskError, task
from jetfleet.node.runtime import Node
from jetfleet.node.system.changes import ENGLISH, running

_NO_SUCH_CONNECTION = 10
_MTU = "802-3-ethernet.mtu"


class State(str, enum.Enum):
    PRESENT = "present"
    ABSENT = "absent"
    UP = "up"
    DOWN = "down"


class Kind(str, enum.Enum):
    ETHERNET = "ethernet"


class Method4(str, enum.Enum):
    AUTO = "auto"
    LINK_LOCAL = "link-local"
    MANUAL = "manual"
    SHARED = "shared"
    DISABLED = "disabled"


class Method6(str, enum.Enum):
    AUTO = "auto"
    DHCP = "dhcp"
    LINK_LOCAL = "link-local"
    IGNORE = "ignore"
    DISABLED = "disabled"


@task
def nmcli(
    node: Node,
    *,
    conn_name: str,
    state: State,
    type: Optional[Kind] = None,
    ifname: Optional[str] = None,
    ip4: Optional[List[str]] = None,
    gw4: Optional[str] = None,
    dns4: Optional[List[str]] = None,
    dns4_search: Optional[List[str]] = None,
    dns4_ignore_auto: bool = False,
    never_default4: bool = False,
    route_metric4: Optional[int] = None,
    method4: Optional[Method4] = None,
    method6: Optional[Method6] = None,
    mtu: int = 0,
    autoconnect: bool = True,
) -> Plan:
    """Configure a wired NetworkManager connection, or bring any connection up or down.

    New settings take effect with `state: up`, which activates the connection again each time.
    """
    editing.refuse_together(gw4=gw4, never_default4=never_default4)
    current = _settings(node, conn_name)
    result = {"conn_name": conn_name, "state": state}
    words: List[str] = []
    if state is State.PRESENT:
        if type is None:
            raise TaskError("`type` is needed")
        given = {
            "connection.interface-name": ifname or (None if current else conn_name),
            "connection.autoconnect": autoconnect,
            _MTU: mtu,
            "ipv4.method": method4.value if method4 else "manual" if ip4 else None,
            "ipv4.addresses": ip4 and [each if "/" in each else each + "/32" for each in ip4],
            "ipv4.gateway": gw4,
            "ipv4.dns": dns4,
            "ipv4.dns-search": dns4_search,
            "ipv4.ignore-auto-dns": dns4_ignore_auto,
            "ipv4.never-default": never_default4,
            "ipv4.route-metric": route_metric4,
            "ipv6.method": method6 and method6.value,
        }
        words = _adding_or_modifying(conn_name, current, given)
    elif state is State.ABSENT:
        words = ["delete", "id", conn_name] if current else []
    elif not current:
        raise MissingError("there is no connection called '{}'".format(conn_name))
    elif state is State.UP or "GENERAL.STATE" in current:
        words = [state.value, "id", conn_name]
    if words:
        verb = {"up": "activate", "down": "deactivate"}.get(words[0], words[0])
        summary = "{} the connection {}".format(verb, conn_name)
        yield running(node, summary, ["nmcli", "connection", *words], once=state is State.UP)
    return result


def _adding_or_modifying(name: str, current: Dict[str, str], given: Dict[str, Any]) -> List[str]:
    """Return the arguments of `nmcli connection`; none if the connection has these settings."""
    if current and current["connection.type"] != "802-3-ethernet":
        raise TaskError("the connection '{}' exists and is not of type ethernet".format(name))
    words = []
    for setting, value in given.items():
        text = _as_shown(value)
        if value is not None and current.get(setting) != text:
            words += [setting, text]
    if not current:
        return ["add", "type", "ethernet", "con-name", name, *words]
    return ["modify", "id", name, *words] if words else []


def _as_shown(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ",".join(value) if isinstance(value, list) else str(value)


def _settings(node: Node, name: str) -> Dict[str, str]:
    """Return a connection's settings, which are empty if there is no such connection."""
    argv = ["nmcli", "--terse", "--escape", "no", "connection", "show", "id", name]
    completed = node.run(argv, check=False, env=ENGLISH)
    if completed.rc not in (0, _NO_SUCH_CONNECTION):
        raise TaskError("could not ask NetworkManager: " + completed.last_lines)
    pairs = re.findall(r"^([\w.-]+):(.*)", completed.stdout, re.MULTILINE)
    if [setting for setting, _ in pairs].count("connection.uuid") > 1:
        raise TaskError(
            "several connections are called '{}'".format(name),
            hint="Remove the extra ones with `nmcli connection delete uuid UUID`.",
        )
    settings = {setting: value.replace(", ", ",") for setting, value in pairs}
    if settings.get(_MTU) == "auto":
        settings[_MTU] = "0"
    return settings
