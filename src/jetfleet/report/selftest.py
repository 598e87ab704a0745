"""The report of `jetfleet selftest`, made from the JSON of the commands that it ran."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from jetfleet import __version__
from jetfleet.errors import ExitCode
from jetfleet.project.near_misses import bundled_variables

Document = Mapping[str, Any]

_BOARD = {"module": "Module", "jetpack": "JetPack", "l4t": "L4T", "cuda": "CUDA", "cudnn": "cuDNN"}
# These describe the lab, and choose nothing that is installed.
_LAB_VARIABLE = re.compile(r"jetpack_version|(cluster|hostfile|rendezvous)_\w+")


@dataclass(frozen=True)
class Step:
    title: str
    exit_code: int
    seconds: float
    document: Document
    must_change_nothing: bool = False

    @property
    def passed(self) -> bool:
        return self.exit_code == ExitCode.OK and not any(self._changes())

    def problems(self) -> Iterator[str]:
        """Yield each error and warning, with its node and its evidence."""
        yield from self._changes()
        for name, host in self.document.get("hosts", {}).items():
            errors = (each.get("error") for each in (host, *host.get("tasks", ())))
            yield from (_described(name, error) for error in errors if error)
        for check in self.document.get("checks", ()):
            if check["cause"]:
                where = f"{check['status']} {check['id']} on {', '.join(check['hosts'])}"
                yield _described(where, {"message": check["cause"], "hint": check["fix"], **check})
        if failure := (self.document.get("job") or {}).get("failure"):
            yield _described(failure["host"], failure)

    def _changes(self) -> Iterator[str]:
        for name, host in self.document["hosts"].items() if self.must_change_nothing else ():
            changed = (task for task in host["tasks"] if task["status"] == "changed")
            yield from (f"{name}: '{task['name']}' changed the node again" for task in changed)


@dataclass(frozen=True)
class SelfTest:
    """The result of a self-test.

    `inventory` and `facts` are those commands' JSON. `steps` ends at the first that failed.
    """

    inventory: Document
    facts: Document
    steps: list[Step]

    @property
    def exit_code(self) -> int:
        last = self.steps[-1]
        return ExitCode.OK if last.passed else last.exit_code or ExitCode.FAILED

    @property
    def overridden(self) -> list[str]:
        """The roles' variables that the inventory or `-e` sets for a tested node."""
        names = {name for host in self.facts["hosts"] for name in self.inventory["hosts"][host]}
        return sorted(name for name in names & bundled_variables() if not _LAB_VARIABLE.match(name))

    @property
    def verdict(self) -> str:
        if self.exit_code:
            return f"It failed at `{self.steps[-1].title}`."
        if self.overridden:
            return "Every step passed, but not with the defaults."
        return "The defaults held."

    def fields(self) -> dict[str, Any]:
        steps = [
            {
                "name": step.title,
                "ok": step.passed,
                "seconds": round(step.seconds, 1),
                "problems": list(step.problems()),
            }
            for step in self.steps
        ]
        return {
            "defaults_held": not (self.exit_code or self.overridden),
            "overridden": self.overridden,
            "hosts": {name: each["jetson"] for name, each in self.facts["hosts"].items()},
            "steps": steps,
        }

    def markdown(self) -> str:
        overridden = ", ".join(f"`{name}`" for name in self.overridden)
        boards = [
            [name, *((each["jetson"] or {}).get(key) or "?" for key in _BOARD)]
            for name, each in self.facts["hosts"].items()
        ]
        steps = [
            [step.title, "passed" if step.passed else "FAILED", f"{step.seconds:.0f}"]
            for step in self.steps
        ]
        shown = [
            [check["id"], ", ".join(check["hosts"]), check["evidence"]]
            for step in self.steps
            for check in step.document.get("checks", ())
            if check["status"] == "pass"
        ]
        parts = [
            f"# Self-test of jetfleet {__version__}",
            f"**{self.verdict}**" + (f" The inventory sets {overridden}." if overridden else ""),
            _table(["Node", *_BOARD.values()], boards),
            _table(["Step", "Result", "Seconds"], steps),
            _table(["Check that passed", "Nodes", "Found"], shown),
        ]
        for step in self.steps:
            if lines := "\n\n".join(step.problems()).splitlines():
                parts += [f"## {step.title}", "\n".join(f"    {_printable(x)}" for x in lines)]
        return "\n\n".join(filter(None, parts))


def _described(where: str, error: Document) -> str:
    evidence = (f"| {line}" for line in (error["evidence"] or "").splitlines())
    return "\n".join([f"{where}: {error['message']}", *evidence, error["hint"] or ""]).strip()


def _table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    def cell(value: object) -> str:
        return re.sub(r"[\\|`<\[*]", r"\\\g<0>", _printable(str(value)))

    lines = [headings, ["---"] * len(headings), *rows] if rows else []
    return "\n".join(f"| {' | '.join(map(cell, line))} |" for line in lines)


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text)
