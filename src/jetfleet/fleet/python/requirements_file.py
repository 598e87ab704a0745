"""Reads a requirements.txt or the dependencies of a pyproject.toml. Errors name the line.

uv could read both, but would judge markers without the node's kernel, and a run that has nothing
to resolve must still know what the file asks for.
"""

from __future__ import annotations

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from jetfleet.errors import Findings, InputError, Location, suggest
from jetfleet.fleet.artifacts.source import without_secrets
from jetfleet.fleet.python.origin import Kind, Origin
from jetfleet.fleet.python.requirements import Line, Requirements, parse_digest
from jetfleet.project.textfile import decode, read_bytes, read_text, shown

# Gets the file at a URL, or returns None to leave it unread.
Download = Callable[[str], Path | None]

_SHORT = {"r": "requirement", "c": "constraint", "e": "editable", "i": "index-url"}
_SHORT |= {"f": "find-links", "C": "config-settings"}
_FLAGS = ("no-index", "pre", "prefer-binary", "require-hashes", "no-require-hashes")
_VALUED = (*_SHORT.values(), "extra-index-url", "trusted-host", "no-binary", "only-binary")
_VALUED += ("all-releases", "only-final", "hash", "use-feature")
# pip obeys these even on a requirement's line, where it ignores the file's other options.
_ON_ANY_LINE = ("no-binary", "only-binary", "all-releases", "only-final")


def read_requirements(
    path: Path, extras: Collection[str] = (), download: Download = lambda _: None
) -> Requirements:
    """Read the file and those that it includes. Raise InputError with all its faults."""
    reader = _Reader(path.absolute().parent, download)
    if path.suffix.lower() == ".toml":
        reader.project(path.absolute(), extras)
    elif extras:
        raise InputError("only a pyproject.toml has extras", location=Location(shown(path)))
    else:
        reader.file(str(path.absolute()), reader.lines, ())
    reader.findings.raise_errors()
    return Requirements(reader.lines, reader.constraints, dict(reader.options), reader.python)


def read_toml(path: Path) -> dict[str, Any]:
    import tomli  # Late: most runs read no TOML.

    try:
        return tomli.loads(read_text(path))
    except tomli.TOMLDecodeError as error:
        location = Location(shown(path), error.lineno)
        raise InputError(f"this is not valid TOML: {error.msg}", location=location) from None


