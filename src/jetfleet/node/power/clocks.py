"""Pins the clocks with jetson_clocks, through a systemd unit, since a reboot unpins them."""

from typing import Iterator

from jetfleet.node.jetson import power
from jetfleet.node.model import Change, Plan, TaskError, task
from jetfleet.node.runtime import Node
from jetfleet.node.system.services import State
from jetfleet.node.system.systemd import Systemd

_UNIT = "jetfleet-clocks.service"
_TEXT = """\
# Written by jetfleet (format 1). `power_pin_clocks: false` removes it.
[Unit]
Description=Pin the clocks at the power mode's maximum
After=nvpmodel.service

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart={}

[Install]
WantedBy=multi-user.target
"""


@task
def pin_clocks(node: Node, *, mode_changed: bool) -> Iterator[Change]:
    program = node.which("jetson_clocks")
    if program is None:
        raise TaskError(
            "jetson_clocks is not installed",
            hint="Install nvidia-l4t-tools, or leave power_pin_clocks unset for this node.",
        )
    # Setting a mode unpins the clocks.
    is_unpinned = mode_changed or power.clocks_pinned() is False
    state = State.RESTARTED if is_unpinned else State.STARTED
    yield from Systemd(node).installed(_UNIT, _TEXT.format(program), state)


@task
def unpin_clocks(node: Node) -> Plan:
    """Remove the unit. Return `pending` if the clocks stay pinned until the next boot."""
    yield from Systemd(node).removed(_UNIT)
    return {"pending": bool(power.clocks_pinned())}
