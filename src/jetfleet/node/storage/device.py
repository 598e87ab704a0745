"""Formats a blank disk, and mounts it by its UUID."""

import glob
import grp
import os
import pwd
import re
from typing import Dict, Iterator, Optional

from jetfleet.node import files
from jetfleet.node.model import Change, TaskError
from jetfleet.node.runtime import Node
from jetfleet.node.system import mounts
from jetfleet.node.system.changes import ENGLISH, apply_all
from jetfleet.node.system.mounts import device_number
from jetfleet.node.values import format_size

LABEL = "jetfleet"

# A device is read at both ends, and at this many places between.
_END, _SAMPLE, _SAMPLES = 16 << 20, 64 << 10, 4096
# Names the device while mkfs runs, since after a power cut that leaves it neither blank nor ours.
_FORMATTING = "/var/lib/jetfleet/formatting"
_BY_ID = "/dev/disk/by-id"
# With nofail alone, logins and services would start before the mount.
OPTIONAL_AT_BOOT = "nofail,x-systemd.before=local-fs.target"
# systemd waits 90 s for a missing disk. With less, a slow boot can miss one that is there.
OPTIONS = "defaults,noatime," + OPTIONAL_AT_BOOT
# On others, a copy loses its owners and modes, or is shared with other nodes.
_LINUX_FILE_SYSTEMS = ("ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs", "zfs")


def is_mounted(device: Optional[str], path: str) -> bool:
    """Return whether the SSD is mounted at `path`. Raise if something else is."""
    live = mounts.mounted_at(path)
    if live is None or device is None:
        return live is not None
    if device_number(device) not in (device_number(live.source) or -1, os.stat(path).st_dev):
        raise TaskError(
            "{} holds {}, and not {}".format(path, live.source, device),
            hint="To use that disk, leave `storage_device` unset and set `storage_path`. If the "
            "names change from boot to boot, take one from /dev/disk/by-id.",
        )
    return True


def require_linux_file_system(path: str) -> None:
    # This also mounts a disk that fstab mounts on demand.
    os.statvfs(path)
    live = mounts.mounted_at(path)
    if live and live.fstype not in _LINUX_FILE_SYSTEMS:
        raise TaskError(
            "{} is a {} file system, which cannot hold a node's own folders".format(
                path, live.fstype
            ),
            hint="Use a local disk with ext4, XFS or Btrfs. NTFS and exFAT lose owners and modes.",
        )


def missing(device: Optional[str], path: str) -> TaskError:
    if device and not device_number(device):
        return TaskError(
            "the SSD {} is missing".format(device),
            hint="Check that it is seated, and its name in `lsblk`. The folders that were moved to "
            "it stay closed until it is back, or until a blank one takes its place.",
        )
    return TaskError(
        "the SSD is not mounted at {}".format(path),
        hint="`jetfleet apply --tags storage` mounts it."
        if device
        else "Mount it there through /etc/fstab, or set `storage_device`.",
    )


def mounted(node: Node, device: Optional[str], path: str, owner: str) -> Iterator[Change]:
    """Yield the changes that mount the device at `path`, now and at each boot."""
    is_there = is_mounted(device, path)
    if is_there:
        require_linux_file_system(path)
    if is_there and mounts.fstab_entry(path):
        return
    if device is None and is_there:
        raise TaskError(
            "{} is not in /etc/fstab, so it would be gone after a reboot".format(path),
            hint="Add it there, or set `storage_device`.",
        )
    if device is None or not device_number(device):
        raise missing(device, path)
    found = _probe(node, device)
    if not is_there:
        if has_files(path):
            raise TaskError(
                "{} holds files, which mounting the SSD there would hide".format(path),
                hint="Move them, or choose another `storage_path`.",
            )
        if (found.get("TYPE"), found.get("LABEL")) != ("ext4", LABEL):
            _require_blank(node, device, found)
            yield _formatting(node, device)
            found = _probe(node, device)
        yield from files.directory(node, path)
        yield Change(
            "mount {} on {}".format(device, path),
            lambda: node.run(["mount", "-t", "ext4", "-o", "noatime", "--", device, path]),
        )
    source, listed = "UUID=" + found.get("UUID", "(the new one)"), mounts.fstab_entry(path)
    if found.get("LABEL") == LABEL and not (listed and listed.source == source):
        # The user may add files, and only root can move the swap file or Docker's folders.
        yield from files.directory(node, path, mode=0o1775, owner="root", group=group_of(owner))
    entry = mounts.Entry(source, path, found.get("TYPE", "ext4"), OPTIONS, "0", "2")
    yield from mounts.in_fstab(node, entry)
    yield from files.absent(node, _FORMATTING)


