"""Gets all nodes ready for a job, and starts it on all of them or on none."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path

from jetfleet.engine.host import Host
from jetfleet.engine.replies import having
from jetfleet.engine.runner import HostFailedError, HostRunner
from jetfleet.errors import JetfleetError, UnreachableError
from jetfleet.fleet.cluster.addresses import NetworkAddress, locate
from jetfleet.fleet.common import checked
from jetfleet.fleet.containers.provide import provide_for_job, require_same_images
from jetfleet.fleet.launch.claim import claim
from jetfleet.fleet.launch.find import jobs_on
from jetfleet.fleet.launch.job import Job, Mode
from jetfleet.fleet.launch.placement import NodeSettings, Placement, Share
from jetfleet.fleet.launch.request import JobRequest, PartRequest
from jetfleet.fleet.launch.spec import JobSpec, PartSpec, Setup, start_on
from jetfleet.fleet.launch.stop import stop
from jetfleet.fleet.launch.transfer import push_to
from jetfleet.node.containers.daemon import require_docker
from jetfleet.node.launch.checks import check_files, find_port, read_device, read_versions
from jetfleet.node.launch.folder import AFTER_FAILURE, ON_REQUEST
from jetfleet.node.launch.launchers import ACCELERATE, USE_CPU, launcher_in
from jetfleet.node.launch.separate_folder import copy_folder, discard_folder
from jetfleet.node.model import Result

_LOOPBACK = NetworkAddress("lo", IPv4Address("127.0.0.1"), IPv4Network("127.0.0.0/8"))


@dataclass(frozen=True)
class _Readiness:
    job_names: Sequence[str]
    settings: NodeSettings
    parts: Mapping[str, Setup]
    address: NetworkAddress | None
    heartbeat_port: int


def start(runner: HostRunner, request: JobRequest, placement: Placement) -> Job:
    """Return the started job. If a node fails, leave nothing running and raise HostFailedError."""
    for part in request.parts:
        if part.image and not provide_for_job(runner, part.image, placement[part.name]):
            raise HostFailedError
    ready = runner.on_all(
        "Look at the nodes",
        lambda host: _inspect(host, request, placement, runner.names),
        together=True,
    )
    name, copies = claim(runner, request, (n for each in ready.values() for n in each.job_names))

    def prepare(host: Host) -> None:
        _prepare_files(host, request, placement, copies.get(host.name))

    def discard(host: Host) -> None:
        with contextlib.suppress(JetfleetError):
            host.call(discard_folder, separate=copies[host.name])

    title = f"Push {request.push}" if request.tree else "Look for the command's files"
    try:
        runner.on_all(title, prepare)
    except BaseException:
        runner.each(title, discard, copies, announce=False)
        raise
    return _launch(runner, _specify(name, request, placement, ready, copies), ready)


def _specify(
    name: str,
    request: JobRequest,
    placement: Placement,
    ready: Mapping[str, _Readiness],
    copies: Mapping[str, Path],
) -> JobSpec:
    addresses = {host: each.address for host, each in ready.items() if each.address}
    addresses = addresses if len(addresses) == len(ready) else {}
    parts = []
    for part in request.parts:
        slots = {host: share.slots for host, share in placement[part.name].items()}
        found = [ready[host].parts[part.name] for host in slots]
        # Without a GPU, and unless told so, Accelerate and Trainer take each rank for the only one.
        uses_cpu = addresses and any(each.lacks_gpu for each in found)
        variables = {**request.variables, **({USE_CPU: "1"} if uses_cpu else {})}
        parts.append(PartSpec(part, slots, found[0].free_port, variables))
    patience = max(each.settings.restart_timeout.number for each in ready.values())
    shares = (share for shares in placement.values() for share in shares.values())
    return JobSpec(
        name=name,
        nodes=list(ready),
        parts=parts,
        addresses=addresses,
        cwd=request.cwd,
        copies=copies,
        policy=request.policy._replace(restart_timeout=patience),
        heartbeat_ports={h: p for h in addresses if (p := ready[h].heartbeat_port)},
        origin=request.origin,
        source=request.source,
        env_names=sorted({name for share in shares for name in share.env}),
        id=request.id,
    )


def _launch(runner: HostRunner, spec: JobSpec, ready: Mapping[str, _Readiness]) -> Job:
    job = Job(spec.description)

    def launch(host: Host) -> None:
        own, team = ready[host.name], host.join("job")
        job.by_host[host.name] = start_on(host, team, spec, own.parts, own.settings.timeout.number)

    try:
        runner.on_all(f"Start {job.name}", launch, together=True)
    except KeyboardInterrupt:
        stop(runner, job, runner.names, ON_REQUEST)
        raise
    except HostFailedError:
        stop(runner, job, runner.names, AFTER_FAILURE)
        raise
    return job


def _inspect(
    host: Host, request: JobRequest, placement: Placement, names: Sequence[str]
) -> _Readiness:
    own = [part for part in request.parts if host.name in placement[part.name]]
    settings = placement[own[0].name][host.name].settings
    # A plain command must not fail because a training run has `rendezvous_port`.
    first_launched = next((part for part in own if part.mode is not Mode.PLAIN), None)
    job_names = [each.job.name for each in jobs_on(host)]
    parts = {p.name: _inspect_part(host, p, placement[p.name], p is first_launched) for p in own}
    is_joint = request.policy.is_joint([part.mode.value for part in request.parts])
    has_heartbeat = len(names) > 1 and (is_joint or not request.policy.keep_going)
    port = free_port(host) if has_heartbeat else 0
    team = host.join("job")
    require_same_images(team, [i for each in parts.values() if (i := each.versions.get("image"))])
    try:
        address: NetworkAddress | None = locate(host, team, settings.cluster_address)[host.name]
    except JetfleetError as error:
        # A board on its own, perhaps on a USB cable, and a plain command need no network.
        has_peers = first_launched or launcher_in(list(own[0].command)) == ACCELERATE
        is_needed = (has_peers or is_joint) and len(names) > 1
        if is_needed or settings.cluster_address or isinstance(error, UnreachableError):
            raise
        address = _LOOPBACK if len(names) == 1 else None
    return _Readiness(job_names, settings, parts, address, port)


def _parse_versions(reply: Result) -> Result:
    if image := reply.get("image"):
        having(name=str, architecture=str, top_layer=str)(image)
    return reply


def _inspect_part(
    host: Host, part: PartRequest, shares: Mapping[str, Share], takes_named_port: bool
) -> Setup:
    share = shares[host.name]
    settings, python = share.settings, share.settings.python_spec
    versions = host.ask(
        read_versions,
        _parse_versions,
        mode=part.mode.value,
        words=list(part.command),
        python=python,
        cuda_home=str(settings.cuda_home),
    )
    if python["image"] and settings.require_cuda:
        # The job would otherwise start, and quietly use the CPU.
        host.call(require_docker, with_runtime=True)
    is_distributed = len(shares) > 1 or share.slots > 1
    device = host.call(read_device, python=python) if is_distributed else {}
    lacks_gpu = is_distributed and not device.get("has_gpu", settings.require_cuda)
    if part.ready_port:
        # Otherwise the parts that wait for it would connect to somebody else's server.
        otherwise = f"give the part {part.name} another port, or give --wait"
        host.call(find_port, wanted=part.ready_port, otherwise=otherwise)
    wanted = settings.port.number if settings.port and takes_named_port else None
    port = free_port(host, wanted) if host.name == next(iter(shares)) else 0
    return Setup(python, share.env, versions, port, lacks_gpu, bool(device.get("has_accelerate")))


def free_port(host: Host, wanted: int | None = None) -> int:
    """Return a free port of the node. See `find_port`."""
    return host.ask(find_port, lambda reply: checked.port(reply["port"]), wanted=wanted)


def _prepare_files(
    host: Host, request: JobRequest, placement: Placement, copy: Path | None
) -> None:
    if copy and request.source:
        host.call(copy_folder, shared=request.cwd, separate=copy, source=request.source)
        message = f"a job is running in {request.cwd}, so this one runs in {copy}"
        host.warn(message, f"What it writes goes to {request.cwd} when it ends.")
    if request.tree:
        push_to(host, request.tree, str(copy or request.cwd))
    for part in request.parts:
        if host.name in placement[part.name]:
            host.call(check_files, words=list(part.command), cwd=copy or request.cwd)
