"""Decides which packages a node should have, and gathers the wheels of those that it lacks.

With a lock, they are the lock's. Without one, a node that meets the requirements is left as it is,
and only one that does not has them resolved.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.version import Version

from jetfleet.errors import JetfleetError, Location
from jetfleet.fleet.artifacts.cache import Artifact, key_of
from jetfleet.fleet.artifacts.fetcher import Fetcher
from jetfleet.fleet.artifacts.source import Source
from jetfleet.fleet.python.board import COMPANIONS
from jetfleet.fleet.python.closure import Distribution, close
from jetfleet.fleet.python.failures import AbsentError, board_conflict, wrong_hash
from jetfleet.fleet.python.files import LocalWheels, PackageFiles, is_from, matching_hash
from jetfleet.fleet.python.indexes import Indexes
from jetfleet.fleet.python.installed import parse_distributions
from jetfleet.fleet.python.lockfile import RUN_LOCK, Environment, Lock
from jetfleet.fleet.python.origin import Kind, Origin, Resolved
from jetfleet.fleet.python.requirements import Line, Requirements
from jetfleet.fleet.python.resolver import Resolution, Resolver
from jetfleet.fleet.python.target import Target
from jetfleet.fleet.python.wheel import Wheel, version_in_name, write_outline
from jetfleet.project.textfile import shown

Receipt = Mapping[str, Any]

_DOWNLOADS = 4
_PIP = Resolved("pip", None)
# The first pip that knows every tag of today's wheels.
_USABLE_PIP = Version("20.3")
# In a receipt, the origin of an outline.
_BOARD = "the board"
_UNKNOWN_VERSION = Version("9999")


@dataclass(frozen=True)
class Pin:
    """A package that must come from one file. `expected` describes one that is compiled from it."""

    source: Source
    expected: Distribution | None = None
    is_board_build: bool = True

    @property
    def version(self) -> Version | None:
        return self.expected.version if self.expected else version_in_name(self.source.name)

    @property
    def origin(self) -> Origin:
        kind = Kind.SDIST if self.expected else Kind.WHEEL
        return Origin(kind, self.source.location, self.source.sha256).public


@dataclass(frozen=True)
class Selection:
    """The names of all packages that the node should have, and those of them that it lacks."""

    needed: frozenset[str]
    changes: Sequence[Resolved]


@dataclass(frozen=True)
class WheelsToInstall:
    """The wheels to install with their receipts, and the names of all that is `needed`.

    `pip` installs them. Without it, the venv's own does.
    """

    wheels: dict[str, Wheel]
    about: dict[str, dict[str, str]]
    pip: Wheel | None
    needed: frozenset[str]


# Builds a source package. Returns its wheel, and the hash of the torch that it links, or "".
Compile = Callable[[Resolved], tuple[Wheel, str]]


@dataclass(frozen=True)
class Packages:
    """One node's packages. `receipts` are those that it has, as its survey lists them.

    `requirements` are the user's and `own` are jetfleet's. `board` has the builds that are on the
    node anyway; for the `unlisted` ones the venv gets an outline, so that pip knows of them too.
    `lock_path` stands for the project, whether or not there is a `lock`.
    """

    fetcher: Fetcher
    target: Target
    requirements: Requirements
    receipts: Mapping[str, Receipt]
    lock_path: Path
    lock: Lock | None = None
    own: Sequence[str] = ()
    pins: Mapping[str, Pin] = field(default_factory=dict)
    board: Mapping[str, Distribution] = field(default_factory=dict)
    unlisted: Collection[str] = ()
    build_env: Mapping[str, str] = field(default_factory=dict)
    may_fetch: bool = True

    @cached_property
    def selection(self) -> Selection:
        """What the node should have. Raises for a conflict, and for an outgrown lock."""
        self._check_bounds(self.requirements.lines)
        if self.lock:
            return self._from_lock(self.lock)
        available = {**self._installed, **self._board}
        while unmet := (state := close(self._roots({}), available, self.target.markers)).unmet:
            if not (absent := (unmet.keys() & self._pins.keys()) - available.keys()):
                return self._select(self._resolution.packages)
            available |= {name: self._outline(name, is_needed=True) for name in absent}
        return self._select([Resolved(name, None) for name in state.needed])

    def compiles(self) -> bool:
        return any(each.is_source for each in self.selection.changes)

    def planned(self) -> list[str]:
        """Return the changes as a dry run lists them."""
        return [
            f"{each} (from source)"
            if each.is_source
            else self._pins[each.name].source.name
            if each.name in self._pins
            else str(each)
            for each in self.selection.changes
        ]

    def fetch(self) -> None:
        """Get the files of all changes, so that what is missing shows before the node changes."""
        with ThreadPoolExecutor(_DOWNLOADS) as pool:
            list(pool.map(self.file, self.selection.changes))

    def file(self, package: Resolved) -> Artifact:
        """Return a package's wheel or source archive."""
        if package == _PIP:
            return self._pip.wheels()["pip"].artifact
        if not package.origin:
            with self.fetcher.cache.scratch() as folder:
                path = write_outline(self._board[package.name], folder)
                return self.fetcher.cache.put(path, path.name)
        if source := self._pinned_source(package):
            return self.fetcher.fetch(source)
        return self._files.fetch(package.origin)

    def is_at_hand(self, package: Resolved) -> bool:
        if source := self._pinned_source(package):
            return bool(self.fetcher.at_hand(source))
        return not package.origin or self._files.is_at_hand(package.origin)

    def pinned(self, name: str) -> Resolved:
        return Resolved(name, self._pins[name].version, self._pins[name].origin)

    def _pinned_source(self, package: Resolved) -> Source | None:
        pin, origin = self._pins.get(package.name), package.origin
        return replace(pin.source, sha256=origin.sha256) if pin and origin else None

    def gather(self, compile_: Compile) -> WheelsToInstall:
        """Return the wheels that the node lacks, with those that have to be compiled."""
        wheels, about = {}, {}
        for package in self.selection.changes:
            name, origin = package.name, package.origin
            if origin and package.is_source:
                wheels[name], torch = compile_(package)
                details = {"source": origin.commit or self.file(package).sha256, "torch": torch}
                details |= {"origin": self._describe(origin), "options": self._options(name)}
            else:
                wheels[name] = self.wheel(package)
                details = {"origin": str(self._pins[name].source) if name in self._pins else ""}
                details |= {"origin": _BOARD} if name in self._board else {}
            about[name] = {"file": wheels[name].file_name, "version": str(wheels[name].version)}
            about[name] |= details
            if hashes := self.requirements.hashes_of(name):
                about[name]["hash"] = matching_hash(self.file(package), hashes)
        if lacking := self._lacking(wheels):
            return replace(self, own=[*self.own, *lacking]).gather(compile_)
        pip, own = wheels.get("pip"), self._installed.get("pip")
        if wheels and not pip and not (own and own.version >= _USABLE_PIP):
            pip = Wheel.read(self.file(_PIP))
        return WheelsToInstall(wheels, about, pip, self.selection.needed)

    def missing(self, tools: Callable[[Resolved], list[str]]) -> list[str]:
        """Return what an offline run would lack, without the dependencies of missing wheels.

        `tools` returns what the build of a source package lacks.
        """
        missing: list[str] = []
        try:
            changes = self.selection.changes
        except AbsentError:
            resolution, missing = self._resolver(self._fetched_pins).resolve_partly()
            known = resolution.packages or [Resolved("torch", None)]
            changes = self._select([e for e in known if e.origin or e.name in self._pins]).changes
        for package in changes:
            if package.origin and not self.is_at_hand(package):
                source = self._pinned_source(package) or package.origin.source
                missing += [] if source.is_built else [source.wanted]
            elif package.is_source:
                missing += tools(package)
        return missing + (self._pip.resolve_partly()[1] if _PIP in changes else [])

    def tools(self, lines: Sequence[Line]) -> Resolver:
        """Return the resolver for a build's own venv."""
        wanted = Requirements(lines, options=self.requirements.options)
        needs_torch = any(line.name == "torch" for line in lines)
        fixed = {"torch": self._outline("torch", is_needed=True)} if needs_torch else {}
        numpy = [each for each in self.selection.changes if each.name == "numpy"]
        numpy = numpy or [
            Resolved(n, e.version) for n, e in self._installed.items() if n == "numpy"
        ]
        # What is compiled with NumPy 2 runs with any NumPy, but Python 3.8 has no NumPy 2.
        preferred = numpy if needs_torch or self.target.python < Version("3.9") else []
        wanted = wanted.for_node(self.target.markers)
        return Resolver(self.fetcher, self.target, wanted, fixed, preferred=preferred)

    def config_settings(self, name: str) -> list[str]:
        return [each for line in self.requirements.about(name) for each in line.config_settings]

    def locked(self, keeps: Callable[[str], bool]) -> Environment:
        """Resolve for a lock. Packages for which `keeps` is true stay where they can."""
        self._check_bounds(self.requirements.lines)
        installed = parse_distributions(self.receipts)
        earlier = [Resolved(name, each.version) for name, each in installed.items()]
        if self.lock:
            # Later ones win. A new kind of node gets the versions of the others where it can.
            for environment in (*self.lock.environments, *reversed(self._nearest(self.lock))):
                earlier += environment.packages
        preferred = [each for each in {e.name: e for e in earlier}.values() if keeps(each.name)]
        afresh = replace(self, receipts={}, lock=None)
        resolution = afresh._solved(lambda r: replace(r, preferred=preferred).resolve_afresh())
        packages, provided = [], {}
        for package in resolution.packages:
            name, pin = package.name, self._pins.get(package.name)
            if name in self._provided:
                provided[name] = self._provided[name]
            if name in self._board or (pin and pin.source.is_built):
                continue
            origin = pin.origin if pin else package.origin
            assert origin
            if origin.kind in (Kind.WHEEL, Kind.SDIST) and (pin or not origin.sha256):
                file = self.file(replace(package, origin=origin))
                location = str(file.path) if pin and origin.is_local else origin.location
                origin = replace(origin, location=location, sha256=file.sha256)
            packages.append(replace(package, origin=self._files.published(origin)))
        return Environment(str(self.target), self._asked, sorted(self.own), provided, packages)

    def nearest_locked(self) -> Environment | None:
        return next(iter(self._nearest(self.lock)), None) if self.lock else None

    @property
    def kind(self) -> str:
        """A key that nodes share if they would get the same lock."""
        pins = {name: str(pin.source) for name, pin in self._pins.items()}
        return key_of(str(self.target), self._asked, self._provided, pins, list(self.own))

    # What the node has

    @cached_property
    def _installed(self) -> dict[str, Distribution]:
        """The node's packages, without those that must be installed again."""
        found = parse_distributions(self.receipts)
        return {
            name: replace(
                each, is_board_build=name in self._pins and self._pins[name].is_board_build
            )
            for name, each in found.items()
            if name not in self._board and self._is_current(each, self.receipts[name])
        }

    def _is_current(self, package: Distribution, receipt: Receipt) -> bool:
        name, pin = package.name, self._pins.get(package.name)
        if pin and not pin.expected:
            return is_from(receipt, pin.source, self.fetcher)
        if receipt.get("origin") == _BOARD:
            return False
        if "source" in receipt and not self._is_current_build(name, receipt):
            return False
        if pin:
            # One that the user has compiled by hand stays. The probe shows whether it works.
            return "sha256" not in receipt or self._is_built_from(receipt, pin.origin)
        if origin := self._sources.get(name):
            return self._is_built_from(receipt, origin)
        if receipt.get("origin") and name in COMPANIONS:
            # It was meant for another torch.
            return False
        if not self._has_hash(name):
            return False
        if not all(package.version_for(line.bound) for line in self.requirements.about(name)):
            return False
        rebuilt = self._local.find(receipt.get("file", ""))
        return not rebuilt or rebuilt.sha256 == receipt["sha256"]

    def _has_hash(self, name: str) -> bool:
        """Return whether the installed file had one of the hashes, if any are asked for."""
        hashes, receipt = self.requirements.hashes_of(name), self.receipts[name]
        known = (receipt.get("source", receipt.get("sha256")), receipt.get("hash"))
        return not hashes or any(each in hashes for each in known)

    def _is_built_from(self, receipt: Receipt, origin: Origin) -> bool:
        is_same_content = self._files.fingerprint(origin) in (None, receipt.get("source"))
        return receipt.get("origin") == self._describe(origin) and is_same_content

    def _is_current_build(self, name: str, receipt: Receipt) -> bool:
        """Return whether a compiled package has today's options, and links today's torch."""
        torch, pin = self.receipts.get("torch", {}), self._pins.get("torch")
        linked = torch.get("sha256") if pin and is_from(torch, pin.source, self.fetcher) else None
        return receipt.get("options") == self._options(name) and receipt["torch"] in ("", linked)

    def _options(self, name: str) -> str:
        return key_of(dict(self.build_env), self.config_settings(name))

    # What was asked for

    @cached_property
    def _lines(self) -> list[Line]:
        """The user's lines, with the names that installed sources turned out to have."""
        names = {receipt.get("origin"): name for name, receipt in self.receipts.items()}
        lines = []
        for line in self.requirements.lines:
            if line.origin and not line.is_named and self._describe(line.origin) in names:
                line = line.called(names[self._describe(line.origin)])
            lines.append(replace(line, origin=None) if line.name == "torch" else line)
        return lines

    @cached_property
    def _sources(self) -> dict[str, Origin]:
        """The packages for which the user has named a file, a folder or a repository."""
        return {line.name: line.origin for line in self._lines if line.origin}

    @cached_property
    def _pins(self) -> dict[str, Pin]:
        pins = {name: pin for name, pin in self.pins.items() if name not in self._sources}
        for name, origin in self._sources.items():
            if origin.kind is Kind.WHEEL:
                pins[name] = Pin(origin.source, is_board_build=False)
        return pins

    @cached_property
    def _board(self) -> dict[str, Distribution]:
        return {name: each for name, each in self.board.items() if name not in self._sources}

    @cached_property
    def _provided(self) -> dict[str, str]:
        versions = {name: str(each.version) for name, each in self._board.items()}
        pins = {name: pin for name, pin in self._pins.items() if pin.is_board_build}
        return versions | {name: str(pin.version or pin.source.name) for name, pin in pins.items()}

    @cached_property
    def _asked(self) -> list[str]:
        """The user's own requirements. jetfleet's constraints have no location."""
        constraints = [line for line in self.requirements.constraints if line.location]
        return replace(self.requirements, constraints=constraints).describe(self.lock_path.parent)

    def _describe(self, origin: Origin) -> str:
        return origin.describe(self.lock_path.parent)

    def _roots(self, names: Mapping[str, str]) -> list[Requirement]:
        lines = (e.called(names[e.name]) if e.name in names else e for e in self._lines)
        return [*map(Requirement, self.own), *(line.requirement for line in lines)]

    def _check_bounds(self, lines: Sequence[Line]) -> None:
        for line in lines:
            pin, build = self._pins.get(line.name), self._board.get(line.name)
            if pin and pin.version:
                build = Distribution(line.name, pin.version, (), is_board_build=pin.is_board_build)
            if build and not build.version_for(line.bound):
                who = "this line" if line.location else "`python_packages`"
                asked = f"{who} asks for {line.name}{line.bound}"
                raise board_conflict(build, asked, location=line.location)

    # Without a lock

    @cached_property
    def _resolution(self) -> Resolution:
        return self._solved(Resolver.resolve)

    @cached_property
    def _fetched_pins(self) -> set[str]:
        """The pins that are known to be needed. Only those are downloaded."""
        return {each.name for each in self._roots({})} & self._pins.keys()

    def _solved(self, resolve: Callable[[Resolver], Resolution]) -> Resolution:
        while True:
            resolver = self._resolver(self._fetched_pins)
            resolution = resolve(resolver)
            names = {each.name for each in resolution.packages}
            self._fetched_pins.update(names & self._pins.keys())
            if self._resolver(self._fetched_pins).fixed == resolver.fixed:
                self._check_bounds([e for e in self.requirements.constraints if e.name in names])
                return resolution

    def _resolver(self, needed: set[str]) -> Resolver:
        fixed = {name: self._outline(name, is_needed=name in needed) for name in self._pins}
        # A source that the node has built is not fetched again.
        fixed |= {name: each for name, each in self._installed.items() if name in self._sources}
        lines = [*map(Line.parse, self.own), *self._lines]
        return Resolver(
            self.fetcher,
            self.target,
            replace(self.requirements, lines=lines),
            {**fixed, **self._board},
            self._installed,
            project=str(self.lock_path),
        )

    def _outline(self, name: str, *, is_needed: bool) -> Distribution:
        """Return what is known of a pin's metadata. Its wheel is read only if it is needed."""
        pin = self._pins[name]
        found = self._installed.get(name) or pin.expected
        can_read = (self.may_fetch and not pin.source.is_built) or self.fetcher.at_hand(pin.source)
        if not found and can_read and (is_needed or not pin.version):
            found = self.wheel(self.pinned(name))
        version = found.version if found else pin.version or _UNKNOWN_VERSION
        requires = found.requires if found else ()
        return Distribution(name, version, requires, is_board_build=pin.is_board_build)

    def _select(self, packages: Sequence[Resolved]) -> Selection:
        changes = []
        for package in packages:
            name, have = package.name, self._installed.get(package.name)
            if not have and name in self._pins:
                changes.append(self.pinned(name))
            elif package.origin and (not have or package.version not in (None, have.version)):
                changes.append(package)
        return self._completed({each.name for each in packages}, changes)

    def _completed(self, names: set[str], changes: list[Resolved]) -> Selection:
        """Add pip, and the outlines of the board's builds."""
        for name in names & self._board.keys() & {*self.unlisted}:
            receipt, version = self.receipts.get(name, {}), self._board[name].version
            if (receipt.get("origin"), receipt.get("version")) != (_BOARD, str(version)):
                changes.append(Resolved(name, version))
        if "pip" not in names and "pip" not in self.receipts:
            changes.append(_PIP)
        needed = {name for name in names if name not in self._board or name in self.unlisted}
        return Selection(frozenset({*needed, "pip"}), sorted(changes, key=lambda e: e.name))

    # With a lock

    def _from_lock(self, lock: Lock) -> Selection:
        nearest = self._nearest(lock)
        faults = self._faults(nearest[0]) if nearest else [f"it has nothing for {self.target}"]
        if faults:
            raise JetfleetError(
                "the lock is out of date",
                evidence="\n".join(faults),
                hint=f"{RUN_LOCK} It keeps every version that still fits.",
                location=Location(shown(lock.path)),
            )
        packages, provided = nearest[0].packages, nearest[0].provided.keys()
        locked = {each.name for each in packages}
        changes = [each for each in packages if not self._has_locked(each)]
        built = (provided & self._pins.keys()) - locked
        changes += [self.pinned(name) for name in built if name not in self._installed]
        return self._completed(locked | provided, changes)

    def _nearest(self, lock: Lock) -> list[Environment]:
        """Return the lock's environments for this platform, the best fitting first."""
        ours = [each for each in lock.environments if each.platform == str(self.target)]
        if len(ours) > 1:
            ours.sort(key=lambda each: (len(self._faults(each)), each.bounds != sorted(self.own)))
        return ours

    def _faults(self, environment: Environment) -> list[str]:
        """Return each way in which a locked environment is not for this node any more."""
        faults = environment.outgrown_by(self._asked)
        locked = {each.name: each for each in environment.packages}
        for name in sorted({*locked, *environment.provided}):
            then, now = environment.provided.get(name), self._provided.get(name)
            if then != now:
                was = f"a node with its own {name} {then}" if then else f"an index's {name}"
                faults.append(f"it was made for {was}, and this node has {now or 'none'}")
            elif name in locked and (fault := self._change_of_file(locked[name])):
                faults.append(fault)
        for bound in map(Requirement, self.own):
            version = locked[bound.name].version if bound.name in locked else None
            if version and not bound.specifier.contains(version, prereleases=True):
                faults.append(f"it has {bound.name} {version}, and this node needs {bound}")
        return faults

    def _change_of_file(self, package: Resolved) -> str | None:
        origin, pin = package.origin, self._pins.get(package.name)
        if not (origin and origin.sha256):
            return None
        hashes = self.requirements.hashes_of(package.name)
        if hashes and package.name not in self._provided:
            is_checked = self._has_locked(package) and self._has_hash(package.name)
            if not (is_checked or self._files.has_hash(origin, hashes)):
                return f"its file of {package} has none of the hashes that are asked for"
        now = self.fetcher.known_hash(pin.source) if pin else None
        if pin and not now and pin.origin.location != origin.location:
            return f"its {package} is from another address than {pin.source}"
        if not pin and origin.is_local and os.path.isfile(origin.location):
            now = self.fetcher.cache.local(Path(origin.location)).sha256
        return f"{origin.source.name} has changed" if now not in (None, origin.sha256) else None

    def _has_locked(self, package: Resolved) -> bool:
        assert package.origin
        receipt = self.receipts.get(package.name, {})
        if package.origin.kind is Kind.WHEEL:
            return receipt.get("sha256") == package.origin.sha256
        is_same = receipt.get("source") == self._files.fingerprint(package.origin)
        return is_same and self._is_current_build(package.name, receipt)

    # Files

    @cached_property
    def _files(self) -> PackageFiles:
        return PackageFiles(self.fetcher, Indexes(self.requirements))

    @cached_property
    def _local(self) -> LocalWheels:
        return LocalWheels(self.fetcher)

    @property
    def _pip(self) -> Resolver:
        wanted = Requirements([Line.parse("pip")], options=self.requirements.options)
        return Resolver(self.fetcher, self.target, wanted)

    def wheel(self, package: Resolved) -> Wheel:
        wheel = Wheel.read(self.file(package))
        file, pin = wheel.artifact, self._pins.get(package.name)
        if wheel.name != package.name:
            raise JetfleetError(
                f"{file.path.name} is a wheel of {wheel.name}, not of {package.name}",
                hint="Correct its requirement.",
            )
        self.target.require_fit(file.path.name, wheel.tags)
        hashes = self.requirements.hashes_of(package.name)
        if pin and not pin.is_board_build and hashes and not matching_hash(file, hashes):
            raise wrong_hash(package, [replace(pin.origin, sha256=file.sha256)], self.requirements)
        return replace(wheel, is_board_build=bool(pin and pin.is_board_build))

    def _lacking(self, wheels: Mapping[str, Wheel]) -> list[str]:
        """Return what the wheels need beyond the resolution, as a source built here may."""
        kept = parse_distributions(self.receipts)
        kept = {name: kept[name] for name in self.selection.needed if name in kept}
        available = {**kept, **wheels, **self._board}
        for name in self._provided.keys() & available.keys():
            available[name] = replace(available[name], is_board_build=True)
        roots = [Requirement(each.name) for each in self.selection.changes if each.is_source]
        unmet = close(roots, available, self.target.markers).unmet.values()
        lacking = [str(each).partition(";")[0].strip() for each in unmet]
        if lacking and (self.lock or set(lacking) <= set(self.own)):
            raise JetfleetError(
                f"on this node the packages also need {', '.join(lacking)}",
                hint="The controller could not tell that from their sources. Add it to the "
                "requirements" + (", and run `jetfleet lock INVENTORY`." if self.lock else "."),
            )
        return lacking
