"""The Linux system calls that Python 3.10 does not wrap."""

from __future__ import annotations

import ctypes
import os
from pathlib import Path

NEW_MOUNTS = 0x00020000
NEW_HOSTNAME = 0x04000000
NEW_IPC = 0x08000000
NEW_USERS = 0x10000000
NEW_PIDS = 0x20000000
NEW_NETWORK = 0x40000000

READ_ONLY = 0x1
_REMOUNT = 0x20
_BIND = 0x1000
_RECURSIVE = 0x4000
_PRIVATE = 0x40000
_DETACH = 0x2
_NOSUID_NODEV_NOEXEC = 0x2 | 0x4 | 0x8

_PR_CAPBSET_DROP = 24
_PR_SET_CHILD_SUBREAPER = 36

# The kernel is shared, so a node's root must not reach its modules, devices or clock.
MACHINE_WIDE_CAPABILITIES = {"sys_module": 16, "sys_rawio": 17, "sys_time": 25}

_libc = ctypes.CDLL(None, use_errno=True)


def _call(function: str, *arguments: str | Path | int | None) -> None:
    converted = [
        os.fsencode(value) if isinstance(value, str | Path) else ctypes.c_ulong(value or 0)
        for value in arguments
    ]
    if getattr(_libc, function)(*converted) != 0:
        number = ctypes.get_errno()
        paths = ", ".join(str(value) for value in arguments if isinstance(value, str | Path))
        raise OSError(number, f"{function}({paths}): {os.strerror(number)}")


def unshare(namespaces: int) -> None:
    _call("unshare", namespaces)


def enter_user_namespace(uid: int) -> None:
    """Enter a new user namespace in which the present user and group have the number `uid`."""
    outer_uid, outer_gid = os.geteuid(), os.getegid()
    unshare(NEW_USERS)
    Path("/proc/self/setgroups").write_bytes(b"deny")
    Path("/proc/self/uid_map").write_bytes(f"{uid} {outer_uid} 1".encode())
    Path("/proc/self/gid_map").write_bytes(f"{uid} {outer_gid} 1".encode())


def make_mounts_private() -> None:
    _call("mount", None, "/", None, _RECURSIVE | _PRIVATE, None)


def mount(kind: str, target: Path, options: str = "", flags: int = 0) -> None:
    target.mkdir(parents=True, exist_ok=True)
    _call("mount", kind, target, kind, flags, options)


def bind(source: Path, target: Path, *, writable: bool) -> None:
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            target.mkdir()
        else:
            target.touch()
    _call("mount", source, target, None, _BIND | _RECURSIVE, None)
    if not writable:
        # In a user namespace a remount is refused unless it repeats these flags.
        locked = os.statvfs(target).f_flag & _NOSUID_NODEV_NOEXEC
        _call("mount", None, target, None, _REMOUNT | _BIND | READ_ONLY | locked, None)


def enter_root(root: Path) -> None:
    """Make `root` the root and let go of every other mount of this machine."""
    os.chdir(root)
    _call("pivot_root", ".", ".")
    _call("umount2", ".", _DETACH)
    os.chdir("/")


def drop_machine_wide_capabilities() -> None:
    for capability in MACHINE_WIDE_CAPABILITIES.values():
        _call("prctl", _PR_CAPBSET_DROP, capability, 0, 0, 0)


def adopt_orphans() -> None:
    _call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def swapoff(path: Path) -> None:
    _call("swapoff", path)
