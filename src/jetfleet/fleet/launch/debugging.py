"""The controller's half of `run --debug`. `jetfleet.node.launch.debug_hook` is the other."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from jetfleet.engine.runner import HostRunner
from jetfleet.errors import InputError, JetfleetError, Location
from jetfleet.fleet.launch.start import free_port
from jetfleet.node.launch.debug_hook import PORT_VARIABLE, RANK_VARIABLE
from jetfleet.transport.tunnel import LOOPBACK, Tunnel

# debugpy's customary port, so that an editor's entry stays right from one run to the next.
_LOCAL_PORT = 5678


@dataclass(frozen=True)
class Debuggee:
    """The rank to debug. Its `port` on `host` is reached through `local_port` on this machine."""

    rank: int
    host: str
    port: int
    local_port: int

    @property
    def variables(self) -> dict[str, str]:
        return {RANK_VARIABLE: str(self.rank), PORT_VARIABLE: str(self.port)}

    def editor_entry(self, pushed: str | None) -> dict[str, Any]:
        """Return the configuration for VS Code's launch.json."""
        folder = str(Path(pushed).expanduser().resolve()) if pushed else "${workspaceFolder}"
        return {
            "name": "jetfleet",
            "type": "debugpy",
            "request": "attach",
            "connect": {"host": LOOPBACK, "port": self.local_port},
            # To debugpy, "." is the folder that the rank runs in.
            "pathMappings": [{"localRoot": folder, "remoteRoot": "."}],
        }


def open_tunnel() -> Tunnel:
    try:
        return Tunnel(_LOCAL_PORT)
    except InputError:
        return Tunnel(0)


def prepare(
    runner: HostRunner,
    tunnel: Tunnel,
    rank: int,
    slots: Mapping[str, int],
    on_error: Callable[[JetfleetError], None],
) -> Debuggee:
    """Lead the tunnel to a free port of the rank's node. Raises HostFailedError."""
    hosts = [host for host in runner.names for _ in range(slots[host])]
    if rank >= len(hosts):
        message = f"there is no rank {rank}: the job has ranks 0 to {len(hosts) - 1}"
        raise InputError(message, location=Location("--debug"))
    name, run = hosts[rank], runner.run
    ports = runner.on_all("Find a port for the debugger", free_port, [name])
    connect = partial(run.pool.connector.connect, run.settings([name])[name].target)
    tunnel.serve(connect, (LOOPBACK, ports[name]), on_error, waits=True)
    return Debuggee(rank, name, ports[name], tunnel.port)
