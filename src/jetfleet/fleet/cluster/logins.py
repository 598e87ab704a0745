"""Proves that plain `ssh PEER` works between all pairs, and names the node at fault."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from jetfleet.engine.host import Host
from jetfleet.engine.team import Team
from jetfleet.errors import JetfleetError
from jetfleet.fleet.cluster.pairs import at_fault
from jetfleet.node.cluster.logins import try_logins
from jetfleet.node.tasks.ping import ping

Failures = Mapping[tuple[str, str], str]

_HINTS = {
    "Permission denied": "The node that refuses must accept keys from ~/.ssh/authorized_keys: "
    "check its sshd_config, and that only the user can write to the home folder.",
    "Host key verification": "Something other than that node's sshd answers at its cluster "
    "address, or ~/.ssh/config sends the login elsewhere.",
    "Connection refused": "Check ListenAddress in that node's sshd_config, and its firewall.",
}
_NETWORK_HINT = (
    "Check firewalls, and ProxyJump in the node's ~/.ssh/config. If the nodes reach each other "
    "at other addresses than these, set `cluster_address`."
)


def failed_logins(host: Host, team: Team, spellings: Mapping[str, Sequence[str]]) -> Failures:
    """Try each member's addresses and names in `spellings`. Return ssh's errors by (from, to)."""
    failures = _try_all(host, team, spellings)
    if not failures:
        return failures
    # A node that was restarting is back by now or drops out here, so that no peer is blamed.
    host.as_login.call(ping)
    again = {to: each if (host.name, to) in failures else () for to, each in spellings.items()}
    return _try_all(host, team, again)


def _try_all(host: Host, team: Team, spellings: Mapping[str, Sequence[str]]) -> Failures:
    ready = list(team.share(None))
    # Each starts with itself, so that they do not all log in to the same node at once.
    turn = ready.index(host.name)
    targets = {each: peer for peer in ready[turn:] + ready[:turn] for each in spellings[peer]}
    own = host.as_login.ask(
        try_logins,
        lambda reply: {
            targets[to]: f"ssh {to}: {error}" for to, error in reply["failures"].items()
        },
        targets=list(targets),
    )
    shared = team.share(own)
    return {(source, to): error for source, each in shared.items() for to, error in each.items()}


def raise_own_fault(name: str, failures: Failures) -> None:
    """Raise if this node is one of the few that account for the failed logins."""
    own = {pair: failures[pair] for pair in at_fault(failures, prefer_source=True).get(name, ())}
    if not own:
        return
    outward = [to for source, to in own if source == name and to != name]
    inward = [source for source, to in own if to == name and source != name]
    faults = [f"this node cannot log in to {', '.join(outward)}"] if outward else []
    faults += [f"{', '.join(inward)} cannot log in to this node"] if inward else []
    evidence = "\n".join(f"on {source}, {error}" for (source, _), error in own.items())
    raise JetfleetError(
        ", and ".join(faults) or "this node cannot log in to itself",
        hint=next((hint for sign, hint in _HINTS.items() if sign in evidence), _NETWORK_HINT),
        evidence=evidence,
    )
