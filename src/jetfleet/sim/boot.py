"""Starts one node, in a fork of the supervisor.

The node's root hides this Python's library, so all imports must be at the top.
"""

from __future__ import annotations

import json
import os
import signal
import socket
import subprocess
import time
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NoReturn

from jetfleet.errors import JetfleetError
from jetfleet.sim import host, kernel, mounts, network
from jetfleet.sim.plan import File, FleetPlan, Link, NodePlan
from jetfleet.sim.spec import DEFAULT_PASSWORD, LOGIN_HOME, LOGIN_UID, LOGIN_USER
from jetfleet.sim.sshd import SSHD_LOG, SSHD_PID_FILE


class Boot:
    """A node that is starting. It runs until the other end of the `lifeline` pipe is closed."""

    def __init__(self, fleet: FleetPlan, node: NodePlan, lifeline: int) -> None:
        self._fleet, self._node, self._lifeline = fleet, node, lifeline
        self._hub_pid = os.getpid()
        self._reports, self._reporter = os.pipe()
        self._launcher = self._fork(self._launch)
        os.close(self._reporter)

    def wait(self) -> int:
        """Wait until sshd listens, and return the node's first process id as seen from outside."""
        with open(self._reports, "rb") as reports:
            report = {key: value for line in reports for key, value in json.loads(line).items()}
        os.waitpid(self._launcher, 0)
        if "error" in report:
            raise JetfleetError(
                f"The simulated node {self._node.name} did not start.",
                evidence=report["error"],
                hint=report["hint"]
                or "Nodes need the right to mount (a container has it only if privileged), and "
                "JETFLEET_STATE_DIR on a local disk that is not itself an overlay.",
            )
        return int(report["pid"])

    def _report(self, **fields: object) -> None:
        os.write(self._reporter, json.dumps(fields).encode() + b"\n")

    def _fork(self, body: Callable[[], None]) -> int:
        if pid := os.fork():
            return pid
        try:
            body()
        except JetfleetError as error:
            self._report(error=f"{error}\n{error.problem.evidence}", hint=error.problem.hint)
        except Exception as error:
            traceback.print_exc()
            self._report(error=str(error), hint="")
        finally:
            os._exit(0)

    def _launch(self) -> None:
        kernel.unshare(kernel.NEW_NETWORK)
        network.create_interfaces(self._node, self._hub_pid)
        if self._fleet.rootless:
            network.allow_low_ports()
        kernel.unshare(kernel.NEW_MOUNTS | kernel.NEW_HOSTNAME | kernel.NEW_IPC | kernel.NEW_PIDS)
        self._report(pid=self._fork(self._init))

    def _init(self) -> NoReturn:
        fleet, spec = self._fleet, self._node.spec
        kernel.enter_root(mounts.assemble(fleet, self._node))
        os.environ.clear()
        os.environ["PATH"] = host.SYSTEM_PATH
        socket.sethostname(spec.hostname)
        _write(self._node.files)
        if fleet.rootless:
            _keep_user_out_of_system_files()
            kernel.enter_user_namespace(LOGIN_UID)
        else:
            _set_up_login_user(spec.password)
            kernel.drop_machine_wide_capabilities()
        os.environ.update(fleet.sshd.environment)
        _start_sshd(fleet)
        # `cat` makes a small init: it ends, and the node with it, when the supervisor does,
        # and the kernel reaps for a parent that ignores SIGCHLD.
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        os.dup2(self._lifeline, 0)
        os.execvp("cat", ["cat"])


def _write(files: Mapping[str, File | Link]) -> None:
    for name, file in files.items():
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if isinstance(file, Link):
            path.symlink_to(file.target)
        else:
            path.write_bytes(file.content)
            path.chmod(file.mode)
    ssh_folder = Path(LOGIN_HOME, ".ssh")
    if ssh_folder.exists():
        ssh_folder.chmod(0o700)


def _set_up_login_user(password: str) -> None:
    for path in (Path(LOGIN_HOME), *Path(LOGIN_HOME).rglob("*")):
        if not os.statvfs(path).f_flag & os.ST_RDONLY:
            os.chown(path, LOGIN_UID, LOGIN_UID)
    if password != DEFAULT_PASSWORD:
        host.run(["chpasswd"], input=f"{LOGIN_USER}:{password}\n", to="set the password")


def _keep_user_out_of_system_files() -> None:
    """Mount system folders read-only, since the login user owns every file of a rootless node."""
    for path in (Path("/etc"), Path("/usr/local")):
        kernel.bind(path, path, writable=False)


def _start_sshd(fleet: FleetPlan) -> None:
    """Start sshd, and wait for the pid file that it writes once it is listening."""
    started = subprocess.run(
        fleet.sshd.argv, stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    log = Path(SSHD_LOG)
    deadline = time.monotonic() + 30
    while not os.path.exists(SSHD_PID_FILE):
        if started.returncode != 0 or time.monotonic() > deadline:
            evidence = started.stderr + (log.read_bytes() if log.exists() else b"")
            raise JetfleetError("sshd did not start.", evidence=evidence.decode(errors="replace"))
        time.sleep(0.005)
