"""The `lineinfile` task."""

import os
import re
from pathlib import Path
from typing import Any, List, NamedTuple, Optional

from jetfleet.node import files
from jetfleet.node.lib import editing
from jetfleet.node.lib.editing import Presence, Regex, Selector
from jetfleet.node.lib.permissions import Attributes
from jetfleet.node.model import Plan, TaskError, task
from jetfleet.node.runtime import Node
from jetfleet.node.values import Mode, text_of


class SearchString(Selector):
    """Text that a line must contain."""

    def __init__(self, value: Any) -> None:
        super().__init__(re.escape(text_of(value)))
        self.text = text_of(value)


@task(
    aliases={"dest": "path", "destfile": "path", "name": "path", "regex": "regexp", "value": "line"}
)
def lineinfile(
    node: Node,
    *,
    path: Path,
    line: Optional[str] = None,
    regexp: Optional[Selector] = None,
    search_string: Optional[SearchString] = None,
    state: Presence = Presence.PRESENT,
    insertafter: Optional[Regex] = None,
    insertbefore: Optional[Regex] = None,
    firstmatch: bool = False,
    backrefs: bool = False,
    create: bool = False,
    backup: bool = False,
    mode: Optional[Mode] = None,
    owner: Optional[str] = None,
    group: Optional[str] = None,
    validate: Optional[str] = None,
) -> Plan:
    """Make sure that a line is in a file, or remove all lines that match.

    If lines match `regexp` or `search_string`, the last of them is replaced.
    """
    editing.refuse_together(insertafter=insertafter, insertbefore=insertbefore)
    editing.refuse_together(regexp=regexp, search_string=search_string)
    present = state is Presence.PRESENT
    if line is None and (present or (regexp is None and search_string is None)):
        raise TaskError(
            "`line` is needed" if present else "`line`, `regexp` or `search_string` is needed"
        )
    if backrefs and present and regexp is None:
        raise TaskError("`backrefs` needs `regexp`")
    if not present and not os.path.exists(path):
        return {"msg": "file not present"}

    search = regexp or search_string
    rule = _Rule(line or "", search, insertafter, insertbefore, firstmatch, backrefs)
    outcomes: List[_Edit] = []

    def edit(text: str) -> str:
        lines = list(files.split_lines(text))
        outcomes.append(rule.put_in(lines) if present else rule.take_out(lines))
        return "".join(outcomes[-1].lines)

    wanted = Attributes(mode, owner, group)
    saved = yield from editing.rewrite(
        node, path, edit, create=create, backup=backup, wanted=wanted, validate=validate
    )
    found = {} if present else {"found": outcomes[0].removed}
    return {"msg": outcomes[0].message, "backup": saved, **found}


class _Edit(NamedTuple):
    lines: List[str]
    message: str = ""
    removed: int = 0


class _Rule(NamedTuple):
    line: str
    search: Optional[Regex]
    after: Optional[Regex]
    before: Optional[Regex]
    first: bool
    backrefs: bool

    def put_in(self, lines: List[str]) -> _Edit:
        matches = [index for index, old in enumerate(lines) if self.search and self._selects(old)]
        if matches:
            index = matches[0 if self.first else -1]
            new = _ended(self._expand(lines[index]) if self.backrefs else self.line)
            if lines[index] == new:
                return _Edit(lines)
            return _Edit([*lines[:index], new, *lines[index + 1 :]], "line replaced")
        if not self.backrefs and self.line and lines[-1:] == [self.line.rstrip("\n")]:
            return _Edit([*lines[:-1], _ended(self.line)], "line replaced")
        if self.backrefs or self._is_in(lines):
            return _Edit(lines)
        index = editing.insertion_point(lines, self.after, self.before, self.first)
        return _Edit(editing.inserted(lines, index, _ended(self.line)), "line added")

    def take_out(self, lines: List[str]) -> _Edit:
        kept = [old for old in lines if not self._selects(old)]
        removed = len(lines) - len(kept)
        return _Edit(kept, "{} line(s) removed".format(removed) if removed else "", removed)

    def _selects(self, old: str) -> bool:
        if self.search:
            return bool(self.search.pattern.search(old))
        return old.rstrip("\r\n") == self.line.rstrip("\r\n")

    def _is_in(self, lines: List[str]) -> bool:
        """Return whether `line`, which may hold several lines, is there as whole lines."""
        text = "".join("\n" + old.rstrip("\r\n") for old in lines) + "\n"
        return "\n" + _ended(self.line).replace("\r\n", "\n") in text

    def _expand(self, old: str) -> str:
        match = self.search and self.search.pattern.search(old)
        assert match
        try:
            return match.expand(self.line)
        except (re.error, IndexError) as error:
            raise TaskError(
                "`line` does not fit the groups of `regexp`: {}".format(error)
            ) from None


def _ended(line: str) -> str:
    return line if line.endswith("\n") else line + "\n"
