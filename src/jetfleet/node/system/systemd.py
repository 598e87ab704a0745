"""Units of systemd, through systemctl."""

import enum
import os
import re
from typing import Dict, Iterator, List

from jetfleet.node import files
from jetfleet.node.lib.process import Completed
from jetfleet.node.model import Change, MissingError, Result, TaskError
from jetfleet.node.runtime import Node
from jetfleet.node.system import services
from jetfleet.node.system.changes import ENGLISH, failure, running, system_file
from jetfleet.node.system.services import State

_FOLDER = "/etc/systemd/system/"
_RUNNING = ("active", "activating", "reloading")
# Neither `enable` nor `disable` does anything to these.
_FIXED = ("static", "generated", "transient")


class Scope(str, enum.Enum):
    SYSTEM = "system"
    USER = "user"
    GLOBAL = "global"


class Systemd:
    def __init__(
        self, node: Node, scope: Scope = Scope.SYSTEM, *, force: bool = False, wait: bool = True
    ) -> None:
        self._node = node
        self._scope = scope
        self._program = ["systemctl", *([] if scope is Scope.SYSTEM else ["--" + scope.value])]
        self._force = ["--force"] if force else []
        self._no_block = [] if wait else ["--no-block"]
        self._environment = dict(ENGLISH)
        if scope is Scope.USER and "XDG_RUNTIME_DIR" not in node.environment:
            # sudo drops it, and systemctl finds the user's manager by it.
            self._environment["XDG_RUNTIME_DIR"] = "/run/user/{}".format(os.geteuid())

    def status(self, unit: str) -> Dict[str, str]:
        """Return the unit's properties. One that does not exist has the LoadState `not-found`."""
        return dict(re.findall(r"^(\w+)=(.*)", self._answer("show", unit), re.MULTILINE))

    def require(self, unit: str) -> Dict[str, str]:
        status = self.status(unit)
        # A unit whose file was deleted can still be running.
        if status.get("LoadState") == "not-found" and status.get("ActiveState") not in _RUNNING:
            raise services.unknown(unit, "`systemctl list-unit-files` shows the node's units.")
        return status

    def daemon_reload(self, verb: str = "daemon-reload") -> Change:
        """Return a daemon-reload, which as in Ansible is not reported as a change."""
        change = self._change("make systemd read its units again", [verb], once=True)
        change.quiet = True
        return change

    def masked(self, unit: str, wanted: bool) -> Iterator[Change]:
        state = self._file_state(unit)
        if state != "masked" if wanted else state.startswith("masked"):
            verb = "mask" if wanted else "unmask"
            runtime = ["--runtime"] if not wanted and state == "masked-runtime" else []
            yield self._change("{} {}".format(verb, unit), [verb, *runtime, *self._force, unit])

    def enabled(self, unit: str, wanted: bool) -> Iterator[Change]:
        """Yield the change that sets whether the unit starts at boot."""
        if self._scope is not Scope.GLOBAL:
            # systemctl refuses to enable a unit by an alias, such as sshd for ssh.
            unit = self.require(unit).get("Id", unit)
        state = self._file_state(unit)
        verb = "enable" if wanted else "disable"
        change = self._change("{} {}".format(verb, unit), [verb, *self._force, unit])
        if state in _FIXED:
            if not wanted:
                self._node.warn("{} is {} and cannot be disabled, only masked".format(unit, state))
        elif state == "indirect":
            yield _reported_if_links_change(change)
        elif (state == "enabled") != wanted:
            yield change

    def in_state(self, unit: str, state: State) -> Iterator[Change]:
        active = self.require(unit).get("ActiveState")
        is_running = active in _RUNNING or (active == "deactivating" and state is State.STOPPED)
        verb = services.action_for(state, is_running)
        if verb:
            # Not checked again: a one-shot service is inactive as soon as it has done its work.
            hint = "`journalctl -u {}` on the node shows what it printed.".format(unit)
            words = [verb, *self._no_block, unit]
            yield self._change("{} {}".format(verb, unit), words, once=True, hint=hint)

    def installed(self, unit: str, text: str, state: State = State.STARTED) -> Iterator[Change]:
        """Yield the changes that write a unit's file, enable it, and bring it to `state`."""
        for change in system_file(self._node, _FOLDER + unit, text):
            yield change
            yield self.daemon_reload()
        if os.path.exists(_FOLDER + unit):
            yield from self.enabled(unit, True)
            yield from self.in_state(unit, state)
        else:
            # Only planned, so systemd does not know the unit yet.
            yield self._change("enable and start " + unit, ["enable", "--now", unit])

    def removed(self, unit: str) -> Iterator[Change]:
        """Yield the changes that undo `installed`."""
        if os.path.exists(_FOLDER + unit):
            yield from self.enabled(unit, False)
            yield from self.in_state(unit, State.STOPPED)
            yield from files.absent(self._node, _FOLDER + unit)
            yield self.daemon_reload()

    def services(self) -> Result:
        """Return every service, as `service_facts` describes it."""
        listing = ("--type=service", "--all", "--plain", "--no-legend", "--no-pager")
        found: Dict[str, Dict[str, str]] = {}
        for name, load, active, sub in self._rows(4, "list-units", *listing):
            found[name] = {
                "state": "running" if sub == "running" else "stopped",
                "status": active if load == "loaded" else load,
            }
        for name, file_state in self._rows(2, "list-unit-files", *listing):
            unloaded = {"state": "unknown" if "@." in name else "inactive", "status": ""}
            if found.setdefault(name, unloaded)["status"] not in ("failed", "not-found"):
                found[name]["status"] = file_state
        return {name: {"name": name, "source": "systemd", **facts} for name, facts in found.items()}

    def _rows(self, columns: int, *words: str) -> List[List[str]]:
        rows = (line.lstrip("●* ").split() for line in self._answer(*words).splitlines())
        return [row[:columns] for row in rows if len(row) >= columns]

    def _file_state(self, unit: str) -> str:
        # The last line, since for an init script it first says that it asks elsewhere.
        return "".join(self._ask("is-enabled", unit).stdout.split("\n")[-2:]).strip()

    def _answer(self, *words: str) -> str:
        completed = self._ask(*words)
        if completed.rc != 0:
            hint = "A user's own systemd runs only while they are logged in, or after "
            hint += "`loginctl enable-linger USER`."
            raise failure("ask systemd", completed, hint if self._scope is Scope.USER else "")
        return completed.stdout

    def _ask(self, *words: str) -> Completed:
        try:
            return self._node.run([*self._program, *words], check=False, env=self._environment)
        except MissingError:
            raise TaskError(
                "this node has no systemd", hint="The `service` task also runs init scripts."
            ) from None

    def _change(self, summary: str, words: List[str], once: bool = False, hint: str = "") -> Change:
        argv = [*self._program, *words]
        environment = self._environment
        return running(
            self._node, summary, argv, env=environment, once=once, hint=hint, interruptible=True
        )


def _reported_if_links_change(change: Change) -> Change:
    """Report a change only if systemctl names a link, since `indirect` units keep that state."""
    run = change.apply

    def apply() -> None:
        completed = run()
        assert isinstance(completed, Completed)
        change.quiet = not re.search(r"^(Created|Removed) ", completed.stderr, re.MULTILINE)

    change.apply, change.once, change.unpredictable = apply, True, True
    return change
