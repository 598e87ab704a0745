"""The program that torchrun and mpirun start in place of the user's command.

Neither says which rank failed first or how, and both would rewrite some arguments. Its first
argument is an action: `rank` runs a part's command, and the others serve mpirun, or start, resume
or kill the job.
"""

import contextlib
import errno
import os
import select
import shlex
import signal
import subprocess
import sys
import time
from typing import Any, Dict, Iterator, List, NoReturn, Tuple

from jetfleet.node.containers.container import IMAGE_VARIABLE
from jetfleet.node.jobs import control, processes, record
from jetfleet.node.launch import folder as layout
from jetfleet.node.launch import progress, stacks, torchrun
from jetfleet.node.lib import environment, login_locale, pythons, stored
from jetfleet.node.lib.lines import LineSplitter
from jetfleet.node.lib.process_tree import Process, own_process

_MPI_VARIABLES = {
    "RANK": "OMPI_COMM_WORLD_RANK",
    "WORLD_SIZE": "OMPI_COMM_WORLD_SIZE",
    "LOCAL_RANK": "OMPI_COMM_WORLD_LOCAL_RANK",
    "LOCAL_WORLD_SIZE": "OMPI_COMM_WORLD_LOCAL_SIZE",
}
_CHUNK = 64 << 10
_SIGNALLED = 128


def main() -> None:
    # Restored for every child, including ssh, which would pass LC_ALL on to the peer.
    variables = login_locale.restored(os.environ)
    os.environ.clear()
    os.environ.update(variables)
    folder = os.path.dirname(os.path.abspath(sys.argv[0]))
    action, *words = sys.argv[1:]
    job = record.read(os.path.dirname(folder))
    plan = layout.FORMAT.read(os.path.join(folder, layout.PLAN))
    if job and action == "kill":
        control.stop(job, grace=0)
    elif job and action == "resume":
        from jetfleet.node.launch import resume

        resume.resume(job.metadata["name"], os.path.basename(folder))
    elif job and plan and job.state is record.State.RUNNING and not job.stopped:
        sys.exit(_act(job, plan, action, words))
    elif action != "kill":
        sys.exit("the job has ended on this node")


def _act(job: record.Job, plan: Dict[str, Any], action: str, words: List[str]) -> int:
    # Only these are imported late, since every rank would otherwise wait for them.
    if action == "coordinate":
        from jetfleet.node.launch.coordinator import Coordinator

        return Coordinator(job, plan).run()
    # mpirun does not reliably pass a further word on to its ssh, but it does pass variables.
    name = os.environ.get("JETFLEET_PART", layout.MAIN_PART) if action == "ssh" else words.pop(0)
    part = plan["parts"][name]
    if action == "ssh":
        from jetfleet.node.launch.resume import ssh_to

        # As mpirun's ssh, so that the daemon which it starts belongs to the peer's job.
        line = "enter {} {}".format(name, shlex.quote(" ".join(words[1:])))
        os.execvp("ssh", ssh_to(words[0], plan, line))
    elif action == "enter":
        _enter(job, plan, part, words[0])
    elif action == "await":
        return _await_ranks(layout.own_folder(job), name, part["slots"], plan["timeout"])
    rc = _Rank(job, plan, name).run()
    return rc if rc >= 0 else _SIGNALLED - rc


def _enter(job: record.Job, plan: Dict[str, Any], part: Dict[str, Any], line: str) -> NoReturn:
    login = pythons.switched(os.environ, plan["project_python"], os.path.expanduser("~"))
    variables = {**login, **part["variables"], processes.TOKEN_VARIABLE: job.token}
    argv = environment.provisioned([os.environ.get("SHELL") or "/bin/sh", "-c", line])
    os.execve(argv[0], list(map(str, argv)), variables)


def _await_ranks(folder: str, part: str, slots: int, timeout: float) -> int:
    """Wait for the ranks that the master's mpirun starts here, and return an exit code."""
    deadline = time.monotonic() + timeout
    while True:
        ranks = layout.ranks_in(folder, part)
        is_busy = any(Process(*each["process"]).is_alive() for each in ranks)
        if not is_busy and (len(ranks) == slots or time.monotonic() > deadline):
            break
        time.sleep(0.2)
    if len(ranks) < slots:
        print("timed out while waiting for mpirun to start this node's ranks")
        return 1
    return int(any(each.get("rc") != 0 for each in layout.ranks_in(folder, part)))


