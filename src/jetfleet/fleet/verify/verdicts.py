"""What a check says of one node, and the commands that its fix is made of."""

from __future__ import annotations

import re
import shlex
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from jetfleet.errors import Problem
from jetfleet.fleet.common.diagnosis import UNKNOWN, diagnose, diagnose_failure
from jetfleet.fleet.verify.observed import NodeSurvey
from jetfleet.fleet.verify.results import Status

T = TypeVar("T", bound=Hashable)

_COMMAND = re.compile(r"^jetfleet (apply|exec|bootstrap|stop)\b(?=( --tags [\w,]+)?)", re.MULTILINE)
_IN_PROSE = re.compile(r"`(jetfleet (?:apply --tags [\w,]+|bootstrap))`")
# These compare nodes or connect them, so they must not be limited to the one at fault.
_FOR_ALL_NODES = re.compile(r"bootstrap|stop|hostfile|openmpi|rendezvous|time")
_EVIDENCE_LINES = 8


@dataclass(frozen=True)
class Verdict:
    """Nodes with the same `cause` and `fix` share one problem, so details go in `evidence`.

    `follows` is for `blocked`: the checks, each on a node, whose failure would explain it.
    """

    status: Status
    evidence: str
    cause: str = ""
    fix: str = ""
    follows: tuple[tuple[str, str], ...] = ()


Verdicts = Iterator[Verdict]


def passed(evidence: str) -> Verdict:
    return Verdict(Status.PASS, evidence)


def skipped(reason: str) -> Verdict:
    """Skip a check that does not apply. See `blocked` for one that could not run."""
    return Verdict(Status.SKIP, reason)


def could_not_run(reason: str, fix: str = "") -> Verdict:
    fix = fix or "Fix what the evidence shows, and verify again."
    return Verdict(Status.FAIL, reason, "the check could not run", fix)


def blocked(reason: str, checks: Sequence[str], nodes: Iterable[NodeSurvey]) -> Verdict:
    """Report a check that could not run, probably for a fault that `checks` find on `nodes`.

    It becomes a skip if one of those has failed, and is a failure otherwise, as under `--only`.
    """
    fix = f"Run `verify` without --only, or with `--only {','.join(checks)}`, to find the cause."
    follows = tuple((node.name, id_) for node in nodes for id_ in checks)
    return replace(could_not_run(reason, fix), follows=follows)


def warned(cause: str, evidence: str, fix: str) -> Verdict:
    return Verdict(Status.WARN, evidence or cause, cause, fix)


def failed(cause: str, evidence: str, fix: str, *, matters: bool = True) -> Verdict:
    """Return a failure. Without `matters`, as when the inventory does not need it, only warn."""
    return Verdict(Status.FAIL if matters else Status.WARN, evidence or cause, cause, fix)


def failed_with(problem: Problem) -> Verdict:
    fix = problem.hint or "Fix what the evidence shows, and verify again."
    return failed(problem.message, problem.evidence, fix)


def explained(error: str, evidence: str = "", *, matters: bool = True) -> Verdict:
    """Return the failure for a state that is known to end in `error`, with its diagnosis."""
    diagnosis = diagnose(error)
    assert diagnosis, error
    said = f"{evidence}\nA job would say: {error}" if evidence else error
    return failed(diagnosis.cause, said, diagnosis.fix, matters=matters)


def crashed(step: str, output: str, end: str, fix: str) -> Verdict:
    """Return the failure of a probe. `fix` says how to look into an unknown error."""
    evidence = f"{last_lines(output)}\n{step}: Python {end}".strip()
    if diagnosis := diagnose_failure(output, end):
        return failed(diagnosis.cause, evidence, diagnosis.fix)
    return failed(f"{step} failed: Python {end}", evidence, f"{UNKNOWN} {fix}")


def last_lines(output: str) -> str:
    """Return the end of the output, without the frames of a traceback."""
    lines = re.sub(r"(?m)^(Traceback .*|  File \".*(\n    .*)*)$", "", output).splitlines()
    return "\n".join([line for line in lines if line.strip()][-_EVIDENCE_LINES:])


def first_of(lines: Sequence[str], shown: int) -> str:
    rest = [f"and {len(lines) - shown} more"] if len(lines) > shown else []
    return "\n".join([*lines[:shown], *rest])


def applying(tag: str) -> str:
    return f"jetfleet apply --tags {tag}"


def running(line: str, *, root: bool = False) -> str:
    return f"jetfleet exec{' --become' if root else ''} -- {shlex.quote(line)}"


def addressed(fix: str, inventory: str, hosts: Sequence[str]) -> str:
    """Add the inventory, and a limit to `hosts` if any, to the jetfleet commands in a fix."""

    def complete(match: re.Match[str]) -> str:
        is_limited = hosts and not _FOR_ALL_NODES.search(f"{match[1]}{match[2]}")
        limit = ["-l", ",".join(hosts)] if is_limited else []
        return f"{match[0]} {shlex.join([inventory, *limit])}"

    # On a line of its own, where a terminal does not wrap it.
    return _COMMAND.sub(complete, "\n".join([fix, *_IN_PROSE.findall(fix)]))


def majority(values: Iterable[T]) -> list[T]:
    """The value that is more common than any other, in a list that is empty if there is none."""
    ranked = Counter(values).most_common(2)
    return [ranked[0][0]] if len(ranked) == 1 or (ranked and ranked[0][1] > ranked[1][1]) else []
