"""Frozen records of what happens in a run. They are the only source of output."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any

from jetfleet.errors import ExitCode, Problem
from jetfleet.masking import SECRETS
from jetfleet.masking.rule import without_query_values

# Nodes send a command whole, in "run COMMAND" and in "`COMMAND` exited with 1".
_LONG_COMMAND = re.compile(r"^(run .{100}).+|^(`.{100}).+(?=` (?:exited|was killed|did not))")


class Status(str, Enum):
    OK = "ok"
    CHANGED = "changed"
    SKIPPED = "skipped"
    UNKNOWN = "unknown"  # a dry run cannot tell until earlier changes apply
    IGNORED = "ignored"  # failed under `ignore_errors`
    RESCUED = "rescued"  # failed in a block that has a `rescue`
    FAILED = "failed"
    UNREACHABLE = "unreachable"


@dataclass(frozen=True)
class FileDiff:
    path: str
    before: str
    after: str


@dataclass(frozen=True)
class Changed:
    """A change that was made, or that a dry run would make."""

    summary: str
    diff: FileDiff | None = None
    by_hand: str = ""
    unpredictable: bool = False


@dataclass(frozen=True)
class PlayStarted:
    name: str
    hosts: tuple[str, ...]


@dataclass(frozen=True)
class TaskStarted:
    name: str
    hosts: tuple[str, ...]


@dataclass(frozen=True)
class Progress:
    """What a slow task is doing on one host. `done` and `total` are bytes, where known."""

    host: str
    text: str
    done: int = 0
    total: int = 0


@dataclass(frozen=True)
class Output:
    """One line that a command printed, or now and then the state of its progress bar."""

    host: str
    stream: str
    text: str
    is_progress_bar: bool = False


@dataclass(frozen=True)
class Redrawn:
    """A command's progress bar has changed. `text` is empty once there is none."""

    host: str
    stream: str
    text: str


@dataclass(frozen=True)
class HostFinished:
    host: str
    task: str
    status: Status
    changes: tuple[Changed, ...] = ()
    notes: tuple[str, ...] = ()
    warnings: tuple[Problem, ...] = ()
    needs_root: tuple[Changed, ...] = ()
    problem: Problem | None = None
    result: Mapping[str, Any] = field(default_factory=dict)
    seconds: float = 0.0
    # How many tasks it counts as: none for `meta`, and one for each item of an include.
    weight: int = 1
    # Whether the task comes from one of jetfleet's own roles or playbooks.
    is_bundled: bool = False


@dataclass(frozen=True)
class TaskFinished:
    name: str
    hosts: tuple[str, ...]


@dataclass(frozen=True)
class Warned:
    """A warning that belongs to no task."""

    problem: Problem


@dataclass(frozen=True)
class ClusterTested:
    """Which members of a cluster took part in its rendezvous, and which were `absent`."""

    name: str
    hosts: tuple[str, ...]
    absent: tuple[str, ...]


Event = (
    PlayStarted
    | TaskStarted
    | Progress
    | Output
    | Redrawn
    | HostFinished
    | TaskFinished
    | Warned
    | ClusterTested
)


def exit_code_for(statuses: set[Status]) -> ExitCode:
    if Status.FAILED in statuses:
        return ExitCode.FAILED
    return ExitCode.UNREACHABLE if Status.UNREACHABLE in statuses else ExitCode.OK


class EventBus:
    """Masks each event and hands it to the listeners, one event at a time."""

    def __init__(self) -> None:
        self._listeners: list[Callable[[Event], None]] = []
        self._lock = threading.Lock()

    def subscribe(self, listener: Callable[[Event], None]) -> None:
        self._listeners.append(listener)

    def emit(self, event: Event) -> None:
        masked = _fit_to_show(event) if isinstance(event, HostFinished) else SECRETS.mask(event)
        with self._lock:
            for listener in self._listeners:
                listener(masked)


def _fit_to_show(finished: HostFinished) -> HostFinished:
    """Return the event masked, and only then with long commands cut short."""
    for change in finished.changes:
        # A file's old content may hold a password that no variable has.
        SECRETS.learn([change.diff.before, change.diff.after] if change.diff else None)
    if isinstance(facts := finished.result.get("ansible_facts"), Mapping):
        SECRETS.learn(facts.get("ansible_env"))
    masked = SECRETS.mask(replace(finished, changes=(), needs_root=(), result={}))
    problem = masked.problem
    return replace(
        masked,
        changes=tuple(map(_change_to_show, finished.changes)),
        needs_root=tuple(map(_change_to_show, finished.needs_root)),
        problem=problem and replace(problem, message=_brief(problem.message)),
        result=_masked_result(finished.result),
    )


def _change_to_show(change: Changed) -> Changed:
    masked = SECRETS.mask(change)
    # Whoever pasted a masked command into a shell would write the mask instead of the secret.
    by_hand = change.by_hand if masked.by_hand == change.by_hand else ""
    return replace(masked, summary=_brief(masked.summary), by_hand=by_hand)


def _brief(text: str) -> str:
    return _LONG_COMMAND.sub(r"\1\2 ...", without_query_values(text))


def _masked_result(result: Mapping[str, Any]) -> dict[str, Any]:
    """Return a task's result masked, except for its field names and those of a loop's results."""
    return {name: _masked_field(name, value, result) for name, value in result.items()}


def _masked_field(name: str, value: Any, result: Mapping[str, Any]) -> Any:
    if name == "results" and isinstance(value, list):
        return [_masked_result(v) if isinstance(v, dict) else SECRETS.mask(v) for v in value]
    has_url = name in ("cmd", "url") or (name == "msg" and result.get("failed"))
    return without_query_values(SECRETS.mask(value)) if has_url else SECRETS.mask(value)
