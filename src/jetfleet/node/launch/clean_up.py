"""What is done on a node once a job has ended for good, and when its record is removed."""

import contextlib
import os
import shutil

from jetfleet.node.jobs import control
from jetfleet.node.jobs.record import Job, State
from jetfleet.node.launch import at_boot, checkpoints, claim, progress, separate_folder
from jetfleet.node.launch import folder as layout
from jetfleet.node.launch.folder import JobName
from jetfleet.node.model import Result, task
from jetfleet.node.runtime import Node

# Searching a longer log would hold up the end of the job.
_MAX_SEARCHED_BYTES = 64 << 20


def after(job: Job) -> None:
    """Tidy up after a job that has ended. Doing it twice is harmless."""
    _forget_command(job)
    cwd = layout.read(job, layout.PLAN).get("cwd")
    if not cwd:
        return
    try:
        with layout.locked():
            claim.leave_folder(job)
            if progress.policy_of(job).restarts:
                at_boot.remove(job.metadata["id"])
                checkpoints.take_back(job, cwd)
            separate_folder.hand_over_after(job)
            _forget_lost_jobs()
    except OSError as error:
        layout.say(job, "could not tidy {}: {}".format(cwd, error))


@task
def remove_job(node: Node, *, name: JobName, job_id: str, check: bool) -> Result:
    """Return whether the job `is_busy`, and remove it if it is not, unless this is a `check`."""
    job = layout.find(name, job_id)
    if job and not (check or job.state is State.RUNNING or claim.needs_its_files(job)):
        # A lost job still has its line in the crontab, and may have results to hand over.
        after(job)
    with layout.locked():
        job = layout.find(name, job_id)
        # Without the record, `stop` could no longer find what the job has left running.
        is_busy = bool(job and (job.state is State.RUNNING or control.remaining(job)))
        is_busy = is_busy or bool(job and claim.needs_its_files(job))
        if job and not is_busy and not check:
            for folder in separate_folder.left_behind(job):
                text = "{} stays: it has results that {} wrote or replaced"
                node.warn(text.format(folder, name))
            # The record goes last, so that a removal which is cut short can be repeated.
            shutil.rmtree(layout.own_folder(job), ignore_errors=True)
            shutil.rmtree(job.folder)
    return {"is_busy": is_busy}


def _forget_command(job: Job) -> None:
    """Remove the command. A secret that is in the log stays listed, so that it can be masked."""
    path = os.path.join(layout.own_folder(job), layout.COMMAND)
    with contextlib.suppress(OSError):
        secrets = layout.read(job, layout.COMMAND).get("secrets", [])
        log = job.read_log(0, _MAX_SEARCHED_BYTES) if secrets else b""
        if len(log) < _MAX_SEARCHED_BYTES:
            secrets = [each for each in secrets if each.encode(errors="surrogateescape") in log]
        if secrets:
            layout.FORMAT.write(path, {"secrets": secrets})
        else:
            os.unlink(path)


def _forget_lost_jobs() -> None:
    """Remove the secrets and crontab lines of jobs that were cut off before they could do so."""
    for job in layout.all_jobs(lambda _: None):
        if "parts" in layout.read(job, layout.COMMAND) and separate_folder.is_dead(job):
            at_boot.remove(job.metadata["id"])
            _forget_command(job)
