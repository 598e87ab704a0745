"""How far a job has got on this node. Only its coordinator writes this.

attempts       for each attempt, why it ended, or null
has_begun      the last attempt has got past waiting for the other nodes
awaits         the node that it has long been waiting for
starts         how often a coordinator has started
rc             the exit code of the first part that failed in the last attempt
was_cut_short  its ranks were ended because of something else
"""

import contextlib
import os
from typing import Any, Dict, Optional

from jetfleet.node.jobs.record import Job, State
from jetfleet.node.launch import folder as layout
from jetfleet.node.launch.policy import INTERRUPTED, AttemptRules, Ending, Policy
from jetfleet.node.lib import stored


def read(job: Job) -> Dict[str, Any]:
    unset = dict.fromkeys(("has_begun", "awaits", "rc", "was_cut_short"))
    return {"attempts": [], "starts": 0, **unset, **layout.read(job, layout.PROGRESS)}


def write(job: Job, values: Dict[str, Any]) -> None:
    path = os.path.join(layout.own_folder(job), layout.PROGRESS)
    with contextlib.suppress(OSError):  # A full disk must not keep a job alive.
        layout.FORMAT.write(path, values)
        stored.reserve(path, 4096 + 512 * len(values["attempts"]))


def policy_of(job: Job) -> Policy:
    # A job of the first release has none.
    return Policy(**job.metadata.get("policy", {}))


def ending(job: Job) -> Optional[Ending]:
    """Return why the current attempt has ended, if it has."""
    last = [None, *read(job)["attempts"]][-1]
    return Ending(**last) if last else None


def is_over(job: Job) -> bool:
    """Return whether the job's last attempt has ended. Its processes may still be exiting."""
    last = ending(job)
    return bool(last and last.is_final)


def state_of(job: Job) -> State:
    """Return the job's state, which is also `lost` if a shutdown killed its coordinator."""
    was_killed = (job.rc or 0) < 0 and read(job)["starts"] and not layout.is_stopped(job)
    return State.LOST if was_killed and not is_over(job) else job.state


def interruption(job: Job) -> Ending:
    """Return the ending after which a job that was cut off would go on."""
    values = read(job)
    attempts = values["attempts"]
    if len(attempts) > 1 and not (values["has_begun"] or attempts[-1]):
        return Ending(**attempts[-2])
    own = job.metadata["node_rank"]
    return ending(job) or AttemptRules(job.metadata).ending(len(attempts), INTERRUPTED, own)


def is_resumable(job: Job) -> bool:
    """Return whether the job was cut off on this node while it had restarts left."""
    if not policy_of(job).restarts or state_of(job) is not State.LOST or layout.is_stopped(job):
        return False
    has_its_name = os.path.basename(job.folder) == job.metadata["name"]
    return has_its_name and not interruption(job).is_final
