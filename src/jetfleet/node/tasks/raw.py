"""The `raw` task."""

from pathlib import Path
from typing import Optional

from jetfleet.node.model import Plan, task
from jetfleet.node.runtime import Node
from jetfleet.node.system import commands


@task(free_form="cmd", one_shot=True)
def raw(node: Node, *, cmd: str, executable: Optional[Path] = None) -> Plan:
    """Run a line in the user's shell. Unlike Ansible's, it goes through the agent, and so needs
    Python 3 on the node, which every JetPack has.
    """
    argv = [str(executable or node.environment.get("SHELL") or "/bin/sh"), "-c", cmd]
    return commands.run_once(node, argv, cmd, verbatim=True)