class _Reader:
    def __init__(self, top: Path, download: Download) -> None:
        self._top, self._download = top, download
        self.lines: list[Line] = []
        self.constraints: list[Line] = []
        self.options: dict[str, list[str]] = defaultdict(list)
        self.python: tuple[SpecifierSet, Location] | None = None
        self.findings = Findings()

    def file(self, name: str, into: list[Line], above: Sequence[str]) -> None:
        """Read the file at a path or URL. `above` are the files that led to it."""
        path = self._download(name) if "://" in name else Path(name)
        if not path:
            return
        label = without_secrets(name) if "://" in name else shown(path)
        for number, text in _logical_lines(decode(read_bytes(path), label, has_comments=True)):
            location = Location(label, number)
            with self.findings.collecting():
                try:
                    self._line(text, location, into, [*above, name])
                except ValueError as error:
                    raise InputError(str(error), location=location) from None

    def _line(self, text: str, location: Location, into: list[Line], files: list[str]) -> None:
        requirement, *rest = re.split(r"(?:^|\s)(?=-[-A-Za-z])", text, maxsplit=1)
        hashes, settings = set(), []
        options = list(_options("".join(rest)))
        if not requirement and (value := next((v for n, v in options if n == "editable"), "")):
            requirement = value if re.search(r"^\.|[/\\]", value) else f"./{value}"
        for name, value in options:
            if name == "hash":
                if not value.startswith(("sha256:", "sha384:", "sha512:")):
                    raise ValueError("--hash takes sha256:, sha384: or sha512: and the digest")
                hashes.add(parse_digest(*value.split(":", 1)))
            elif name == "config-settings":
                settings.append(value)
            elif requirement and name not in _ON_ANY_LINE:
                continue
            elif name in ("requirement", "constraint"):
                included = self._beside(value, files[-1])
                if included in files:
                    raise ValueError(f"{without_secrets(value)} includes itself")
                self.file(included, self.constraints if name == "constraint" else into, files)
            elif name == "find-links" and "://" not in value:
                self.options[name].append(self._beside(value, files[-1], must_exist=False))
            else:
                self.options[name].append(value)
        if requirement.strip():
            line = self._located(Line.parse(requirement.strip()), location, files[-1])
            into.append(replace(line, hashes=line.hashes | hashes, config_settings=tuple(settings)))

    def _located(self, line: Line, location: Location, file: str) -> Line:
        origin = line.origin
        if origin and origin.is_local:
            # A file for another platform need not exist.
            path = self._beside(origin.location, file, must_exist=not line.requirement.marker)
            origin = replace(origin, location=path)
            if not line.requirement.marker:
                require_project(origin)
        return replace(line, origin=origin, location=location)

    def _beside(self, name: str, file: str, *, must_exist: bool = True) -> str:
        """Find a path from the file that names it, or else from the first file."""
        if "://" in name or "://" in file:
            return urljoin(file, name)
        name = os.path.expanduser(name.replace("\\", "/"))
        places = [os.path.normpath(base / name) for base in (Path(file).parent, self._top)]
        found = next(filter(os.path.exists, places), None)
        if must_exist and not found:
            raise ValueError(f"there is no {shown(Path(places[0]))}")
        return found or places[0]

    def project(self, path: Path, extras: Collection[str]) -> None:
        document, where = read_toml(path), Location(shown(path))
        try:
            project = document.get("project", {})
            if "requires-python" in project:
                self.python = SpecifierSet(project["requires-python"]), where
            if not project or "dependencies" in project.get("dynamic", ()):
                self._dynamic(path, document)
            self._dependencies(path, project, extras)
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(f"its [project] table is not valid: {error}", location=where) from None

    def _dynamic(self, path: Path, document: dict[str, Any]) -> None:
        dynamic = document.get("tool", {}).get("setuptools", {}).get("dynamic", {})
        if not (files := dynamic.get("dependencies", {}).get("file")):
            raise InputError(
                "it does not list the dependencies in its [project] table",
                hint="Export them to a requirements.txt. To install the project itself with them, "
                "put its folder in `python_packages`.",
                location=Location(shown(path)),
            )
        for name in [files] if isinstance(files, str) else files:
            self.file(str(path.parent / name), self.lines, ())

    def _dependencies(self, path: Path, project: dict[str, Any], extras: Collection[str]) -> None:
        optional = project.get("optional-dependencies", {})
        lists = {str(canonicalize_name(name)): each for name, each in optional.items()}
        lists[""] = project.get("dependencies", [])
        text, own_name = read_text(path), canonicalize_name(project.get("name", ""))

        def add(extra: str, markers: list[Marker], above: list[str]) -> None:
            if extra not in lists:
                hint = suggest(extra, optional, f"Its extras are: {', '.join(optional) or 'none'}.")
                location = Location(shown(path))
                raise InputError(f"it has no extra '{extra}'", hint=hint, location=location)
            if not isinstance(lists[extra], list):
                raise TypeError("dependencies must be a list")
            for entry in [] if extra in above else lists[extra]:
                before = text.find(entry)
                location = Location(
                    shown(path), text.count("\n", 0, before) + 1 if before > 0 else 0
                )
                try:
                    line = self._located(Line.parse(entry), location, str(path))
                except ValueError as error:
                    raise InputError(str(error), location=location) from None
                own = [*markers, *filter(None, [line.requirement.marker])]
                if line.name == own_name:
                    # An extra that is made of others, as in all = ["project[a,b]"].
                    for name in sorted(line.requirement.extras):
                        add(canonicalize_name(name), own, [*above, extra])
                    continue
                if markers:
                    line.requirement.marker = Marker(" and ".join(f"({each})" for each in own))
                self.lines.append(line)

        for extra in ("", *extras):
            add(canonicalize_name(extra), [], [])


def require_project(origin: Origin) -> None:
    """Raise ValueError for a folder that pip could not install."""
    marks = (Path(origin.location, name) for name in ("pyproject.toml", "setup.py"))
    if origin.kind is Kind.FOLDER and not any(mark.is_file() for mark in marks):
        raise ValueError(f"{shown(Path(origin.location))} has no pyproject.toml or setup.py")


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Join continued lines, drop comments, and expand ${VARIABLE}."""
    pending, first = "", 0
    for number, line in enumerate([*text.split("\n"), ""], 1):
        line = re.sub(r"(^|\s)#.*", "", line).strip()
        first = first if pending else number
        pending += line.removesuffix("\\") + " " if line.endswith("\\") else line
        if pending and not line.endswith("\\"):
            expanded = re.sub(r"\$\{([A-Z0-9_]+)\}", lambda m: os.getenv(m[1]) or m[0], pending)
            yield first, expanded.strip()
            pending = ""


def _options(text: str) -> Iterator[tuple[str, str]]:
    """Yield each option's long name and value."""
    lexer = shlex.shlex(text, posix=True)
    # A backslash is part of a Windows path, and # of a URL.
    lexer.escape, lexer.commenters, lexer.whitespace_split = "", "", True
    words, known = iter(list(lexer)), (*_FLAGS, *_VALUED)
    for word in words:
        if word.startswith("--"):
            name, _, value = word[2:].partition("=")
            longer = [each for each in known if each.startswith(name)]
            name = longer[0] if len(longer) == 1 else name
        else:
            name, value = _SHORT.get(word[1:2], "") if word.startswith("-") else "", word[2:]
        if name not in known:
            word = without_secrets(word.partition("=")[0])
            close = suggest(word, [f"--{each}" for each in known])
            raise ValueError(f"'{word}' is not an option of a requirements file. {close}".strip())
        value = "true" if name in _FLAGS else value or next(words, "")
        if not value:
            raise ValueError(f"--{name} needs a value")
        yield name, value
