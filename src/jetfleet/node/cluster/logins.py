"""Logs in to peers as the user or mpirun would."""

from typing import List, Sequence

from jetfleet.node.lib.threads import each_at_once
from jetfleet.node.model import Result, task
from jetfleet.node.runtime import Node, describe_end

# Every node does this at once, and sshd starts to drop logins when ten are under way.
AT_ONCE = 4
# The newer default costs several times the CPU, on both boards.
_CHEAP_EXCHANGE = "KexAlgorithms=curve25519-sha256"
_DROPPED = "_exchange_identification"
_OPTIONS = (
    *("BatchMode=yes", "StrictHostKeyChecking=yes", "ControlPath=none", "ConnectTimeout=8"),
    # Either would add lines to known_hosts.
    *("UpdateHostKeys=no", "CheckHostIP=no"),
)


@task
def try_logins(node: Node, *, targets: List[str]) -> Result:
    """Return as `failures` ssh's error for each target that failed.

    The first login keeps the user's own key exchange, which tests that too.
    """

    def attempt(target: str) -> str:
        return log_in(node, target) if target == targets[0] else log_in_cheaply(node, target)

    errors = each_at_once(attempt, targets, AT_ONCE)
    return {"failures": {target: error for target, error in zip(targets, errors) if error}}


def log_in_cheaply(node: Node, target: str) -> str:
    """Like `log_in`, with a cheap key exchange if the target accepts it."""
    error = log_in(node, target, [_CHEAP_EXCHANGE])
    return log_in(node, target) if "no matching key exchange" in error else error


def log_in(node: Node, target: str, options: Sequence[str] = ()) -> str:
    """Return ssh's error, or nothing if the login worked. `options` override ours."""
    argv = ["ssh", *("-o" + option for option in (*options, *_OPTIONS)), "--", target, "true"]
    for pause in (0, 0.5, 2):
        node.sleep(pause)
        # An agent forwarded from the controller would stand in for a key that does not work.
        done = node.run(argv, check=False, timeout=30, env={"SSH_AUTH_SOCK": ""})
        if _DROPPED not in done.stderr:
            break
    if done.rc == 0:
        return ""
    return (done.stderr.strip().splitlines() or ["ssh " + describe_end(done)])[-1]
