"""Starts and stops jobs."""

import contextlib
import fcntl
import json
import os
import signal
import subprocess
import sys
import time
from types import ModuleType
from typing import Any, Callable, Dict, Iterator, List, Mapping, Optional, Sequence, Set

from jetfleet.node.jobs import logout, processes, record, supervisor
from jetfleet.node.jobs.record import Job, State
from jetfleet.node.lib import atomic, stored
from jetfleet.node.lib.process_tree import Process
from jetfleet.node.model import MissingError, TaskError

_KILL_SECONDS = 10.0


def start(
    folder: str,
    argv: Sequence[str],
    *,
    env: Mapping[str, str],
    cwd: str = "/",
    metadata: Optional[Dict[str, Any]] = None,
    keep_log: bool = False,
    split_streams: bool = False,
    outlive_logout: bool = True,
    program: ModuleType = supervisor,
) -> Job:
    """Run a command in a session of its own, and return at once.

    A job that has ended in `folder` is replaced, and one that runs there is an error. `env` is
    the whole environment, and is not stored. `metadata` is any JSON, kept for the caller.
    With `split_streams`, stderr goes to a file of its own. `program` may extend the supervisor.
    """
    if not os.path.isdir(cwd):
        raise MissingError("the folder {} does not exist".format(cwd))
    prefix = logout.command_prefix() if outlive_logout else []
    folder = os.path.abspath(folder)
    os.makedirs(folder, mode=0o700, exist_ok=True)
    token = os.urandom(16).hex()
    request = {
        "folder": folder,
        "argv": list(argv),
        "cwd": cwd,
        "env": {**env, processes.TOKEN_VARIABLE: token},
        "token": token,
        "stderr": record.STDERR if split_streams else record.LOG,
        "metadata": metadata or {},
    }
    with locked(os.path.join(folder, "lock")):
        earlier = record.read(folder)
        if earlier and earlier.state is State.RUNNING:
            raise TaskError("a job is running in {} already".format(folder))
        if earlier:
            # What it left behind could not be found again without its record.
            _end_processes(earlier, 0, time.sleep)
        stale = [record.RECORD, record.EXIT, record.STOPPED, *([] if keep_log else [record.LOG])]
        for name in stale:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(os.path.join(folder, name))
        stored.reserve(os.path.join(folder, record.EXIT))
        launched = subprocess.run(
            [*prefix, *write_program(os.path.join(folder, "supervisor.pyz"), program)],
            input=json.dumps(request).encode(),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd="/",
            start_new_session=True,
        )
        job = record.read(folder)
    if job is None:
        raise TaskError(
            "the job in {} did not start".format(folder),
            evidence=launched.stdout.decode(errors="replace")[-2000:],
        )
    return job


def stop(job: Job, *, grace: float = 5.0, sleep: Callable[[float], None] = time.sleep) -> Job:
    """End all that the job started: by SIGTERM, and after `grace` seconds by SIGKILL.

    For a job that has ended, that is what it left running. Returns its state afterwards.
    """
    if job.state is State.RUNNING:
        with contextlib.suppress(OSError):  # A full disk must not keep a job alive.
            open(os.path.join(job.folder, record.STOPPED), "w").close()
    _end_processes(job, grace, sleep)
    return record.read(job.folder) or job


def end_others(job: Job, grace: float) -> None:
    """From inside the job, end all its other processes. The job goes on."""
    _end_processes(job, grace, time.sleep, with_supervisor=False)


def remaining(job: Job) -> Set[Process]:
    """The job's living processes, apart from its supervisor."""
    return processes.of_job(job.supervisor, job.token, set()) if job.same_boot else set()


def write_program(path: str, module: ModuleType) -> List[str]:
    """Save one of our modules, with all that it has imported. Returns how to call its `main`.

    The agent has its code only in memory, and a job outlives the agent.
    """
    import zipfile

    loaded = {n: m for n, m in sys.modules.copy().items() if n.startswith("jetfleet.node")}
    with atomic.replacing(path, mode=0o600) as file, zipfile.ZipFile(file, "w") as archive:

        def add(name: str, source: str) -> None:
            # With a date of its own, because zip cannot hold a board's 1970.
            archive.writestr(zipfile.ZipInfo(name), source)

        add("__main__.py", "from {} import main\nmain()\n".format(module.__name__))
        add("jetfleet/__init__.py", "")
        for name, each in loaded.items():
            ending = "/__init__.py" if hasattr(each, "__path__") else ".py"
            add(name.replace(".", "/") + ending, vars(each)["__loader__"].get_source(name))
    return [sys.executable, "-IS", path]


def _end_processes(
    job: Job, grace: float, sleep: Callable[[float], None], with_supervisor: bool = True
) -> None:
    if not job.same_boot:
        return
    members = remaining(job)
    for number, seconds in ((signal.SIGTERM, grace), (signal.SIGKILL, _KILL_SECONDS)):
        deadline = time.monotonic() + seconds
        told: Set[Process] = set()
        while (
            members or (with_supervisor and job.supervisor.is_alive())
        ) and time.monotonic() < deadline:
            # Parents first, or a shell would see its child end and go on to its next command.
            for process in sorted(members - told, key=lambda each: (each.started, each.pid)):
                process.send(number)
            told |= members
            # One that was suspended would not see the signal, or not write the exit file.
            for process in (*members, job.supervisor):
                process.send(signal.SIGCONT)
            sleep(0.02)
            members = processes.of_job(job.supervisor, job.token, members)
    if members:
        raise TaskError(
            "the job's processes {} did not end".format(
                ", ".join(str(process.pid) for process in sorted(members))
            ),
            hint="They belong to another user, or wait for a device. `ps -l PID` tells which.",
        )


@contextlib.contextmanager
def locked(path: str) -> Iterator[None]:
    """Hold an exclusive lock on the file, which is made if need be."""
    with open(path, "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
