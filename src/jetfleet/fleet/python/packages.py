"""What is asked of a node's packages, and which of those that it has still meet that."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.version import Version

from jetfleet.fleet.artifacts.cache import key_of
from jetfleet.fleet.artifacts.fetcher import Fetcher
from jetfleet.fleet.artifacts.source import Source
from jetfleet.fleet.build.request import Platform
from jetfleet.fleet.python.board import COMPANIONS
from jetfleet.fleet.python.closure import Distribution
from jetfleet.fleet.python.failures import board_conflict
from jetfleet.fleet.python.files import LocalWheels, PackageFiles, is_from
from jetfleet.fleet.python.indexes import Indexes
from jetfleet.fleet.python.installed import parse_distributions
from jetfleet.fleet.python.lockfile import Lock
from jetfleet.fleet.python.origin import Kind, Origin, Resolved
from jetfleet.fleet.python.requirements import Line, Requirements
from jetfleet.fleet.python.resolver import Resolver
from jetfleet.fleet.python.target import Target
from jetfleet.fleet.python.wheel import version_in_name

Receipt = Mapping[str, Any]

# In a receipt, the origin of a stub that stands for one of the board's builds.
FROM_BOARD = "the board"
_SYSTEM = ("l4t", "cuda")


@dataclass(frozen=True)
class Pin:
    """A package that must come from one file. `expected` describes one that is compiled from it.

    `build` goes in its receipt, so that a controller with another cache need not build it again.
    """

    source: Source
    expected: Distribution | None = None
    is_board_build: bool = True
    build: str = ""

    @property
    def version(self) -> Version | None:
        return self.expected.version if self.expected else version_in_name(self.source.name)

    @property
    def origin(self) -> Origin:
        kind = Kind.SDIST if self.expected else Kind.WHEEL
        return Origin(kind, self.source.location, self.source.sha256).public


@dataclass(frozen=True)
class PackageState:
    """One node's packages. `receipts` are those that it has, as its survey lists them.

    `requirements` are the user's and `own` are jetfleet's. `board` has the builds that are on the
    node anyway. `lock_path` stands for the project, whether or not there is a `lock`. `names` are
    those that sources turned out to have when they were compiled. `read_platform` asks the node,
    and is called only for compiled packages.
    """

    fetcher: Fetcher
    target: Target
    requirements: Requirements
    receipts: Mapping[str, Receipt]
    lock_path: Path
    own: Sequence[str] = ()
    pins: Mapping[str, Pin] = field(default_factory=dict)
    board: Mapping[str, Distribution] = field(default_factory=dict)
    build_env: Mapping[str, str] = field(default_factory=dict)
    lock: Lock | None = None
    names: Mapping[str, str] = field(default_factory=dict)
    read_platform: Callable[[], Platform] = dict

    @cached_property
    def files(self) -> PackageFiles:
        return PackageFiles(self.fetcher, Indexes(self.requirements))

    @cached_property
    def _local(self) -> LocalWheels:
        return LocalWheels(self.fetcher)

    # What the node has

    @cached_property
    def installed(self) -> dict[str, Distribution]:
        """The node's packages, without those that must be installed again."""
        found = parse_distributions(self.receipts)
        return {
            name: replace(
                each,
                is_board_build=name in self.active_pins and self.active_pins[name].is_board_build,
            )
            for name, each in found.items()
            if name not in self.active_board and self._is_current(each, self.receipts[name])
        }

    def _is_current(self, package: Distribution, receipt: Receipt) -> bool:
        name, pin = package.name, self.active_pins.get(package.name)
        if pin and not pin.expected:
            return is_from(receipt, pin.source, self.fetcher)
        if receipt.get("origin") == FROM_BOARD:
            return False
        if "source" in receipt and not self._is_current_build(name, receipt):
            return False
        if pin:
            # One that the user has compiled by hand stays. The probe shows whether it works.
            return "sha256" not in receipt or self._is_built_from(receipt, pin.origin)
        if origin := self.sources.get(name):
            return self._is_built_from(receipt, origin)
        if receipt.get("origin") and name in COMPANIONS:
            # It was meant for another torch.
            return False
        if not self.has_hash(name):
            return False
        if not all(package.version_for(line.bound) for line in self.named.about(name)):
            return False
        rebuilt = self._local.find(receipt.get("file", ""))
        return not rebuilt or rebuilt.sha256 == receipt["sha256"]

    def has_hash(self, name: str) -> bool:
        """Return whether the installed file had one of the hashes, if any are asked for."""
        hashes, receipt = self.named.hashes_of(name), self.receipts[name]
        known = (receipt.get("source", receipt.get("sha256")), receipt.get("hash"))
        return not hashes or any(each in hashes for each in known)

    def has_locked(self, package: Resolved) -> bool:
        """Return whether the node has a package from the file or the commit that a lock names."""
        assert package.origin
        receipt = self.receipts.get(package.name, {})
        if package.origin.kind is Kind.WHEEL:
            return receipt.get("sha256") == package.origin.sha256
        is_same = receipt.get("source") == self.files.fingerprint(package.origin)
        return is_same and self._is_current_build(package.name, receipt)

    def installed_commit(self, name: str) -> Origin | None:
        """Return the repository and the commit that a package was built from, if it was."""
        address, commit = (str(self.receipts[name].get(key)) for key in ("origin", "source"))
        with contextlib.suppress(ValueError):
            if address.startswith("git+") and re.fullmatch(r"[0-9a-f]{40,64}", commit):
                return replace(Origin.parse(address), commit=commit)
        return None

    def _is_built_from(self, receipt: Receipt, origin: Origin) -> bool:
        is_same_content = self.files.fingerprint(origin) in (None, receipt.get("source"))
        return receipt.get("origin") == self.describe(origin) and is_same_content

    def _is_current_build(self, name: str, receipt: Receipt) -> bool:
        """Return whether a compiled package is for today's options, torch, L4T and CUDA."""
        # A receipt without these is no reason to compile for hours.
        if any(receipt[key] != self._system[key] for key in _SYSTEM if key in receipt):
            return False
        torch, pin = self.receipts.get("torch", {}), self.active_pins.get("torch")
        linked = torch.get("sha256") if pin and is_from(torch, pin.source, self.fetcher) else None
        return receipt.get("options") == self.build_options(name) and receipt["torch"] in (
            "",
            linked,
        )

    @cached_property
    def _system(self) -> dict[str, str]:
        return self.read_system()

    def read_system(self) -> dict[str, str]:
        """Return the node's L4T and CUDA, for the receipt of a compiled package."""
        platform = self.read_platform()
        return {key: platform.get(key) or "" for key in _SYSTEM}

    def build_options(self, name: str) -> str:
        return key_of(dict(self.build_env), self.config_settings(name))

    # What was asked for

    @cached_property
    def lines(self) -> list[Line]:
        """The user's lines, with real names, and without any address of torch."""
        return [replace(e, origin=None) if e.name == "torch" else e for e in self.named.lines]

    @cached_property
    def named(self) -> Requirements:
        """The user's requirements, in which each source has its real name."""
        lines = [e if e.is_named else e.called(self._name_of(e)) for e in self.requirements.lines]
        return replace(self.requirements, lines=lines)

    def _name_of(self, line: Line) -> str:
        """Return the name of a source that has only an address. uv is asked only about a new one.

        If only a build can tell the name, it is the last one that the source had, or a guess.
        """
        assert line.origin
        address, guess = self.describe(line.origin), line.name
        if address in self.names:
            return self.names[address]
        for name, receipt in self.receipts.items():
            if receipt.get("origin") == address:
                if self._is_built_from(receipt, line.origin):
                    return name
                guess = name
        for environment in self.lock.environments if self.lock else ():
            for each in environment.packages:
                if each.origin and each.is_source and self.describe(each.origin) == address:
                    return each.name
        alone = Requirements([line], options=self.requirements.options)
        found = Resolver(self.fetcher, self.target, alone, only_names=True).resolve()
        return found.names.get(line.name, guess)

    @cached_property
    def sources(self) -> dict[str, Origin]:
        """The packages for which the user has named a file, a folder or a repository."""
        return {line.name: line.origin for line in self.lines if line.origin}

    @cached_property
    def active_pins(self) -> dict[str, Pin]:
        """The pins that no source of the user's overrides, and the user's own wheels."""
        pins = {name: pin for name, pin in self.pins.items() if name not in self.sources}
        for name, origin in self.sources.items():
            if origin.kind is Kind.WHEEL:
                pins[name] = Pin(origin.source, is_board_build=False)
        return pins

    @cached_property
    def active_board(self) -> dict[str, Distribution]:
        return {name: each for name, each in self.board.items() if name not in self.sources}

    @cached_property
    def provided(self) -> dict[str, str]:
        """The version of each of the board's builds, whether it is there or jetfleet brings it."""
        versions = {name: str(each.version) for name, each in self.active_board.items()}
        pins = {name: pin for name, pin in self.active_pins.items() if pin.is_board_build}
        return versions | {name: str(pin.version or pin.source.name) for name, pin in pins.items()}

    @cached_property
    def asked(self) -> list[str]:
        """The user's own requirements. jetfleet's constraints have no location."""
        constraints = [line for line in self.requirements.constraints if line.location]
        return replace(self.requirements, constraints=constraints).describe(self.lock_path.parent)

    def describe(self, origin: Origin) -> str:
        return origin.describe(self.lock_path.parent)

    def config_settings(self, name: str) -> list[str]:
        return [each for line in self.named.about(name) for each in line.config_settings]

    def check_bounds(self, lines: Sequence[Line]) -> None:
        for line in lines:
            pin, build = self.active_pins.get(line.name), self.active_board.get(line.name)
            if pin and pin.version:
                build = Distribution(line.name, pin.version, (), is_board_build=pin.is_board_build)
            if build and not build.version_for(line.bound):
                who = "this line" if line.location else "`python_packages`"
                asked = f"{who} asks for {line.name}{line.bound}"
                raise board_conflict(build, asked, location=line.location)
