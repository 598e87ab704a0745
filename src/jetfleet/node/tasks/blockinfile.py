"""The `blockinfile` task."""

import os
from pathlib import Path
from typing import List, Optional

from jetfleet.node import files
from jetfleet.node.lib import editing
from jetfleet.node.lib.editing import Presence, Regex
from jetfleet.node.lib.permissions import Attributes
from jetfleet.node.model import Plan, TaskError, task
from jetfleet.node.runtime import Node
from jetfleet.node.values import Mode


@task(aliases={"dest": "path", "destfile": "path", "name": "path", "content": "block"})
def blockinfile(
    node: Node,
    *,
    path: Path,
    block: str = "",
    state: Presence = Presence.PRESENT,
    marker: str = "# {mark} ANSIBLE MANAGED BLOCK",
    marker_begin: str = "BEGIN",
    marker_end: str = "END",
    insertafter: Optional[Regex] = None,
    insertbefore: Optional[Regex] = None,
    create: bool = False,
    backup: bool = False,
    mode: Optional[Mode] = None,
    owner: Optional[str] = None,
    group: Optional[str] = None,
    validate: Optional[str] = None,
) -> Plan:
    """Insert or update a block of lines between two markers. An empty block is removed."""
    editing.refuse_together(insertafter=insertafter, insertbefore=insertbefore)
    begin, end = (marker.replace("{mark}", mark).rstrip() for mark in (marker_begin, marker_end))
    if not begin or not end or "\n" in begin + end:
        raise TaskError(
            "`marker` must be one line of text", hint="Without it the block cannot be found again."
        )
    if {begin, end} & {line.rstrip() for line in files.split_lines(block)}:
        raise TaskError("`block` must not hold its own marker lines")
    if state is Presence.ABSENT and not os.path.exists(path):
        return {"msg": "File {} not present".format(path)}
    body = block if block.endswith("\n") else block + "\n"
    marked = "{}\n{}{}\n".format(begin, body, end) if block and state is Presence.PRESENT else ""
    existed = os.path.exists(path)
    changed: List[bool] = []

    def edit(text: str) -> str:
        lines, place = files.without_block(text, begin, end, str(path))
        if marked:
            if place is None:
                place = editing.insertion_point(lines, insertafter, insertbefore)
            lines = editing.inserted(lines, place, marked)
        changed.append("".join(lines) != text)
        return "".join(lines)

    wanted = Attributes(mode, owner, group)
    saved = yield from editing.rewrite(
        node, path, edit, create=create, backup=backup, wanted=wanted, validate=validate
    )
    message = "" if not changed[0] else "Block inserted" if marked else "Block removed"
    backup_file = {"backup_file": saved} if saved else {}
    return {"msg": message if existed else "File created", **backup_file}
