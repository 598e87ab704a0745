"""Has uv find the packages that meet some requirements on a node, once for all nodes alike.

A package that is not uv's to choose, such as the node's torch, is given to it as an outline: a
wheel with only a name, a version and requirements. So uv picks releases that work with it.
"""

from __future__ import annotations

import contextlib
import html
import os
import re
import sysconfig
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from jetfleet.errors import JetfleetError
from jetfleet.fleet.artifacts.cache import ADDED, RESOLUTION, key_of
from jetfleet.fleet.artifacts.fetcher import Fetcher
from jetfleet.fleet.python import failures
from jetfleet.fleet.python.closure import Distribution
from jetfleet.fleet.python.files import LocalWheels, PackageFiles
from jetfleet.fleet.python.indexes import Indexes
from jetfleet.fleet.python.lockfile import origins_in
from jetfleet.fleet.python.origin import Kind, Origin, Resolved
from jetfleet.fleet.python.requirements import Line, Requirements
from jetfleet.fleet.python.target import Target
from jetfleet.fleet.python.uv import ProgramError, Uv
from jetfleet.fleet.python.wheel import Wheel, tags_in_name, write_outline

# Where the controller's Python keeps a pip wheel, for a wheelhouse that has none.
_BUNDLED_PIP = (
    Path(sysconfig.get_path("stdlib"), "ensurepip/_bundled"),
    Path("/usr/share/python-wheels"),
)
# These differ between nodes that are otherwise alike.
_KERNEL_MARKERS = ("platform_release", "platform_version")


