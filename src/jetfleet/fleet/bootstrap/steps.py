"""What the steps of `bootstrap` and `trust` share."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from jetfleet.engine.host import Host
from jetfleet.engine.login import is_rootless
from jetfleet.engine.run import Run
from jetfleet.engine.runner import HostRunner
from jetfleet.events import PlayStarted
from jetfleet.node.cluster.identity import fingerprint


class Step(NamedTuple):
    title: str
    work: Callable[[Host], None]
    together: bool = False


def run_steps(run: Run, heading: str, steps: Iterable[Step], hosts: Sequence[str]) -> None:
    """Run the steps in order. A host that fails one is left out of the rest."""
    runner = HostRunner(run)
    run.events.emit(PlayStarted(heading, tuple(hosts)))
    for title, work, together in steps:
        hosts = list(
            runner.each(title, partial(_with_rootless_setting, work), hosts, together=together)
        )


def _with_rootless_setting(work: Callable[[Host], None], host: Host) -> None:
    work(replace(host, rootless=is_rootless(host.variables)))


def describe_key(key: str) -> str:
    return f"{key.split()[0]} {fingerprint(key)}"


def ask_to_trust(host: Host, rows: Sequence[str], question: str) -> bool | None:
    compare = "To compare, run on the board: ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub"
    return host.confirm("\n".join([*rows, compare, question]))


class Consent:
    """The user's answer to a question that only the first host to need it asks."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._answers: list[bool | None] = []

    def get(self, ask: Callable[[], bool | None]) -> bool | None:
        with self._lock:
            if not self._answers:
                self._answers.append(ask())
            return self._answers[0]
