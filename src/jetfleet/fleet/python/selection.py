"""Decides which packages a node should have, and gathers the wheels of those that it lacks.

With a lock, they are the lock's. Without one, a node that meets the requirements is left as it is,
and only one that does not has them resolved.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property

from packaging.requirements import Requirement
from packaging.version import Version

from jetfleet.errors import JetfleetError
from jetfleet.fleet.artifacts.cache import Artifact, key_of
from jetfleet.fleet.artifacts.source import Source
from jetfleet.fleet.python import lock_check
from jetfleet.fleet.python.closure import Distribution, close
from jetfleet.fleet.python.failures import AbsentError, wrong_hash
from jetfleet.fleet.python.files import matching_hash
from jetfleet.fleet.python.installed import parse_distributions
from jetfleet.fleet.python.lockfile import RUN_LOCK, Environment, Lock
from jetfleet.fleet.python.origin import Kind, Resolved
from jetfleet.fleet.python.packages import FROM_BOARD, PackageState
from jetfleet.fleet.python.requirements import Line, Requirements
from jetfleet.fleet.python.resolver import Resolver
from jetfleet.fleet.python.solver import Resolution
from jetfleet.fleet.python.wheel import Wheel, write_stub

_DOWNLOADS = 4
_PIP = Resolved("pip", None)
# The first pip that knows every tag of today's wheels.
_USABLE_PIP = Version("20.3")
_UNKNOWN_VERSION = Version("9999")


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


# Builds one of the packages. Returns its wheel, and the hash of the torch that it links, or "".
Compile = Callable[["Packages", Resolved], tuple[Wheel, str]]


@dataclass(frozen=True)
class Packages(PackageState):
    """Chooses and gathers one node's packages.

    The venv gets a stub of each of the board's builds that is `unlisted`, so that pip knows of it.
    """

    unlisted: Collection[str] = ()
    may_fetch: bool = True

    @cached_property
    def selection(self) -> Selection:
        """What the node should have. Raises for a conflict, and for an outgrown lock."""
        self.check_bounds(self.requirements.lines)
        if self.lock:
            return self._from_lock(self.lock)
        available = {**self.installed, **self.active_board}
        while unmet := (state := close(self._roots, available, self.target.markers)).unmet:
            if not (absent := (unmet.keys() & self.active_pins.keys()) - available.keys()):
                return self._select(self._resolution.packages)
            available |= {name: self._stub(name, is_needed=True) for name in absent}
        return self._select([Resolved(name, None) for name in state.needed])

    def compiles(self) -> bool:
        return any(each.is_source for each in self.selection.changes)

    def planned(self) -> list[str]:
        """Return the changes as a dry run lists them."""
        return [
            f"{each} (from source)"
            if each.is_source
            else self.active_pins[each.name].source.name
            if each.name in self.active_pins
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
                path = write_stub(self.active_board[package.name], folder)
                return self.fetcher.cache.put(path, path.name)
        if source := self._pinned_source(package):
            # The user's logins are not for the addresses that jetfleet has chosen.
            is_users = package.name in self.sources
            return self.files.fetch_as_pip(source) if is_users else self.fetcher.fetch(source)
        return self.files.fetch(package.origin)

    def is_at_hand(self, package: Resolved) -> bool:
        if source := self._pinned_source(package):
            return bool(self.fetcher.at_hand(source))
        return not package.origin or self.files.is_at_hand(package.origin)

    def pinned(self, name: str) -> Resolved:
        return Resolved(name, self.active_pins[name].version, self.active_pins[name].origin)

    def _pinned_source(self, package: Resolved) -> Source | None:
        pin, origin = self.active_pins.get(package.name), package.origin
        return replace(pin.source, sha256=origin.sha256) if pin and origin else None

    def gather(self, compile_: Compile) -> WheelsToInstall:
        """Return the wheels that the node lacks, with those that have to be compiled."""
        wheels, about = {}, {}
        for package in self.selection.changes:
            name, origin = package.name, package.origin
            if origin and package.is_source:
                wheels[name], torch = compile_(self, package)
                if wheels[name].name != name:
                    return self._renamed(package, wheels[name].name).gather(compile_)
                details = {"source": origin.commit or self.file(package).sha256, "torch": torch}
                details |= {"origin": self.describe(origin), "options": self.build_options(name)}
                # Read anew, since CUDA may have been installed after the packages were chosen.
                details |= self.read_system()
            else:
                wheels[name] = self.wheel(package)
                pin = self.active_pins.get(name)
                details = {"origin": str(pin.source) if pin else ""}
                details |= {"build": pin.build} if pin and pin.build else {}
                details |= {"origin": FROM_BOARD} if name in self.active_board else {}
            about[name] = {"file": wheels[name].file_name, "version": str(wheels[name].version)}
            about[name] |= details
            if hashes := self.named.hashes_of(name):
                about[name]["hash"] = matching_hash(self.file(package), hashes)
        if lacking := self._lacking(wheels):
            return replace(self, own=[*self.own, *lacking]).gather(compile_)
        pip, own = wheels.get("pip"), self.installed.get("pip")
        if wheels and not pip and not (own and own.version >= _USABLE_PIP):
            pip = Wheel.read(self.file(_PIP))
        return WheelsToInstall(wheels, about, pip, self.selection.needed)

    def _renamed(self, package: Resolved, name: str) -> Packages:
        """Return the packages with the name that a source's wheel has, in place of a guess."""
        assert package.origin
        address = self.describe(package.origin)
        unnamed = {
            self.describe(e.origin) for e in self.requirements.lines if e.origin and not e.is_named
        }
        if self.lock or address not in unnamed - self.names.keys():
            raise JetfleetError(
                f"{address} is the source of {name}, not of {package.name}",
                hint=f"Write `{name} @ ` before its address." + f" {RUN_LOCK}" * bool(self.lock),
            )
        return replace(self, names={**self.names, address: name})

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
            changes = self._select(
                [e for e in known if e.origin or e.name in self.active_pins]
            ).changes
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
        fixed = {"torch": self._stub("torch", is_needed=True)} if needs_torch else {}
        numpy = [each for each in self.selection.changes if each.name == "numpy"]
        numpy = numpy or [Resolved(n, e.version) for n, e in self.installed.items() if n == "numpy"]
        # What is compiled with NumPy 2 runs with any NumPy, but Python 3.8 has no NumPy 2.
        preferred = numpy if needs_torch or self.target.python < Version("3.9") else []
        wanted = wanted.for_node(self.target.markers)
        return Resolver(self.fetcher, self.target, wanted, fixed, preferred=preferred)

    def locked(self, keeps: Callable[[str], bool]) -> Environment:
        """Resolve for a lock. Packages for which `keeps` is true stay where they can."""
        self.check_bounds(self.requirements.lines)
        installed = parse_distributions(self.receipts)
        earlier = [
            Resolved(n, each.version, self.installed_commit(n)) for n, each in installed.items()
        ]
        if self.lock:
            # Later ones win. A new kind of node gets the versions of the others where it can.
            for environment in (
                *self.lock.environments,
                *reversed(lock_check.nearest(self, self.lock)),
            ):
                earlier += environment.packages
        preferred = [each for each in {e.name: e for e in earlier}.values() if keeps(each.name)]
        # The old lock is not asked for names, as a project may have changed its own.
        named = replace(self, lock=None).named
        afresh = replace(self, requirements=named, receipts={}, lock=None)
        resolution = afresh._solved(lambda r: replace(r, preferred=preferred).resolve_afresh())
        packages, provided = [], {}
        for package in resolution.packages:
            name, pin = package.name, afresh.active_pins.get(package.name)
            if name in afresh.provided:
                provided[name] = afresh.provided[name]
            if name in afresh.active_board or (pin and pin.source.is_built):
                continue
            origin = pin.origin if pin else package.origin
            assert origin
            if origin.kind in (Kind.WHEEL, Kind.SDIST) and (pin or not origin.sha256):
                file = afresh.file(replace(package, origin=origin))
                location = str(file.path) if pin and origin.is_local else origin.location
                origin = replace(origin, location=location, sha256=file.sha256)
            packages.append(replace(package, origin=self.files.published(origin)))
        return Environment(str(self.target), self.asked, sorted(self.own), provided, packages)

    def nearest_locked(self) -> Environment | None:
        return next(iter(lock_check.nearest(self, self.lock)), None) if self.lock else None

    @property
    def kind(self) -> str:
        """A key that nodes share if they would get the same lock."""
        pins = {name: str(pin.source) for name, pin in self.active_pins.items()}
        return key_of(str(self.target), self.asked, self.provided, pins, list(self.own))

    @property
    def _roots(self) -> list[Requirement]:
        return [*map(Requirement, self.own), *(line.requirement for line in self.lines)]

    @cached_property
    def _resolution(self) -> Resolution:
        return self._solved(Resolver.resolve)

    @cached_property
    def _fetched_pins(self) -> set[str]:
        """The pins that are known to be needed. Only those are downloaded."""
        return {each.name for each in self._roots} & self.active_pins.keys()

    def _solved(self, resolve: Callable[[Resolver], Resolution]) -> Resolution:
        while True:
            resolver = self._resolver(self._fetched_pins)
            resolution = resolve(resolver)
            names = {each.name for each in resolution.packages}
            self._fetched_pins.update(names & self.active_pins.keys())
            if self._resolver(self._fetched_pins).fixed == resolver.fixed:
                self.check_bounds([e for e in self.requirements.constraints if e.name in names])
                return resolution

    def _resolver(self, needed: set[str]) -> Resolver:
        fixed = {name: self._stub(name, is_needed=name in needed) for name in self.active_pins}
        # A source that the node has built is not fetched again.
        fixed |= {name: each for name, each in self.installed.items() if name in self.sources}
        lines = [*map(Line.parse, self.own), *self.lines]
        return Resolver(
            self.fetcher,
            self.target,
            replace(self.requirements, lines=lines),
            {**fixed, **self.active_board},
            self.installed,
            project=str(self.lock_path),
        )

    def _stub(self, name: str, *, is_needed: bool) -> Distribution:
        """Return what is known of a pin's metadata. Its wheel is read only if it is needed."""
        pin = self.active_pins[name]
        found = self.installed.get(name) or pin.expected
        can_read = (self.may_fetch and not pin.source.is_built) or self.fetcher.at_hand(pin.source)
        if not found and can_read and (is_needed or not pin.version):
            found = self.wheel(self.pinned(name))
        version = found.version if found else pin.version or _UNKNOWN_VERSION
        requires = found.requires if found else ()
        return Distribution(name, version, requires, is_board_build=pin.is_board_build)

    def _select(self, packages: Sequence[Resolved]) -> Selection:
        changes = []
        for package in packages:
            name, have = package.name, self.installed.get(package.name)
            if not have and name in self.active_pins:
                changes.append(self.pinned(name))
            elif package.origin and not (have and self._is_same(have, package)):
                changes.append(package)
        return self._completed({each.name for each in packages}, changes)

    def _is_same(self, have: Distribution, package: Resolved) -> bool:
        """Return whether the node has this package. A fork often keeps the original's version."""
        origin, came_from = package.origin, self.receipts[have.name].get("origin")
        if origin and origin.kind in (Kind.GIT, Kind.FOLDER) and came_from != self.describe(origin):
            return False
        return package.version in (None, have.version)

    def _completed(self, names: set[str], changes: list[Resolved]) -> Selection:
        """Add pip, and the stubs of the board's builds."""
        for name in names & self.active_board.keys() & {*self.unlisted}:
            receipt, version = self.receipts.get(name, {}), self.active_board[name].version
            if (receipt.get("origin"), receipt.get("version")) != (FROM_BOARD, str(version)):
                changes.append(Resolved(name, version))
        if "pip" not in names and "pip" not in self.receipts:
            changes.append(_PIP)
        needed = {name for name in names if name not in self.active_board or name in self.unlisted}
        return Selection(frozenset({*needed, "pip"}), sorted(changes, key=lambda e: e.name))

    def _from_lock(self, lock: Lock) -> Selection:
        environment = lock_check.require_environment(self, lock)
        packages, provided = environment.packages, environment.provided.keys()
        locked = {each.name for each in packages}
        changes = [each for each in packages if not self.has_locked(each)]
        built = (provided & self.active_pins.keys()) - locked
        changes += [self.pinned(name) for name in built if name not in self.installed]
        return self._completed(locked | provided, changes)

    @property
    def _pip(self) -> Resolver:
        wanted = Requirements([Line.parse("pip")], options=self.requirements.options)
        return Resolver(self.fetcher, self.target, wanted)

    def wheel(self, package: Resolved) -> Wheel:
        wheel = Wheel.read(self.file(package))
        file, pin = wheel.artifact, self.active_pins.get(package.name)
        if wheel.name != package.name:
            raise JetfleetError(
                f"{file.path.name} is a wheel of {wheel.name}, not of {package.name}",
                hint="Correct its requirement.",
            )
        self.target.require_fit(file.path.name, wheel.tags)
        hashes = self.named.hashes_of(package.name)
        if pin and not pin.is_board_build and hashes and not matching_hash(file, hashes):
            raise wrong_hash(package, [replace(pin.origin, sha256=file.sha256)], self.requirements)
        return replace(wheel, is_board_build=bool(pin and pin.is_board_build))

    def _lacking(self, wheels: Mapping[str, Wheel]) -> list[str]:
        """Return what the wheels need beyond the resolution, as a source built here may."""
        kept = parse_distributions(self.receipts)
        kept = {name: kept[name] for name in self.selection.needed if name in kept}
        available = {**kept, **wheels, **self.active_board}
        for name in self.provided.keys() & available.keys():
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
