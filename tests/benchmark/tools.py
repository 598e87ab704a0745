"""How each tool is started on a simulated fleet, and how a run is timed."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from support.fleet import SimFleet
from support.links import controller_traffic

from jetfleet.sim import host

PEERS = ("ansible-core==2.19.15", "mitogen==0.3.54", "pyinfra==3.10.0", "ClusterShell==1.10.1")
JETFLEET = Path(sys.executable).with_name("jetfleet")

_HERE = Path(__file__).parent
_PEERS = host.cached("benchmark-peers", (PEERS, sys.version))
_FANOUT = "64"


class Command(NamedTuple):
    argv: list[str | Path]
    env: dict[str, str] = {}  # noqa: RUF012


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: str
    # CPU seconds of the tool and its children, and of the whole machine, nodes included.
    own_cpu: float
    all_cpu: float
    # The bytes that left the controller.
    sent: int = 0


def install_peers() -> None:
    """In a venv of their own, on the same Python, because they pin other versions of paramiko."""
    if not (_PEERS / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", _PEERS], check=True)
        subprocess.run([_PEERS / "bin/pip", "install", "--quiet", *PEERS], check=True)
        (_PEERS / "ready").touch()


def measure(argv: list[str | Path], **options) -> Run:
    """The whole process, from its start to its end. It must succeed."""
    with tempfile.TemporaryFile("w+") as output:
        started, busy_before = time.perf_counter(), _busy_seconds()
        process = subprocess.Popen(
            argv, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, all_cpu = time.perf_counter() - started, _busy_seconds() - busy_before
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        text = output.read()
    assert process.returncode == 0, f"{argv} failed:\n{text}"
    return Run(seconds, usage.ru_maxrss / 1024, text, usage.ru_utime + usage.ru_stime, all_cpu)


def _busy_seconds() -> float:
    ticks = map(int, Path("/proc/stat").read_text().split()[1:8])
    user, nice, system, _idle, _waiting, interrupts, soft_interrupts = ticks
    return (user + nice + system + interrupts + soft_interrupts) / os.sysconf("SC_CLK_TCK")


class Tools:
    """Every tool gets the same ssh config, checks host keys, and works on all nodes at once."""

    def __init__(self, fleet: SimFleet) -> None:
        self.fleet = fleet
        self._inventory = fleet.inventory({"ansible_python_interpreter": "/usr/bin/python3"})
        self._names = ",".join(node.name for node in fleet)
        self._sockets = tempfile.TemporaryDirectory()
        hosts = [
            (
                node.name,
                {
                    "ssh_hostname": node.address,
                    "ssh_user": node.user,
                    "ssh_key": str(fleet.key),
                    "ssh_known_hosts_file": str(fleet.known_hosts),
                    "ssh_strict_host_key_checking": "yes",
                },
            )
            for node in fleet
        ]
        self._pyinfra = [_PEERS / "bin/pyinfra", "-y", fleet.write("nodes.py", f"n = {hosts}\n")]

    def run(self, command: Command) -> Run:
        """From a cold start: SSH connections that a tool keeps open are closed afterwards."""
        environment = {**self.fleet.environment, **command.env}
        before, _ = controller_traffic(self.fleet)
        done = measure(self.fleet.argv(*command.argv), env=environment, cwd=self.fleet.project)
        done = done._replace(sent=controller_traffic(self.fleet)[0] - before)
        for socket in Path(self._sockets.name).iterdir():
            self.fleet.run("ssh", "-O", "exit", "-S", socket, "any")
        for node in self.fleet:
            node.wait_until_idle(60)
        return done

    def converge(self) -> dict[str, Command]:
        playbook = _HERE / "converge.yaml"
        ansible = [_PEERS / "bin/ansible-playbook", "-i", self._inventory, playbook]
        (strategies,) = _PEERS.glob("lib/*/site-packages/ansible_mitogen/plugins/strategy")
        mitogen = {
            "ANSIBLE_STRATEGY_PLUGINS": str(strategies),
            "ANSIBLE_STRATEGY": "mitogen_linear",
        }
        return {
            "jetfleet": Command([JETFLEET, "apply", self._inventory, playbook]),
            "pyinfra": Command([*self._pyinfra, "--sudo", _HERE / "converge_pyinfra.py"]),
            "Ansible, Mitogen": Command(ansible, self._ansible() | mitogen),
            "Ansible, pipelined": Command(ansible, self._ansible()),
        }

    def uname(self) -> dict[str, Command]:
        ssh = f"-F {self.fleet.ssh_config}"
        everywhere = ["-f", _FANOUT, "-w", self._names]
        return {
            "jetfleet": Command([JETFLEET, "exec", self._inventory, "--", "uname", "-r"]),
            "pdsh": Command(
                ["pdsh", "-S", "-R", "ssh", *everywhere, "uname -r"], {"PDSH_SSH_ARGS_APPEND": ssh}
            ),
            "clush": Command([_PEERS / "bin/clush", "-S", "-o", ssh, *everywhere, "uname -r"]),
            "pyinfra": Command([*self._pyinfra, "exec", "--", "uname -r"]),
            "Ansible, pipelined": Command(
                [_PEERS / "bin/ansible", "-i", self._inventory, "all", "-a", "uname -r"],
                self._ansible(),
            ),
        }

    def share_keys(self) -> None:
        self.run(Command([JETFLEET, "apply", self._inventory, "--tags", "hostfile"]))

    def random_file(self, megabytes: int) -> Path:
        file = self.fleet.project / f"{megabytes}.whl"
        with file.open("wb") as wheel:
            wheel.writelines(os.urandom(10**6) for _ in range(megabytes))
        return file

    def send(self, file: Path) -> dict[str, Command]:
        scp = f"scp -q -F {self.fleet.ssh_config} {file} NODE:sent"
        return {
            "jetfleet": Command([JETFLEET, "push", self._inventory, file, "sent"]),
            "scp to all": self._for_each_node(scp),
            "scp to one": Command(scp.replace("NODE", self.fleet[0].name).split()),
        }

    def synchronize(self, folder: Path) -> dict[str, Command]:
        rsync = f"rsync -a -e 'ssh -F {self.fleet.ssh_config}' {folder}/ NODE:by-rsync"
        return {
            "jetfleet": Command([JETFLEET, "push", self._inventory, folder, "pushed"]),
            "rsync to all": self._for_each_node(rsync),
        }

    def _for_each_node(self, line: str) -> Command:
        each = f"xargs -P {_FANOUT} -I NODE {line}"
        return Command(["sh", "-c", f"echo {self._names} | tr , '\\n' | {each}"])

    def _ansible(self) -> dict[str, str]:
        return {
            "ANSIBLE_PIPELINING": "true",
            "ANSIBLE_FORKS": _FANOUT,
            "ANSIBLE_SSH_CONTROL_PATH_DIR": self._sockets.name,
        }
