"""Checks whether some packages meet some requirements, so that nothing has to be resolved."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version


@dataclass(frozen=True)
class Distribution:
    """A package's metadata. A board's build stands for any build of its release."""

    name: str
    version: Version
    requires: tuple[str, ...]
    is_board_build: bool = field(default=False, kw_only=True)

    def version_for(self, bound: SpecifierSet) -> Version | None:
        """Return the version under which it meets `bound`, or None if it does not.

        NVIDIA's torch 2.5.0a0 counts as 2.5.0 and 2.5.0+cu124, and OpenCV 4.8.0 as 4.8.0.76.
        """
        versions, release = [self.version], self.version.release
        if self.is_board_build:
            base = Version(self.version.base_version)
            # PyPI's OpenCV has a fourth number, so it has later versions of the same release.
            is_opencv = self.name.startswith("opencv")
            if not is_opencv and any(e.operator == "!=" and base not in e for e in bound):
                return None
            ends = ("", ".1") if is_opencv else ("",)
            named = _versions(f"{each.version}{end}" for each in bound for end in ends)
            versions += [base]
            versions += [each for each in named if (*each.release, 0)[: len(release)] == release]
        return next((each for each in versions if bound.contains(each, prereleases=True)), None)


@dataclass(frozen=True)
class Closure:
    """The packages that are `needed`, and an `unmet` requirement for each that is not right."""

    needed: frozenset[str]
    unmet: dict[str, Requirement]


def close(
    roots: Iterable[Requirement], available: Mapping[str, Distribution], markers: Mapping[str, str]
) -> Closure:
    """Follow `roots` through the dependencies of the `available` packages."""
    pending = [root for root in roots if applies(root, markers)]
    visited: set[tuple[str, str]] = set()
    unmet: dict[str, Requirement] = {}
    while pending:
        requirement = pending.pop(0)
        name = canonicalize_name(requirement.name)
        found = available.get(name)
        if not found or not found.version_for(requirement.specifier):
            unmet.setdefault(name, requirement)
            continue
        for extra in ("", *requirement.extras):
            if (name, extra) not in visited:
                visited.add((name, extra))
                # Half of most packages' lines are for extras, and parsing is the slow part.
                lines = (e for e in found.requires if extra or not _is_for_one_extra(e))
                pending += (each for each in _parse(lines) if applies(each, markers, extra))
    return Closure(frozenset([*unmet, *(name for name, _ in visited)]), unmet)


def applies(requirement: Requirement, markers: Mapping[str, str], extra: str = "") -> bool:
    try:
        return not requirement.marker or requirement.marker.evaluate({**markers, "extra": extra})
    except (UndefinedComparison, UndefinedEnvironmentName, InvalidVersion):
        return False


def _is_for_one_extra(line: str) -> bool:
    return line.partition(";")[2].strip().startswith("extra ==") and " or " not in line


def _parse(lines: Iterable[str]) -> Iterator[Requirement]:
    for line in lines:
        try:
            yield Requirement(line)
        except InvalidRequirement:
            # An older pip accepted this line, but it is not a valid requirement any more.
            continue


def _versions(texts: Iterable[str]) -> Iterator[Version]:
    for text in texts:
        try:
            yield Version(text)
        except InvalidVersion:
            continue
