"""What each node can tell by itself."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace

from jetfleet.engine.host import Host, NodeError
from jetfleet.engine.replies import having, parse_reply
from jetfleet.engine.runner import HostRunner
from jetfleet.errors import JetfleetError
from jetfleet.events import Status
from jetfleet.fleet.verify.observed import FleetSurvey, NodeSurvey
from jetfleet.fleet.verify.optional import OPTIONAL_PARTS
from jetfleet.node.model import Result
from jetfleet.node.pytorch.exercise import probe_torch
from jetfleet.node.verify.survey import survey_node

# Python and CUDA would each leave a cache behind.
_LEAVE_NO_TRACE = {"PYTHONDONTWRITEBYTECODE": "1", "CUDA_CACHE_DISABLE": "1"}


def ask_nodes(
    runner: HostRunner,
    title: str,
    nodes: Iterable[NodeSurvey],
    work: Callable[[Host, NodeSurvey], None],
    *,
    together: bool = False,
) -> None:
    """Run `work` for each node that has not failed yet, and record in its survey if it fails."""
    by_name = {node.name: node for node in nodes if not node.problem}
    runner.each(
        title,
        lambda host: work(replace(host, environment=_LEAVE_NO_TRACE), by_name[host.name]),
        by_name,
        together=together,
    )
    for name, node in by_name.items():
        if failure := runner.failures.get(name):
            node.problem = failure.problem
            node.is_unreachable = failure.status is Status.UNREACHABLE


def survey(fleet: FleetSurvey, parts: Collection[str], host: Host, node: NodeSurvey) -> None:
    settings, connection = node.settings, host.connect()
    left_out = {*OPTIONAL_PARTS, *(() if settings.require_cuda else ("cuda", "gpu"))}
    # First, so that logging in does not blur the comparison of the clocks.
    connection.agent()
    asked_at = time.time()
    found = host.ask(
        survey_node,
        _parse_survey,
        parts=[each for each in parts if each not in left_out],
        cuda_home=settings.cuda_home,
        venv=settings.venv,
        hostfile=settings.hostfile.path,
        mpi_prefixes=[settings.mpi.folder(rootless=each) for each in (False, True)],
        uses_mpi=settings.mpi.needs_open_mpi,
        look_up_names=not (fleet.quick or settings.offline),
        torch_python=settings.python_spec,
    )
    answered_at = time.time()
    node.errors, (started, ended) = found["errors"], found["clock"]
    node.skew = _least_skew(started - asked_at, ended - answered_at)
    node.clock_offset = ended - answered_at
    node.survey = found
    for part in filter(node.wants, (each for each in parts if each in OPTIONAL_PARTS)):
        try:
            found[part] = OPTIONAL_PARTS[part].read(host, node.settings)
        except NodeError as error:
            node.errors[part] = error.problem.message
    # A controller that is its own node need not have sshd. Logins from peers would then fail.
    with contextlib.suppress(JetfleetError):
        node.host_key = connection.link.host_key


def _parse_survey(reply: Result) -> Result:
    started, ended = map(float, reply["clock"])
    if not math.isfinite(started + ended):
        raise ValueError(f"{started} is not a time")
    return having(errors=dict[str, str], clock=list[float])(reply)


def _least_skew(at_start: float, at_end: float) -> float:
    """Return the least that a clock is off by, from its lead at each end of a request."""
    if at_start < 0:
        return at_start
    if at_end > 0:
        return at_end
    return 0.0


def import_torch(host: Host, node: NodeSurvey) -> None:
    settings, build = node.settings, node.get("python").get("torch")
    if not build:
        return
    has_cuda = parse_reply(survey_node, lambda found: not found["cpu_only"], build)
    try:
        node.torch = host.call(
            probe_torch,
            python=settings.python_spec,
            use_cuda=settings.require_cuda and has_cuda,
            imports=list(map(str, settings.torch.imports)),
            timeout=settings.torch.timeout,
            leave_no_trace=True,
        )
    except NodeError as error:
        node.errors["torch"] = error.problem.message
