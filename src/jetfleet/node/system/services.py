"""What is asked of a service, whichever init system runs it."""

import enum
import os
from typing import Optional

from jetfleet.node.model import MissingError, Result
from jetfleet.node.values import PatternValue


class ServiceName(PatternValue):
    """One service or other unit, such as `docker` or `fstrim.timer`."""

    pattern = r"[\w:@\\][\w:@\\.+-]*"
    error = "{!r} is not the name of one service"


class State(str, enum.Enum):
    STARTED = "started"
    STOPPED = "stopped"
    RESTARTED = "restarted"
    RELOADED = "reloaded"


def systemd_runs() -> bool:
    return os.path.isdir("/run/systemd/system")


def action_for(state: State, is_running: bool) -> Optional[str]:
    """Return the verb that brings a service to `state`, if one is needed."""
    if not is_running:
        return None if state is State.STOPPED else "start"
    return {State.STOPPED: "stop", State.RESTARTED: "restart", State.RELOADED: "reload"}.get(state)


def registered(name: str, state: Optional[State], enabled: Optional[bool]) -> Result:
    result: Result = {"name": name}
    if state:
        result["state"] = State.STOPPED if state is State.STOPPED else State.STARTED
    if enabled is not None:
        result["enabled"] = enabled
    return result


def unknown(name: str, hint: str) -> MissingError:
    # Playbooks look for these words, which are Ansible's, in `failed_when`.
    return MissingError("Could not find the requested service {}".format(name), hint=hint)
