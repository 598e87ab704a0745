"""The `command` task."""

from pathlib import Path
from typing import List, Optional

from jetfleet.node.lib import editing
from jetfleet.node.model import Plan, TaskError, task
from jetfleet.node.runtime import Node
from jetfleet.node.system import commands


class CommandLine(commands.Words):
    """A program and its arguments, quoted as in a shell."""


@task(free_form="cmd", one_shot=True)
def command(
    node: Node,
    *,
    cmd: Optional[CommandLine] = None,
    argv: Optional[List[str]] = None,
    chdir: Optional[Path] = None,
    creates: Optional[Path] = None,
    removes: Optional[Path] = None,
    stdin: Optional[str] = None,
    executable: Optional[str] = None,
    warn: Optional[bool] = None,
) -> Plan:
    """Run a program without a shell, unless `creates` exists or `removes` does not.

    `~` and `$NAME` are expanded in its arguments; pipes and wildcards need the `shell` task.
    """
    editing.refuse_together(cmd=cmd, argv=argv)
    words = cmd.words if cmd else argv
    if not words:
        raise TaskError("there is no command to run", hint="Give `cmd` or `argv`.")
    if executable:
        node.warn("`executable` has no effect on `command`, which uses no shell; `shell` takes it")
    node.use_login_locale()
    expanded = [node.expand(word) for word in words]
    return commands.run_once(
        node, expanded, words, chdir=chdir, creates=creates, removes=removes, stdin=stdin, warn=warn
    )
