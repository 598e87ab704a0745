"""Sets the power mode with nvpmodel, or for the next boot where nvpmodel insists on a reboot."""

import os
import re

from jetfleet.node import files
from jetfleet.node.jetson import power
from jetfleet.node.jetson.power import Power, PowerMode
from jetfleet.node.model import Change, Plan, TaskError, task
from jetfleet.node.runtime import Node, shell_line
from jetfleet.node.system.changes import ENGLISH, apply_all, failure

_TIMEOUT_SECONDS = 60
# Early Orin releases do not ask; they fail to write the GPU's mask.
_WANTS_REBOOT = re.compile(r"reboot required|error writing .*_pg_mask", re.IGNORECASE)


@task
def set_mode(node: Node, *, name: str) -> Plan:
    """Set the power mode. Return the `mode` in force, and a `next_mode` that awaits a reboot."""
    found = power.read()
    wanted = _choose(found, name)
    staged = power.staged(found.modes)
    if staged and wanted == found.current:
        summary = "keep the power mode {} at the next boot".format(wanted.name)
        yield Change(summary, lambda: _stage(node, wanted, wanted), by_hand=_by_hand(wanted))
    elif wanted not in (found.current, staged):
        yield _switching(node, found, wanted)
    current, staged = power.read().current, power.staged(found.modes)
    return {"mode": current and current.name, "next_mode": staged and staged.name}


def _choose(found: Power, name: str) -> PowerMode:
    if not found.modes:
        raise TaskError(
            "this Jetson has no table of power modes in /etc/nvpmodel.conf",
            hint="Install nvidia-l4t-nvpmodel, or leave power_mode unset for it.",
        )
    wanted = power.find(found.modes, name)
    if wanted is None:
        raise TaskError(
            "this board has no power mode '{}'".format(name),
            hint="Set power_mode to {}one of: {}.".format(
                "max or " if power.fastest(found.modes) else "",
                ", ".join(mode.name for mode in found.modes),
            ),
        )
    return wanted


def _switching(node: Node, found: Power, wanted: PowerMode) -> Change:
    summary = "set the power mode to {}".format(wanted.name)

    def apply() -> None:
        # Anything but yes declines the reboot, and then nvpmodel changes nothing.
        argv = ["nvpmodel", "-m", str(wanted.id)]
        done = node.run(argv, check=False, stdin=b"no\n", env=ENGLISH, timeout=_TIMEOUT_SECONDS)
        if found.current and _WANTS_REBOOT.search(done.stdout + done.stderr):
            _stage(node, found.current, wanted)
        elif done.rc != 0 or done.timed_out:
            raise failure(summary, done)
        else:
            apply_all(files.absent(node, power.STAGED))

    needs_reboot = found.current and found.current.gpu_mask != wanted.gpu_mask
    ending = ", from the next boot" if needs_reboot else ""
    return Change(summary + ending, apply, by_hand=_by_hand(wanted))


def _stage(node: Node, current: PowerMode, wanted: PowerMode) -> None:
    """Write the mode to nvpmodel's status file, from which its service sets it at boot."""
    # First, so that the status never passes for the mode in force.
    power.STAGED_FORMAT.write(power.STAGED, {"current": current.id, "next": wanted.id}, mode=0o644)
    field = "pmode:{:04}".format(wanted.id)
    status, replaced = re.subn(r"pmode:\d+", field, files.read(power.STATUS) or "")
    apply_all(files.directory(node, os.path.dirname(power.STATUS), mode=0o755))
    apply_all(files.content(node, power.STATUS, status if replaced else field, mode=0o644))


def _by_hand(mode: PowerMode) -> str:
    return shell_line(["nvpmodel", "-m", str(mode.id)])
