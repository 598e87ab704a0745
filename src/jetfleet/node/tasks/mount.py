"""The `mount` task."""

import enum
import os
import re
from pathlib import Path
from typing import Iterator, List, Optional

from jetfleet.node import files
from jetfleet.node.lib import editing
from jetfleet.node.model import Change, Plan, TaskError, task
from jetfleet.node.runtime import Node, shell_line
from jetfleet.node.system import mounts
from jetfleet.node.system.changes import masked, running, system_file
from jetfleet.node.system.mounts import Entry
from jetfleet.node.values import PatternValue

_FSTAB = Path("/etc/fstab")


class State(str, enum.Enum):
    MOUNTED = "mounted"
    PRESENT = "present"
    EPHEMERAL = "ephemeral"
    REMOUNTED = "remounted"
    UNMOUNTED = "unmounted"
    ABSENT = "absent"
    ABSENT_FROM_FSTAB = "absent_from_fstab"


class Options(PatternValue):
    """Mount options, joined by commas."""

    pattern = ".*"
    error = "mount options are one line, joined by commas"


@task(aliases={"name": "path"})
def mount(
    node: Node,
    *,
    path: Path,
    state: State,
    src: Optional[str] = None,
    fstype: Optional[str] = None,
    opts: Optional[Options] = None,
    dump: int = 0,
    passno: int = 0,
    boot: bool = True,
    fstab: Path = _FSTAB,
    backup: bool = False,
) -> Plan:
    """Mount or unmount a file system, and add it to fstab or remove it, as `state` says.

    It is mounted before fstab is written, so an entry that fails never reaches the next boot.
    """
    folder = str(path)
    options = str(opts or "") or "defaults"
    options += "" if boot or "noauto" in options.split(",") else ",noauto"
    wanted = Entry(src or "", folder, fstype or "", options, str(dump), str(passno))
    before = files.read(fstab) or ""
    recorded = next((each for each in mounts.entries(before) if each.is_for(folder, src)), None)
    if state in (State.MOUNTED, State.PRESENT, State.EPHEMERAL):
        _check(wanted, state)

    after = before
    steps: Iterator[Change] = iter(())
    if state in (State.MOUNTED, State.EPHEMERAL):
        steps = mounts.mounted(node, wanted, recorded if state is State.MOUNTED else None)
    elif state is State.REMOUNTED:
        steps = _remount(node, folder, wanted if opts else None)
    elif state in (State.UNMOUNTED, State.ABSENT):
        steps = mounts.unmounted(node, folder)
    yield from (masked(change, _without_password) for change in steps)
    if state in (State.MOUNTED, State.PRESENT):
        after = mounts.with_entry(before, wanted)
    elif state in (State.ABSENT, State.ABSENT_FROM_FSTAB):
        after = mounts.without_entry(before, folder, src)

    saved: List[str] = []
    for change in system_file(node, fstab, after) if after != before else ():
        if backup and before:
            change.apply = editing.with_backup(fstab, change.apply, saved.append)
        yield masked(change, _without_password)
    if state is State.ABSENT and recorded and _is_empty_folder(folder):
        by_hand = shell_line(["rmdir", "--", folder])
        yield Change("remove the folder " + folder, lambda: os.rmdir(folder), by_hand=by_hand)
    given = {key: value for key, value in (("src", src), ("fstype", fstype)) if value}
    return {
        **given,
        "name": folder,
        "opts": _without_password(options),
        "dump": wanted.dump,
        "passno": wanted.passno,
        "boot": "yes" if boot else "no",
        "fstab": fstab,
        "backup_file": "".join(saved),
    }


def _check(wanted: Entry, state: State) -> None:
    if not (wanted.source and wanted.fstype):
        raise TaskError("`state: {}` needs `src` and `fstype`".format(state.value))
    if wanted.fstype == "swap" and state is not State.PRESENT:
        raise TaskError(
            "swap cannot be mounted", hint="Use `state: present`, or the `swap` task for a file."
        )
    if wanted.fstype != "swap" and not wanted.path.startswith("/"):
        raise TaskError("`path` must start with /, and {} does not".format(wanted.path))


def _remount(node: Node, folder: str, entry: Optional[Entry]) -> Iterator[Change]:
    if mounts.mounted_at(folder):
        change = mounts.remounting(node, folder, entry)
    else:
        change = running(node, "mount " + folder, ["mount", "--", folder], interruptible=True)
    change.once = True
    yield change


def _is_empty_folder(path: str) -> bool:
    is_folder = path.startswith("/") and os.path.isdir(path) and not os.path.islink(path)
    return is_folder and not os.listdir(path)


def _without_password(text: str) -> str:
    """Hide a password in mount options, where CIFS takes one."""
    return re.sub(r"\b(pass(?:word)?2?=)[^,\s]+", r"\1****", text)
