"""The settings of the storage role, and what a node reports of its SSD."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from jetfleet.engine.host import Host
from jetfleet.engine.replies import having
from jetfleet.node.model import Result
from jetfleet.node.values import PatternValue, TextValue
from jetfleet.project.settings import setting

_DEFAULT_PATH = "/mnt/ssd"

_parse = having(
    problem=str,
    hint=str,
    pending=list[str],
    is_listed=bool,
    free=int,
    size=int,
    elsewhere=list[str],
)


class DevicePath(PatternValue):
    """A disk or a partition, such as `/dev/nvme0n1`."""

    pattern = r"/dev(/[\w:+@=,-][\w:+@=,.-]*)+"
    error = "{!r} is not the path of a device, such as /dev/nvme0n1"
    is_ascii = False


class MountPoint(PatternValue):
    """An absolute path of letters, digits, dots, dashes and underscores."""

    pattern = r"(/\w[\w.-]*)+/?"
    error = "{!r} is not a plain absolute path, such as /mnt/ssd"


class NodeFolder(TextValue):
    """A folder that starts with `/` or `~/`."""

    def __init__(self, value: Any) -> None:
        super().__init__(value)
        is_whole = posixpath.normpath(self.text).strip("/") in ("", "~")
        is_plain = self.text.isprintable() and ".." not in self.text.split("/")
        if is_whole or not is_plain or not self.text.startswith(("/", "~/")):
            raise ValueError(f"{self.text!r} is not a folder such as /data or ~/datasets")


@dataclass(frozen=True)
class StorageLocation:
    device: DevicePath | None = setting("storage_device")
    path: MountPoint | None = setting("storage_path")

    @property
    def mount_point(self) -> str | None:
        """Where the SSD is, or None if the node is to use none."""
        return str(self.path or _DEFAULT_PATH).rstrip("/") if self.device or self.path else None


@dataclass(frozen=True)
class StorageSettings(StorageLocation):
    folders: Sequence[NodeFolder] = setting("storage_folders")

    def arguments(self, host: Host) -> dict[str, Any]:
        """Return the arguments of the node's storage tasks."""
        device, folders = self.device and str(self.device), list(map(str, self.folders))
        user = host.connect().link.user
        return {"device": device, "path": self.mount_point, "user": user, "folders": folders}


def read_ssd(host: Host, settings: StorageSettings) -> Result:
    """Return what `read_storage` finds."""
    from jetfleet.node.storage.tasks import read_storage

    return host.as_login.ask(read_storage, _parse, **settings.arguments(host))
