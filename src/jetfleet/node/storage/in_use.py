"""Finds what uses a folder, also inside containers, where it may have another path."""

import contextlib
import glob
import os
from typing import Iterator, List, NamedTuple, Optional, Tuple

from jetfleet.node import files
from jetfleet.node.swap import fstab
from jetfleet.node.sync.confine import is_within


class _Mount(NamedTuple):
    """`root` is the folder of the device's file system that is shown at `path`."""

    device: str
    root: str
    path: str


def any_container() -> Optional[str]:
    is_running = any(name.startswith("containerd-shim") for _, name in _processes())
    return "a container" if is_running else None


def user_of(folder: str) -> Optional[str]:
    """Name a mount or a process that uses something in the folder."""
    own = _mounts("/proc/self")
    above = [each for each in own if is_within(folder, each.path)]
    # In a chroot, the mount that holds the root folder is not listed.
    holder = max(reversed(above), key=lambda each: len(each.path), default=_Mount("", "/", "/"))
    on_device = _rebased(folder, holder.path, holder.root)

    def shows_it(mount: _Mount) -> bool:
        return mount.device == holder.device and is_within(mount.root, on_device)

    for mount in own:
        if is_within(mount.path, folder) or shows_it(mount):
            return "the mount " + mount.path
    for process, name in _processes():
        seen = _mounts(process)
        names = [folder] + [
            _rebased(on_device, each.root, each.path)
            for each in seen
            if each.device == holder.device and is_within(on_device, each.root)
        ]
        is_open = any(is_within(path, each) for path in _open_paths(process) for each in names)
        if is_open or any(map(shows_it, seen)):
            return "{} (process {})".format(name, os.path.basename(process))
    return None


def _rebased(path: str, old: str, new: str) -> str:
    return os.path.normpath(os.path.join(new, os.path.relpath(path, old)))


def _mounts(process: str) -> List[_Mount]:
    return [_Mount(*row[2:5]) for row in fstab.rows(files.read_or_empty(process + "/mountinfo"))]


def _processes() -> Iterator[Tuple[str, str]]:
    """Yield each process's folder in /proc, and its name."""
    for folder in glob.glob("/proc/[0-9]*"):
        yield folder, files.read_or_empty(folder + "/comm").strip()


def _open_paths(process: str) -> List[str]:
    paths = []
    for link in (process + "/cwd", process + "/exe", *glob.glob(process + "/fd/*")):
        with contextlib.suppress(OSError):
            paths.append(os.readlink(link))
    maps = files.read_or_empty(process + "/maps").splitlines()
    return paths + [line.split(None, 5)[-1] for line in maps]
