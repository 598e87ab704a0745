"""Checks swap, disk, memory and the clock, and that no other job is running."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from jetfleet.fleet.bootstrap.clock import describe_skew
from jetfleet.fleet.common.diagnosis import diagnose
from jetfleet.fleet.common.signatures import USE_LESS_RAM
from jetfleet.fleet.verify.observed import FleetSurvey, NodeSurvey, Part
from jetfleet.fleet.verify.verdicts import (
    Verdicts,
    applying,
    explained,
    failed,
    passed,
    running,
    warned,
)
from jetfleet.node.bootstrap.clock import TOLERANCE_SECONDS
from jetfleet.node.values import format_size

_GIB = 1 << 30
_SKEW_WARNS, _SKEW_FAILS = 5.0, 300.0
_TORCHRUN_PORT = 29500


def swap(node: NodeSurvey, fleet: FleetSurvey) -> Verdicts:
    on_disk, zram = node["swap"]["disk_bytes"], node["swap"]["zram_bytes"]
    wanted = node.settings.swap_size
    found = f"{format_size(on_disk)} on disk" if on_disk else "none on disk"
    found += f", {format_size(zram)} of zram, which lives in RAM" if zram else ""
    if wanted.bytes and on_disk < wanted.bytes:
        yield warned(f"there is less swap than `swap_size`, {wanted}", found, applying("swap"))
    elif wanted.bytes is None and not wanted.keep and not on_disk:
        cause = "there is no swap on disk, so a process is killed as soon as RAM runs out"
        yield warned(cause, found, applying("swap"))
    yield passed(found)


def disk(node: NodeSurvey, fleet: FleetSurvey) -> Verdicts:
    for folder, found in node["disk"].items():
        free, size = found["free"], found["size"]
        evidence = f"{format_size(free)} of {format_size(size)} is free"
        search = running(f"du -xh -d 2 {shlex.quote(folder)} 2>/dev/null | sort -h | tail")
        fix = f"Delete what is no longer needed. To see what takes the room:\n{search}"
        if found["read_only"]:
            fix = "A failing card is remounted so. Look for I/O errors in `sudo dmesg`."
            yield failed(f"{folder} is read-only", "", fix)
        elif found["out_of_inodes"]:
            yield failed(f"the disk of {folder} can hold no more files", evidence, fix)
        elif free < min(_GIB // 4, size // 10):
            yield failed(f"the disk of {folder} is full", evidence, fix)
        elif free < min(2 * _GIB, size // 5):
            yield warned(f"the disk of {folder} is nearly full", evidence, fix)
    free = (f"{format_size(each['free'])} free in {path}" for path, each in node["disk"].items())
    yield passed(", ".join(free))


def memory(node: NodeSurvey, fleet: FleetSurvey) -> Verdicts:
    found = node["memory"]
    summary = f"{format_size(found['available'])} of {format_size(found['total'])} available"
    if found["available"] < min(_GIB, found["total"] // 4):
        search = running("ps -eo rss,user,comm --sort -rss | head -n 6")
        cause = "little RAM is left, and the GPU has no other memory"
        yield warned(cause, summary, f"End what uses it. To see what does:\n{search}")
    if found["kills"]:
        lines = [f"{kill['age'] / 60:.0f} min ago: {kill['line']}" for kill in found["kills"][-3:]]
        evidence = "\n".join(lines)
        if known := diagnose(evidence):
            yield warned(known.cause, evidence, known.fix)
        else:
            yield warned(
                "the kernel has killed a process for lack of memory in the last day",
                evidence,
                USE_LESS_RAM,
            )
    elif found["kills"] is None and found["kills_since_boot"]:
        summary += f"; {found['kills_since_boot']} out-of-memory kills since boot"
    yield from _shared_memory(node["shared_memory"], found["total"])
    yield passed(summary)


def _shared_memory(found: Part, ram: int) -> Verdicts:
    if found["free"] is None:
        error = "unable to open shared memory object </torch_1_2_3>: Permission denied"
        yield explained(error, f"{found['user']} cannot write to /dev/shm")
    elif found["size"] and found["free"] < min(_GIB // 4, ram // 8):
        yield failed(
            "/dev/shm, through which DataLoader workers pass their batches, has too little room",
            f"{format_size(found['free'])} of {format_size(found['size'])} is free",
            "Delete what earlier jobs left in /dev/shm, or give it its usual size: "
            "`sudo mount -o remount,size=50% /dev/shm`.",
            matters=found["free"] < 1 << 20,
        )
    if found["at_logout"]:
        yield warned(
            "at a logout, systemd ends the user's processes or deletes their shared memory",
            "\n".join([*found["at_logout"], f"{found['user']} does not linger"]),
            "Let the user linger, and start long jobs with `jetfleet run --detach`:\n"
            + running(f"loginctl enable-linger {shlex.quote(found['user'])}", root=True),
        )


def clock(node: NodeSurvey, fleet: FleetSurvey) -> Verdicts:
    if abs(node.skew) <= _SKEW_WARNS:
        yield passed(f"within {_SKEW_WARNS:.0f} s of this machine's")
        return
    evidence = f"its clock is {describe_skew(node.skew)}"
    # bootstrap leaves a small skew to the time service.
    is_far_off = abs(node.skew) > TOLERANCE_SECONDS
    fix = "jetfleet bootstrap" if is_far_off else running("timedatectl set-ntp true", root=True)
    if node.settings.time.source:
        fix = applying("time")
    if len(fleet.reached) > 1 and all(abs(e.skew - node.skew) < _SKEW_WARNS for e in fleet.reached):
        advice = "The nodes agree with each other, so check this machine's clock first."
        fix = f"{advice} If it is right:\n{fix}"
        matters = abs(node.skew) > _SKEW_FAILS
        yield failed(
            "every node's clock differs from this machine's", evidence, fix, matters=matters
        )
    elif node.skew < -_SKEW_FAILS and node.settings.time.source:
        yield failed("the node's clock is in the past, so apt and TLS can fail", evidence, fix)
    elif node.skew < -_SKEW_FAILS:
        yield explained("Release file is not valid yet (invalid for another ...)", evidence)
    elif node.skew > _SKEW_FAILS:
        cause = "the node's clock is in the future, so certificates can look expired"
        yield failed(cause, evidence, fix)
    else:
        cause = "the clock is off, so the nodes' logs and timings will not line up"
        yield warned(cause, evidence, fix)


def _describe_ranks(ranks: Sequence[Part], evidence: str) -> tuple[str, str, str]:
    """Return the cause, the evidence and the fix for ranks that are running."""
    own = [each for each in ranks if each.get("job") and each["is_own"]]
    # With the id, since the name alone may by now mean a later job.
    jobs = {"@".join(filter(None, [e["job"], e["job_id"][:8]])): e["job"] for e in own}
    commands = [f"jetfleet stop {shlex.quote(job)}" for job in jobs]
    if others := [each for each in ranks if each not in own]:
        kill = " ".join(["kill", *(str(int(each["pid"])) for each in others)])
        commands.append(running(kill, root=not all(each["is_own"] for each in others)))
    whose = f"the job {', '.join(sorted(set(jobs.values())))}" if jobs else "a distributed job"
    fix = "\n".join(["Wait for that job, or end it:", *commands])
    return f"ranks of {whose} are still running", evidence, fix


def idle(node: NodeSurvey, fleet: FleetSurvey) -> Verdicts:
    ranks, ports = node["processes"]["ranks"], node["processes"]["ports"]
    wanted = node.settings.port
    port = wanted.number if wanted else _TORCHRUN_PORT
    in_use = [f"port {port} is in use"] if port in ports else []
    if ranks:
        lines = [f"process {each['pid']} of {each['user']}: {each['command']}" for each in ranks]
        yield failed(*_describe_ranks(ranks, "\n".join([*lines[:6], *in_use])))
    elif in_use:
        yield failed(
            f"the rendezvous port, {port}, is in use",
            f"A job would say: EADDRINUSE, since {in_use[0]}",
            "End what listens there, or set `rendezvous_port`. To see what does:\n"
            + running(f"ss -ltnp sport = :{port}"),
            matters=bool(wanted) and node is fleet.cluster(node)[0],
        )
    yield passed(f"no ranks, and port {port} is free")
