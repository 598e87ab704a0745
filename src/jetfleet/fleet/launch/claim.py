"""Gets a job a name of its own on all its nodes, and a folder whose files no other job needs."""

from __future__ import annotations

import contextlib
import random
import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from jetfleet.engine.host import Host, Outcome
from jetfleet.engine.replies import entry, typed
from jetfleet.engine.runner import HostRunner
from jetfleet.engine.sync import IncompleteError, Source, Transfer, Tree
from jetfleet.errors import InputError, JetfleetError, Problem
from jetfleet.events import Warned
from jetfleet.fleet.launch.job import CheckedName
from jetfleet.fleet.launch.request import JobRequest
from jetfleet.fleet.launch.transfer import push_to
from jetfleet.node.jobs.control import locked
from jetfleet.node.launch.claim import claim_job, jobs_in, release_claim
from jetfleet.node.launch.folder import JobName
from jetfleet.node.lib.stored import StoredFormat
from jetfleet.node.sync.steps import ADJUST
from jetfleet.paths import state_dir

_NUMBERS = StoredFormat("the numbers of jobs", 1, newer_error=InputError)
_TITLE = "Claim the job's name"


@dataclass(frozen=True)
class _Answer:
    """What stands in the way on one node. See `claim_job`."""

    is_active: bool
    was_used: bool
    starting: tuple[CheckedName, ...]
    running: tuple[CheckedName, ...]
    may_be_shared: bool


def claim(
    runner: HostRunner, request: JobRequest, known_names: Iterable[str]
) -> tuple[str, dict[str, Path]]:
    """Return the job's name, and its folder on the nodes where it must push to a copy.

    The claim lasts until the job starts or the connections close. Raises InputError.
    """
    taken, awaited = set(known_names), set[str]()
    while True:
        name = request.name or _next_name(runner, request, taken)
        answers = runner.on_all(_TITLE, partial(_ask, request, name), announce=False)
        active = [host for host, each in answers.items() if each.is_active]
        starting = {other for each in answers.values() for other in each.starting}
        if request.name and active:
            raise InputError(
                f"a job called '{name}' is running on {', '.join(active)}",
                hint=f"Choose another --name, or end it: jetfleet stop INVENTORY {name}",
            )
        if not request.name and (active or any(each.was_used for each in answers.values())):
            taken.add(name)
        elif not starting:
            return name, _plan_copies(runner, request, answers)
        for other in sorted(starting - awaited):
            message = f"waiting for {other}, which is being started in the same folder"
            runner.run.events.emit(Warned(Problem(message)))
        awaited |= starting
        # Two controllers may each have won some of the nodes, so both step back.
        runner.each(_TITLE, lambda host: host.call(release_claim), announce=False)
        time.sleep(random.uniform(0.05, 1.0 if starting else 0.3))


def _ask(request: JobRequest, name: str, host: Host) -> _Answer:
    return host.ask(
        claim_job,
        lambda reply: typed(reply, _Answer),
        name=JobName(name),
        job_id=request.id,
        cwd=request.cwd,
        source=request.source,
    )


def _plan_copies(
    runner: HostRunner, request: JobRequest, answers: Mapping[str, _Answer]
) -> dict[str, Path]:
    """Return the job's own folder on each node where it cannot share."""
    tree, in_use = request.tree, [host for host, each in answers.items() if each.running]
    if tree is None or not in_use:
        return {}

    def must_copy(host: Host) -> bool:
        if request.policy.restarts or not answers[host.name].may_be_shared:
            return True
        return bool(_changed_paths(_dry_run(host, tree, str(request.cwd))))

    found = runner.on_all(f"Compare {request.push}", must_copy, in_use)
    folder = Path(f"{request.cwd}@{request.id[:8]}")
    return {host: folder for host in found if found[host]}


def check_jobs_spared(
    host: Host, tree: Tree, dest: str, *, force: bool, source: Source | None = None
) -> None:
    """Raise if a `push` would replace or remove a running job's files. With `force`, warn."""
    if not _jobs_using(host, dest):
        return
    transfer = _dry_run(host, tree, dest, source)
    if jobs := _jobs_using(host, transfer.root, _changed_paths(transfer)):
        if not force:
            raise JetfleetError(
                f"this would change the files of {', '.join(jobs)}, which is running",
                hint="Push to another folder, end the job first, or give --force.",
            )
        host.warn(f"this changes files in the folder of {', '.join(jobs)}, which is running")


def _jobs_using(host: Host, folder: str, paths: list[str] | None = None) -> list[str]:
    parse = entry("running", list[CheckedName])
    return host.as_login.ask(jobs_in, parse, folder=Path(folder), paths=paths)


def _dry_run(host: Host, tree: Tree, dest: str, source: Source | None = None) -> Transfer:
    try:
        return push_to(replace(host, check=True, outcome=Outcome()), tree, dest, source)
    except IncompleteError as error:
        # The real push reports that.
        return error.transfer


def _changed_paths(transfer: Transfer) -> list[str]:
    # A new date or mode on the same content does a running job no harm.
    return [step.path for step in transfer.steps if step.action != ADJUST]


def _next_name(runner: HostRunner, request: JobRequest, taken: Iterable[str]) -> str:
    """Return a name that no node has: `train-3` after `train-2`."""
    stem = request.stem
    numbers = (re.fullmatch(rf"{re.escape(stem)}-([0-9]{{1,9}})", name) for name in taken)
    number = max((int(each[1]) for each in numbers if each), default=0) + 1
    # Without a state folder, only the nodes of this job are known; the run's log warns of that.
    with contextlib.suppress(OSError):
        number = _number_beyond_other_nodes(runner, stem, number)
    return f"{stem}-{number}"


def _number_beyond_other_nodes(runner: HostRunner, stem: str, lowest: int) -> int:
    """Return a number that this controller has not given out on the nodes that `-l` leaves out."""
    path = state_dir() / "job-numbers.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    with locked(f"{path}.lock"):
        stems = (_NUMBERS.read(path) or {}).get("stems", {})
        last = stems.setdefault(stem, {})
        others = set(runner.run.inventory.hosts) - set(runner.names)
        number: int = max([lowest, *(last.get(host, 0) + 1 for host in others)])
        last.update(dict.fromkeys(runner.names, number))
        _NUMBERS.write(path, {"stems": stems})
    return number
