"""Asks apt-get what it would do, and stops it changing the kernel, bootloader and drivers.

Upgrading `nvidia-l4t-*` changes the JetPack release, and can leave a board unable to boot.
"""

import contextlib
import os
import re
from fnmatch import fnmatchcase
from typing import Callable, Iterator, List, NamedTuple, Sequence

from jetfleet.node import files
from jetfleet.node.apt.dpkg import Database
from jetfleet.node.model import TaskError

L4T_PREFIX = "nvidia-l4t-"

_STEP = re.compile(r"^(Inst|Remv|Purg) (\S+)(?: \[(\S+)\])?(?: \((\S+))?", re.MULTILINE)


class Step(NamedTuple):
    """One package that apt would change. `old` is empty for an install, and `new` for a removal."""

    name: str
    old: str
    new: str

    def __str__(self) -> str:
        if not self.new:
            return "remove " + self.name
        if not self.old:
            return "install {} {}".format(self.name, self.new)
        return "change {} from {} to {}".format(self.name, self.old, self.new)


class Simulation(NamedTuple):
    """The outcome of a simulation. `words` are apt-get's arguments for the real run."""

    words: List[str]
    steps: List[Step]
    held_back: List[str]


def parse(output: str) -> List[Step]:
    return [
        Step(name, old, new if action == "Inst" else "")
        for action, name, old, new in _STEP.findall(output)
    ]


@contextlib.contextmanager
def protecting_l4t(
    simulate: Callable[[Sequence[str]], List[Step]], words: Sequence[str], named: Sequence[str]
) -> Iterator[Simulation]:
    """Find a way to run `words` that changes no L4T package but those that are `named`."""

    def protected(name: str) -> bool:
        name = name.partition(":")[0]
        return name.startswith(L4T_PREFIX) and not any(fnmatchcase(name, each) for each in named)

    def harmful(steps: List[Step]) -> List[Step]:
        return [step for step in steps if protected(step.name) and (step.old or not step.new)]

    words = ["-o", "APT::NeverAutoRemove::=^" + L4T_PREFIX, *words]
    steps = simulate(words)
    harm = harmful(steps)
    if not harm:
        yield Simulation(words, steps, [])
        return
    with _pinned(protected) as preferences:
        words = ["-o", "Dir::Etc::Preferences=" + preferences, *words]
        try:
            steps = simulate(words)
        except TaskError:
            raise _refusal(harm) from None
        if harmful(steps):
            raise _refusal(harmful(steps))
        yield Simulation(words, steps, sorted(step.name for step in harm))


@contextlib.contextmanager
def _pinned(protected: Callable[[str], bool]) -> Iterator[str]:
    """Yield apt's preferences with pins in front, in a file without a name to leave behind."""
    import tempfile

    pins = [
        "Package: {}\nPin: version {}\nPin-Priority: 1001\n\n".format(package.name, package.version)
        for package in Database().packages
        if protected(package.name) and package.has_files
    ]
    text = "".join(pins) + (files.read("/etc/apt/preferences") or "")
    with tempfile.TemporaryFile() as file:
        file.write(text.encode("utf-8", "surrogateescape"))
        file.flush()
        yield "/proc/{}/fd/{}".format(os.getpid(), file.fileno())


def _refusal(harm: List[Step]) -> TaskError:
    return TaskError(
        "refusing, because apt would also change the board's L4T system: {}".format(
            ", ".join(step.name for step in harm)
        ),
        hint="That can change the JetPack release or stop the board from booting. Ask for a "
        "version that fits this release (`name=version`), or name those packages in an apt "
        "task if you mean it.",
        evidence="\n".join("would {}".format(step) for step in harm),
    )
