"""Runs the parts of a job that belong to this node, for one attempt, in their start order."""

import os
import subprocess
import time
from typing import Any, Dict, List, Mapping, Optional

from jetfleet.node.jobs.record import Job
from jetfleet.node.launch import folder as layout
from jetfleet.node.launch.policy import (
    DONE,
    FAILED,
    READY,
    RUNNING,
    WAITING,
    Failed,
    shows_lost_peer,
)
from jetfleet.node.lib import network


class Parts:
    """`states` has each part's state, and `rc` is the exit code of the first that failed."""

    def __init__(self, job: Job, plan: Dict[str, Any]) -> None:
        self._job = job
        self._plans: Dict[str, Dict[str, Any]] = plan["parts"]
        self._launchers: Dict[str, "subprocess.Popen[bytes]"] = {}
        self._began: Dict[str, float] = {}
        self._failed: List[Failed] = []
        self.states = dict.fromkeys(self._plans, WAITING)
        self.rc: Optional[int] = None

    @property
    def failed(self) -> List[Failed]:
        now = time.monotonic()
        return [each._replace(seconds_ago=now - each.seconds_ago) for each in self._failed]

    @property
    def awaits_port(self) -> bool:
        return any(self.states[n] == RUNNING and p["ready_port"] for n, p in self._plans.items())

    def is_running(self) -> bool:
        return any(each.poll() is None for each in self._launchers.values())

    def advance(self, others: List[Mapping[str, str]]) -> None:
        """Start and check the parts. `others` has the states on each of the other nodes."""
        for name, plan in self._plans.items():
            if self.states[name] == WAITING:
                everywhere = [*others, self.states]
                before = {each[p] for each in everywhere for p in plan["after"] if p in each}
                if FAILED in before:
                    self.states[name] = FAILED
                elif before <= {READY, DONE}:
                    self._start(name, plan)
            if self.states[name] in (RUNNING, READY):
                self._check(name, plan)

    def note_ends(self) -> None:
        """Update the states of the parts that have ended, and start none."""
        for name, launcher in self._launchers.items():
            if self.states[name] in (RUNNING, READY) and launcher.poll() is not None:
                self._check(name, self._plans[name])

    def _start(self, name: str, plan: Dict[str, Any]) -> None:
        # torchrun may need the user's variables for its own `import torch`, and mpirun reads some.
        variables = layout.read(self._job, layout.COMMAND)["parts"][name]["env"]
        variables = {} if plan["mode"] == "plain" else variables
        self._launchers[name] = subprocess.Popen(
            plan["argv"], env={**os.environ, **variables, "PATH": os.environ.get("PATH", "")}
        )
        self._began[name] = time.monotonic()
        self.states[name] = RUNNING if plan["ready_port"] else READY

    def _check(self, name: str, plan: Dict[str, Any]) -> None:
        rc, port = self._launchers[name].poll(), plan["ready_port"]
        if rc:
            self._fail(Failed(name, time.monotonic(), self._lost_a_peer(name)), rc)
        elif self.states[name] == READY:
            self.states[name] = READY if rc is None else DONE
        # A connection would be mistaken for a client's, so the kernel is asked instead.
        elif any(each == port for _, each in network.listening()):
            self.states[name] = READY
        elif rc == 0 or time.monotonic() - self._began[name] > plan["ready_timeout"]:
            self._fail(Failed(name, time.monotonic(), port=port), None)

    def _fail(self, failed: Failed, rc: Optional[int]) -> None:
        self.states[failed.part] = FAILED
        self._failed.append(failed)
        self.rc = self.rc or rc

    def _lost_a_peer(self, name: str) -> bool:
        ranks = layout.ranks_in(layout.own_folder(self._job), name)
        outputs = [each["failed_with"] for each in ranks if "failed_with" in each]
        # Without a failed rank here, the launcher has given up on one elsewhere.
        return all(map(shows_lost_peer, outputs))
