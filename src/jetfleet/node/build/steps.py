"""The tasks that start a build, watch it, hand over its product and clear up after it."""

import os
import shutil
import time
from functools import partial
from pathlib import Path
from typing import Any, Dict, Iterator, List, Mapping

from jetfleet.node import files
from jetfleet.node.agent.wire import CHUNK_SIZE
from jetfleet.node.build import layout, survey
from jetfleet.node.jobs import record
from jetfleet.node.model import Change, Plan, Result, TaskError, task
from jetfleet.node.runtime import Node
from jetfleet.node.values import Blob

# All else is left out, so that a build follows from its recipe and not from someone's .bashrc.
_INHERITED = ("home", "user", "logname", "http_proxy", "https_proxy", "no_proxy")
_WATCH_SECONDS = 1.0


@task
def start_build(
    node: Node, *, folder: Path, plan: Dict[str, Any], inputs: Mapping[str, Blob]
) -> Plan:
    """Start the worker unless it runs. Without `inputs` it goes on in the tree that is there.

    Returns the `offset` at which its part of the log begins.
    """

    def start() -> None:
        from jetfleet.node.build import worker
        from jetfleet.node.jobs import control

        place = str(folder)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not survey.describe(place)["unpacked"] and (folder / layout.STATE).exists():
            (folder / layout.STATE).unlink()
        (folder / layout.INPUTS).mkdir(parents=True, exist_ok=True)
        for name, blob in inputs.items():
            for change in files.content(node, folder / layout.INPUTS / name, blob):
                change.apply()
        earlier = record.read(place)
        after_restart = earlier is not None and not earlier.same_boot
        layout.FORMAT.write(folder / layout.PLAN, {**plan, "after_restart": after_restart})
        env = {key: value for key, value in node.environment.items() if key.lower() in _INHERITED}
        control.start(
            place,
            [*control.write_program(str(folder / "worker.pyz"), worker), place],
            env={**env, "PATH": layout.SEARCH_PATH, "LC_ALL": "C.UTF-8"},
            metadata={"kind": "build", "title": plan["title"]},
            keep_log=True,
        )

    log = folder / record.LOG
    offset = log.stat().st_size if log.exists() else 0
    if not layout.is_running(str(folder)):
        yield Change("start the build", start, once=True, quiet=True)
    return {"offset": offset}


@task
def watch_build(node: Node, *, folder: Path, offset: int) -> Result:
    """Wait a moment, or until the build ends. Emits its log from `offset`; -1 is from its end."""
    deadline = time.monotonic() + _WATCH_SECONDS
    while layout.is_running(str(folder)) and time.monotonic() < deadline:
        node.sleep(0.1)
    found, job = survey.describe(str(folder)), record.read(str(folder))
    if job is None:
        raise TaskError("the build in {} is gone".format(folder), hint="Apply again.")
    size = os.path.getsize(job.log_path)
    offset = size if offset < 0 else offset
    while offset < size:
        data = job.read_log(offset, min(CHUNK_SIZE, size - offset))
        node.emit("stdout", data)
        offset = offset + len(data) if data else size
    return {**found, "offset": offset}


@task(one_shot=True)
def send_product(node: Node, *, folder: Path, name: str, offset: int) -> None:
    """Send the built file. It is never retried, as the controller must know the bytes' offset."""
    with (folder / layout.PRODUCT / name).open("rb") as file:
        file.seek(offset)
        for chunk in iter(lambda: file.read(CHUNK_SIZE), b""):
            node.sleep(0)
            node.emit("stdout", chunk)


@task
def clear_away(node: Node, *, paths: List[Path]) -> Iterator[Change]:
    """Delete the source trees and earlier builds, which nothing needs any more."""
    for path in filter(Path.exists, paths):
        node.progress("removing {}".format(path))
        yield Change("remove {}".format(path), partial(shutil.rmtree, str(path)), quiet=True)
