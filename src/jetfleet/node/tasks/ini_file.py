"""The `ini_file` task."""

import os
import re
from pathlib import Path
from typing import List, NamedTuple, Optional, Tuple

from jetfleet.node import files
from jetfleet.node.lib import editing, permissions
from jetfleet.node.lib.editing import Presence
from jetfleet.node.lib.permissions import Attributes
from jetfleet.node.model import Plan, TaskError, task
from jetfleet.node.runtime import Node
from jetfleet.node.values import Mode


@task(aliases={"dest": "path"})
def ini_file(
    node: Node,
    *,
    path: Path,
    section: Optional[str] = None,
    option: Optional[str] = None,
    value: Optional[str] = None,
    values: Optional[List[str]] = None,
    state: Presence = Presence.PRESENT,
    exclusive: bool = True,
    no_extra_spaces: bool = False,
    allow_no_value: bool = False,
    create: bool = True,
    backup: bool = False,
    mode: Optional[Mode] = None,
    owner: Optional[str] = None,
    group: Optional[str] = None,
) -> Plan:
    """Set or remove an option, or a whole section, in an INI file. Other lines stay as they are.

    If the option is commented out, that line is replaced. With `exclusive: false`, the option keeps
    its other values.
    """
    editing.refuse_together(value=value is not None, values=values is not None)
    wanted = list(dict.fromkeys(values or ([] if value is None else [value])))
    present = state is Presence.PRESENT
    if present and option and not wanted and not allow_no_value:
        raise TaskError("`value` or `values` is needed, unless `allow_no_value` is set")
    if not present and not os.path.exists(path):
        return {"path": str(path)}
    setting = _Setting(option or "", wanted, exclusive, "=" if no_extra_spaces else " = ")

    def edit(text: str) -> str:
        mark = "\ufeff" if text.startswith("\ufeff") else ""
        # As in Ansible, a new file starts with an empty line.
        lines = [line.rstrip("\n") + "\n" for line in files.split_lines(text[len(mark) :] or "\n")]
        edited = _edited(lines, section, setting, present)
        return text if edited == lines else mark + "".join(edited)

    saved = yield from editing.rewrite(
        node,
        path,
        edit,
        create=create,
        backup=backup,
        wanted=Attributes(mode, owner, group),
        validate=None,
    )
    described = permissions.describe(os.path.realpath(path))
    return {"path": str(path), **described, **({"backup_file": saved} if saved else {})}


class _Setting(NamedTuple):
    option: str
    values: List[str]
    exclusive: bool
    separator: str

    def put_in(self, body: List[str]) -> List[str]:
        """Set the option's values. Lines with a wanted value stay; the others are reused."""
        missing: List[Optional[str]] = [*self.values] or [None]
        lines: List[Optional[str]] = [*body]
        spare = []
        found = [(index, self._parse(line)) for index, line in enumerate(body)]
        for index, (is_active, value) in ((index, each) for index, each in found if each):
            if value in missing:
                missing.remove(value)
                lines[index] = self._line(value)
            elif self.exclusive:
                spare.append((index, is_active))
        for index, _ in spare:
            lines[index] = self._line(missing.pop(0)) if missing else None
        kept = [line for line in lines if line is not None]
        used = [n for n, line in enumerate(kept, 1) if line.strip()[:1] not in ("", "#", ";")]
        end = max(used, default=0)
        return [*kept[:end], *map(self._line, missing), *kept[end:]]

    def take_out(self, body: List[str]) -> List[str]:
        def goes(line: str) -> bool:
            is_active, value = self._parse(line) or (False, None)
            return is_active and (self.exclusive or value in self.values)

        return [line for line in body if not goes(line)]

    def _parse(self, line: str) -> Optional[Tuple[bool, Optional[str]]]:
        """Return whether a line of this option is active, and its value."""
        pattern = r"\s*([#;]?)\s*{}\s*(?:=[ \t]*(.*?))?\r?$".format(re.escape(self.option))
        match = re.match(pattern, line.rstrip("\n"))
        return (not match.group(1), match.group(2)) if match else None

    def _line(self, value: Optional[str]) -> str:
        return self.option + ("" if value is None else self.separator + value) + "\n"


def _edited(
    lines: List[str], section: Optional[str], setting: _Setting, present: bool
) -> List[str]:
    heads = [index for index, line in enumerate(lines) if re.match(r"\s*\[.*\]", line)]
    start = 0
    if section:
        own = re.compile(r"\s*\[\s*{}\s*\]".format(re.escape(section.strip())))
        start = next((index + 1 for index in heads if own.match(lines[index])), 0)
        if not start:
            body = setting.put_in([]) if setting.option else []
            return [*lines, "[{}]\n".format(section), *body] if present else lines
    end = next((index for index in heads if index >= start), len(lines))
    if not setting.option:
        return lines if present or not section else [*lines[: start - 1], *lines[end:]]
    change = setting.put_in if present else setting.take_out
    return [*lines[:start], *change(lines[start:end]), *lines[end:]]
