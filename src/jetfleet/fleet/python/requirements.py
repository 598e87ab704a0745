"""Requirements as users write them, in `python_packages` or in a file."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from jetfleet.errors import JetfleetError, Location
from jetfleet.fleet.artifacts.source import without_secrets
from jetfleet.fleet.python.closure import applies
from jetfleet.fleet.python.origin import ARCHIVES, Kind, Origin
from jetfleet.fleet.python.wheel import version_in_name
from jetfleet.node.values import TextValue

# pip's options by their long names, such as `extra-index-url`. A flag has the value "true".
PipOptions = Mapping[str, Sequence[str]]
# The hashes that pip checks, by their number of hexadecimal digits.
ALGORITHMS = {32: "md5", 40: "sha1", 56: "sha224", 64: "sha256", 96: "sha384", 128: "sha512"}


@dataclass(frozen=True)
class Line:
    """One requirement. A bare path or URL of a source does not say its name, which is a guess.

    Its file must have one of the `hashes`, which are digests of any of the ALGORITHMS.
    """

    requirement: Requirement
    origin: Origin | None = None
    is_named: bool = True
    hashes: frozenset[str] = frozenset()
    config_settings: tuple[str, ...] = ()
    location: Location | None = None

    @classmethod
    def parse(cls, text: str) -> Line:
        """Read a requirement, a path or a URL as pip does. Raise ValueError."""
        named = re.match(r"([A-Za-z0-9][\w.-]*\s*(?:\[[^]]*\])?)\s*@\s*(.+)", text)
        start = text.partition(";")[0].strip()
        if not (named or re.search(r"^\.|[/\\]", start) or start.endswith((".whl", *ARCHIVES))):
            return cls(_requirement(text, text))
        address = named[2] if named else text
        # A URL may hold a semicolon, so one that begins a marker has a space beside it.
        address, *marker = re.split(r"\s;|;\s" if "://" in address else ";", address, maxsplit=1)
        address, extras = re.findall(r"^(.*?)(\[[\w ,.-]*\])?$", address.strip())[0]
        origin = Origin.parse(address)
        egg = re.search(r"[#&]egg=([\w.-]+)", address)
        name = named[1] if named else egg[1] if egg else ""
        if origin.kind is Kind.WHEEL and not name:
            if not version_in_name(origin.source.name):
                raise ValueError(
                    f"the name {origin.source.name} does not say which package it is; write "
                    "`NAME @ URL`"
                )
            name = origin.source.name.partition("-")[0]
        guess = re.match(r"[A-Za-z]\w*(?:-[A-Za-z]\w*)*", origin.source.name)
        written = ";".join([(name or (guess[0] if guess else "project")) + extras, *marker])
        # The origin has a #sha256= itself.
        pinned = re.findall(r"[#&](md5|sha1|sha224|sha384|sha512)=([^&]*)", address)
        hashes = frozenset(parse_digest(*each) for each in pinned)
        return cls(_requirement(written, text), origin, is_named=bool(name), hashes=hashes)

    @cached_property
    def name(self) -> str:
        return canonicalize_name(self.requirement.name)

    @property
    def with_extras(self) -> str:
        extras = ",".join(sorted(self.requirement.extras))
        return f"{self.name}[{extras}]" if extras else self.name

    @property
    def bound(self) -> SpecifierSet:
        """The versions that it allows. A wheel stands for its own."""
        version = self.origin and version_in_name(self.origin.source.name)
        return SpecifierSet(f"=={version}") if version else self.requirement.specifier

    def called(self, name: str) -> Line:
        requirement = Requirement(str(self.requirement))
        requirement.name = name
        return replace(self, requirement=requirement, is_named=True)

    def describe(self, folder: Path) -> str:
        """Return its normal form, without secrets, markers or hashes."""
        text = f"{self.with_extras}{self.requirement.specifier}"
        if self.origin:
            name = self.with_extras if self.is_named else self.with_extras.removeprefix(self.name)
            text = f"{name} @ {self.origin.describe(folder)}".removeprefix(" @ ")
        return " ".join([text, *(f"--config-settings={each}" for each in self.config_settings)])


class Package(TextValue):
    """A requirement as pip reads it, or the path or URL of a wheel or a source."""

    def __init__(self, value: Any) -> None:
        super().__init__(value)
        self.line = Line.parse(self.text)
        if self.line.origin and self.line.is_named and self.line.name == "torch":
            raise ValueError("a wheel of torch goes in `torch_wheel`, a source in `torch_tarball`")


@dataclass(frozen=True)
class Requirements:
    """What to install, the bounds on whatever gets installed, and where to look for it."""

    lines: Sequence[Line] = ()
    constraints: Sequence[Line] = ()
    options: PipOptions = field(default_factory=dict)
    # A project's `requires-python`, and the file that has it.
    python: tuple[SpecifierSet, Location] | None = None

    @classmethod
    def of(cls, texts: Iterable[object]) -> Requirements:
        return cls([Line.parse(str(text)) for text in texts])

    def plus(self, lines: Iterable[Line]) -> Requirements:
        return replace(self, lines=[*self.lines, *lines])

    def for_node(self, markers: Mapping[str, str]) -> Requirements:
        """Return those whose markers hold on a node. Raise if the project is not for its Python."""
        version = Version(markers["python_full_version"])
        if self.python and version not in self.python[0]:
            raise JetfleetError(
                f"the project requires Python {self.python[0]}, and the node has {version}",
                hint="Make `python_venv` with another Python first, or loosen `requires-python`.",
                location=self.python[1],
            )
        lines, constraints = (
            [line for line in each if applies(line.requirement, markers)]
            for each in (self.lines, self.constraints)
        )
        return replace(self, lines=lines, constraints=constraints)

    def about(self, name: str) -> list[Line]:
        return self._by_name.get(name, [])

    @cached_property
    def _by_name(self) -> dict[str, list[Line]]:
        found: dict[str, list[Line]] = {}
        for line in (*self.lines, *self.constraints):
            found.setdefault(line.name, []).append(line)
        return found

    def hashes_of(self, name: str) -> frozenset[str]:
        """Return the hashes that the package's file may have. An empty set allows any."""
        return frozenset(digest for line in self.about(name) for digest in line.hashes)

    def describe(self, folder: Path) -> list[str]:
        """Return a form that comments, order and spelling do not change."""
        constraints = {f"constraint {line.describe(folder)}" for line in self.constraints}
        return sorted({line.describe(folder) for line in self.lines}) + sorted(constraints)


def parse_digest(algorithm: str, text: str) -> str:
    """Return the digest in lower case. Raise ValueError if it is not one of that algorithm."""
    if ALGORITHMS.get(len(text)) != algorithm or not re.fullmatch(r"[0-9a-fA-F]+", text):
        digits = next(count for count, name in ALGORITHMS.items() if name == algorithm)
        raise ValueError(f"a hash of {algorithm} has {digits} hexadecimal digits")
    return text.lower()


def _requirement(text: str, written: str) -> Requirement:
    try:
        return Requirement(text)
    except InvalidRequirement:
        raise ValueError(
            f"'{without_secrets(written)}' is not a requirement such as scipy>=1.5, a path or a URL"
        ) from None
