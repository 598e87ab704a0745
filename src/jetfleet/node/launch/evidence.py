"""Reads what may explain a failed job on this node."""

import contextlib
import hashlib
import itertools
import os
from typing import Dict, Iterator, Optional

from jetfleet.node.launch import command
from jetfleet.node.launch import folder as layout
from jetfleet.node.launch.folder import JobName
from jetfleet.node.model import Result, task
from jetfleet.node.runtime import Node

_SOURCE_ENDINGS = (".py", ".sh", ".yaml", ".yml", ".toml")
# A job may run in a home folder that also holds a data set.
_MOST_ENTRIES = 5000
_MOST_BYTES = 1 << 20


@task
def has_file(node: Node, *, name: JobName, job_id: str, path: str) -> Result:
    """Return whether a path, as the job's ranks would open it, is `found`."""
    job = layout.find(name, job_id)
    cwd = job and layout.read(job, layout.PLAN).get("cwd")
    return {"found": bool(cwd and os.path.exists(os.path.join(cwd, path)))}


@task
def read_code(node: Node, *, name: JobName, job_id: str) -> Result:
    """Return the hashes of the source `files` around the job's script, and its `packages`."""
    job = layout.find(name, job_id)
    if job is None:
        return {"files": {}, "packages": {}}
    cwd = layout.read(job, layout.PLAN).get("cwd", job.folder)
    script = command.script_of(job.metadata["command"])
    packages = layout.read(job, layout.VERSIONS).get("packages", {})
    return {"files": _hashes(cwd, script), "packages": packages}


def _hashes(cwd: str, script: Optional[str]) -> Dict[str, str]:
    top = os.path.join(cwd, os.path.dirname(script or ""))
    paths = itertools.islice(_walk(top), _MOST_ENTRIES)
    hashes = {}
    for path in [os.path.join(cwd, script or ""), *paths]:
        if path.endswith(_SOURCE_ENDINGS) and os.path.isfile(path):
            with contextlib.suppress(OSError), open(path, "rb") as file:
                digest = hashlib.sha256(file.read(_MOST_BYTES)).hexdigest()
                hashes[os.path.relpath(path, cwd)] = digest
    return hashes


def _walk(top: str) -> Iterator[str]:
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = sorted(each for each in subfolders if not each.startswith("."))
        yield folder
        yield from (os.path.join(folder, name) for name in sorted(names))
