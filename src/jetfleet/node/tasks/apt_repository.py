"""The `apt_repository` task."""

import glob
import itertools
import os
import re
from typing import Any, Dict, Iterator, Optional

from jetfleet.node import files
from jetfleet.node.apt.apt_get import AptGet
from jetfleet.node.lib.editing import Presence
from jetfleet.node.model import Change, Plan, TaskError, task
from jetfleet.node.runtime import Node
from jetfleet.node.system import apt_sources
from jetfleet.node.system.changes import (
    appended,
    apply_all,
    masked,
    require_program,
    running,
    system_file,
    without_credentials,
)
from jetfleet.node.values import Mode, PatternValue, TextValue


class Repository(TextValue):
    """A line of sources.list, or `ppa:OWNER/NAME`."""

    def __init__(self, value: Any) -> None:
        super().__init__(value)
        self.source = apt_sources.parse(self.text)
        if self.source is None and not re.fullmatch(r"ppa:[\w.+-]+(/[\w.+-]+)?", self.text):
            raise ValueError(
                "'{}' is neither `deb URL SUITE COMPONENT...` nor ppa:OWNER/NAME".format(
                    without_credentials(self.text)
                )
            )


class FileName(PatternValue):
    """A file in /etc/apt/sources.list.d, without `.list`."""

    pattern = r"(/[\w./-]*/)?\w[\w.-]*"
    error = "apt reads no file called '{}.list'"


@task(aliases={"update-cache": "update_cache"})
def apt_repository(
    node: Node,
    *,
    repo: Repository,
    state: Presence = Presence.PRESENT,
    filename: Optional[FileName] = None,
    mode: Optional[Mode] = None,
    update_cache: bool = True,
) -> Plan:
    """Add or remove an apt source. A new one is removed again if `apt-get update` fails."""
    present = state is Presence.PRESENT
    before = _read_sources()
    if repo.source is None:
        changes = _ppa(node, repo.text, present, before, filename, mode)
    else:
        name = "{}.list".format(filename) if filename else repo.source.file_name
        after = _edited(before, repo, os.path.join(apt_sources.FOLDER, name) if present else None)
        changes = _write(node, before, after, mode)
    changed = False
    for change in changes:
        changed = True
        yield change
    if changed and update_cache:
        yield Change("", lambda: _refresh(node, present, before), once=True, quiet=True)
    now = _read_sources()
    return {
        "repo": without_credentials(repo.text),
        "state": state,
        "sources_added": sorted(set(now) - set(before)),
        "sources_removed": sorted(set(before) - set(now)),
    }


def _read_sources() -> Dict[str, str]:
    found = (sorted(glob.glob(apt_sources.FOLDER + end)) for end in ("/*.list", "/*.sources"))
    paths = itertools.chain([apt_sources.MAIN_FILE], *found)
    return {path: files.read(path) or "" for path in paths if os.path.exists(path)}


def _edited(before: Dict[str, str], repo: Repository, new_file: Optional[str]) -> Dict[str, str]:
    """Add the source, or without `new_file` remove it. A commented-out line is reused."""
    lines = {path: list(files.split_lines(text)) for path, text in before.items()}
    if new_file is None:
        return {
            path: "".join(line for line in held if apt_sources.parse(line) != repo.source)
            for path, held in lines.items()
        }
    for dropped in (" \t", " \t#"):
        for path, held in lines.items():
            for place, line in enumerate(held):
                if apt_sources.parse(line.lstrip(dropped)) == repo.source:
                    held[place] = line.lstrip(dropped) if "#" in dropped else line
                    return {**before, path: "".join(held)}
    return {**before, new_file: appended(before.get(new_file, ""), " ".join(repo.text.split()))}


def _write(
    node: Node, before: Dict[str, str], after: Dict[str, str], mode: Optional[Mode] = None
) -> Iterator[Change]:
    for path in sorted({*before, *after}):
        text = after.get(path, "")
        if text == before.get(path, ""):
            continue
        if text.strip() or path == apt_sources.MAIN_FILE:
            yield from map(masked, system_file(node, path, text, mode=mode))
        else:
            yield from files.absent(node, path)


def _ppa(
    node: Node,
    ppa: str,
    present: bool,
    sources: Dict[str, str],
    filename: Optional[FileName],
    mode: Optional[Mode],
) -> Iterator[Change]:
    """Manage a PPA through Ubuntu's own tool, which knows where Launchpad keeps the key."""
    archive = ppa[4:] if "/" in ppa else ppa[4:] + "/ppa"
    line = r"^[ \t]*(deb\s|URIs:).*ppa\.launchpad(content)?\.net/{}/".format(re.escape(archive))
    if any(re.search(line, text, re.MULTILINE) for text in sources.values()) == present:
        return
    require_program(node, "add-apt-repository", "software-properties-common")
    argv = ["add-apt-repository", "--yes", "--no-update", *([] if present else ["--remove"]), ppa]
    yield running(
        node, "{} {}".format("add" if present else "remove", ppa), argv, interruptible=True
    )
    # add-apt-repository chooses the file's name and mode itself.
    for path, text in sorted(_read_sources().items()):
        if path not in sources:
            name = "{}{}".format(filename, os.path.splitext(path)[1]) if filename else path
            target = os.path.join(apt_sources.FOLDER, name)
            earlier = sources[target].rstrip("\n") + "\n\n" if target in sources else ""
            yield from system_file(node, target, earlier + text, mode=mode)
            if target != path:
                yield from files.absent(node, path)


def _refresh(node: Node, added: bool, before: Dict[str, str]) -> None:
    try:
        AptGet(node).refresh()
    except TaskError as error:
        if added:
            # A source that fails would make every later apt task fail too.
            apply_all(_write(node, _read_sources(), before))
        outcome = "taken out again, as" if added else "removed, but"
        raise TaskError(
            "the source was {} {}".format(outcome, error.message),
            hint=error.hint,
            evidence=without_credentials(error.evidence),
        ) from None
