"""Describes a node's board and Python, and decides which wheels fit it."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from packaging import tags
from packaging.version import Version

from jetfleet.errors import JetfleetError

_LEGACY_MANYLINUX = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


@dataclass(frozen=True)
class Target:
    """A node's Python and platform, which its wheels must fit.

    `glibc` is the minor version, such as 35, or 0 without a glibc. `gpu` is a compute capability.
    """

    markers: Mapping[str, str]
    abi: str
    glibc: int
    l4t: Version | None = None
    jetpack: str | None = None
    lacks_distutils: bool = False
    gpu: str | None = None

    @classmethod
    def parse(cls, reply: Mapping[str, Any]) -> Target:
        python, board = reply["python"], reply["board"]
        markers = {str(key): str(value) for key, value in python["markers"].items()}
        # These become uv's arguments.
        words = [python["abi"], markers["platform_machine"], markers["python_full_version"]]
        if not re.fullmatch(r"cp\w+ \w+ 3\.\d{1,2}\.\d+", " ".join(words)):
            raise ValueError(words)
        glibc = re.match(r"2\.(\d{1,2})\b", python["glibc"])
        return cls(
            markers,
            python["abi"],
            int(glibc[1]) if glibc else 0,
            Version(board["l4t"]) if board["l4t"] else None,
            board["jetpack"],
            bool(python["lacks_distutils"]),
            board["compute_capability"],
        )

    @property
    def python(self) -> Version:
        return Version(self.markers["python_full_version"])

    @property
    def python_name(self) -> str:
        return f"python{self.python.major}.{self.python.minor}"

    @property
    def machine(self) -> str:
        return self.markers["platform_machine"]

    @cached_property
    def platforms(self) -> list[str]:
        """The platform tags, best first: built on a board, then all that this glibc can run."""
        names = ["linux"]
        for minor in range(self.glibc, 4, -1):
            names += filter(None, [f"manylinux_2_{minor}", _LEGACY_MANYLINUX.get(minor)])
        return [f"{name}_{self.machine}" for name in names]

    @cached_property
    def _tags(self) -> dict[tags.Tag, int]:
        version = self.python.release[:2]
        interpreter = "cp{}{}".format(*version)
        own = tags.cpython_tags(version, [self.abi], self.platforms)
        best_first = [*own, *tags.compatible_tags(version, interpreter, self.platforms)]
        return {tag: rank for rank, tag in enumerate(best_first)}

    def fits(self, wheel_tags: Collection[tags.Tag]) -> bool:
        return not self._tags.keys().isdisjoint(wheel_tags)

    def rank(self, wheel_tags: Collection[tags.Tag]) -> int:
        """Return a number that is lowest for the wheel which pip would take."""
        worst = len(self._tags)
        return min((self._tags.get(tag, worst) for tag in wheel_tags), default=worst)

    def require_fit(self, name: str, wheel_tags: Collection[tags.Tag]) -> None:
        if self.fits(wheel_tags):
            return
        platforms = {tag.platform for tag in wheel_tags}
        if not any(each == "any" or each.endswith(f"_{self.machine}") for each in platforms):
            fault = "another kind of machine"
        elif platforms.isdisjoint([*self.platforms, "any"]):
            fault = "a newer glibc or another system"
        else:
            fault = "another Python"
        raise JetfleetError(
            f"{name} is for {fault}: the node has {self}",
            evidence=f"the wheel's tags: {', '.join(sorted(map(str, wheel_tags)))}",
            hint=f"Name a wheel such as *-cp{self.python.major}{self.python.minor}-{self.abi}-"
            f"linux_{self.machine}.whl. In a mixed fleet, set it for each group of nodes.",
        )

    def __str__(self) -> str:
        glibc = f"glibc 2.{self.glibc}" if self.glibc else "no glibc"
        return f"Python {self.python.major}.{self.python.minor} on {self.machine} with {glibc}"
