"""The node tasks of the storage role."""

import os
import shutil
from typing import Dict, Iterator, List, Optional

from jetfleet.node import files
from jetfleet.node.model import Change, Result, TaskError, task
from jetfleet.node.runtime import Node
from jetfleet.node.storage import device as ssd
from jetfleet.node.storage.folders import DOCKER_FOLDERS, Folder
from jetfleet.node.sync.confine import is_within
from jetfleet.node.system import mounts, services
from jetfleet.node.system.changes import system_file
from jetfleet.node.system.systemd import Systemd

# Environments, the working folders of jobs, their logs, and builds.
_HOME_FOLDERS = {
    "~/.venvs": 0o755,
    "~/jetfleet-work": 0o755,
    "~/.local/state/jetfleet/jobs": 0o700,
    "~/.cache/jetfleet": 0o755,
}
_DROP_IN = """\
# Written by jetfleet (format 1): without the SSD, images would be stored where it hides them later.
[Unit]
RequiresMountsFor={}
"""


@task
def read_storage(
    node: Node, *, device: Optional[str], path: str, user: str, folders: List[str]
) -> Result:
    """Return why the SSD is not usable, as `problem`, or what is still `pending`. Needs no root.

    `is_listed` says that fstab has it.
    """
    path = os.path.realpath(path)
    found: Result = {"problem": "", "hint": "", "is_listed": bool(mounts.fstab_entry(path))}
    found.update(free=0, size=0, pending=[], elsewhere=[])
    try:
        if not ssd.is_mounted(device, path):
            raise ssd.missing(device, path)
        ssd.require_linux_file_system(path)
        if os.statvfs(path).f_flag & os.ST_RDONLY:
            hint = "A failing disk is remounted so. Look for I/O errors in `sudo dmesg`."
            raise TaskError("the SSD at {} is read-only".format(path), hint=hint)
    except TaskError as error:
        return {**found, "problem": error.message, "hint": error.hint}
    chosen = _folders(path, user, folders)
    pending = [] if found["is_listed"] else ["{} is not in /etc/fstab".format(path)]
    pending += ["{} is not on the SSD".format(each.path) for each in chosen if not each.is_settled]
    pending += [
        "{} is missing".format(name)
        for name, text in _drop_ins(chosen).items()
        if files.read(name) != text
    ]
    elsewhere = [each.path for each in chosen if each.is_elsewhere and not each.is_on_disk]
    usage = shutil.disk_usage(path)
    room = {"free": usage.free, "size": usage.total}
    return {**found, **room, "pending": pending, "elsewhere": elsewhere}


@task
def set_up_storage(
    node: Node, *, device: Optional[str], path: str, user: str, folders: List[str]
) -> Iterator[Change]:
    path = os.path.realpath(path)
    yield from ssd.mounted(node, device, path, user)
    chosen = _folders(path, user, folders)
    for number, folder in enumerate(chosen):
        # A mount in a folder that has to wait would keep that from ever moving.
        if all(each.is_settled for each in chosen[:number] if is_within(folder.path, each.path)):
            yield from folder.moved(node)
    for name, text in _drop_ins(chosen).items():
        yield from files.directory(node, os.path.dirname(name))
        yield from system_file(node, name, text)
    if services.systemd_runs():
        yield Systemd(node).daemon_reload()


def _folders(disk: str, user: str, further: List[str]) -> List[Folder]:
    """Return the folders to keep on the SSD, each before those that lie in it."""
    home = os.path.realpath(os.path.expanduser("~" + user))
    found = {path: Folder(path, disk, "root", 0o711) for path in DOCKER_FOLDERS}
    for name in (*_HOME_FOLDERS, *further):
        path = os.path.normpath(home + name[1:] if name.startswith("~") else name)
        found.setdefault(path, Folder(path, disk, user, _HOME_FOLDERS.get(name, 0o755)))
    return [found[path] for path in sorted(found)]


def drop_in_of(folder: str) -> str:
    """Return the file that makes the service behind one of Docker's folders wait for the SSD."""
    return "/etc/systemd/system/{}.service.d/jetfleet-storage.conf".format(os.path.basename(folder))


def _drop_ins(folders: List[Folder]) -> Dict[str, str]:
    return {
        drop_in_of(each.path): _DROP_IN.format(each.path)
        for each in folders
        if each.path in DOCKER_FOLDERS
    }
