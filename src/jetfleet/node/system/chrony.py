"""Has chrony follow or serve a time source, and keeps the time across reboots without a battery."""

import os
import re
import time
from typing import Iterator, List, Optional

from jetfleet.node import files
from jetfleet.node.model import Change, Result, task
from jetfleet.node.runtime import Node, shell_line
from jetfleet.node.system import services
from jetfleet.node.system.changes import apply_all, system_file
from jetfleet.node.system.services import ServiceName, State
from jetfleet.node.system.systemd import Systemd
from jetfleet.node.tasks.service import service

_CONF = "/etc/chrony/chrony.conf"
_BLOCK = "jetfleet time"
_CHRONY = ServiceName("chrony")
_SILENT_SECONDS = 900

_UNIT = "jetfleet-last-time.service"
_SCRIPT_PATH = "/usr/local/sbin/jetfleet-last-time"
_UNIT_TEXT = """\
# Written by jetfleet (format 1).
[Unit]
Description=Resume the clock where it was before the last shutdown or power cut
Before=chrony.service

[Service]
StateDirectory=jetfleet
ExecStartPre=-{0} restore
ExecStart={0} keep
ExecStop={0} save

[Install]
WantedBy=multi-user.target
""".format(_SCRIPT_PATH)
_SCRIPT = """\
#!/bin/sh
# Written by jetfleet (format 1). The time of this file is the last that the board has known.
stamp=/var/lib/jetfleet/last-time
restore() {
    [ -e $stamp ] || return 0
    last=$(date -r $stamp +%s)
    [ "$(date +%s)" -ge "$last" ] || date -s "@$last"
}
save() {
    # An Orin's clock driver can set the time back to 1970 late in the boot.
    if [ "$(date +%Y)" -ge 2025 ]; then touch $stamp; else restore; fi
}
case $1 in
restore) restore ;;
save) save ;;
keep) while save; sleep 30; do :; done ;;
esac
"""


@task
def read_time(node: Node, *, wait_seconds: int = 0) -> Result:
    """Return the configured `source` and its `address`, and how far chrony is in following it.

    `offset` is None unless it follows that address. With `wait_seconds`, wait for it to.
    `resumes` says whether the clock goes on after a reboot, and is None without systemd.
    """
    text = (files.read(_CONF) or "").partition("# BEGIN " + _BLOCK)[2]
    named = re.search(r"^# time_source: (\S+)\n(?:server (\S+))?", text, re.MULTILINE)
    source, address = named.groups("") if named else ("", "")
    tracking = _chronyc(node, "tracking")
    for _ in range(wait_seconds if address and tracking else 0):
        if _offset(node, address, tracking) is not None:
            break
        node.sleep(1)
        tracking = _chronyc(node, "tracking")
    enabled = os.path.exists("/etc/systemd/system/multi-user.target.wants/" + _UNIT)
    return {
        "source": source,
        "address": address,
        "runs": bool(tracking),
        "offset": _offset(node, address, tracking) if address else None,
        "resumes": enabled if services.systemd_runs() else None,
    }


@task
def look_up(node: Node, *, name: str) -> Result:
    return {"addresses": _addresses(node, name)}


@task
def keep_time(
    node: Node,
    *,
    source: str,
    follow: Optional[str] = None,
    serve: Optional[str] = None,
    restart: bool = False,
) -> Iterator[Change]:
    """Make chrony `follow` an address, or `serve` a subnet. After a `restart` it asks at once."""
    lines = ["# time_source: " + source]
    if follow:
        lines.append("server {} iburst prefer trust minpoll 4 maxpoll 6".format(follow))
    else:
        lines += ["local stratum 10", "allow {}".format(serve)]
    # By default chrony steps the clock only just after its start, and would take years to slew.
    lines.append("makestep 1 -1")
    purpose = "follow {}".format(follow) if follow else "serve the time to {}".format(serve)
    yield from _configured(node, "\n".join(lines), "have chrony " + purpose, restart)
    if services.systemd_runs():
        yield from system_file(node, _SCRIPT_PATH, _SCRIPT, mode=0o755)
        yield from Systemd(node).installed(_UNIT, _UNIT_TEXT)
    else:
        node.warn("the node runs no systemd, so its clock will not resume after a reboot")


def forget_time(node: Node) -> Iterator[Change]:
    """Yield the changes that undo `keep_time`. chrony stays, with its own sources."""
    before = files.read(_CONF) or ""
    after = files.with_block(before, "", name=_BLOCK, path=_CONF)
    if after != before:
        yield from system_file(node, _CONF, after)
        if _chronyc(node, "tracking"):
            yield from service(node, name=_CHRONY, state=State.RESTARTED)
    yield from Systemd(node).removed(_UNIT)
    for path in (_SCRIPT_PATH, "/var/lib/jetfleet/last-time"):
        yield from files.absent(node, path)


def _configured(node: Node, block: str, summary: str, restart: bool) -> Iterator[Change]:
    before = files.read(_CONF)
    after = files.with_block(before or "", block, name=_BLOCK, path=_CONF)

    def restart_chrony() -> None:
        apply_all(service(node, name=_CHRONY, state=State.RESTARTED))

    for change in system_file(node, _CONF, after):

        def apply(change: Change = change) -> None:
            change.apply()
            restart_chrony()

        # Where chrony is still to be installed, its own file will be there by then.
        write = change.by_hand if before else change.by_hand.replace("| tee ", "| tee -a ")
        by_hand = "{} && {}".format(write, shell_line(["systemctl", "restart", "chrony"]))
        yield Change(summary, apply, diff=change.diff, by_hand=by_hand)
    if before is not None:
        yield from service(node, name=_CHRONY, state=State.STARTED, enabled=True)
    if restart and before == after:
        yield Change("restart chrony", restart_chrony, once=True, quiet=True)


def _chronyc(node: Node, *words: str) -> List[str]:
    """Return the fields of chronyd's answer, or none if it is not installed or does not run."""
    if not node.which("chronyc"):
        return []
    ended = node.run(["chronyc", "-n", "-c", *words], check=False, timeout=20)
    return ended.stdout.strip().split(",") if ended.rc == 0 else []


def _offset(node: Node, address: str, tracking: List[str]) -> Optional[float]:
    """Return how far the clock is from the time at `address`, if that is chrony's reference."""
    if len(tracking) < 5 or tracking[-1] == "Not synchronised":
        return None
    # chrony goes on naming a source that no longer answers.
    if time.time() - float(tracking[3]) > _SILENT_SECONDS:
        return None
    is_followed = tracking[1] == address or tracking[1] in _addresses(node, address)
    return float(tracking[4]) if is_followed else None


def _addresses(node: Node, name: str) -> List[str]:
    found = node.run(["getent", "ahosts", name], check=False, timeout=15).stdout
    return re.findall(r"^\S+", found, re.MULTILINE)
