"""The `systemd` task."""

from typing import Optional

from jetfleet.node.model import Plan, TaskError, task
from jetfleet.node.runtime import Node
from jetfleet.node.system import services
from jetfleet.node.system.services import ServiceName, State
from jetfleet.node.system.systemd import Scope, Systemd


@task(
    aliases={
        "service": "name",
        "unit": "name",
        "daemon-reload": "daemon_reload",
        "daemon-reexec": "daemon_reexec",
    }
)
def systemd(
    node: Node,
    *,
    name: Optional[ServiceName] = None,
    state: Optional[State] = None,
    enabled: Optional[bool] = None,
    masked: Optional[bool] = None,
    daemon_reload: bool = False,
    daemon_reexec: bool = False,
    scope: Scope = Scope.SYSTEM,
    no_block: bool = False,
    force: bool = False,
) -> Plan:
    """Start, stop, enable or mask a systemd unit. `status` has its properties before the change."""
    if name is None and (state, enabled, masked) != (None, None, None):
        raise TaskError("`state`, `enabled` and `masked` need a `name`")
    if state and scope is Scope.GLOBAL:
        raise TaskError("`scope: global` is for `enabled` and `masked`; it has no `state`")
    manager = Systemd(node, scope, force=force, wait=not no_block)
    if daemon_reload:
        yield manager.daemon_reload()
    if daemon_reexec:
        yield manager.daemon_reload("daemon-reexec")
    if name is None:
        return {"name": None, "status": {}}
    unit = str(name)
    status = {} if scope is Scope.GLOBAL else manager.status(unit)
    if masked is not None:
        yield from manager.masked(unit, masked)
    if enabled is not None:
        yield from manager.enabled(unit, enabled)
    if state:
        yield from manager.in_state(unit, state)
    return {**services.registered(unit, state, enabled), "status": status}
