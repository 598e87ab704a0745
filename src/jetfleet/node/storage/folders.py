"""Moves a folder to the SSD, and bind-mounts it back at its own path.

The original is deleted only once the copy is on disk and mounted. The mount point beneath belongs
to root and is closed, so without the SSD nothing is written where the SSD would later hide it.
"""

import contextlib
import os
import shutil
import stat
from typing import Dict, Iterator, Optional

from jetfleet.node import files
from jetfleet.node.lib import protected
from jetfleet.node.model import Change, TaskError
from jetfleet.node.runtime import Node
from jetfleet.node.storage.device import OPTIONAL_AT_BOOT, group_of, has_files
from jetfleet.node.storage.in_use import any_container, user_of
from jetfleet.node.sync.confine import is_within
from jetfleet.node.system import mounts, services
from jetfleet.node.system.changes import apply_all
from jetfleet.node.values import format_size

DOCKER_FOLDERS = ("/var/lib/docker", "/var/lib/containerd")

_DOCKER_UNITS = ("containerd.service", "docker.socket", "docker.service")
_CLOSED = 0o111


class Folder:
    """`owner` and `mode` are for a folder that has to be made."""

    def __init__(self, path: str, disk: str, owner: str, mode: int) -> None:
        self.path = path
        self._disk = disk
        self._owner = owner
        self._mode = mode
        self._copy = store_of(disk) + path
        self._original = path + ".jetfleet-moved"

    @property
    def is_on_disk(self) -> bool:
        is_there = os.path.isdir(self.path) and mounts.mounted_at(self._disk) is not None
        return is_there and os.stat(self.path).st_dev == os.stat(self._disk).st_dev

    @property
    def is_elsewhere(self) -> bool:
        """Whether the user has given it another place, by a link, a mount or a network home."""
        above = [each for each in mounts.live_entries() if is_within(self.path, each.path)]
        is_shared = any(each.is_share for each in above)
        is_mounted = mounts.mounted_at(self.path) is not None and not self.is_on_disk
        return os.path.realpath(self.path) != self.path or is_mounted or is_shared

    @property
    def is_settled(self) -> bool:
        if self.is_elsewhere:
            return True
        lasts = not mounts.mounted_at(self.path) or mounts.fstab_entry(self.path) is not None
        return self.is_on_disk and lasts and not os.path.lexists(self._original)

    def moved(self, node: Node) -> Iterator[Change]:
        if self.is_settled:
            return
        source = None if self.is_on_disk else self._source()
        stops_docker = bool(source) and self.path in DOCKER_FOLDERS and services.systemd_runs()
        user = (any_container() if stops_docker else user_of(source)) if source else None
        if user:
            node.warn(
                "{} is not moved to the SSD while {} uses it; end that, and apply again".format(
                    self.path, user
                )
            )
            return

        def apply() -> None:
            with _docker_stopped(node) if stops_docker else contextlib.ExitStack():
                self._move(node, source)

        summary = "move {} to the SSD" if source else "keep {} on the SSD"
        yield Change(summary.format(self.path), apply)

    def _source(self) -> Optional[str]:
        """Return the folder whose files must still be copied, if there is one."""
        if os.path.isdir(self.path):
            protected.refuse_removal(self.path)
        elif os.path.lexists(self.path):
            raise TaskError("{} exists and is not a folder".format(self.path))
        inner = [
            each.path for each in mounts.live_entries() if each.path.startswith(self.path + "/")
        ]
        if inner and self.path not in DOCKER_FOLDERS:
            raise TaskError(
                "{} cannot move to the SSD, since {} is mounted in it".format(self.path, inner[0]),
                hint="In `storage_folders`, name the folders in it that should move.",
            )
        # A copy that has its name is complete, and the original is then only left to delete.
        earlier = next(filter(has_files, (self._copy, self._original)), None)
        if not has_files(self.path):
            return earlier if earlier == self._original else None
        if earlier:
            raise TaskError(
                "both {} and {} hold files, and one would hide the other".format(
                    self.path, earlier
                ),
                hint="Rename or delete one of them, or merge them by hand. Then apply again.",
            )
        return self.path

    def _move(self, node: Node, source: Optional[str]) -> None:
        if not self.is_on_disk:
            apply_all(files.directory(node, os.path.dirname(store_of(self._disk)), mode=0o755))
            # Closed, because the folders above the original may have kept other users out.
            apply_all(files.directory(node, store_of(self._disk), mode=0o700))
            if not os.path.isdir(os.path.dirname(self.path)):
                apply_all(files.directory(node, os.path.dirname(self.path), **self._ownership()))
            os.makedirs(os.path.dirname(self._copy), exist_ok=True)
            if source:
                self._copy_from(node, source)
            elif not os.path.isdir(self._copy):
                self._make_empty(node)
        # In a folder that has moved already, the copy is the folder itself, and needs no mount.
        if not self.is_on_disk:
            apply_all(files.directory(node, self.path, mode=_CLOSED, owner="root"))
            node.run(["mount", "--bind", self._copy, self.path], interruptible=False)
        options = "bind,{},x-systemd.requires-mounts-for={}".format(OPTIONAL_AT_BOOT, self._disk)
        if mounts.mounted_at(self.path):
            apply_all(mounts.in_fstab(node, mounts.Entry(self._copy, self.path, "none", options)))
        if os.path.lexists(self._original):
            os.sync()
            shutil.rmtree(self._original)

    def _ownership(self) -> Dict[str, str]:
        return {"owner": self._owner, "group": group_of(self._owner)}

    def _make_empty(self, node: Node) -> None:
        mode = stat.S_IMODE(os.stat(self.path).st_mode) if os.path.isdir(self.path) else _CLOSED
        mode = self._mode if mode == _CLOSED else mode
        apply_all(files.directory(node, self._copy, mode=mode, **self._ownership()))

    def _copy_from(self, node: Node, source: str) -> None:
        draft = self._copy + ".partial"
        shutil.rmtree(draft, ignore_errors=True)
        size = int(node.run(["du", "--summarize", "--block-size=1", source]).stdout.split()[0])
        free = shutil.disk_usage(self._disk).free
        if size > free:
            raise TaskError(
                "{} does not fit on the SSD: it holds {}, and {} is free".format(
                    self.path, format_size(size), format_size(free)
                )
            )
        node.progress("copying {} to the SSD".format(self.path))
        before = _stamps(source)
        try:
            node.run(["cp", "--archive", "--no-target-directory", "--", source, draft])
            os.sync()
            os.rename(source, self._original)
            # Nothing finds it by its path any more, so what has not changed by now stays so.
            if user_of(self._original) or _stamps(self._original) != before:
                os.rename(self._original, source)
                raise TaskError(
                    "{} changed while it was being copied, so it stays where it is".format(source),
                    hint="End what writes to it, and apply again.",
                )
        except BaseException:
            shutil.rmtree(draft, ignore_errors=True)
            raise
        os.sync()
        os.rename(draft, self._copy)
        os.sync()


def store_of(disk: str) -> str:
    return os.path.join(disk, "jetfleet", "folders")


def _stamps(folder: str) -> int:
    """Return a number that changes when anything in the folder does."""
    total = 0
    for parent, folders, names in os.walk(folder):
        for name in (*folders, *names):
            with contextlib.suppress(FileNotFoundError):
                status = os.lstat(os.path.join(parent, name))
                total += hash((name, status.st_ino, status.st_size, status.st_ctime_ns))
    return total


@contextlib.contextmanager
def _docker_stopped(node: Node) -> Iterator[None]:
    active = [
        unit
        for unit in _DOCKER_UNITS
        if node.run(["systemctl", "is-active", "--quiet", unit], check=False).rc == 0
    ]
    try:
        for unit in reversed(active):
            node.run(["systemctl", "stop", unit], interruptible=False)
        yield
    finally:
        for unit in active:
            node.run(["systemctl", "start", unit], interruptible=False)
