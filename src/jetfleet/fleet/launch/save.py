"""The folder that keeps a job: job.json, versions.json, and each node's log and usage."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from jetfleet import __version__
from jetfleet.engine.host import Host
from jetfleet.engine.runner import HostRunner
from jetfleet.errors import InputError
from jetfleet.fleet.launch.documents import job_document
from jetfleet.fleet.launch.job import Job
from jetfleet.fleet.launch.log import Log
from jetfleet.fleet.launch.saved_log import saving_log
from jetfleet.fleet.launch.transfer import file_name
from jetfleet.fleet.launch.usage import usage_csv
from jetfleet.masking import SECRETS
from jetfleet.node.launch.folder import JobName
from jetfleet.node.launch.watch import read_job
from jetfleet.node.lib import atomic
from jetfleet.node.lib.permissions import UMASK
from jetfleet.node.lib.stored import StoredFormat

FORMAT = StoredFormat("a saved job", 1, newer_error=InputError)

_JOB, _VERSIONS = "job.json", "versions.json"


def check_folder(folder: Path, job: Job) -> None:
    """Raise InputError if saving would overwrite anything but an earlier save of this job."""
    if os.path.lexists(folder) and not folder.is_dir():
        raise InputError(f"{folder} exists and is not a folder")
    names = [_JOB, _VERSIONS, *map(_log_name, job.by_host), *map(_usage_name, job.by_host)]
    taken = [name for name in names if os.path.lexists(folder / name)]
    if taken and _read(folder / _JOB).get("id") != job.description.id:
        raise InputError(
            f"{folder / taken[0]} exists, and is not from this job",
            hint="Give --save-dir another folder.",
        )


def save(runner: HostRunner, job: Job, folder: Path) -> None:
    """Write the job's files. What an earlier save holds of other nodes, or of a log, stays."""

    def write(name: str, fields: dict[str, Any]) -> None:
        hosts = {**_read(folder / name).get("hosts", {}), **fields["hosts"]}
        document = SECRETS.mask({"jetfleet": __version__, **fields, "hosts": hosts})
        try:
            folder.mkdir(parents=True, exist_ok=True)
            FORMAT.write(folder / name, document, _mode_for(folder / name))
        except OSError as error:
            raise InputError(f"cannot write to {folder}: {error.strerror}") from None

    def fetch(host: Host) -> object:
        path = folder / _log_name(host.name)
        with saving_log(path, _mode_for(path)) as take:
            Log(job, take).catch_up(host)
        if samples := usage_csv(host, job.name, job.description.id):
            path = folder / _usage_name(host.name)
            with atomic.replacing(str(path), mode=_mode_for(path)) as file:
                file.write(samples.encode())
        reply = host.call(read_job, name=JobName(job.name), job_id=job.description.id)
        return reply.get("versions")

    # Written first as well, so that a save that is cut short can be repeated.
    write(_JOB, job_document(job))
    versions = runner.each(f"Save {job.name}", fetch, job.by_host)
    write(_VERSIONS, {"hosts": versions})
    write(_JOB, job_document(job))


def _mode_for(path: Path) -> int:
    return (path.stat().st_mode & 0o777 if path.exists() else 0o666) & ~UMASK


def _log_name(host: str) -> str:
    return f"{file_name(host)}.log"


def _usage_name(host: str) -> str:
    return f"{file_name(host)}.usage.csv"


def _read(path: Path) -> dict[str, Any]:
    try:
        return FORMAT.read(path) or {}
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