@dataclass(frozen=True)
class Resolution:
    """The `packages`, and the real name of each source that was given by its address alone."""

    packages: Sequence[Resolved]
    names: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Resolver:
    """Chooses the versions of a node's packages.

    `fixed` packages must be taken as they are. `installed` ones stay wherever they fit.

    So do the `preferred` ones, and those last chosen for the same `project` on this platform.
    """

    fetcher: Fetcher
    target: Target
    requirements: Requirements
    fixed: Mapping[str, Distribution] = field(default_factory=dict)
    installed: Mapping[str, Distribution] = field(default_factory=dict)
    preferred: Sequence[Resolved] = ()
    project: str = ""

    def wheels(self) -> dict[str, Wheel]:
        """Fetch a resolution that has no source packages, without the `fixed` ones."""
        options = {**self.requirements.options, "only-binary": [":all:"], "no-binary": []}
        resolver = replace(self, requirements=replace(self.requirements, options=options))
        files = PackageFiles(self.fetcher, Indexes(self.requirements))
        return {p.name: files.wheel(p.origin) for p in resolver.resolve().packages if p.origin}

    def resolve(self) -> Resolution:
        """Return the remembered resolution if it suits this node, else make and remember one."""
        cache, key = self.fetcher.cache, self._key()
        with self.fetcher.once(key, "the Python packages"):
            known = _from_note(cache.recall(RESOLUTION, key))
            if known and all(map(self._suits, known.packages)):
                return known
            earlier = [*self._of_project(), *(known.packages if known else ()), *self.preferred]
            found = replace(self, preferred=earlier)._run(key)
            # So that the note can serve a node that has nothing installed yet.
            files = {(each.name, each.version): each for each in earlier if each.origin}
            packages = [
                each
                if each.origin or each.name in self.fixed
                else files.get((each.name, each.version), each)
                for each in found.packages
            ]
            cache.remember(RESOLUTION, key, self._note(replace(found, packages=packages)))
            return found

    def resolve_afresh(self) -> Resolution:
        """Resolve for a lock, which nothing in the cache's notes may decide."""
        key = self._key()
        with self.fetcher.locked(key, "the Python packages"):
            return self._run(key)

    def resolve_partly(self) -> tuple[Resolution, list[str]]:
        """Return what can be had and all that is missing, where uv stops at the first."""
        fixed = dict(self.fixed)
        missing: list[str] = []
        while True:
            try:
                return replace(self, fixed=fixed).resolve(), missing
            except failures.AbsentError as error:
                wanted = error.requirement
                missing.append(f"a wheel of {wanted} for {self.target}")
                stand_in = _stand_in(wanted)
                if not stand_in or stand_in.name in fixed:
                    return Resolution([]), missing
                fixed[stand_in.name] = stand_in
            except JetfleetError:
                if not missing:
                    raise
                return Resolution([]), missing

    def _key(self) -> str:
        requirements, folder = self.requirements, self.fetcher.folder
        files = PackageFiles(self.fetcher, Indexes(requirements))
        lines = (*requirements.lines, *requirements.constraints)
        return key_of(
            self.project,
            list(map(str, self.preferred)),
            requirements.describe(Path("/")),
            sorted(each for line in lines for each in line.hashes),
            [files.fingerprint(line.origin) for line in requirements.lines if line.origin],
            dict(requirements.options),
            {name: [str(each.version), each.requires] for name, each in self.fixed.items()},
            {k: value for k, value in self.target.markers.items() if k not in _KERNEL_MARKERS},
            str(self.target),
            sorted(map(_stamp, folder.iterdir())) if folder else [],
            sorted(note["sha256"] for note in self.fetcher.cache.recall_all(ADDED)),
        )

    def _suits(self, package: Resolved) -> bool:
        if package.name in self.fixed:
            return True
        if package.name in self.installed:
            return self.installed[package.name].version == package.version
        if not package.origin:
            return False
        files = PackageFiles(self.fetcher, Indexes(self.requirements))
        may_download = not (self.fetcher.offline or package.origin.is_local)
        return may_download or files.is_at_hand(package.origin)

    def _of_project(self) -> list[Resolved]:
        notes = self.fetcher.cache.recall_all(RESOLUTION) if self.project else []
        ours = [n for n in notes if (n.get("project"), n.get("for")) == self._scope]
        resolutions = map(_from_note, sorted(ours, key=lambda note: str(note.get("time"))))
        return [package for each in resolutions if each for package in each.packages]

    @property
    def _scope(self) -> tuple[str, str]:
        return self.project, str(self.target)

    def _note(self, resolution: Resolution) -> dict[str, Any]:
        origins = [each.origin for each in resolution.packages if each.origin]
        return {
            "project": self.project,
            "for": str(self.target),
            "time": f"{time.time():017.6f}",
            "files": {each.source.name: each.sha256 for each in origins if each.sha256},
            "names": resolution.names,
            "packages": [
                [
                    each.name,
                    each.version and str(each.version),
                    each.origin and astuple(each.origin),
                ]
                for each in resolution.packages
            ],
        }

    def _run(self, key: str) -> Resolution:
        fetcher = self.fetcher
        fetcher.host.progress("resolving Python packages")
        with fetcher.cache.scratch(key) as work:
            links, indexes = list(self._links(work)), Indexes(self.requirements)
            uv = Uv(fetcher.host, self.target, indexes, work, links, False, fetcher.offline)
            if not fetcher.offline:
                # What needs no index must not wait for one that is out of reach.
                lacking = {line.name for line in self.requirements.lines} - self.fixed.keys()
                if fetcher.folder or lacking <= self.installed.keys():
                    with contextlib.suppress(JetfleetError):
                        return _Attempt(self, uv, is_last=False).run()
                uv = replace(uv, use_index=True)
            return _Attempt(self, uv, is_last=True).run()

    def _links(self, work: Path) -> Iterator[Path]:
        """Yield the local places to look in."""
        cache = self.fetcher.cache
        if self.fetcher.folder:
            yield self.fetcher.folder
        files = [(note["sha256"], note["name"]) for note in cache.recall_all(ADDED)]
        if self.fetcher.offline:
            notes = [n for n in cache.recall_all(RESOLUTION) if n.get("for") == str(self.target)]
            files += [(sha, name) for note in notes for name, sha in note["files"].items()]
        fitting = {
            e for e in files if not e[1].endswith(".whl") or self.target.fits(tags_in_name(e[1]))
        }
        paths = [each.path for sha256, name in fitting if (each := cache.get(sha256, name))]
        if [line.name for line in self.requirements.lines] == ["pip"] or self.fetcher.offline:
            paths += [path for folder in _BUNDLED_PIP for path in folder.glob("pip-*.whl")]
        for name in self.installed.keys() - self.fixed.keys():
            # uv takes no address from a package that it found by name.
            requires = (re.sub(r" *@ *\S+", "", each) for each in self.installed[name].requires)
            paths.append(write_outline(replace(self.installed[name], requires=(*requires,)), work))
        page = work / "local.html"
        page.write_text("".join(f'<a href="{html.escape(p.as_uri())}"></a>\n' for p in paths))
        yield page


