"""The `shell` task."""

from pathlib import Path
from typing import Optional

from jetfleet.node.model import Plan, task
from jetfleet.node.runtime import Node
from jetfleet.node.system import commands


@task(free_form="cmd", one_shot=True)
def shell(
    node: Node,
    *,
    cmd: str,
    chdir: Optional[Path] = None,
    creates: Optional[Path] = None,
    removes: Optional[Path] = None,
    stdin: Optional[str] = None,
    executable: Path = Path("/bin/sh"),
    warn: Optional[bool] = None,
) -> Plan:
    """Run a shell line or script, unless `creates` exists or `removes` does not."""
    argv = [str(executable), "-c", cmd]
    return commands.run_once(
        node, argv, cmd, chdir=chdir, creates=creates, removes=removes, stdin=stdin, warn=warn
    )
