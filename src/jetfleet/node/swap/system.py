"""What the kernel says about memory, active swap and the disk under a path."""

import os
from typing import Dict, NamedTuple

from jetfleet.node import files
from jetfleet.node.model import MissingError, TaskError
from jetfleet.node.swap import fstab
from jetfleet.node.sync.confine import is_within
from jetfleet.node.values import format_size

PAGE = os.sysconf("SC_PAGE_SIZE")

# What must stay available once a file's pages are back in RAM.
_RAM_MARGIN = 256 << 20

_UNFIT_FILE_SYSTEMS = (
    (("tmpfs", "ramfs", "devtmpfs"), "it lives in RAM"),
    (("nfs", "nfs4", "cifs", "smb3", "9p", "virtiofs"), "it is on the network"),
    (("vfat", "exfat", "ntfs", "ntfs3"), "it cannot keep a file private to root"),
    (
        ("overlay", "zfs", "ecryptfs", "fuse", "fuseblk", "proc", "sysfs"),
        "the kernel cannot write straight to its blocks",
    ),
)
_OTHER_DISK = "Set `swap_path` to a file on an ext4 disk, or `swap_size: keep` to leave swap alone."


class Area(NamedTuple):
    size: int
    used: int


def active() -> Dict[str, Area]:
    """Return active swap by path. A size includes the header page, so that 8G reads as 8G."""
    return {
        fields[0]: Area((int(fields[-3]) << 10) + PAGE, int(fields[-2]) << 10)
        for fields in fstab.rows(files.read("/proc/swaps") or "")
        if fields[0].startswith("/")
    }


def totals() -> Dict[str, int]:
    """Return the total swap on disk and in zram, which is counted apart because it takes RAM."""
    areas = active()
    zram = [path for path in areas if path.startswith("/dev/zram")]
    # The list is the kernel's, so in a container it also names files that are not ours.
    on_disk = [path for path in areas if path not in zram and os.path.exists(path)]
    return {
        "disk_bytes": sum(areas[path].size for path in on_disk),
        "zram_bytes": sum(areas[path].size for path in zram),
    }


def memory(name: str) -> int:
    """Return a value of /proc/meminfo, in bytes."""
    values = {fields[0]: fields[1] for fields in fstab.rows(files.read("/proc/meminfo") or "")}
    return int(values[name + ":"]) << 10


def require_room_in_ram(path: str) -> None:
    """Raise unless the used swap fits in RAM, since swapoff could get processes killed."""
    used = active().get(path, Area(0, 0)).used
    available = memory("MemAvailable")
    if used and used + _RAM_MARGIN > available:
        raise TaskError(
            "{} cannot be turned off: it holds {}, and only {} of RAM is available".format(
                path, format_size(used), format_size(available)
            ),
            hint="Stop the programs that use the memory, or restart the node, and run again.",
        )


def free_space(folder: str) -> int:
    status = os.statvfs(folder)
    return status.f_bavail * status.f_frsize


def require_swappable(folder: str) -> str:
    """Return the type of the folder's file system. Raise if it cannot hold a swap file."""
    mounted = {row[1]: row[2] for row in fstab.rows(files.read("/proc/self/mounts") or "")}
    point = max((each for each in mounted if is_within(folder, each)), key=len, default="/")
    for row in fstab.rows(fstab.read()):
        listed = os.path.realpath(row[1]) if row[1:] and row[1].startswith("/") else "/"
        if is_within(folder, listed) and len(listed) > len(point):
            raise MissingError(
                "{} is in {} but is not mounted, so the swap file would land on another "
                "disk".format(listed, fstab.PATH),
                hint="Mount it: `sudo mount {}`.".format(listed),
            )
    if not os.path.isdir(folder):
        raise MissingError(
            "the swap file's folder {} does not exist".format(folder),
            hint="Mount its disk or make the folder, or change `swap_path`.",
        )
    kind = mounted.get(point, "unknown")
    reasons = [reason for kinds, reason in _UNFIT_FILE_SYSTEMS if kind.split(".")[0] in kinds]
    if os.statvfs(folder).f_flag & os.ST_RDONLY:
        reasons.append("it is read-only")
    if reasons:
        raise TaskError(
            "{} is on {}, which cannot hold swap: {}".format(folder, kind, reasons[0]),
            hint=_OTHER_DISK,
        )
    return kind
