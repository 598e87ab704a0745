"""Decides when an attempt of a job is over, from what is known of all its nodes.

Each node applies these rules for itself. The first that comes to an `Ending` announces it, and the
others adopt it.
"""

import re
from typing import Any, Dict, List, Mapping, NamedTuple, Optional, Sequence

# The state of a part on one node.
WAITING, RUNNING, READY, DONE, FAILED = "waiting", "running", "ready", "done", "failed"

# Why an attempt ended. After these, the job may be restarted:
FAILURE, LOST, INTERRUPTED = "failure", "lost", "interrupted"
STALL, NOT_READY = "stall", "not ready"
# and after these it never is:
FINISHED, REQUEST, ABSENT, NOT_COPIED = "finished", "request", "absent", "not copied"

# With the grace period for the other ranks, a lost node ends a job within a minute.
LOST_SECONDS = 35.0
# For the rank that crashed to finish exiting, after its peers have noticed.
SETTLE_SECONDS = 5.0
# Clients often fail as their server goes down, a moment before it has exited.
_SERVER_EXIT_SECONDS = 10.0

_MAY_RESTART = (FAILURE, LOST, INTERRUPTED, STALL, NOT_READY)
_TEXTS = {
    FAILURE: "it failed on {node}",
    LOST: "{node} stopped answering",
    INTERRUPTED: "{node} restarted, or the job's processes there were killed",
    STALL: "it printed nothing for {detail}",
    NOT_READY: "{detail} on {node}",
    FINISHED: "it finished",
    REQUEST: "it was stopped on {node}",
    ABSENT: "{node} did not answer for {detail}",
    NOT_COPIED: "{node} did not get the files that rank 0 wrote: {detail}",
}
# How gloo, NCCL and the store say that the other end went away or never came.
_PEER_ERROR = re.compile(
    r"closed by peer|reset by peer|broken pipe|connection (was likely closed|refused)"
    r"|connectFullMesh|no route to host|timed out|remote process exited|ncclRemoteError",
    re.IGNORECASE,
)
# The error is at the end of a rank's output.
_ERROR_LINES = 12


def shows_lost_peer(output: str) -> bool:
    """Return whether the output ends with an error that another rank may have caused."""
    return bool(_PEER_ERROR.search("\n".join(output.splitlines()[-_ERROR_LINES:])))


class Policy(NamedTuple):
    """What the user asked to happen when something ends."""

    restarts: int = 0
    stall_timeout: Optional[float] = None
    keep_going: bool = False
    ends_with: Optional[str] = None
    # How long a restart waits for a node to boot.
    restart_timeout: float = 0

    def is_joint(self, modes: Sequence[str]) -> bool:
        """Return whether the nodes start each attempt together, and stay until all have ended.

        `modes` has each part's launcher. Under `keep_going`, each node of a plain command runs,
        stalls and restarts by itself.
        """
        if self.keep_going and list(modes) == ["plain"]:
            return False
        return bool(self.restarts or self.stall_timeout or len(modes) > 1)


class Ending(NamedTuple):
    """Why an attempt ended. `node` is the index of the node that it is about."""

    attempt: int
    cause: str
    node: int
    is_final: bool
    detail: str = ""

    def text(self, nodes: Sequence[str]) -> str:
        return _TEXTS[self.cause].format(node=nodes[self.node], detail=self.detail)


class Failed(NamedTuple):
    """A part that has failed on this node. With `port`, by never listening there."""

    part: str
    seconds_ago: float
    lost_a_peer: bool = False
    port: Optional[int] = None


class JobStatus(NamedTuple):
    """What one node knows. Each mapping is keyed by a node's index, and includes its own."""

    # The state of each part of each node. A node that has never been heard is left out.
    parts: Mapping[int, Mapping[str, str]]
    # The seconds since it was heard, for each node that has not said that it is over.
    silence: Mapping[int, float]
    # The seconds since it last printed something.
    quiet: Mapping[int, float]
    failed: List[Failed]


class AttemptRules:
    """Applies the policy of a job, whose record is `job`, on one of its nodes."""

    def __init__(self, job: Dict[str, Any]) -> None:
        self.policy = Policy(**job["policy"])
        self.is_joint = self.policy.is_joint([part["mode"] for part in job["parts"]])
        self._own = job["node_rank"]

    def ending(self, attempt: int, cause: str, node: int, detail: str = "") -> Ending:
        is_final = cause not in _MAY_RESTART or attempt > self.policy.restarts
        return Ending(attempt, cause, node, is_final, detail)

    def is_shared(self, ending: Ending) -> bool:
        """Return whether one node's ending is that of the whole job."""
        is_own = self.policy.keep_going or ending.cause in (FINISHED, REQUEST)
        return self.is_joint or not is_own

    def adopted(self, attempt: int, others: List[Ending]) -> Optional[Ending]:
        """Return the ending of a peer that holds for this node too, if any."""
        shared = filter(self.is_shared, others)
        current = [each for each in shared if each.is_final or each.attempt >= attempt]
        return max(current, key=lambda each: (each.is_final, each.attempt), default=None)

    def judge(self, attempt: int, seen: JobStatus) -> Optional[Ending]:
        """Return why the attempt is over, or None while it goes on."""
        busy = [n for n, parts in seen.parts.items() if set(parts.values()) - {DONE, FAILED}]
        lost = [n for n in busy if seen.silence.get(n, 0) > LOST_SECONDS]
        awaited = [
            (node, state)
            for node, parts in seen.parts.items()
            for part, state in parts.items()
            if self.policy.ends_with in (None, part) and (self.is_joint or node == self._own)
        ]
        if all(state == DONE for _, state in awaited):
            return self.ending(attempt, FINISHED, self._own)
        if not self.policy.keep_going:
            if lost:
                return self.ending(attempt, LOST, lost[0])
            for each in seen.failed:
                if each.seconds_ago >= self._delay_for(each):
                    return self._blame(attempt, each, [n for n in busy if n != self._own], seen)
        elif all(state in (DONE, FAILED) or node in lost for node, state in awaited):
            failed = [node for node, state in awaited if state == FAILED]
            return self.ending(attempt, *((FAILURE, failed[0]) if failed else (LOST, lost[0])))
        limit = self.policy.stall_timeout
        quiet = [seen.quiet[n] for n in busy if n not in lost]
        # A silent node would pass for a stall of the ranks that wait for it.
        if limit and quiet and min(quiet) > limit and (lost or not self._silent(busy, seen)):
            return self.ending(attempt, STALL, self._own, "{:g} s".format(limit))
        return None

    def _delay_for(self, failed: Failed) -> float:
        if self.policy.ends_with not in (None, failed.part) and not failed.port:
            return _SERVER_EXIT_SECONDS
        return SETTLE_SECONDS if failed.lost_a_peer else 0.0

    def _blame(self, attempt: int, failed: Failed, others: List[int], seen: JobStatus) -> Ending:
        if failed.port:
            detail = "the part {} did not listen on port {}".format(failed.part, failed.port)
            return self.ending(attempt, NOT_READY, self._own, detail)
        silent = self._silent(others, seen) if failed.lost_a_peer else []
        return self.ending(attempt, *((LOST, silent[0]) if silent else (FAILURE, self._own)))

    @staticmethod
    def _silent(nodes: List[int], seen: JobStatus) -> List[int]:
        return [n for n in nodes if seen.silence.get(n, 0) >= SETTLE_SECONDS - 1]
