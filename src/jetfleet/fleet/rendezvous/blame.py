"""Reads the state of a stopped rendezvous: who is at fault, and why."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from jetfleet.errors import Problem
from jetfleet.fleet.cluster.pairs import at_fault
from jetfleet.fleet.common.diagnosis import UNKNOWN, Diagnosis, diagnose, diagnose_failure
from jetfleet.fleet.rendezvous.state import RankState, Stage
from jetfleet.node.rendezvous.rank import BEAT_SECONDS

Faults = dict[str, Problem]
Ranks = Sequence[RankState]

_SILENT_SECONDS = 6 * BEAT_SECONDS
_FIREWALL_HINT = (
    "Let the nodes reach each other on all TCP ports, since gloo and MPI choose their own. If they "
    "do so at other addresses than these, set `cluster_address`."
)
# mpirun says this whenever its ssh starts quickly.
_HARMLESS = "Warning: setpgid("
_SLOW_HINT = "If the node is only slow or short of memory, raise `rendezvous_timeout`."
_WRONG_HINT = "Reinstall torch there. If that does not help, suspect its memory or its network."


def find_faults(ranks: Ranks, master: str, timeout: float, now: float) -> Faults:
    """Return the problem of each node that is at fault. It is empty if the rendezvous passed."""
    if all(each.stage == Stage.DONE for each in ranks):
        return {}
    failed = [each for each in ranks if each.has_failed]
    causes = [each for each in failed if not each.lost_a_peer and not each.wrong]
    if causes:
        return _crashes(ranks, causes)
    if any(each.wrong for each in failed):
        return _wrong_values(ranks)
    if ranks[0].mpirun_end:
        return _mpirun_gave_up(ranks)
    if failed:
        return _broken_links(ranks) or _crashes(ranks, failed)
    return _stuck(ranks, master, timeout, now)


def _crashes(ranks: Ranks, crashed: Ranks) -> Faults:
    """Describe each crash. One that all ranks share gets one wording, so that it is shown once."""
    alike = {replace(_crash(each, "every rank"), evidence="") for each in crashed}
    if len(crashed) == len(ranks) > len(alike) == 1:
        return dict.fromkeys((each.name for each in ranks), _crash(ranks[0], "every rank"))
    return {each.name: _crash(each, str(each)) for each in crashed}


def _crash(rank: RankState, subject: str) -> Problem:
    if rank.problem:
        return replace(rank.problem, message=f"{subject}: {rank.problem.message}")
    error, _, details = rank.error.partition("\n")
    if error:
        message = f"{subject} failed {rank.stage.phrase}: {error}"
    else:
        message = f"{subject} {rank.end} {rank.stage.phrase}"
    if error:
        found = diagnose(f"{rank.error}\n{rank.end}", rank.output)
    else:
        found = diagnose_failure(rank.output, str(rank.end))
    texts = [details] if error and diagnose(rank.error) else [rank.output, rank.trace]
    return Problem(message, _as_hint(found), _last_lines(*texts))


def _mpirun_gave_up(ranks: Ranks) -> Faults:
    master = ranks[0]
    stage = min(each.stage for each in ranks)
    if stage >= Stage.JOIN and (broken := _broken_links(ranks)):
        return broken
    last = [each for each in ranks if each.stage == stage]
    when = "before any rank had started" if stage == Stage.START else f"with ranks {stage.phrase}"
    if len(last) < len(ranks):
        when = f"with {_listed(last)} still {stage.phrase.removeprefix('while ')}"
    hint = _as_hint(diagnose(master.output))
    message = f"mpirun on {master.name} {master.mpirun_end} {when}"
    # Its first lines name the cause, and pages of general advice follow.
    lines = [x for x in master.output.splitlines() if x.strip("- ") and _HARMLESS not in x]
    return {master.name: Problem(message, hint, "\n".join(lines[:8]))}


def _as_hint(found: Diagnosis | None) -> str:
    return f"{found.cause[0].upper()}{found.cause[1:]}. {found.fix}" if found else UNKNOWN


def _wrong_values(ranks: Ranks) -> Faults:
    stage = min(each.stage for each in ranks if each.wrong)
    witnesses = [each for each in ranks if each.wrong and each.stage == stage]
    pairs = {(source, each.rank) for each in witnesses for source in each.wrong}
    evidence = "\n".join(f"on {each}: {each.error}" for each in witnesses)
    culprits = [each for each in ranks if each.rank in at_fault(pairs)]
    if len(culprits) == 1:
        message = f"{culprits[0]} gave wrong values {stage.phrase}"
    else:
        message = f"wrong values {stage.phrase} among {_listed(culprits)}"
    return {each.name: Problem(message, _WRONG_HINT, evidence) for each in culprits}


def _broken_links(ranks: Ranks) -> Faults:
    errors = {
        (each.rank, peer.rank): error
        for each in ranks
        for peer in ranks
        for error, tried_at in [each.links.get(peer.rank, (None, 0.0))]
        # A rank that torch holds up may not have tried again since its peer started.
        if error and tried_at > peer.listening_since + 2 * BEAT_SECONDS
    }
    faults = {}
    for rank, pairs in sorted(at_fault(errors).items()):
        culprit, own = ranks[rank], {pair: errors[pair] for pair in pairs}
        others = [each for each in ranks if each != culprit and any(each.rank in p for p in own)]
        faults[culprit.name] = Problem(
            f"the network between {culprit} and {_listed(others)} does not let the ranks connect",
            _FIREWALL_HINT,
            "\n".join(f"{ranks[a]} to {ranks[b]}: {error}" for (a, b), error in own.items()),
        )
    return faults


def _stuck(ranks: Ranks, master: str, timeout: float, now: float) -> Faults:
    stage = min(each.stage for each in ranks)
    last = [each for each in ranks if each.stage == stage]
    if stage == Stage.REACH and any(each.master_error for each in last):
        return _master_out_of_reach(ranks, [each for each in last if each.master_error], master)
    if stage >= Stage.JOIN and (broken := _broken_links(ranks)):
        return broken
    culprits = _holding_up(last, now) if stage >= Stage.JOIN else last
    faults = {}
    for each in culprits:
        verb = "never joined: it was" if stage <= Stage.JOIN else "was"
        message = f"{each} {verb} still stuck {stage.phrase} when the {timeout:g} s were up"
        hint = _SLOW_HINT
        if len(versions := sorted({each.torch for each in ranks if each.torch})) > 1:
            hint = f"The ranks have different torch versions ({', '.join(versions)}). {hint}"
        # If mpirun has not started the rank, the reason is in the master's output.
        is_unstarted = each.rank != 0 and stage == Stage.START
        evidence = _last_lines(each.output or (ranks[0].output if is_unstarted else ""))
        faults[each.name] = Problem(message, hint, evidence)
    return faults


def _holding_up(last: Ranks, now: float) -> Ranks:
    """Return the ranks that have not yet entered the collective, or that have fallen silent."""
    idle = [each for each in last if not each.waiting]
    if last[0].stage == Stage.JOIN:
        idle = [each for each in last if not each.at_store]
    silent = [each for each in idle or last if now - each.last_heard > _SILENT_SECONDS]
    return silent or idle or last


def _master_out_of_reach(ranks: Ranks, callers: Ranks, master: str) -> Faults:
    evidence = "\n".join(f"{each} to {master}: {each.master_error}" for each in callers)
    if len(callers) < len(ranks) - 1:
        return {
            each.name: Problem(
                f"{each} cannot reach the master, {ranks[0]}, at {master}: {each.master_error}",
                _FIREWALL_HINT,
            )
            for each in callers
        }
    message = f"no other rank can reach the master, {ranks[0]}, at {master}"
    return {ranks[0].name: Problem(message, _FIREWALL_HINT, evidence)}


def _listed(ranks: Ranks) -> str:
    return ", ".join(map(str, ranks))


def _last_lines(*texts: str) -> str:
    return "\n".join(line for text in texts for line in text.strip().splitlines()[-8:])
