"""The task `power`."""

from __future__ import annotations

from jetfleet.engine.host import Host
from jetfleet.fleet.common.privilege import as_root_if_needed
from jetfleet.fleet.jetson.settings import PowerSettings
from jetfleet.node.jetson.probe import is_jetson, read_board
from jetfleet.node.model import Result, task
from jetfleet.node.power import clocks
from jetfleet.node.power.desktop import set_desktop
from jetfleet.node.power.mode import set_mode


@task
def power(host: Host, *, settings: PowerSettings) -> Result:
    """Set a Jetson's power mode, pin its clocks, and turn its desktop off or on.

    `mode` is a name from the board's nvpmodel.conf, or `max`. A setting that is left out stays as
    it is. The task never reboots, but returns `reboot_pending`.
    """
    if not is_jetson(host.as_login.call(read_board)):
        host.note("no Jetson, so it is left as it is")
        return {"reboot_pending": False}
    mode, pin_clocks, desktop = settings.mode, settings.pin_clocks, settings.desktop
    pending = []
    if mode:
        found = as_root_if_needed(host, set_mode, name=mode)
        if found.get("next_mode"):
            pending.append(f"the power mode is {found.get('mode')}, not yet {found['next_mode']}")
        elif not (host.outcome.changes or host.outcome.needs_root):
            host.note(f"the power mode is {found.get('mode')}")
    if pin_clocks:
        mode_changed = bool(host.outcome.changes) and not pending
        as_root_if_needed(host, clocks.pin_clocks, mode_changed=mode_changed)
    elif pin_clocks is not None and as_root_if_needed(host, clocks.unpin_clocks).get("pending"):
        pending.append("the clocks are still pinned")
    if desktop is not None and as_root_if_needed(host, set_desktop, wanted=desktop).get("pending"):
        pending.append("the desktop still runs, since someone may be logged in to it")
    if pending:
        host.warn(
            f"a reboot is pending: {'; '.join(pending)}",
            "When it suits you: jetfleet exec INVENTORY -l NODES --become -m reboot",
        )
    return {"reboot_pending": bool(pending)}
