"""Reads uv's errors, and turns them into ours. tests/python/test_resolver.py holds each wording."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from jetfleet.errors import JetfleetError, Location
from jetfleet.fleet.python.closure import Distribution
from jetfleet.fleet.python.origin import Origin, Resolved
from jetfleet.fleet.python.requirements import Requirements
from jetfleet.fleet.python.target import Target
from jetfleet.node.lib.text import head

_NAME = r"[a-z0-9][a-z0-9-]*"
_BOUND = r"(?:[<>=!~]=?=?[\w.+!*]*[\w*],?)+"
# uv writes extras and markers after a name.
_DETAILS = r"(?:\[[^]]*\])?(?:\{[^}]*\})?"
_ABSENT = re.compile(
    rf"({_NAME}){_DETAILS} was not found in|there (?:is|are) no versions? of ({_NAME})"
    rf"|only ({_NAME}){_DETAILS}\S* is available and (?:you require|.*? depends? on) \3\b"
    rf"|({_NAME}){_DETAILS}\S* (?:has|have) no (?:usable )?wheels"
)


class AbsentError(JetfleetError):
    """No index or folder has a package that meets `requirement`."""

    requirement: Requirement


def is_failed_build(output: str) -> bool:
    """Return whether a source could be fetched, but not be asked for its metadata."""
    return bool(
        re.search(r"build backend returned an error|Failed to \w+ requirements from", output)
    )


def unbuilt_package(output: str) -> str | None:
    found = re.search(rf"Failed to (?:download and )?build `({_NAME})(?:==| @ )", output)
    return found[1] if found and is_failed_build(output) else None


def is_asked_by_address(name: str, output: str) -> bool:
    """Return whether the failure is over a URL that was given for this package."""
    wordings = (
        "conflicting URLs for package `{}`",
        "Failed to [a-z ]+ `{} @ ",
        r"found at: \S*/{}-\d",
    )
    return any(re.search(each.format(name.replace("-", "[-_]")), output) for each in wordings)


def dependent_package(output: str) -> str | None:
    found = re.search(rf"Failed to resolve dependencies for package `({_NAME})", output)
    return found[1] if found else None


def bounds_on(name: str, output: str) -> Iterator[SpecifierSet]:
    """Yield each bound that the explanation of a conflict says was asked of a package."""
    asked = rf"(?:require|depends? on|and) {re.escape(name)}{_DETAILS}({_BOUND})"
    for text in re.findall(asked, output):
        with contextlib.suppress(InvalidSpecifier):
            yield SpecifierSet(text)


def board_conflict(
    build: Distribution, asked: str, evidence: str = "", location: Location | None = None
) -> JetfleetError:
    """Return the error for a bound that one of the board's own builds does not meet."""
    if build.name.startswith("torch"):
        other = "or choose another torch with `torch_version` or `torch_wheel`"
    else:
        other = (
            "or take it out of `python_board_packages` to get PyPI's, without JetPack's features"
        )
    return JetfleetError(
        f"{asked}, but the node has its own {build.name} {build.version}",
        evidence=evidence,
        location=location,
        hint=f"Loosen or drop the requirement, {other}. jetfleet never replaces a board's build "
        "to satisfy another package.",
    )


def explain(
    output: str,
    target: Target,
    requirements: Requirements,
    fixed: Mapping[str, Distribution],
    offline: bool,
) -> JetfleetError:
    cause = re.split(r"\n+hint: (?:This error|Pre-rel|Wheels are required)", output)[0]
    lines = [head(line.strip(), 400) for line in cause.replace(".999", "").splitlines() if line]
    lines = [line.removeprefix("cause: ") for line in lines if "No solution found" not in line]
    evidence = "\n".join(lines if len(lines) < 20 else [*lines[:8], "...", *lines[-10:]])
    if "No solution found" not in output:
        return JetfleetError(
            f"uv could not get the packages for {target}",
            evidence=evidence,
            hint="`jetfleet_offline` is set: apply once without it, or add to `wheelhouse`."
            if offline
            else "Check the addresses, the controller's network and `pip config list`, or use "
            "`wheelhouse`.",
        )
    named = [
        f"{line.location} asks for {line.name}{line.requirement.specifier}"
        for line in requirements.lines
        if line.location
        and re.search(rf"(?:you require|and) {re.escape(line.name)}(?![\w-])", output)
    ]
    absent_links = [
        f"there is no {link}, which --find-links names"
        for link in requirements.options.get("find-links", ())
        if "://" not in link and not os.path.exists(link)
    ]
    evidence = "\n".join([evidence, *named[:8], *absent_links])
    for build in (each for each in fixed.values() if each.is_board_build):
        for bound in (e for e in bounds_on(build.name, output) if not build.version_for(e)):
            wanted = rf"({_NAME})\S* depends? on (?:\S+ and )?{re.escape(build.name)}(?![\w-])"
            who = re.search(wanted, output)
            asked = f"{who[1] if who else 'a package'} needs {build.name}{bound}"
            return board_conflict(build, asked, evidence)
    absent = [name for found in _ABSENT.findall(output) for name in found if name]
    if not (name := next((each for each in absent if each not in fixed), None)):
        return JetfleetError(
            f"the Python packages conflict on {target}",
            evidence=evidence,
            hint="Loosen or drop one of these requirements. `torch_numpy` sets the bound on NumPy.",
        )
    wanted_one = Requirement(f"{name}{next(bounds_on(name, output), '')}")
    error = AbsentError(
        f"found no {wanted_one} for {target}",
        evidence=evidence,
        location=next((line.location for line in requirements.about(name)), None),
        hint="`jetfleet_offline` is set: apply once without it, or add to `wheelhouse`."
        if offline
        else "Check the name, the version and `pip config list`.",
    )
    error.requirement = wanted_one
    return error


def wrong_hash(
    package: Resolved, offered: Sequence[Origin], requirements: Requirements
) -> JetfleetError:
    return JetfleetError(
        f"no file of {package} for this node has one of the hashes that were asked for",
        evidence="\n".join(f"{each.source.name}: {each.sha256}" for each in offered[:8]),
        hint="If you trust one of these, add its --hash.",
        location=next((e.location for e in requirements.about(package.name) if e.hashes), None),
    )
