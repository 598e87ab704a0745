from __future__ import annotations

from typing import Any

from jetfleet.engine.host import Host
from jetfleet.node.model import task


@task(free_form="file")
def include_tasks(host: Host, *, file: str, apply: Any = None) -> None:
    """Run the tasks of a file, whose name may be a variable. `apply` holds keywords for them."""
    host.outcome.includes.append(({"file": file, "apply": apply}, {}))