def group_of(user: str) -> str:
    return grp.getgrgid(pwd.getpwnam(user).pw_gid).gr_name


def _probe(node: Node, device: str) -> Dict[str, str]:
    """Return what blkid reads on the device itself, past its cache."""
    ended = node.run(["blkid", "-p", "-o", "export", device], check=False, env=ENGLISH)
    # 2 means that it found nothing.
    if ended.rc not in (0, 2) or ended.stderr.strip():
        raise TaskError("cannot tell what is on {}".format(device), evidence=ended.last_lines)
    return dict(re.findall(r"^(\w+)=(.*)", ended.stdout, re.MULTILINE))


def _require_blank(node: Node, device: str, found: Dict[str, str]) -> None:
    if "TYPE" in found:
        label = " labelled " + found["LABEL"] if "LABEL" in found else ""
        content = "{} data{}".format(found["TYPE"], label)
    elif "PTTYPE" in found:
        content = "a {} partition table".format(found["PTTYPE"])
    elif files.read(_FORMATTING) == _identity(device) or _is_erased(device):
        return
    else:
        content = "data of an unknown kind"
    columns = "NAME,SIZE,FSTYPE,LABEL,MOUNTPOINT"
    listing = node.run(["lsblk", "--ascii", "--output", columns, device], check=False).stdout
    hint = (
        "To use a Linux file system as it is, mount it through /etc/fstab, set `storage_path` to "
        "that folder, and leave `storage_device` unset. To destroy all that is on it, run `sudo "
        "mkfs.ext4 -m 0 -L {} {}` on the node, and apply again.".format(LABEL, device)
    )
    if re.search(r" / *$", listing, re.MULTILINE):
        content = "the running system"
        hint = "Everything is on it already. Unset `storage_device` for this node."
    raise TaskError(
        "{} is not blank, so it is left alone: it holds {}".format(device, content),
        evidence=listing,
        hint=hint,
    )


def _is_erased(device: str) -> bool:
    size = _size(device)
    step = max(_SAMPLE, size // _SAMPLES // _SAMPLE * _SAMPLE)
    pieces = [(0, _END), (max(0, size - _END), _END)]
    pieces += [(start, _SAMPLE) for start in range(_END, size - _END, step)]
    with open(device, "rb") as file:
        found = (os.pread(file.fileno(), length, start) for start, length in pieces)
        # Erased flash reads as all zeros or all ones.
        return all(len(data) in (data.count(0), data.count(255)) for data in found)


def _size(device: str) -> int:
    with open(device, "rb") as file:
        return file.seek(0, os.SEEK_END)


def _identity(device: str) -> str:
    """Return its path, its size, and the names with its serial number, which a twin lacks."""
    path = os.path.realpath(device)
    names = sorted(each for each in glob.glob(_BY_ID + "/*") if os.path.realpath(each) == path)
    return " ".join([path, str(_size(device)), *names]) + "\n"


def _formatting(node: Node, device: str) -> Change:
    def apply() -> None:
        apply_all(files.directory(node, os.path.dirname(_FORMATTING)))
        apply_all(files.content(node, _FORMATTING, _identity(device)))
        os.sync()
        # mkfs refuses a device that is in use. Root needs no reserve on a disk for data.
        options = ["-q", "-m", "0", "-L", LABEL]
        try:
            node.run(["mkfs.ext4", *options, device], interruptible=False)
        finally:
            os.unlink(_FORMATTING)

    return Change("format {} ({}, blank) as ext4".format(device, format_size(_size(device))), apply)


def has_files(folder: str) -> bool:
    return os.path.lexists(folder) and (not os.path.isdir(folder) or bool(os.listdir(folder)))
