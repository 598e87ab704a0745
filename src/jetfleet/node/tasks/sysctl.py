"""The `sysctl` task."""

import os
from pathlib import Path
from typing import Any, Iterator, Optional

from jetfleet.node import files
from jetfleet.node.lib.editing import Presence
from jetfleet.node.model import Change, MissingError, TaskError, task
from jetfleet.node.runtime import Node, shell_line
from jetfleet.node.system.changes import ROOT_HINT, appended, system_file
from jetfleet.node.values import PatternValue, TextValue

_DEFAULT_FILE = Path("/etc/sysctl.conf")
_SWITCHES = {"true": "1", "yes": "1", "on": "1", "false": "0", "no": "0", "off": "0"}


class Setting(PatternValue):
    """The name of a kernel setting, such as vm.swappiness."""

    pattern = r"\w+([./][\w:@+-]+)+"
    error = "'{}' is not a setting such as vm.swappiness"


class Value(TextValue):
    """One line. True and false are 1 and 0."""

    def __init__(self, value: Any) -> None:
        super().__init__(value)
        self.text = _SWITCHES.get(self.text.lower(), self.text)
        if not self.text or "\n" in self.text:
            raise ValueError("a setting's value is one line that is not empty")


@task(aliases={"key": "name", "val": "value"})
def sysctl(
    node: Node,
    *,
    name: Setting,
    value: Optional[Value] = None,
    state: Presence = Presence.PRESENT,
    sysctl_file: Path = _DEFAULT_FILE,
    sysctl_set: bool = False,
    reload: bool = True,
    ignoreerrors: bool = False,
) -> Iterator[Change]:
    """Write a kernel setting to a file and, with `reload` or `sysctl_set`, apply it now."""
    if state is Presence.ABSENT:
        value = None
    elif value is None:
        raise TaskError("`value` is needed")
    # The kernel comes first, so that a value that it refuses is never written down.
    if value and (reload or sysctl_set):
        if os.path.isfile(_path_of(name.text)):
            yield from _live(node, name, value.text)
        elif ignoreerrors:
            node.warn("the node's kernel has no setting called {}".format(name))
        else:
            raise MissingError(
                "the node's kernel has no setting called {}".format(name),
                hint="It may belong to a module that is not loaded; see the `modprobe` task.",
            )
    before = files.read(sysctl_file) or ""
    after = _edited(before, name, value)
    if after != before:
        yield from system_file(node, sysctl_file, after)
        if reload:
            yield Change("", lambda: _load(node, sysctl_file, ignoreerrors), once=True, quiet=True)


def _live(node: Node, name: Setting, value: str) -> Iterator[Change]:
    path = _path_of(name.text)

    def held() -> Optional[str]:
        try:
            return " ".join((files.read(path) or "").split())
        except PermissionError:
            return None  # Such as vm.drop_caches, which can only be written.

    def apply() -> None:
        try:
            with open(path, "w") as file:
                file.write(value + "\n")
        except OSError as error:
            raise TaskError(
                "the kernel refuses {} = {}: {}".format(name, value, error.strerror),
                hint=ROOT_HINT if os.geteuid() else "",
            ) from None
        change.once = held() != wanted
        if change.once and held():
            node.warn("the kernel reads {} = {} back as {}".format(name, value, held()))

    wanted = " ".join(value.split())
    if held() != wanted:
        by_hand = shell_line(["sysctl", "-w", "{}={}".format(name, value)])
        change = Change("set {} to {} now".format(name, value), apply, by_hand=by_hand)
        yield change


def _load(node: Node, path: Path, ignore_errors: bool) -> None:
    """Load the whole file, which also applies earlier tasks that had `reload: false`."""
    completed = node.run(["sysctl", "-q", "-p", path], check=False)
    if completed.rc != 0 and not ignore_errors:
        raise TaskError(
            "another line of {} does not load".format(path),
            evidence=completed.last_lines,
            hint="Correct that line, or add `ignoreerrors: true`.",
        )


def _edited(document: str, name: Setting, value: Optional[Value]) -> str:
    """Return the file with the value on the setting's first line, and later ones removed."""
    new = None if value is None else "{}={}".format(name, value)
    kept = []
    for line in files.split_lines(document):
        key, sign, old = line.partition("=")
        if not sign or _path_of(key.strip().lstrip("-")) != _path_of(name.text):
            kept.append(line)
        elif new:
            kept.append(line if old.split() == str(value).split() else new + "\n")
            new = None
    return appended("".join(kept), new) if new else "".join(kept)


def _path_of(name: str) -> str:
    """Return the path in /proc/sys. As in sysctl, if a dot comes first, it swaps with `/`."""
    dotted = "." in name.partition("/")[0]
    return "/proc/sys/" + (name.translate(str.maketrans("./", "/.")) if dotted else name)
