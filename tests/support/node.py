"""A test's hands on one simulated node. Nothing here goes through SSH."""

from __future__ import annotations

import contextlib
import shlex
from pathlib import Path
from typing import NamedTuple

from jetfleet.sim import host, kernel
from jetfleet.sim.contents import HOST_KEY
from jetfleet.sim.fleet import Fleet, RunningNode
from jetfleet.sim.spec import LOGIN_HOME, LOGIN_USER
from jetfleet.sim.sshd import SSHD_PID_FILE
from support import process, snapshot
from support.process import Result, wait_until


class Process(NamedTuple):
    pid: int
    uid: int
    command: str
    parent: int


class Node:
    user = LOGIN_USER
    home = LOGIN_HOME

    def __init__(self, fleet: Fleet, running: RunningNode) -> None:
        self._fleet = fleet
        self._plan = running.plan
        self.pid = running.pid
        self.name = running.plan.name
        self.address = running.plan.address
        self.interface = running.plan.interface
        self.password = running.plan.spec.password
        self.swap_path = running.swap_path

    def __repr__(self) -> str:
        return f"<node {self.name}>"

    def argv(self, line: str, *, user: str = "root") -> list[str]:
        """The command that runs a shell line on the node, for use with Popen."""
        dropped = ",".join(f"-{name}" for name in kernel.MACHINE_WIDE_CAPABILITIES)
        return [
            *(host.program("nsenter"), f"--target={self.pid}", "--mount", "--uts", "--ipc"),
            *("--net", "--pid", "/usr/bin/setpriv", f"--bounding-set={dropped}"),
            *(f"--reuid={user}", f"--regid={user}", "--init-groups", "--reset-env"),
            *("/usr/bin/env", "--chdir", "/root" if user == "root" else f"/home/{user}"),
            *(f"PATH={host.SYSTEM_PATH}", "LC_ALL=C.UTF-8", "/bin/bash", "-c", line),
        ]

    def run(
        self,
        line: str,
        *,
        user: str = "root",
        input: str | bytes = b"",
        check: bool = True,
        timeout: float = 60,
    ) -> Result:
        """Run a shell line. To leave a process behind, redirect it: `cmd >/dev/null 2>&1 &`."""
        result = process.run(self.argv(line, user=user), input=input, timeout=timeout)
        assert result.rc == 0 or not check, f"on {self.name}: {line}\n{result}"
        return result

    def read(self, path: str) -> str:
        return self.run(f"cat -- {shlex.quote(path)}").stdout

    def read_bytes(self, path: str) -> bytes:
        return self.read(path).encode(errors="surrogateescape")

    def write(
        self, path: str, content: str | bytes, *, mode: int | None = None, user: str = "root"
    ) -> None:
        """Write as `user`, making the folders above. An existing file keeps its owner."""
        file, parent = shlex.quote(path), shlex.quote(str(Path(path).parent))
        chmod = "" if mode is None else f" && chmod {mode:o} {file}"
        self.run(f"mkdir -p {parent} && cat > {file}{chmod}", user=user, input=content)

    def exists(self, path: str) -> bool:
        return self.run(f"test -e {shlex.quote(path)}", check=False).rc == 0

    def snapshot(self) -> dict[str, snapshot.Entry]:
        """Content, mode and owner of its files, apart from /run, /tmp, logs and bytecode."""
        shared_root = self._fleet.plan.shared_root
        assert shared_root is not None
        return snapshot.take(self._plan.folder, shared_root, self._plan.spec.python)

    def processes(self) -> list[Process]:
        """All but init and the listening sshd, so an idle node has none. Ids are the node's."""
        found = []
        for entry in Path(f"/proc/{self.pid}/root/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                words = (entry / "cmdline").read_bytes().decode(errors="replace")
                command = words.replace("\0", " ").strip()
                if entry.name != "1" and "[listener]" not in command:
                    parent = int((entry / "stat").read_bytes().rpartition(b")")[2].split()[1])
                    found.append(Process(int(entry.name), entry.stat().st_uid, command, parent))
        return sorted(found)

    def wait_until_idle(self, timeout: float = 10) -> None:
        with contextlib.suppress(AssertionError):
            wait_until(lambda: not self.processes(), "idle", timeout)
        assert not self.processes(), f"left on {self.name}: {self.processes()}"

    def cut_link(self) -> None:
        """Silently: the node keeps its carrier and its address, and packets go nowhere."""
        self._set_port("nomaster")

    def restore_link(self) -> None:
        self._set_port("master", "hub")

    def _set_port(self, *settings: str) -> None:
        in_hub = [host.program("nsenter"), f"--target={self._fleet.hub_pid}", "--net"]
        ip = [*in_hub, host.program("ip")]
        host.run([*ip, "link", "set", self._plan.bridge_port, *settings], to="change a link")
        # A failed address lookup would be remembered for a few seconds.
        host.run([*ip, "neigh", "flush", "to", self.address, "nud", "failed"], to="change a link")

    def stop_sshd(self) -> None:
        """New connections are refused; open ones go on."""
        self.run(
            f"pid=$(cat {SSHD_PID_FILE}) && kill $pid && "
            "while kill -0 $pid 2>/dev/null; do sleep 0.01; done"
        )

    def start_sshd(self) -> None:
        sshd = shlex.join(self._fleet.plan.sshd.argv)
        self.run(f"{sshd} && until test -e {SSHD_PID_FILE}; do sleep 0.01; done")

    def restart_sshd(self) -> None:
        self.stop_sshd()
        self.start_sshd()

    def change_host_key(self) -> None:
        """As after flashing the board again."""
        self.run(f"rm {HOST_KEY} && ssh-keygen -q -t ed25519 -N '' -f {HOST_KEY}")
        self.restart_sshd()
