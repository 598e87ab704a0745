from __future__ import annotations

from typing import Any

from jetfleet.engine.host import Host
from jetfleet.node.model import task


@task
def include_role(
    host: Host,
    *,
    name: str,
    tasks_from: str | None = None,
    vars_from: str | None = None,
    defaults_from: str | None = None,
    handlers_from: str | None = None,
    public: bool = False,
    allow_duplicates: bool = True,
    apply: Any = None,
) -> None:
    """Run a role, whose name may be a variable. With `public`, later tasks see its variables."""
    options = {
        "name": name,
        "tasks_from": tasks_from,
        "vars_from": vars_from,
        "defaults_from": defaults_from,
        "handlers_from": handlers_from,
        "public": public,
        "allow_duplicates": allow_duplicates,
        "apply": apply,
    }
    host.outcome.includes.append((options, {}))
