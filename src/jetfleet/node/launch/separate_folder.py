"""Gives a job a copy of its working folder, when another job is running in that folder.

When the job ends, what it wrote goes to the shared folder, where users and `pull` look for it.
A file that would replace the result of somebody else's job, or of a later one, stays in the copy.
"""

import contextlib
import errno
import math
import os
import shutil
import stat
import time
from pathlib import Path
from typing import Container, Iterator, List, Set, Tuple

from jetfleet.node.jobs import control
from jetfleet.node.jobs.record import Job, State
from jetfleet.node.launch import claim, progress, written
from jetfleet.node.launch import folder as layout
from jetfleet.node.lib import atomic
from jetfleet.node.model import TaskError, task
from jetfleet.node.runtime import Node
from jetfleet.node.sync import record
from jetfleet.node.sync.confine import is_within
from jetfleet.node.values import format_size

# Past this total, large files that were pushed become hard links, since they are probably a data
# set. Links are the last resort: a job that saves over one changes the other job's file too.
_MOST_COPIED = 4 << 30
_LEAST_LINKED = 16 << 20
# For a job's helpers, such as those of `multiprocessing`, to notice that it has ended.
_EXIT_SECONDS = 5.0
_SHOWN = 5
# In the job's own folder, with a `state` of "waiting" or "done".
_HAND_OVER = "hand-over.json"
# The ending of the folder beside a copy that has the files which its results replaced.
_REPLACED = "-replaced"


@task
def copy_folder(node: Node, *, shared: Path, separate: Path, source: str) -> None:
    """Make `separate` a copy of `shared`, for a job that pushes the folder whose id is `source`.

    Results of running jobs that were pushed from another folder are left out.
    """
    top, copy = (os.path.realpath(str(Path.home() / each)) for each in (shared, separate))
    if claim.holds_home(top):
        raise TaskError(
            "a job is running in {}, which holds the home folder".format(top),
            hint="Give --wait to run afterwards, or --chdir for another folder.",
        )
    pushed = _record_of(top)
    others = [job for job in claim.running_in([top]) if job.metadata.get("source") != source]
    since = min((job.started for job in others), default=float("inf"))
    entries = [
        (path, status)
        for path, status in _walk(top)
        if status.st_ctime < since or pushed.get(os.path.join(top, path))
    ]
    _remove(copy)
    os.makedirs(copy)
    try:
        linked = _to_link(top, entries, pushed, copy)
        needed = sum(status.st_size for path, status in entries if path not in linked)
        if needed > shutil.disk_usage(copy).free / 2:
            raise TaskError(
                "{} is in use, and a copy of it ({}) would take too much of the disk".format(
                    shared, format_size(needed)
                ),
                hint="Give --wait to run afterwards, or --chdir for a new, empty folder.",
            )
        for path, status in entries:
            node.sleep(0)
            # The running job may remove a file at any time.
            with contextlib.suppress(FileNotFoundError):
                _duplicate(
                    os.path.join(top, path), os.path.join(copy, path), status, path in linked
                )
        pushed.copy_to(_record_of(copy), [path for path, _ in entries])
    except BaseException:
        _remove(copy)
        raise