class _Rank:
    def __init__(self, job: record.Job, plan: Dict[str, Any], name: str) -> None:
        folder, part = layout.own_folder(job), plan["parts"][name]
        command = layout.read(job, layout.COMMAND)["parts"][name]
        self._job = job
        self._plan = plan
        self._part = name
        self._argv = command["argv"]
        self._variables = dict(os.environ)
        if part["mode"] == "mpi":
            self._variables.update(part["variables"])
            self._variables.update((k, os.environ[v]) for k, v in _MPI_VARIABLES.items())
        port = self._variables.pop(torchrun.STORE_PORT_VARIABLE, None)
        if port:
            self._variables.update(MASTER_PORT=port, TORCHELASTIC_USE_AGENT_STORE="False")
        attempt = max(1, len(progress.read(job)["attempts"]))
        self._variables.update(command["env"], JETFLEET_ATTEMPT=str(attempt))
        programs = os.path.join(folder, layout.PROGRAMS, name)
        if os.path.isdir(programs):
            self._variables["PATH"] = programs + ":" + self._variables.get("PATH", os.defpath)
        self._variables.update(stacks.hook_variables(folder, self._variables))
        self._number = int(self._variables["RANK"])
        self._path = os.path.join(folder, layout.RANK.format(name, self._number))
        # What begins each line, where the log has those of several ranks.
        label = [name] * (len(plan["parts"]) > 1)
        label += ["rank {}".format(self._number)] * (part["slots"] > 1)
        self._label = "[{}] ".format(" ".join(label)).encode() if label else b""
        # Under mpirun too, so that output stays with the node that printed it.
        self._log = os.open(job.log_path, os.O_WRONLY | os.O_APPEND)
        self._log_start = os.fstat(self._log).st_size
        self._tail = b""
        self._told_to_end = False

    def run(self) -> int:
        started = {"part": self._part, "rank": self._number, "process": own_process()}
        self._write(started)
        with contextlib.suppress(OSError):
            # In JSON, a byte of the output can take six.
            stored.reserve(self._path, 7 * layout.TAIL_BYTES)
        rc = self._run_command()
        is_inside = IMAGE_VARIABLE in os.environ
        # Docker reports a death by signal as a shell does.
        has_image = self._plan["parts"][self._part]["image"]
        if has_image and not is_inside and 0 < rc - _SIGNALLED < signal.SIGRTMIN:
            rc = _SIGNALLED - rc
        ended: Dict[str, Any] = {"rc": rc, "uptime": processes.uptime()}
        ended["full_disk"] = layout.full_disk(self._plan["cwd"])
        if rc and not self._told_to_end and not self._is_being_ended():
            ended["failed_with"] = layout.last_lines(
                self._tail if self._label else self._own_output()
            )
        self._write({**started, **ended})
        return rc

    def _run_command(self) -> int:
        is_alone = not self._label
        try:
            command = subprocess.Popen(
                self._argv,
                stdout=self._log if is_alone else subprocess.PIPE,
                stderr=subprocess.STDOUT,
                cwd=self._plan["cwd"],
                env={**self._variables, "PWD": self._plan["cwd"]},
                close_fds=False,
            )
        except OSError as error:
            self._say("{}: {}\n".format(self._argv[0], error.strerror).encode())
            return 127 if error.errno == errno.ENOENT else 126

        def pass_on(number: int, _frame: object) -> None:
            self._told_to_end = True
            # `stop` signals the command itself, and a second signal would cut its clean-up short.
            if not self._is_being_ended():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(command.pid, number)

        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
            signal.signal(number, pass_on)
        for lines, bar in () if is_alone else _lines_of(command):
            self._tail = (self._tail + b"\n".join([*lines, b""]))[-layout.TAIL_BYTES :]
            ended = [line + b"\n" for line in lines] + ([bar + b"\r"] if bar else [])
            self._say(b"".join(self._label + each for each in ended))
        return command.wait()

    def _is_being_ended(self) -> bool:
        return layout.is_stopped(self._job) or progress.ending(self._job) is not None

    def _own_output(self) -> bytes:
        """Return the end of the log, without what earlier attempts wrote."""
        written = os.fstat(self._log).st_size - self._log_start
        size = written if 0 <= written < layout.TAIL_BYTES else layout.TAIL_BYTES
        return self._job.read_log(-size) if size else b""

    def _say(self, data: bytes) -> None:
        with contextlib.suppress(OSError):  # A full disk is for the command to deal with.
            os.write(self._log, data)

    def _write(self, values: Dict[str, Any]) -> None:
        with contextlib.suppress(OSError):
            layout.FORMAT.write(self._path, values)


def _lines_of(command: "subprocess.Popen[bytes]") -> Iterator[Tuple[List[bytes], bytes]]:
    """Yield whole lines, and the state of a progress bar that follows them.

    It ends with the command, even if a child of that keeps the pipe open.
    """
    assert command.stdout
    pipe, splitter, last_reads = command.stdout.fileno(), LineSplitter(), 32
    while last_reads:
        has_ended = command.poll() is not None
        last_reads -= has_ended
        if select.select([pipe], [], [], 0 if has_ended else 0.2)[0]:
            data = os.read(pipe, _CHUNK)
            if not data:
                break
            yield splitter.feed(data), splitter.drawn
    yield splitter.finish(), b""
