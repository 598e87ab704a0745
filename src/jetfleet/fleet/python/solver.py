"""Has uv find the packages that meet some requirements on a node.

A package that is not uv's to choose, such as the node's torch, is given to it as a stub: a
wheel with only a name, a version and requirements. So uv picks releases that work with it.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from packaging.version import Version

from jetfleet.errors import JetfleetError
from jetfleet.fleet.artifacts.fetcher import Fetcher
from jetfleet.fleet.python import failures
from jetfleet.fleet.python.closure import Distribution
from jetfleet.fleet.python.files import LocalWheels, PackageFiles
from jetfleet.fleet.python.lockfile import origins_in
from jetfleet.fleet.python.origin import Kind, Origin, Resolved
from jetfleet.fleet.python.requirements import Line, Requirements
from jetfleet.fleet.python.target import Target
from jetfleet.fleet.python.uv import ProgramError, Uv
from jetfleet.fleet.python.wheel import tags_in_name, write_stub


@dataclass(frozen=True)
class Resolution:
    """The `packages`, and by its guess the real name of each source that has only an address."""

    packages: Sequence[Resolved]
    names: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class SolverInput:
    """What a resolution starts from.

    `fixed` packages must be taken as they are. `installed` and `preferred` ones stay if they fit.
    With `only_names`, the sources are asked for their names, and nothing is resolved.
    """

    fetcher: Fetcher
    target: Target
    requirements: Requirements
    fixed: Mapping[str, Distribution] = field(default_factory=dict)
    installed: Mapping[str, Distribution] = field(default_factory=dict)
    preferred: Sequence[Resolved] = ()
    only_names: bool = False


class Solver:
    """One resolution. It runs uv again wherever a failure or a result shows a way to do better."""

    def __init__(self, given: SolverInput, uv: Uv, *, is_last: bool) -> None:
        self._given, self._uv, self._is_last = given, uv, is_last
        self._requirements = given.requirements
        self._versions = {name: _usual_version(each) for name, each in given.fixed.items()}
        self._preferred = {each.name: each for each in given.preferred} | {
            name: Resolved(name, each.version) for name, each in given.installed.items()
        }
        self._wheels_only: set[str] = set()
        self._local = LocalWheels(given.fetcher)
        self._files = PackageFiles(given.fetcher, uv.indexes)
        self._lines: list[Line] = []

    def run(self) -> Resolution:
        try:
            self._lines = list(map(self._examined, self._requirements.lines))
            packages = {} if self._given.only_names else self._with_native_wheels(self._solve())
        except ProgramError as error:
            work = self._uv.work
            output = str(error).replace(work.as_uri(), "").replace(str(work), "")
            given = self._given
            raise failures.explain(
                output, given.target, self._requirements, given.fixed, self._uv.offline
            ) from None
        pairs = zip(self._requirements.lines, self._lines, strict=True)
        names = {old.name: new.name for old, new in pairs if new.is_named and not old.is_named}
        return Resolution(list(packages.values()), names)

    def _examined(self, line: Line) -> Line:
        """Return a source's line with its real name, and with the commit to stay at."""
        origin = line.origin
        if not origin or line.name in self._given.fixed:
            return line
        for each in self._given.preferred:
            if each.origin and each.origin.commit and _is_same_ref(each.origin, origin):
                line = replace(line, origin=replace(origin, commit=each.origin.commit))
        assert line.origin
        if line.is_named:
            return line
        try:
            (table,) = self._uv.compile([_url_for_uv(line.origin)], options=["--no-deps"])
        except ProgramError as error:
            if not (self._is_last and failures.is_failed_build(str(error))):
                raise
            # uv may have read the name from the source's files before it tried to build them.
            name = failures.unbuilt_package(str(error))
            self._uv.unread.add(name or line.name)
            return line.called(name) if name else line
        return line.called(table["name"])

    def _solve(self) -> dict[str, Resolved]:
        tried: set[tuple[str, Version]] = set(self._versions.items())
        while True:
            try:
                return self._compile()
            except ProgramError as error:
                output = str(error)
                if other := set(self._other_versions(output)) - tried:
                    tried.add(first := min(other))
                    self._versions |= [first]
                    continue
                if any(self._pass_over_address(name, output) for name in self._given.fixed):
                    continue
                name = failures.unbuilt_package(output) if self._is_last else None
                if not name or name in self._uv.unread:
                    raise
            # An older release with a wheel is better than one whose needs are unknown.
            is_direct = any(line.name == name and line.origin for line in self._lines)
            if not is_direct and self._try_wheels_of(name):
                continue
            self._uv.unread.add(name)

    def _pass_over_address(self, name: str, output: str) -> bool:
        """Let a fixed package meet a dependency that has a URL for it. Return whether that is new.

        Only the package that has the URL is overridden, so that the bounds of the others hold.
        """
        if not failures.is_asked_by_address(name, output):
            return False
        # Where a URL is out of reach, uv does not say who has it, so each source is tried.
        dependent, by_name = failures.dependent_package(output), self._uv.by_name
        suspects = [dependent] if dependent else [e.name for e in self._lines if e.origin]
        new = {(each, name) for each in suspects if each != name} - by_name
        by_name |= new
        for pair in sorted(new) if len(new) > 1 else ():
            by_name.remove(pair)
            try:
                self._compile()
            except ProgramError as error:
                # uv stops at the first URL that fails, which may be another package's.
                if any(failures.is_asked_by_address(e, str(error)) for e in self._given.fixed):
                    by_name.add(pair)
        return bool(new & by_name)

    def _try_wheels_of(self, name: str) -> dict[str, Resolved] | None:
        self._wheels_only.add(name)
        with contextlib.suppress(ProgramError, JetfleetError):
            if (found := self._compile()).get(name):
                return found
        self._wheels_only.remove(name)
        return None

    def _with_native_wheels(self, packages: dict[str, Resolved]) -> dict[str, Resolved]:
        """Take an older release with a wheel rather than compile a newer one for hours."""
        given = {line.name for line in self._lines if line.origin}
        for name, package in list(packages.items()):
            is_open = name not in given and self._preferred.get(name) != package
            if not (is_open and package.origin and package.origin.kind is Kind.SDIST):
                continue
            if found := self._try_wheels_of(name):
                origin = found[name].origin
                if origin and not origin.source.name.endswith("-any.whl"):
                    packages = found
                else:
                    self._wheels_only.remove(name)
        return packages

    def _other_versions(self, output: str) -> Iterator[tuple[str, Version]]:
        """Yield the other versions under which the board's builds would meet what was asked."""
        for name, each in self._given.fixed.items():
            for bound in failures.bounds_on(name, output):
                if version := each.version_for(bound):
                    yield name, version

    def _compile(self) -> dict[str, Resolved]:
        fixed, work = self._given.fixed, self._uv.work
        stubs = {
            name: write_stub(replace(each, version=self._versions[name]), work)
            for name, each in fixed.items()
        }
        bounds = (
            Requirements(self._uv.indexes.constraints()).for_node(self._given.target.markers).lines
        )
        tables = self._uv.compile(
            [line.with_extras if line.name in fixed else _for_uv(line) for line in self._lines],
            [f"{name} @ {path.as_uri()}" for name, path in stubs.items()]
            + [
                _for_uv(e)
                for e in (*self._requirements.constraints, *bounds)
                if e.name not in fixed
            ],
            list(self._preferred.values()),
            [f"--only-binary={name}" for name in self._wheels_only],
            self._commits(),
        )
        return {table["name"]: self._chosen(table) for table in tables}

    def _commits(self) -> dict[str, Origin]:
        """Return the commits to stay at, for packages that other packages name by a git address."""
        origins = (e.origin for e in self._lines if e.origin and e.name not in self._given.fixed)
        # uv holds a whole branch, which would also hold a line that is to be upgraded.
        moving = {(each.public.location, each.revision) for each in origins if not each.commit}
        return {
            each.name: origin
            for each in self._given.preferred
            if (origin := each.origin) and origin.commit
            if (origin.location, origin.revision) not in moving
        }

    def _chosen(self, table: dict[str, Any]) -> Resolved:
        """Choose among the files that uv lists for a package."""
        name, target, work = table["name"], self._given.target, self._uv.work
        if name in self._given.fixed:
            return Resolved(name, self._given.fixed[name].version)
        version = Version(table["version"]) if "version" in table else None
        offered = list(origins_in(table, lambda path: os.path.normpath(work / path)))
        if line := next((e for e in self._lines if e.name == name and e.origin), None):
            assert line.origin
            sha256, commit = line.origin.sha256 or offered[0].sha256, offered[0].commit
            offered = [replace(line.origin, sha256=sha256, commit=commit)]
            version = None if name in self._uv.unread else version
        kept = self._given.installed.get(name)
        offered = [each.public for each in offered if not each.location.startswith(f"{work}/")]
        if kept and kept.version == version and not offered:
            return Resolved(name, version)
        wheels = [each for each in offered if each.kind is Kind.WHEEL]
        ranked = [(target.rank(tags_in_name(e.source.name)), not e.is_local, e) for e in wheels]
        files = [self._local.preferred(e[2]) for e in sorted(ranked, key=lambda e: e[:2])]
        files += [each for each in offered if each.kind is not Kind.WHEEL]
        wanted = replace(self._requirements, lines=self._lines)
        for file in files:
            if self._files.has_hash(file, wanted.hashes_of(name)):
                return Resolved(name, version, file)
        raise failures.wrong_hash(Resolved(name, version), offered, wanted)


def _for_uv(line: Line) -> str:
    bound = f" @ {_url_for_uv(line.origin)}" if line.origin else str(line.requirement.specifier)
    return line.with_extras + bound


def _url_for_uv(origin: Origin) -> str:
    """uv would put a repository's login on git's command line, so git gets it from a helper."""
    return (origin.public if origin.kind is Kind.GIT else origin).url


def _usual_version(package: Distribution) -> Version:
    """Return the version under which most requirements accept a fixed package."""
    if not package.is_board_build:
        return package.version
    # PyPI's OpenCV has a fourth number, which counts its packagings.
    return Version(package.version.base_version + ".999" * package.name.startswith("opencv"))


def _is_same_ref(earlier: Origin, asked: Origin) -> bool:
    return replace(earlier, commit="") == asked.public
