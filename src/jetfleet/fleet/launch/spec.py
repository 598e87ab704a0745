"""What a job consists of, and the one way in which `run`, `apply` and `verify` start ranks."""

from __future__ import annotations

import secrets
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from jetfleet.engine.host import Host
from jetfleet.engine.team import Team
from jetfleet.fleet.cluster.addresses import NetworkAddress, network_variables
from jetfleet.fleet.launch.job import Description, Mode, NodeJob, Part
from jetfleet.fleet.launch.origin import Origin
from jetfleet.fleet.launch.request import PartRequest
from jetfleet.masking import SECRETS
from jetfleet.masking.known import secrets_in
from jetfleet.node.launch.folder import MAIN_PART
from jetfleet.node.launch.policy import Policy
from jetfleet.node.launch.start import start_job
from jetfleet.node.model import Result
from jetfleet.node.python.env import PythonSpec


@dataclass(frozen=True)
class PartSpec:
    """A part on its nodes. Ranks are numbered in the order of `slots`, from the master on."""

    request: PartRequest
    slots: Mapping[str, int]
    master_port: int
    # These are on the launcher's command line, and so must hold no secret.
    variables: Mapping[str, str]


@dataclass(frozen=True)
class Setup:
    """What one node runs a part with. `env` has the user's variables.

    The `versions` of the node's first part are stored with the job. A master has a `free_port`.
    """

    python: PythonSpec
    env: Mapping[str, str] = field(default_factory=dict)
    versions: Result = field(default_factory=dict)
    free_port: int = 0
    lacks_gpu: bool = False
    has_accelerate: bool = False


@dataclass(frozen=True)
class JobSpec:
    name: str
    nodes: Sequence[str]
    parts: Sequence[PartSpec]
    # Empty for a plain command on nodes that have no network in common.
    addresses: Mapping[str, NetworkAddress]
    # From each node's home folder. The nodes in `copies` run in a copy of it.
    cwd: Path = Path()
    copies: Mapping[str, Path] = field(default_factory=dict)
    policy: Policy = field(default_factory=Policy)
    # Where each node listens to the others. Empty if the nodes do not watch each other.
    heartbeat_ports: Mapping[str, int] = field(default_factory=dict)
    origin: Origin | None = None
    source: str | None = None
    env_names: Sequence[str] = ()
    # The source of program.py. A job that has one is temporary: see `node.launch.temporary`.
    program: str | None = None
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    key: str = field(default_factory=lambda: secrets.token_hex(32), repr=False)
    started: float = field(default_factory=time.time)

    @property
    def description(self) -> Description:
        parts = tuple(
            Part(
                name=part.request.name,
                mode=part.request.mode,
                command=tuple(SECRETS.mask_command(part.request.command)),
                nodes=tuple(part.slots),
                slots=tuple(part.slots.values()),
            )
            for part in self.parts
        )
        return Description(
            id=self.id,
            name=self.name,
            mode=parts[0].mode,
            command=parts[0].command,
            nodes=tuple(self.nodes),
            slots=tuple(sum(part.slots.get(host, 0) for part in self.parts) for host in self.nodes),
            started=self.started,
            parts=parts,
            policy=self.policy,
            origin=self.origin,
            env=tuple(self.env_names),
        )


def start_on(
    host: Host, team: Team, spec: JobSpec, setups: Mapping[str, Setup], timeout: int
) -> NodeJob:
    """Start this node's share of the job. All members of the team call it together.

    `setups` is keyed by part. The launchers wait `timeout` seconds for each other.
    """
    node_rank = list(spec.nodes).index(host.name)
    parts = [part for part in spec.parts if host.name in part.slots]
    record = {**asdict(spec.description), "policy": spec.policy._asdict(), "source": spec.source}
    given = [[*part.request.command, dict(setups[part.request.name].env)] for part in parts]
    plan = {
        "timeout": timeout,
        "key": spec.key,
        "peers": [[str(spec.addresses[n].address), p] for n, p in spec.heartbeat_ports.items()],
        "sources": [list(spec.nodes).index(next(iter(p.slots))) for p in parts if len(p.slots) > 1],
    }
    # mpirun logs in to the job on the other nodes, so it must start after them.
    is_mpi = spec.parts[0].request.mode is Mode.MPI
    if is_mpi and node_rank == 0:
        team.share(None)
    try:
        return host.ask(
            start_job,
            lambda reply: NodeJob.parse(reply["job"]),
            job={**record, "node_rank": node_rank},
            parts=[_part_on(host.name, spec, part, setups[part.request.name]) for part in parts],
            plan=plan,
            secrets=_secrets_in(given),
            program=spec.program,
            cwd=spec.copies.get(host.name, spec.cwd),
            shared_cwd=spec.cwd if host.name in spec.copies else None,
            versions=setups[parts[0].request.name].versions,
        )
    finally:
        if is_mpi and node_rank != 0:
            team.share(None)


def _secrets_in(parts: Sequence[Sequence[Any]]) -> list[str]:
    """Return what any controller must mask in the log. Each part is its words, then its `env`."""
    found = set(secrets_in(parts))
    # A value from a vault is a secret whatever its variable is called.
    for *_, env in parts:
        found.update(*map(SECRETS.found_in, env.values()))
    return sorted(found)


def _part_on(host: str, spec: JobSpec, part: PartSpec, setup: Setup) -> dict[str, Any]:
    request, addresses = part.request, spec.addresses
    return {
        "name": request.name,
        "mode": request.mode.value,
        "words": list(request.command),
        "launcher_args": list(request.launcher_args),
        "after": list(request.after),
        "ready_port": request.ready_port,
        "ready_timeout": request.ready_timeout,
        "slots": part.slots[host],
        "hosts": [
            [str(addresses[n].address) if addresses else n, s] for n, s in part.slots.items()
        ],
        "variables": _variables(host, spec, part),
        "python": setup.python,
        "env": dict(setup.env),
        "has_accelerate": setup.has_accelerate,
    }


def _variables(host: str, spec: JobSpec, part: PartSpec) -> dict[str, str]:
    """Return a node's environment. torchrun and mpirun then give each rank its own numbers."""
    hosts = list(part.slots)
    variables = {
        "RANK": str(hosts.index(host)),
        "WORLD_SIZE": str(sum(part.slots.values())),
        "LOCAL_RANK": "0",
        "LOCAL_WORLD_SIZE": "1",
        "NODE_RANK": str(hosts.index(host)),
        "JETFLEET_NODE": host,
        "JETFLEET_JOB_NAME": spec.name,
        "JETFLEET_JOB_ID": spec.id,
        **({} if part.request.name == MAIN_PART else {"JETFLEET_PART": part.request.name}),
        **part.variables,
    }
    if addresses := spec.addresses:
        variables["MASTER_ADDR"] = str(addresses[hosts[0]].address)
        variables["MASTER_PORT"] = str(part.master_port)
        subnets = (each.subnet for each in addresses.values())
        variables |= network_variables(addresses[host].interface, subnets)
        for each in spec.parts:
            listed = ",".join(str(addresses[name].address) for name in each.slots)
            variables[each.request.addresses_variable] = listed
    return variables
