"""The `modprobe` task."""

import enum
import glob
import os
import re
import shlex
from typing import Any, Callable, Iterator, List, Optional

from jetfleet.node import files
from jetfleet.node.lib.editing import Presence
from jetfleet.node.model import Change, Plan, TaskError, task
from jetfleet.node.runtime import Node
from jetfleet.node.system.changes import appended, running, system_file
from jetfleet.node.values import PatternValue, TextValue

_LOAD_AT_BOOT = "/etc/modules-load.d"
_OPTIONS = "/etc/modprobe.d"
_MISSING_HINT = "NVIDIA's kernel leaves many modules out; `modinfo NAME` tells if the node has one."


class Persistent(str, enum.Enum):
    DISABLED = "disabled"
    PRESENT = "present"
    ABSENT = "absent"


class Module(PatternValue):
    """The name of a kernel module."""

    pattern = r"\w[\w-]*"
    error = "'{}' is not the name of a kernel module"

    def is_called(self, name: str) -> bool:
        return name.replace("-", "_") == self.text.replace("-", "_")


class Parameters(TextValue):
    """A module's parameters, as in `numdummies=2`."""

    def __init__(self, value: Any) -> None:
        super().__init__(value)
        self.words = shlex.split(self.text)
        if "\n" in self.text or any(word.startswith("-") for word in self.words):
            raise ValueError("expected one line of name=value pairs")


@task
def modprobe(
    node: Node,
    *,
    name: Module,
    state: Presence = Presence.PRESENT,
    params: Optional[Parameters] = None,
    persistent: Persistent = Persistent.DISABLED,
) -> Plan:
    """Load or unload a kernel module. `persistent` says whether it also loads at boot."""
    if state is Presence.PRESENT:
        yield from _load(node, name, params.words if params else [])
    elif _is_loaded(name):
        yield running(node, "unload the module {}".format(name), ["modprobe", "-r", name.text])
    elif _is_built_in(name):
        raise TaskError("{} is built into the kernel and cannot be unloaded".format(name))

    def loads_it(words: List[str]) -> bool:
        return len(words) == 1 and name.is_called(words[0])

    def sets_options(words: List[str]) -> bool:
        return len(words) > 2 and words[0] == "options" and name.is_called(words[1])

    if persistent is Persistent.ABSENT:
        yield from _keep_only(node, _LOAD_AT_BOOT, name, loads_it, None)
        yield from _keep_only(node, _OPTIONS, name, sets_options, None)
    elif persistent is Persistent.PRESENT:
        yield from _keep_only(node, _LOAD_AT_BOOT, name, loads_it, name.text)
        if params and params.words:
            line = "options {} {}".format(name, params)
            yield from _keep_only(node, _OPTIONS, name, sets_options, line)
    return {"name": name, "state": state, "params": params or ""}


def _load(node: Node, name: Module, parameters: List[str]) -> Iterator[Change]:
    if _is_loaded(name) or _is_built_in(name):
        return
    # The name may be an alias of a module that is loaded.
    probe = node.run(["modprobe", "--dry-run", "--first-time", name.text], check=False)
    if "already in kernel" not in probe.stderr:
        argv = ["modprobe", name.text, *parameters]
        yield running(node, "load the module {}".format(name), argv, hint=_MISSING_HINT)


def _is_loaded(name: Module) -> bool:
    return os.path.exists("/sys/module/{}/initstate".format(name.text.replace("-", "_")))


def _is_built_in(name: Module) -> bool:
    listing = files.read("/lib/modules/{}/modules.builtin".format(os.uname().release)) or ""
    return any(map(name.is_called, re.findall(r"([^/\n]+)\.ko$", listing, re.MULTILINE)))


def _keep_only(
    node: Node, folder: str, name: Module, about: Callable[[List[str]], bool], wanted: Optional[str]
) -> Iterator[Change]:
    """Comment out the folder's lines that are `about` the module, except `wanted`."""
    own = os.path.join(folder, name.text + ".conf")
    found = False
    for path in [*sorted(set(glob.glob(folder + "/*.conf")) - {own}), own]:
        before = files.read(path) or ""
        after = ""
        for line in files.split_lines(before):
            is_about = about(line.split())
            is_wanted = is_about and wanted and line.split()[2:] == wanted.split()[2:]
            found = found or bool(is_wanted)
            after += "#" + line if is_about and not is_wanted else line
        if path == own and wanted and not found:
            yield from files.directory(node, folder)
            after = appended(after, wanted)
        if after != before:
            yield from system_file(node, path, after)
