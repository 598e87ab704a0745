"""Tells who is using a job's nodes, and waits for them if the job is to have the nodes alone.

Waiting jobs take tickets, as in Lamport's bakery algorithm, so they need no scheduler.
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence

from jetfleet.engine.host import Host
from jetfleet.engine.runner import HostRunner
from jetfleet.errors import Problem
from jetfleet.events import Warned
from jetfleet.fleet.launch.request import JobRequest
from jetfleet.node.lib.occupancy import CHANGING, STARTING, WAITING, Notice, announce_job
from jetfleet.node.model import Result

_POLL_SECONDS = 1.0
_TITLE = "Look for running jobs"
_SHARING = "The jobs share memory and the GPU. `--wait` starts a job once its nodes are free."

# The hosts on which each notice was found, by its text.
_Obstacles = dict[str, list[str]]


class Turn:
    def __init__(self, runner: HostRunner, request: JobRequest) -> None:
        self._runner = runner
        self._request = request
        self._ticket = 0
        self._is_connected = False
        self._told: set[str] = set()

    @property
    def has_waited(self) -> bool:
        return bool(self._told)

    def take(self) -> None:
        """Return once the job may start. Raises HostFailedError.

        Every job waits for an apply that is changing what jobs use. Only `--wait` waits for jobs.
        """
        if self._request.wait:
            found = self._announce(WAITING)
            self._ticket = 1 + max((n.ticket for ns in found.values() for n in ns), default=0)
            self._wait()
        while self._obstacles(found := self._announce(STARTING), only_applies=True):
            self._wait()
        busy = _hosts_by_text({h: [n for n in ns if n.state != WAITING] for h, ns in found.items()})
        for text, hosts in busy.items():
            self._warn(f"{text} on {', '.join(hosts)}", _SHARING)

    def _wait(self) -> None:
        while found := self._obstacles(self._announce(WAITING), not self._request.wait):
            for text in found.keys() - self._told:
                self._warn(f"waiting, because {text} on {', '.join(found[text])}")
            self._told |= found.keys()
            time.sleep(_POLL_SECONDS)

    def _obstacles(self, found: Mapping[str, Sequence[Notice]], only_applies: bool) -> _Obstacles:
        def is_ahead(other: Notice) -> bool:
            if only_applies:
                return other.state == CHANGING
            own = (self._ticket, self._request.id)
            return other.state != WAITING or (other.ticket, other.id) < own

        return _hosts_by_text({host: list(filter(is_ahead, each)) for host, each in found.items()})

    def _announce(self, state: str) -> dict[str, list[Notice]]:
        request = self._request

        def announce(host: Host) -> list[Notice]:
            return host.ask(
                announce_job,
                _parse,
                state=state,
                name=request.name or request.stem,
                job_id=request.id,
                owner=request.origin.owner,
                ticket=self._ticket,
            )

        found = self._runner.on_all(_TITLE, announce, announce=not self._is_connected)
        self._is_connected = True
        return found

    def _warn(self, message: str, hint: str = "") -> None:
        self._runner.run.events.emit(Warned(Problem(message, hint)))


def _hosts_by_text(found: Mapping[str, Sequence[Notice]]) -> _Obstacles:
    hosts = defaultdict(list)
    for host, notices in found.items():
        for notice in notices:
            hosts[notice.text].append(host)
    return hosts


def _parse(reply: Result) -> list[Notice]:
    return [Notice.parse(each, str(each["user"])) for each in reply["notices"]]
