"""Bring a simulated fleet up and take it down."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import pickle
import secrets
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, cast

from jetfleet.errors import InputError, JetfleetError
from jetfleet.sim import access, contents, host, network, rootfs, sshd, supervisor
from jetfleet.sim import folder as fleet_folder
from jetfleet.sim.plan import FIRST_NODE_OCTET, MAX_NODES, SUBNET, FleetPlan, NodePlan
from jetfleet.sim.spec import LOGIN_USER, NodeSpec


@dataclass(frozen=True)
class RunningNode:
    plan: NodePlan
    pid: int
    """The node's first process, which holds its namespaces."""
    swap_path: str
    """Unique on this machine, because every node sees all swap files in /proc/swaps."""


class Fleet:
    """A running fleet. It ends with the process that started it, unless it is detached."""

    def __init__(self, plan: FleetPlan, process: subprocess.Popen[bytes], pids: dict[str, int]):
        self.plan = plan
        self.folder = plan.folder
        self.hub_pid = process.pid
        self.nodes = [
            RunningNode(node, pids[node.name], f"/swapfile-{secrets.token_hex(4)}")
            for node in plan.nodes
        ]
        self._supervisor = process

    def connection_variables(self, *, direct: bool = False) -> dict[str, object]:
        """Return the inventory's login variables. Use `direct` inside the fleet's network."""
        config = self.folder / (access.DIRECT_SSH_CONFIG if direct else access.SSH_CONFIG)
        return {
            "ansible_user": LOGIN_USER,
            "ansible_ssh_common_args": shlex.join(["-F", str(config)]),
            "jetfleet_rootless": self.plan.rootless or None,
        }

    def host_variables(self) -> dict[str, dict[str, object]]:
        return {
            node.plan.name: {"ansible_host": node.plan.address, "swap_path": node.swap_path}
            for node in self.nodes
        }

    def detach(self) -> None:
        """Let the fleet outlive this process, until someone calls `down` on its folder."""
        with cast(IO[bytes], self._supervisor.stdin) as channel:
            channel.write(supervisor.DETACH)

    def down(self) -> None:
        _stop(self._supervisor, self.folder)


def _check_machine() -> None:
    """Fail early, before anything is downloaded, where no fleet could start."""
    host.require_linux()
    for name in ("ip", "ssh", "ssh-keygen"):
        host.program(name)
    if not host.is_root() and not os.path.exists("/usr/bin/python3"):
        raise JetfleetError(
            "An ordinary user's simulated nodes run /usr/bin/python3, which this machine lacks.",
            hint="Install the system's python3, or run this with sudo.",
        )


def up(folder: Path, specs: Sequence[NodeSpec], root: Path | None = None) -> Fleet:
    """Start nodes that keep all their files in `folder`, which must not exist yet.

    `root`, made by `rootfs.build`, takes the place of the usual root file system.
    """
    _check_machine()
    _check_specs(specs)
    folder = folder.absolute()
    shared_root = (root or rootfs.ensure()) if host.is_root() else None
    server = sshd.INSTALLED if host.is_root() else sshd.for_ordinary_user()
    try:
        lock = fleet_folder.claim(folder)
    except FileExistsError:
        raise InputError(
            f"{folder} already exists.",
            hint="If a simulated fleet is up there, take it down first: jetfleet sim down",
        ) from None
    try:
        plan = FleetPlan(folder, plan_nodes(folder, specs), server, shared_root)
    except BaseException:
        fleet_folder.remove(folder)
        os.close(lock)
        raise
    return start(plan, lock)


def down(folder: Path) -> bool:
    """Remove the fleet in `folder`, running or crashed. Return False if there is none."""
    try:
        lock = os.open(folder / fleet_folder.LOCK, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        with contextlib.suppress(FileNotFoundError, ConnectionError):
            fleet_folder.request_stop(folder)
        fcntl.flock(lock, fcntl.LOCK_EX)
        if os.fstat(lock).st_nlink:
            fleet_folder.remove(folder)
    finally:
        os.close(lock)
    return True


def remove_if_abandoned(folder: Path) -> None:
    """Clear up after a supervisor that was killed, or a machine that was restarted."""
    if fleet_folder.is_fleet(folder) and not fleet_folder.is_held(folder):
        down(folder)


def _names(specs: Sequence[NodeSpec]) -> list[str]:
    return [spec.name or f"orin{number:02}" for number, spec in enumerate(specs, start=1)]


def _check_specs(specs: Sequence[NodeSpec]) -> None:
    if not 1 <= len(specs) <= MAX_NODES:
        raise InputError(
            f"A simulated fleet has 1 to {MAX_NODES} nodes.", hint="Ask for a number in that range."
        )
    if len(set(_names(specs))) < len(specs):
        raise InputError(
            "Two simulated nodes have the same name.",
            hint="Unnamed nodes are called orin01, orin02 and so on, by their position.",
        )
    if not host.is_root() and any(spec.python or spec.machine for spec in specs):
        raise InputError(
            "Only root can give a simulated node another Python or machine type.",
            hint="Run this with sudo.",
        )


def plan_nodes(folder: Path, specs: Sequence[NodeSpec]) -> list[NodePlan]:
    """Give each node its address and files, and write the keys and SSH configs into `folder`."""
    login_key = access.make_key(folder / access.LOGIN_KEY)
    nodes, known_hosts = [], []
    for index, (name, spec) in enumerate(zip(_names(specs), specs, strict=True)):
        address = f"{SUBNET}.{FIRST_NODE_OCTET + index}"
        node_folder = folder / "nodes" / name
        node_folder.mkdir(parents=True)
        host_key = access.make_key(node_folder / "host_key")
        known_hosts.append(f"{address} {Path(f'{host_key}.pub').read_text()}")
        files = contents.of_node(
            spec, host_key=host_key, login_key=login_key, rootless=not host.is_root()
        )
        interface = spec.interface or network.interface_name(index)
        nodes.append(NodePlan(spec, name, address, interface, f"port{index}", node_folder, files))
    (folder / access.KNOWN_HOSTS).write_text("".join(known_hosts))
    access.write_ssh_configs(folder, {node.name: node.address for node in nodes})
    return nodes


def start(plan: FleetPlan, lock: int) -> Fleet:
    """Start the fleet's network and nodes. The supervisor takes over the folder's `lock`."""
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            [sys.executable, "-m", supervisor.__name__, str(lock)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            cwd="/",
            pass_fds=[lock],
            start_new_session=True,
        )
        os.close(lock)
        try:
            answer = _send_plan(process, plan)
            if "pids" in answer:
                return Fleet(plan, process, answer["pids"])
            if "error" in answer:
                raise JetfleetError(**answer["error"])
            log.seek(0)
            raise JetfleetError(
                "The simulator ended while it was starting the nodes.",
                evidence=log.read().decode(errors="replace"),
                hint="Please report this, with the text above.",
            )
        except BaseException:
            _stop(process, plan.folder)
            raise


def _send_plan(process: subprocess.Popen[bytes], plan: FleetPlan) -> dict[str, Any]:
    plan_pipe = cast(IO[bytes], process.stdin)
    with contextlib.suppress(BrokenPipeError):
        pickle.dump(plan, plan_pipe)
        plan_pipe.flush()
    with cast(IO[bytes], process.stdout) as answers:
        return dict(json.loads(answers.readline() or "{}"))


def _stop(process: subprocess.Popen[bytes], folder: Path) -> None:
    with contextlib.suppress(BrokenPipeError):
        cast(IO[bytes], process.stdin).close()
    down(folder)
    process.wait()
