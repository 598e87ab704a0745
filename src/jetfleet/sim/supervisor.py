"""The process that holds a fleet's network, starts its nodes and clears up after them.

It reads a pickled `FleetPlan` from its parent and answers with one line of JSON. From then on the
end of its input stops the fleet, unless the parent sent `DETACH` first.
"""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import pickle
import select
import signal
import socket
import sys
from pathlib import Path

from jetfleet.errors import JetfleetError
from jetfleet.sim import folder, kernel, network
from jetfleet.sim.boot import Boot
from jetfleet.sim.plan import FleetPlan

DETACH = b"d"


def _enter_namespaces(plan: FleetPlan) -> None:
    try:
        if plan.rootless:
            kernel.enter_user_namespace(0)
        kernel.unshare(kernel.NEW_NETWORK)
    except OSError as error:
        if plan.rootless:
            raise JetfleetError(
                "This machine does not let ordinary users make namespaces.",
                evidence=str(error),
                hint="Run this with sudo. (What forbids it is a container's policy or a sysctl: "
                "kernel.apparmor_restrict_unprivileged_userns on Ubuntu 24.04 and later, "
                "kernel.unprivileged_userns_clone or user.max_user_namespaces.)",
            ) from error
        raise JetfleetError(
            "Even root may not make a network namespace here.",
            evidence=str(error),
            hint="In a container, start it with --privileged.",
        ) from error


def _start_nodes(plan: FleetPlan, lifeline: int) -> dict[str, int]:
    kernel.adopt_orphans()
    network.create_hub()
    boots = {node.name: Boot(plan, node, lifeline) for node in plan.nodes}
    pids = {name: boot.wait() for name, boot in boots.items()}
    network.plug_in(plan.nodes)
    return pids


def _serve(listener: socket.socket) -> None:
    parent = sys.stdin.fileno()
    watched = [listener.fileno(), parent]
    while True:
        if parent in select.select(watched, [], [])[0]:
            if os.read(parent, 1) != DETACH:
                return
            watched.remove(parent)
            continue
        client, _ = listener.accept()
        with client, contextlib.suppress(OSError):
            client.settimeout(5)
            request = client.recv(1)
            if request == folder.REQUEST_STOP:
                return
            if request == folder.REQUEST_SOCKET:
                with socket.socket() as inside:
                    socket.send_fds(client, [request], [inside.fileno()])


def _kill_leftover_processes() -> None:
    """Kill the processes started in the fleet's network namespace, which would keep it alive."""
    ours = os.readlink("/proc/self/ns/net")
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if int(process.name) != os.getpid() and os.readlink(process / "ns/net") == ours:
                os.kill(int(process.name), signal.SIGKILL)


def _reap_nodes() -> None:
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()


def _answer(**fields: object) -> None:
    with contextlib.suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), json.dumps(fields).encode() + b"\n")


def _supervise(plan: FleetPlan) -> None:
    """Start the nodes and serve requests until told to stop, inside the fleet's network."""
    lifeline, held_end = os.pipe()
    pids: dict[str, int] = {}
    try:
        with socket.socket(socket.AF_UNIX) as listener:
            with folder.socket_address(plan.folder) as address:
                listener.bind(address)
            listener.listen(socket.SOMAXCONN)
            pids = _start_nodes(plan, lifeline)
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            _answer(pids=pids)
            _serve(listener)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.close(held_end)
        # A frozen node would not notice the closed pipe. These ids stay ours until we reap them.
        for pid in pids.values():
            os.kill(pid, signal.SIGKILL)
        _kill_leftover_processes()
        _reap_nodes()


def main() -> None:
    os.set_inheritable(int(sys.argv[1]), False)  # The folder's lock is ours, not the nodes'.
    os.umask(0o022)
    plan: FleetPlan = pickle.load(sys.stdin.buffer)
    try:
        _enter_namespaces(plan)
        _supervise(plan)
    except JetfleetError as error:
        _answer(error=dataclasses.asdict(error.problem))
    finally:
        folder.remove(plan.folder)


if __name__ == "__main__":
    main()
