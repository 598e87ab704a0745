"""What a node's Python has installed, as `PythonEnv.packages` lists it."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from packaging.requirements import Requirement
from packaging.version import InvalidVersion, Version

from jetfleet.engine.replies import typed
from jetfleet.fleet.python.board import BOARD_NAMES
from jetfleet.fleet.python.closure import Distribution, close
from jetfleet.fleet.python.requirements import Requirements


@dataclass(frozen=True)
class InstalledPython:
    """One interpreter and its packages. It has a `note` if it is the `python3` of last resort."""

    path: str
    note: str
    markers: Mapping[str, str]
    packages: Mapping[str, Distribution]
    torch_folder: str | None
    torch_version: Version | None

    @classmethod
    def parse(cls, reply: Mapping[str, Any]) -> InstalledPython:
        torch, version = reply["torch"] or {}, None
        with contextlib.suppress(InvalidVersion):
            version = Version(str(torch.get("version")))
        markers = {str(key): str(value) for key, value in reply["markers"].items()}
        # Raises here, where a malformed reply fails only its host.
        Version(markers["python_full_version"])
        return cls(
            typed(reply["path"], str),
            typed(reply["note"], str),
            markers,
            parse_distributions(reply["packages"]),
            typed(torch["folder"], str) if torch else None,
            version,
        )

    def unmet(
        self,
        wanted: Requirements,
        board: Mapping[str, Distribution],
        *,
        with_dependencies: bool,
    ) -> list[str]:
        """Return a line for each requirement that neither the packages nor `board` meet."""
        installed = {
            name: Distribution(
                name,
                each.version,
                each.requires * with_dependencies,
                is_board_build=name in BOARD_NAMES,
            )
            for name, each in {**board, **self.packages}.items()
        }
        lines = [line for line in wanted.for_node(self.markers).lines if line.is_named]
        requirements = [Requirement(f"{line.with_extras}{line.bound}") for line in lines]
        return [
            f"{name}{unmet.specifier} is wanted, and "
            + (f"{found.version} is" if (found := installed.get(name)) else "is not")
            + " installed"
            for name, unmet in close(requirements, installed, self.markers).unmet.items()
        ]


def parse_distributions(packages: Mapping[str, Any]) -> dict[str, Distribution]:
    """Return the listed packages, without those whose version is not a valid one."""
    found = {}
    for name, package in packages.items():
        with contextlib.suppress(InvalidVersion):
            requires = tuple(map(str, package["requires"]))
            found[name] = Distribution(name, Version(package["version"]), requires)
    return found
