"""Runs the checks over what was gathered, and folds the nodes that share an outcome."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping

from jetfleet.fleet.verify.checks import CHECKS
from jetfleet.fleet.verify.observed import FleetSurvey, NodeSurvey, NotReadError
from jetfleet.fleet.verify.optional import OPTIONAL_PARTS
from jetfleet.fleet.verify.results import Check, Status
from jetfleet.fleet.verify.state import State, changes, state_of
from jetfleet.fleet.verify.verdicts import Verdict, addressed, blocked, could_not_run, skipped

# By check, then by node.
Judged = dict[str, dict[str, list[Verdict]]]


# The check that reports it when a part that several checks need cannot be read.
_OWNERS = {"board": "jetpack", "python": "torch", "power": "power", "network": "network"}


def judge(fleet: FleetSurvey, ids: Collection[str]) -> Judged:
    judged: Judged = {}
    for node in fleet.nodes.values():
        node.failed.clear()
    for id_ in CHECKS:
        # Whatever was asked for, a node that cannot be asked must not count as ready.
        nodes = [e for e in fleet.nodes.values() if id_ in ids or (id_ == "ssh" and e.problem)]
        judged[id_] = {node.name: _verdicts(id_, node, fleet) for node in nodes}
        for name, verdicts in judged[id_].items():
            if any(each.status is Status.FAIL and not each.follows for each in verdicts):
                fleet.nodes[name].failed.add(id_)
    # Only now, since a check can be blocked by a fault that a later one reports.
    for id_, by_node in judged.items():
        for name, verdicts in by_node.items():
            by_node[name] = _most_telling([_settled(each, fleet) for each in verdicts])
            if any(each.status is Status.FAIL for each in by_node[name]):
                fleet.nodes[name].failed.add(id_)
    return judged


def compare(
    judged: Judged, fleet: FleetSurvey, saved: Mapping[str, State], gone: Iterable[str]
) -> None:
    """Add what has changed to drift. `gone` are the saved nodes that the inventory lacks."""
    states = {node.name: state_of(node) for node in fleet.reached}
    for name in (*states, *gone):
        verdicts = [*judged["drift"].get(name, ()), *changes(saved.get(name), states.get(name))]
        problems = [each for each in verdicts if each.status.is_problem]
        judged["drift"][name] = problems or [Verdict(Status.PASS, "as in the saved state")]


def folded(judged: Judged, fleet: FleetSurvey, inventory: str) -> Iterator[Check]:
    for id_, by_node in judged.items():
        groups: dict[tuple[Status, str, str], dict[str, str]] = {}
        for name, verdicts in by_node.items():
            for each in verdicts:
                key = (each.status, each.cause or each.evidence, each.fix)
                groups.setdefault(key, {})[name] = each.evidence
        for (status, cause, fix), evidence in groups.items():
            hosts = tuple(evidence)
            cause = cause if status.is_problem else ""
            limit = () if not fleet.outside and len(hosts) == len(fleet.nodes) else hosts
            fix = addressed(fix, inventory, limit)
            yield Check(id_, hosts, status, _joined(evidence), cause, fix)


def _verdicts(id_: str, node: NodeSurvey, fleet: FleetSurvey) -> list[Verdict]:
    if node.problem and id_ != "ssh":
        return [skipped("the node could not be asked: see ssh")]
    if not node.wants(id_):
        return [skipped(f"`{OPTIONAL_PARTS[id_].variable}` is not set")]
    verdicts: list[Verdict] = []
    try:
        verdicts.extend(CHECKS[id_].judge(node, fleet))
    except NotReadError as error:
        reason, owner = f"its input could not be read: {error}", _OWNERS.get(error.part, id_)
        fix = "Fix that on the node, where the login user must be able to read it."
        verdict = could_not_run(reason, fix) if owner == id_ else blocked(reason, [owner], [node])
        verdicts.append(verdict)
    except Exception as error:
        # A node can say anything, and one check's crash must not hide the others' results.
        fix = "Verify again. If this stays, report it with the run's log."
        verdicts.append(could_not_run(f"{type(error).__name__}: {error}", fix))
    return verdicts or [could_not_run("it came to no result")]


def _settled(verdict: Verdict, fleet: FleetSurvey) -> Verdict:
    """Turn a `blocked` verdict into a skip if another failure explains it."""
    is_explained = any(id_ in fleet.nodes[name].failed for name, id_ in verdict.follows)
    return skipped(verdict.evidence) if is_explained else verdict


def _most_telling(verdicts: list[Verdict]) -> list[Verdict]:
    """Return the problems, if there are any; else the first skip; else the pass."""
    problems = [each for each in verdicts if each.status.is_problem]
    return problems or [each for each in verdicts if each.status is Status.SKIP][:1] or verdicts


def _joined(evidence: Mapping[str, str]) -> str:
    """Join the nodes' evidence: shared lines once, and the rest under each node's name."""
    lines = {name: text.splitlines() for name, text in evidence.items()}
    first = next(iter(lines.values()))
    common = [line for line in first if all(line in own for own in lines.values())]
    particular = (
        line if name in line.partition(":")[0].split() else f"{name}: {line}"
        for name, own in lines.items()
        for line in own
        if line not in common
    )
    return "\n".join([*dict.fromkeys(particular), *common])
