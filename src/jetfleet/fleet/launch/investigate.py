"""Asks the nodes of a failed job for what its output cannot tell."""

from __future__ import annotations

import contextlib
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from jetfleet.engine.host import Host
from jetfleet.engine.replies import entry, having
from jetfleet.engine.runner import HostRunner
from jetfleet.errors import JetfleetError, Problem
from jetfleet.fleet.common.diagnosis import diagnose_failure, fatal_error, missing_daemon
from jetfleet.fleet.common.signatures import KILLED, MPI_DIFFERS, RANKS_DIFFER, USE_LESS_RAM
from jetfleet.fleet.launch.blame import Failure, describe_fault, first_failure
from jetfleet.fleet.launch.job import Fault, Job
from jetfleet.node.launch.evidence import has_file, read_code
from jetfleet.node.launch.folder import JobName
from jetfleet.node.model import Result
from jetfleet.node.openmpi.probe import has_program, read_version_on_path
from jetfleet.node.verify.machine import read_memory

T = TypeVar("T")
# The node at fault, and its problem.
Finding = tuple[str, Problem]

_MISSING_FILE = re.compile(r"No such file or directory: '([^'\0]+)'")
_SHARE_IT = (
    "Each node has its own disk. Write the file on every node (where LOCAL_RANK is 0), send its "
    "content with torch.distributed.broadcast_object_list, or copy it with `jetfleet push`."
)
# A parent may take this long to notice that its child is dead.
_NOTICE_SECONDS = 60.0
# kern.log has whole seconds, and replies take time.
_SLACK_SECONDS = 3.0
_SHOWN_DIFFERENCES = 5


def investigate(runner: HostRunner, job: Job, names: Iterable[str]) -> None:
    """Record in `job` a better account of its first failure, if the nodes `names` give one."""
    failure = first_failure(job)
    if not failure or failure.problem in (problem for _, problem in job.findings.values()):
        return
    node_job = job.by_host.get(failure.host)
    if node_job is None or node_job.is_away:
        return
    fault = next((each for each in node_job.faults if each.rank == failure.rank), None)
    if fault is None or node_job.full_disk:
        return
    present = [name for name in names if name in job.by_host and not job.by_host[name].is_away]
    answering = [name for name in present if name not in runner.failures]
    if finding := _Investigation(runner, job, answering, fault, failure).find():
        job.findings[failure.problem] = finding


