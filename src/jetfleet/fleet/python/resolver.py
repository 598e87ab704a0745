"""Resolves requirements once for all nodes alike, from local files where those are enough."""

from __future__ import annotations

import contextlib
import html
import re
import sysconfig
import time
from collections.abc import Iterator, Mapping
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from jetfleet.errors import JetfleetError
from jetfleet.fleet.artifacts.cache import ADDED, RESOLUTION, key_of
from jetfleet.fleet.python import failures
from jetfleet.fleet.python.closure import Distribution
from jetfleet.fleet.python.files import PackageFiles
from jetfleet.fleet.python.indexes import Indexes
from jetfleet.fleet.python.origin import Kind, Origin, Resolved
from jetfleet.fleet.python.solver import Resolution, Solver, SolverInput
from jetfleet.fleet.python.uv import Uv
from jetfleet.fleet.python.wheel import Wheel, tags_in_name, write_stub

# Where the controller's Python keeps a pip wheel, for a wheelhouse that has none.
_BUNDLED_PIP = (
    Path(sysconfig.get_path("stdlib"), "ensurepip/_bundled"),
    Path("/usr/share/python-wheels"),
)
# These differ between nodes that are otherwise alike.
_KERNEL_MARKERS = ("platform_release", "platform_version")


@dataclass(frozen=True)
class Resolver(SolverInput):
    """Chooses the versions of a node's packages.

    Those last chosen for the same `project` on this platform stay wherever they fit.
    """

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
            *["only names"] * self.only_names,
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
                        return Solver(self, uv, is_last=False).run()
                uv = replace(uv, use_index=True)
            return Solver(self, uv, is_last=True).run()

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
            paths.append(write_stub(replace(self.installed[name], requires=(*requires,)), work))
        page = work / "local.html"
        page.write_text("".join(f'<a href="{html.escape(p.as_uri())}"></a>\n' for p in paths))
        yield page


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