class _Attempt:
    """One resolution. It runs uv again wherever a failure or a result shows a way to do better."""

    def __init__(self, resolver: Resolver, uv: Uv, *, is_last: bool) -> None:
        self._resolver, self._uv, self._is_last = resolver, uv, is_last
        self._requirements = resolver.requirements
        self._versions = {name: _usual_version(each) for name, each in resolver.fixed.items()}
        self._preferred = {each.name: each for each in resolver.preferred} | {
            name: Resolved(name, each.version) for name, each in resolver.installed.items()
        }
        self._wheels_only: set[str] = set()
        self._local = LocalWheels(resolver.fetcher)
        self._files = PackageFiles(resolver.fetcher, uv.indexes)
        self._lines: list[Line] = []

    def run(self) -> Resolution:
        try:
            self._lines = list(map(self._examined, self._requirements.lines))
            packages = self._with_native_wheels(self._solve())
        except ProgramError as error:
            work = self._uv.work
            output = str(error).replace(work.as_uri(), "").replace(str(work), "")
            resolver = self._resolver
            raise failures.explain(
                output, resolver.target, self._requirements, resolver.fixed, self._uv.offline
            ) from None
        pairs = zip(self._requirements.lines, self._lines, strict=True)
        names = {old.name: new.name for old, new in pairs if not old.is_named}
        return Resolution(list(packages.values()), names)

    def _examined(self, line: Line) -> Line:
        """Return a source's line with its real name, and with the commit to stay at."""
        origin = line.origin
        if not origin or line.name in self._resolver.fixed:
            return line
        for each in self._resolver.preferred:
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
            self._uv.unread.add(line.name)
            return line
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
                name = failures.unbuilt_package(output) if self._is_last else None
                if not name or name in self._uv.unread:
                    raise
            # An older release with a wheel is better than one whose needs are unknown.
            is_direct = any(line.name == name and line.origin for line in self._lines)
            if not is_direct and self._try_wheels_of(name):
                continue
            self._uv.unread.add(name)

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
        for name, each in self._resolver.fixed.items():
            for bound in failures.bounds_on(name, output):
                if version := each.version_for(bound):
                    yield name, version

    def _compile(self) -> dict[str, Resolved]:
        fixed, work = self._resolver.fixed, self._uv.work
        outlines = {
            name: write_outline(replace(each, version=self._versions[name]), work)
            for name, each in fixed.items()
        }
        bounds = (
            Requirements(self._uv.indexes.constraints())
            .for_node(self._resolver.target.markers)
            .lines
        )
        tables = self._uv.compile(
            [line.with_extras if line.name in fixed else _for_uv(line) for line in self._lines],
            [f"{name} @ {path.as_uri()}" for name, path in outlines.items()]
            + [
                _for_uv(e)
                for e in (*self._requirements.constraints, *bounds)
                if e.name not in fixed
            ],
            list(self._preferred.values()),
            [f"--only-binary={name}" for name in self._wheels_only],
        )
        return {table["name"]: self._chosen(table) for table in tables}

    def _chosen(self, table: dict[str, Any]) -> Resolved:
        """Choose among the files that uv lists for a package."""
        name, target, work = table["name"], self._resolver.target, self._uv.work
        if name in self._resolver.fixed:
            return Resolved(name, self._resolver.fixed[name].version)
        version = Version(table["version"]) if "version" in table else None
        offered = list(origins_in(table, lambda path: os.path.normpath(work / path)))
        if line := next((e for e in self._lines if e.name == name and e.origin), None):
            assert line.origin
            sha256, commit = line.origin.sha256 or offered[0].sha256, offered[0].commit
            offered = [replace(line.origin, sha256=sha256, commit=commit)]
            version = None if name in self._uv.unread else version
        kept = self._resolver.installed.get(name)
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


def _from_note(note: Mapping[str, Any]) -> Resolution | None:
    """Return None for a damaged note, and for an old one, which lists only its files."""
    try:
        packages = [
            Resolved(name, version and Version(version), rest and Origin(Kind(rest[0]), *rest[1:]))
            for name, version, rest in note["packages"]
        ]
        return Resolution(packages, dict(note["names"]))
    except (LookupError, TypeError, ValueError):
        return None


def _stand_in(requirement: Requirement) -> Distribution | None:
    """Return an empty package that meets the requirement, so that uv goes on to the next."""
    bound: SpecifierSet = requirement.specifier
    named = [each.version.removesuffix(".*") for each in bound]
    fitting = next(bound.filter(["9999", *named, *(f"{v}.1" for v in named), "0"]), None)
    return (
        Distribution(canonicalize_name(requirement.name), Version(fitting), ()) if fitting else None
    )


def _stamp(path: Path) -> tuple[str, int, int]:
    status = path.lstat()
    return path.name, status.st_size, status.st_ctime_ns
