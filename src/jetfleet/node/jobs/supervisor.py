"""The process that stays with a job: it starts the command and writes down how that ended.

Its request comes on stdin, so that the command's environment is neither on a command line nor on
disk. It closes stdout once the job can be read.
"""

import contextlib
import errno
import json
import os
import signal
import subprocess
import sys
import time
from typing import Any, Callable, ContextManager, Dict

from jetfleet.node.jobs import processes, record
from jetfleet.node.lib.process_tree import own_process

_PR_SET_CHILD_SUBREAPER = 36


def main(around: Callable[[str], ContextManager[Any]] = lambda _: contextlib.ExitStack()) -> None:
    """The command runs inside `around(folder)`, which is left before its end is recorded."""
    request = json.loads(sys.stdin.buffer.read().decode())
    if os.fork():
        os._exit(0)
    os.setsid()
    # A handler, because the command would inherit SIG_IGN. A signal to the group ends only that.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    _adopt_orphans()
    folder, began = request["folder"], processes.uptime()
    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
    log = os.open(os.path.join(folder, record.LOG), flags, 0o600)
    errors = os.open(os.path.join(folder, request["stderr"]), flags, 0o600)
    facts = {
        "keeper": own_process(),
        "boot_id": processes.boot_id(),
        "started": time.time(),
        "uptime": began,
        **{key: request[key] for key in ("argv", "cwd", "token", "metadata")},
    }
    record.FORMAT.write(os.path.join(folder, record.RECORD), facts)
    with around(folder):
        rc = _run(request, log, errors)
    end = {"rc": rc, "seconds": processes.uptime() - began}
    record.FORMAT.write(os.path.join(folder, record.EXIT), end)
    # A daemon that has cleared its environment is known only by being our child.
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()


def _run(request: Dict[str, Any], log: int, errors: int) -> int:
    try:
        command = subprocess.Popen(
            request["argv"],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=errors,
            cwd=request["cwd"],
            env=request["env"],
        )
    except OSError as error:
        os.write(errors, "{}\n".format(error).encode(errors="replace"))
        return 127 if error.errno == errno.ENOENT else 126
    finally:
        os.dup2(log, 1)
        os.dup2(log, 2)
    while True:
        pid, status = os.wait()
        if pid == command.pid:
            return -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


def _adopt_orphans() -> None:
    """Become a subreaper, so that a daemon which the command starts stays our descendant."""
    with contextlib.suppress(ImportError, OSError, AttributeError):
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0)
