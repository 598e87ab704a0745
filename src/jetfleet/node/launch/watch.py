"""Reads and stops the jobs on this node."""

import os
import time
from typing import Any, Dict, List, Optional

from jetfleet.node.jobs import control, processes
from jetfleet.node.jobs.record import Job, State
from jetfleet.node.launch import clean_up, progress, usage
from jetfleet.node.launch import folder as layout
from jetfleet.node.launch.folder import JobName
from jetfleet.node.launch.policy import AttemptRules, Ending
from jetfleet.node.model import Result, task
from jetfleet.node.runtime import Node

_READ_BYTES = 256 << 10
_WAIT_SECONDS = 0.5
# For a coordinator to hear of a peer's failure.
_NOTICE_SECONDS = 2.0


@task
def list_jobs(node: Node) -> Result:
    jobs = layout.all_jobs(lambda error: node.warn("{}. {}".format(error.message, error.hint)))
    return {"jobs": list(map(describe, jobs))}


@task
def read_job(node: Node, *, name: JobName, job_id: str, tail: Optional[int] = None) -> Result:
    """Return its `versions`, and the `offset` of the log's last `tail` lines."""
    job = layout.find(name, job_id)
    if job is None:
        return {}
    offset = 0 if tail is None else _start_of_tail(job, tail)
    return {"versions": layout.read(job, layout.VERSIONS), "offset": offset}


@task(one_shot=True)
def watch_job(
    node: Node, *, name: JobName, job_id: str, offset: int, limit: int, last_read: str, wait: bool
) -> Result:
    """Send up to `limit` bytes of the log, then return the `job` and the `size` from before.

    `last_read` is the bytes before `offset`, in hex. If the log no longer has them it
    `was_emptied`, and nothing is sent. Repeated with an old offset, it would send lines twice.
    """
    deadline = time.monotonic() + (_WAIT_SECONDS if wait else 0)
    while True:
        job = layout.find(name, job_id)
        if job is None:
            return {}
        size = _size(job)
        if size != offset or job.state is not State.RUNNING or time.monotonic() >= deadline:
            break
        node.sleep(0.1)
    node_job, known = describe(job), bytes.fromhex(last_read)
    data = job.read_log(offset - len(known), len(known) + max(0, min(size - offset, limit)))
    was_emptied = size < offset or not data.startswith(known)
    if len(data) > len(known) and not was_emptied:
        node.emit("stdout", data[len(known) :])
    return {"job": node_job, "size": size, "was_emptied": was_emptied}


@task
def stop_job(node: Node, *, name: JobName, job_id: str, reason: str, grace: float) -> Result:
    """Stop the job. Return its state as `job`, and how many processes were `ended`."""
    if reason == layout.AFTER_FAILURE:
        _await_own_end(name, job_id)
    with layout.locked():
        job = layout.find(name, job_id)
        if job is None:
            return {}
        if job.state is State.RUNNING or progress.is_resumable(job):
            layout.note_stop(job, reason)
    ended = len(control.remaining(job))
    # Not with `node.sleep`: once begun, it goes on to SIGKILL even if the controller leaves.
    stopped = control.stop(job, grace=grace)
    clean_up.after(stopped)
    return {"job": describe(stopped), "ended": ended}


def _await_own_end(name: JobName, job_id: str) -> None:
    """Let the coordinator end the ranks, as a second SIGTERM would cut their clean-up short."""
    began, job = time.monotonic(), layout.find(name, job_id)
    while job and job.state is State.RUNNING:
        grace = layout.GRACE_SECONDS if progress.is_over(job) else 0
        if time.monotonic() - began > _NOTICE_SECONDS + grace:
            break
        time.sleep(0.05)
        job = layout.find(name, job_id)


def describe(job: Job) -> Dict[str, Any]:
    job = job._replace(state=progress.state_of(job))
    values, last = progress.read(job), progress.ending(job)
    is_running, attempts = job.state is State.RUNNING, values["attempts"]
    was_stopped = job.stopped or values["was_cut_short"] or layout.is_stopped(job)
    # A failure after which the job goes on is only in its log.
    goes_on = is_running and len(attempts) <= progress.policy_of(job).restarts
    ranks, plan = layout.ranks_in(layout.own_folder(job)), layout.read(job, layout.PLAN)
    # A rank looks at the disks as it ends. Where none got that far, they are looked at now.
    disks = [each["full_disk"] for each in ranks if "full_disk" in each]
    has_ended_in_order = job.state in (State.DONE, State.FAILED) and (ranks or was_stopped)
    if not disks and job.same_boot and not has_ended_in_order:
        disks = [layout.full_disk(plan.get("cwd", job.folder))]
    was_cut_off = job.seconds is None or values["starts"] > 1
    return {
        "job": job.metadata,
        # The controller masks them in the log.
        "secrets": layout.read(job, layout.COMMAND).get("secrets", []),
        "is_earlier": os.path.basename(job.folder) != job.metadata["name"],
        "full_disk": next(filter(None, disks), None),
        "state": job.state.value,
        "stopped": bool(was_stopped),
        "reason": layout.read(job, layout.STOP).get("reason"),
        "rc": job.rc,
        "seconds": (was_cut_off and usage.measured_seconds(job)) or job.seconds,
        "restarted": not job.same_boot,
        "ranks": [[each["rank"], each.get("rc"), each["part"]] for each in ranks],
        "faults": [] if goes_on else _faults(job._replace(stopped=was_stopped), ranks),
        "restarts": attempts[:-1],
        "ending": last._asdict() if last and _ends_all(job, last) else None,
        "awaits": values["awaits"] if is_running and not last else None,
        "is_resumable": progress.is_resumable(job),
        "folder": plan.get("cwd"),
        "usage": usage.summary(job),
    }


def _ends_all(job: Job, ending: Ending) -> bool:
    return ending.is_final and AttemptRules(job.metadata).is_shared(ending)


def _faults(job: Job, ranks: List[Dict[str, Any]]) -> List[Dict[str, Any]]:
    """Return the ranks that failed by themselves, or else the launcher if it failed."""
    faults = [
        {
            "part": each["part"],
            "rank": each["rank"],
            "rc": each["rc"],
            "output": each["failed_with"],
            # Relative, since the boards' clocks need not agree.
            "ago": processes.uptime() - each["uptime"] if job.same_boot else None,
        }
        for each in ranks
        if "failed_with" in each
    ]
    if not faults and job.state is State.FAILED and not job.stopped:
        output = layout.last_lines(job.read_log(-layout.TAIL_BYTES))
        faults.append({"rank": None, "rc": job.rc, "output": output, "ago": None})
    return faults


def _size(job: Job) -> int:
    try:
        return os.path.getsize(job.log_path)
    except FileNotFoundError:
        return 0


def _start_of_tail(job: Job, lines: int) -> int:
    # The line break at the very end starts no line.
    end = _size(job) - (1 if lines else 0)
    while lines and end > 0:
        start = max(0, end - _READ_BYTES)
        pieces = job.read_log(start, end - start).rsplit(b"\n", lines)
        if len(pieces) > lines:
            return start + len(pieces[0]) + 1
        lines, end = lines - (len(pieces) - 1), start
    return max(0, end)