def _to_link(
    top: str, entries: List[Tuple[str, os.stat_result]], pushed: record.Record, copy: str
) -> Set[str]:
    """Return the pushed files that are too much to copy. The smaller ones are copied first."""
    room, device = min(_MOST_COPIED, shutil.disk_usage(copy).free // 4), os.stat(copy).st_dev
    linked = set()
    for path, status in sorted(entries, key=lambda each: each[1].st_size):
        room -= status.st_size
        may_link = room < 0 and status.st_size > _LEAST_LINKED and status.st_dev == device
        if may_link and pushed.is_unchanged(os.path.join(top, path), status):
            linked.add(path)
    return linked


@task
def discard_folder(node: Node, *, separate: Path) -> None:
    """Remove the copy of a job that did not start."""
    _remove(os.path.realpath(str(Path.home() / separate)))


def hand_over_after(ended: Job) -> None:
    """Hand over the results of this job, and of earlier ones that had to wait or were lost."""
    jobs = sorted(layout.all_jobs(lambda _: None), key=lambda each: each.started)
    plans = [layout.read(job, layout.PLAN) for job in jobs]
    shared = [os.path.realpath(plan.get("shared_cwd") or plan.get("cwd", "/")) for plan in plans]
    for job, plan, folder in zip(jobs, plans, shared):
        state = layout.read(job, _HAND_OVER).get("state") if plan.get("shared_cwd") else "done"
        is_ours = job.metadata["id"] == ended.metadata["id"]
        if state == "done" or not (state or is_ours or is_dead(job)):
            continue
        if _has_processes_in(job, os.path.realpath(plan["cwd"])):
            if is_ours and job.state is State.RUNNING:
                text = "it left processes running in {}, so its results stay there until `stop`"
                layout.say(job, text.format(_from_home(plan["cwd"])))
            continue
        users = claim.running_in([folder])
        others = [each for each, its in zip(jobs, shared) if its == folder and each is not job]
        if not (users and state):
            is_newest = all(_follows(job, each) for each in others)
            _hand_over(job, os.path.realpath(plan["cwd"]), folder, users, is_newest)


def left_behind(job: Job) -> List[str]:
    """Return the folders of this job that still hold results. Only its log tells of them."""
    plan = layout.read(job, layout.PLAN)
    if not plan.get("shared_cwd"):
        return []
    copy = os.path.realpath(plan["cwd"])
    return [_from_home(each) for each in (copy, copy + _REPLACED) if os.path.isdir(each)]


def is_dead(job: Job) -> bool:
    """Return whether nothing of the job runs on this node, or will again."""
    return not (job.state is State.RUNNING or control.remaining(job) or progress.is_resumable(job))


def _has_processes_in(job: Job, folder: str) -> bool:
    """Return whether the job has left something working there, which is not about to exit."""
    deadline = time.monotonic() + _EXIT_SECONDS * (job.state is State.RUNNING)
    while any(is_within(each, folder) for each in claim.current_folders(job)):
        if time.monotonic() >= deadline:
            return True
        time.sleep(0.1)
    return False


def _follows(job: Job, other: Job) -> bool:
    """Return whether the other job had ended before, or is an earlier run of the same folder."""
    is_same = other.metadata.get("source") == job.metadata["source"]
    return other.started + (0 if is_same else _duration(other)) < job.started


def _duration(job: Job) -> float:
    # The end of a job that was lost is unknown, but its log was last written before that.
    with contextlib.suppress(OSError):
        return job.seconds or os.path.getmtime(job.log_path) - job.started
    return math.inf


def _hand_over(job: Job, own: str, shared: str, users: List[Job], is_newest: bool) -> None:
    """Move the job's results. While jobs are running there, only copy those that are new."""
    results, found = written.since_start(job, own, follow_links=False), written.at_start(job)
    # At a restart, it would take our checkpoint for its own.
    is_closed = any(progress.policy_of(each).restarts for each in users)
    kept, replaced, aside = [], [], own + _REPLACED
    for path, stamp in sorted(results.items()):
        source, target = os.path.join(own, path), os.path.join(shared, path)
        if users:
            is_free = not (is_closed or os.path.lexists(target) or path.endswith(".py"))
        else:
            is_free = written.stamp_of(target) in (None, stamp, found.get(path))
            if not is_free and is_newest and _place(target, os.path.join(aside, path), keep=False):
                is_free = True
                replaced.append(path)
        if not (is_free and _place(source, target, keep=bool(users))):
            kept.append(path)
    _remove(own, keep=results)
    state = {"state": "waiting" if users else "done"}
    layout.FORMAT.write(os.path.join(layout.own_folder(job), _HAND_OVER), state)
    if len(kept) < len(results):
        layout.say(job, "its results are now in " + _from_home(shared))
    if replaced:
        layout.say(
            job, "what they replaced is in {}: {}".format(_from_home(aside), _some(replaced))
        )
    if kept:
        why = "is still in use" if users else "has another job's files of these names"
        text = "only in {}, as {} {}: {}"
        layout.say(job, text.format(_from_home(own), _from_home(shared), why, _some(kept)))


def _some(paths: List[str]) -> str:
    return ", ".join(paths[:_SHOWN] + ["..."] * (len(paths) > _SHOWN))


def _place(source: str, target: str, keep: bool) -> bool:
    """Move or copy a file in one step. Return whether that worked."""
    try:
        os.makedirs(os.path.dirname(target), exist_ok=True)
        if not keep and _rename(source, target):
            return True
        if os.path.islink(source):
            os.symlink(os.readlink(source), target)
        else:
            with open(source, "rb") as old, atomic.replacing(target, mode=0o600) as new:
                shutil.copyfileobj(old, new)
            shutil.copystat(source, target)
        if not keep:
            os.unlink(source)
    except OSError:
        return False
    return True


def _rename(source: str, target: str) -> bool:
    """Return False if the two are on different disks, as when the folder is a link to an SSD."""
    try:
        os.replace(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        return False
    return True


def _record_of(folder: str) -> record.Record:
    return record.Record(record.NODE_FOLDER, folder, record.Origin("", "", for_job=True))


def _walk(top: str) -> Iterator[Tuple[str, os.stat_result]]:
    """Yield the folders, files and links below `top`, each folder before its content."""
    for folder, folders, names in os.walk(top):
        folders[:] = [name for name in folders if name != "__pycache__"]
        for path in (os.path.join(folder, name) for name in folders + names):
            with contextlib.suppress(FileNotFoundError):
                if os.path.isdir(path) or written.stamp_of(path):
                    yield os.path.relpath(path, top), os.lstat(path)


def _duplicate(source: str, target: str, status: os.stat_result, as_link: bool) -> None:
    os.makedirs(os.path.dirname(target), exist_ok=True)
    if stat.S_ISDIR(status.st_mode):
        os.mkdir(target, stat.S_IMODE(status.st_mode) | 0o700)
    elif as_link:
        os.link(source, target)
    else:
        shutil.copy2(source, target, follow_symlinks=False)


def _remove(top: str, keep: Container[str] = ()) -> None:
    """Remove the folder and its record of pushes, apart from the files `keep`."""
    pushed = _record_of(top)
    for folder, folders, names in os.walk(top, topdown=False):
        for path in (os.path.join(folder, name) for name in names + folders):
            pushed.forget(path)
            is_folder = os.path.isdir(path) and not os.path.islink(path)
            with contextlib.suppress(OSError):
                if os.path.relpath(path, top) not in keep:
                    (os.rmdir if is_folder else os.unlink)(path)
    with contextlib.suppress(OSError):
        os.rmdir(top)
    pushed.forget_root()


def _from_home(path: str) -> str:
    home = os.path.realpath(os.path.expanduser("~")) + "/"
    return "~/" + path[len(home) :] if path.startswith(home) else path
