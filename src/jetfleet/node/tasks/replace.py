"""The `replace` task."""

import re
from pathlib import Path
from typing import List, Optional, Tuple

from jetfleet.node.lib import editing
from jetfleet.node.lib.editing import Regex, Selector
from jetfleet.node.lib.permissions import Attributes
from jetfleet.node.model import Plan, TaskError, task
from jetfleet.node.runtime import Node
from jetfleet.node.values import Mode


@task(aliases={"dest": "path", "destfile": "path", "name": "path"})
def replace(
    node: Node,
    *,
    path: Path,
    regexp: Selector,
    replace: str = "",
    after: Optional[Regex] = None,
    before: Optional[Regex] = None,
    backup: bool = False,
    mode: Optional[Mode] = None,
    owner: Optional[str] = None,
    group: Optional[str] = None,
    validate: Optional[str] = None,
) -> Plan:
    """Replace every match of `regexp` in a file, or in its part between `after` and `before`.

    In `regexp`, `^` and `$` match at each line. In `after` and `before` they do not, and `.` also
    matches a line end.
    """
    counts: List[int] = []

    def edit(text: str) -> str:
        span = _section(text, after, before)
        if span is None:
            return text
        start, end = span
        try:
            new, count = re.compile(regexp.text, re.MULTILINE).subn(replace, text[start:end])
        except (re.error, IndexError) as error:
            raise TaskError("`replace` does not fit `regexp`: {}".format(error)) from None
        counts.append(count if new != text[start:end] else 0)
        return text[:start] + new + text[end:]

    wanted = Attributes(mode, owner, group)
    saved = yield from editing.rewrite(
        node, path, edit, create=None, backup=backup, wanted=wanted, validate=validate
    )
    if not counts:
        return {"rc": 0, "msg": "`after` and `before` match no part of the file"}
    message = "{} replacements made".format(counts[0]) if counts[0] else ""
    return {"rc": 0, "msg": message, **({"backup_file": saved} if saved else {})}


def _section(
    text: str, after: Optional[Regex], before: Optional[Regex]
) -> Optional[Tuple[int, int]]:
    """Find the text to edit: from the first `after` to the next `before`.

    Without `after`, it reaches to the last `before`.
    """
    start, end = 0, len(text)
    if after and after.text:
        first = re.compile(after.text, re.DOTALL).search(text)
        if not first:
            return None
        start = first.end()
    if before and before.text:
        found = [
            match.start() for match in re.compile(before.text, re.DOTALL).finditer(text, start)
        ]
        if not found:
            return None
        end = found[0 if after else -1]
    return start, end