class _Investigation:
    """Looks into the `fault` that came first, which `failure` describes."""

    def __init__(
        self, runner: HostRunner, job: Job, names: list[str], fault: Fault, failure: Failure
    ) -> None:
        self._runner, self._job, self._names = runner, job, names
        self._host, self._fault, self._problem = failure.host, fault, failure.problem
        self._end = describe_fault(job.by_host[failure.host], fault)
        self._which: dict[str, Any] = {"name": JobName(job.name), "job_id": job.description.id}

    def find(self) -> Finding | None:
        known = diagnose_failure(self._fault.output, self._end)
        if known is None:
            return self._unshared_file() or self._kill(is_expected=False)
        if known.id == KILLED:
            return self._kill(is_expected=True)
        if known.id == RANKS_DIFFER:
            return self._different_code()
        if known.id == MPI_DIFFERS:
            return self._missing_daemon() or self._different_mpi()
        return None

    def _kill(self, *, is_expected: bool) -> Finding | None:
        found = self._ask(lambda host: host.ask(read_memory, _parse_kills), [self._host])
        ago = time.monotonic() - self._fault.when
        if not found or not 0 <= ago < 23 * 3600:
            return None
        kills, since_boot = found[self._host]
        span = min(_NOTICE_SECONDS, self._job.by_host[self._host].seconds or 0)
        for age, program, line in reversed(kills or []):
            if -_SLACK_SECONDS <= age - ago <= span + _SLACK_SECONDS:
                cause = f"the node ran out of memory, and the kernel killed {program}"
                return self._with(self._host, cause, USE_LESS_RAM, [f"kernel: {line}"])
        if not is_expected:
            return None
        if kills is None and since_boot != 0:
            count = f"{since_boot} such kills since boot" if since_boot else "such kills"
            return self._with(self._host, more=[f"kernel: only `sudo dmesg` shows its {count}"])
        hint = "Somebody sent SIGKILL, or a daemon such as earlyoom did when memory ran low. If so:"
        cause = "a process was killed, but the kernel reports no lack of memory"
        return self._with(self._host, cause, f"{hint} {USE_LESS_RAM}")

    def _unshared_file(self) -> Finding | None:
        paths = _MISSING_FILE.findall(fatal_error(self._fault.output))
        if not paths:
            return None
        parse = entry("found", bool)
        found = self._ask(lambda host: host.ask(has_file, parse, path=paths[-1], **self._which))
        holders = [name for name, has_it in found.items() if has_it]
        if not holders or self._host in holders:
            return None
        cause = f"{paths[-1]} is on {', '.join(holders)}, but not on this node"
        return self._with(self._host, cause, _SHARE_IT)

    def _different_code(self) -> Finding | None:
        parse = having(files=dict[str, str], packages=dict[str, str])
        found = self._ask(lambda host: host.ask(read_code, parse, **self._which))
        files = {name: each["files"] for name, each in found.items()}
        packages = {name: each["packages"] for name, each in found.items()}
        lines, odd = [], []
        for path, hashes in _differences(files):
            versions = " / ".join(", ".join(names) for names in _hosts_by_value(hashes).values())
            lines.append(f"{path} differs between {versions}")
            odd += _minority(hashes)
        for package, releases in _differences(packages):
            lines.append(f"{package} is {_listed(releases)}")
            odd += _minority(releases)
        if not lines and len(found) == len(self._job.description.nodes) > 1:
            lines = ["the nodes have the same source files and package versions"]
        return self._with(next(iter(odd), self._host), more=lines[:_SHOWN_DIFFERENCES])

    def _missing_daemon(self) -> Finding | None:
        if not (daemon := missing_daemon(self._fault.output)):
            return None
        found = self._ask(lambda host: host.ask(has_program, entry("found", bool), name=daemon))
        lacking = [name for name, has_it in found.items() if not has_it and name != self._host]
        cause = f"it cannot find {daemon} on {', '.join(lacking)}"
        return self._with(lacking[0], cause) if lacking else None

    def _different_mpi(self) -> Finding | None:
        parse = entry("version", object)
        found = self._ask(lambda host: str(host.ask(read_version_on_path, parse) or "missing"))
        if len(set(found.values())) < 2:
            return None
        odd = next(iter(_minority(found)), self._host)
        return self._with(odd, f"Open MPI is {_listed(found)}")

    def _with(
        self, host: str, cause: str = "", hint: str = "", more: Iterable[str] = ()
    ) -> Finding:
        """Return the problem with a new cause, hint or evidence, for the node at fault."""
        old = self._problem
        cause = cause or old.message.removeprefix(f"{self._end}: ")
        where = "" if host == self._host else f" on {self._host}"
        message, evidence = f"{self._end}{where}: {cause}", "\n".join([old.evidence, *more])
        return host, replace(old, message=message, hint=hint or old.hint, evidence=evidence.strip())

    def _ask(self, work: Callable[[Host], T], names: list[str] | None = None) -> dict[str, T]:
        """Return each node's answer. One that gives none must not hide the job's own failure."""
        answers = {}

        def ask(host: Host) -> None:
            with contextlib.suppress(JetfleetError):
                answers[host.name] = work(host)

        asked = [name for name in self._names if names is None or name in names]
        self._runner.each(f"Look into {self._job.name}", ask, asked, announce=False)
        return {name: answers[name] for name in asked if name in answers}


def _parse_kills(reply: Result) -> tuple[list[tuple[float, str, str]] | None, int | None]:
    kills, count = reply["kills"], reply["kills_since_boot"]
    parsed = [(float(e["age"]), str(e["program"]), str(e["line"])) for e in kills or ()]
    return None if kills is None else parsed, None if count is None else int(count)


def _differences(by_host: Mapping[str, Mapping[str, str]]) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each key that all nodes have but with different values, and each node's value."""
    for key in next(iter(by_host.values()), {}):
        values = {name: own[key] for name, own in by_host.items() if key in own}
        if len(values) == len(by_host) and len(set(values.values())) > 1:
            yield key, values


def _hosts_by_value(values: Mapping[str, str]) -> dict[str, list[str]]:
    return {value: [name for name in values if values[name] == value] for value in values.values()}


def _listed(values: Mapping[str, str]) -> str:
    groups = _hosts_by_value(values).items()
    return " and ".join(f"{value} on {', '.join(names)}" for value, names in groups)


def _minority(values: Mapping[str, str]) -> list[str]:
    """Return the nodes that differ from most, or in a tie from the first."""
    usual = Counter(values.values()).most_common(1)[0][0]
    return [name for name, value in values.items() if value != usual]
