"""Waits for other users of apt and dpkg. Ubuntu 18.04's apt cannot wait by itself."""

import fcntl
import os
import struct
import time
from typing import Optional

from jetfleet.node.lib import sysfs
from jetfleet.node.model import TaskError
from jetfleet.node.runtime import Node

_LOCKS = (
    "/var/lib/dpkg/lock-frontend",
    "/var/lib/dpkg/lock",
    "/var/lib/apt/lists/lock",
    "/var/cache/apt/archives/lock",
)
# struct flock: type, whence, start, length, pid.
_FLOCK = struct.Struct("hhqqi4x")
POLL_SECONDS = 0.25


def wait_until_free(node: Node, deadline: float) -> None:
    """Wait for apt's and dpkg's locks until `deadline`, a value of `time.monotonic`."""
    announced = None
    for holder in iter(_holder, None):
        if time.monotonic() >= deadline:
            raise TaskError(
                "gave up waiting for {}".format(holder),
                hint="Ubuntu installs updates by itself after a boot. Let it finish and run "
                "again; do not kill it or delete the lock.",
            )
        if holder != announced:
            node.progress("waiting for {}".format(holder))
            announced = holder
        node.sleep(POLL_SECONDS)


def _holder() -> Optional[str]:
    question = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
    for path in _LOCKS:
        try:
            with open(path, "rb") as lock:
                kind, _, _, _, pid = _FLOCK.unpack(fcntl.fcntl(lock, fcntl.F_GETLK, question))
        except OSError:
            continue
        if kind != fcntl.F_UNLCK:
            name = sysfs.text("/proc/{}/comm".format(pid))
            program = "{} (process {})".format(name, pid) if name else "another program"
            return "{}, which holds {}".format(program, path)
    return None
