"""Values from the user's files, which remember their line and their original spelling."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from jetfleet.errors import InputError, Location
from jetfleet.masking import SECRETS, says_secret

_LONE_VARIABLE = re.compile(r"\{\{\s*(?!(?:[Tt]rue|[Ff]alse|[Nn]one)\b)([A-Za-z_]\w*)\s*\}\}")
_ALL_JINJA = re.compile(r"\s*\{[{%].*[%}]\}\s*$", re.DOTALL)
_QUOTED_OR_BRACED = re.compile(r"""\{\{.*?\}\}|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)


# The code of an UndefinedError for a variable that exists, but lacks the key or attribute.
NO_ATTRIBUTE = "no_attribute"


class UndefinedError(InputError):
    """A template uses a variable, or a part of one, that does not exist."""


@dataclass(frozen=True)
class Syntax:
    """How a template file is read, under the names of Jinja's own settings."""

    trim_blocks: bool = True
    lstrip_blocks: bool = False
    newline_sequence: str = "\n"
    block_start_string: str = "{%"
    block_end_string: str = "%}"
    variable_start_string: str = "{{"
    variable_end_string: str = "}}"
    comment_start_string: str = "{#"
    comment_end_string: str = "#}"


@dataclass(frozen=True)
class Template:
    """Text with Jinja in it. One that is a single `{{ }}` keeps the type of its value."""

    source: str
    location: Location
    # Set for a template file: where the files that it includes are looked for.
    folders: tuple[Path, ...] = ()
    syntax: Syntax = Syntax()
    is_condition: bool = False
    keeps_type: bool = True
    # It may be a password that happens to have braces in it, so no error may quote it.
    is_secret: bool = False

    @cached_property
    def lone_variable(self) -> str | None:
        match = None if self.folders else _LONE_VARIABLE.fullmatch(self.source)
        return match[1] if match else None

    def __str__(self) -> str:
        return self.source


@dataclass(frozen=True)
class VaultValue(Template):
    """A `!vault` value. Rendering it decrypts it."""

    reveal: Callable[[], str] = field(kw_only=True, repr=False)


@dataclass(frozen=True)
class Conditions:
    """The type of an argument that, like `when`, holds expressions for the task to evaluate."""

    items: tuple[Template | bool, ...]


class SourceDict(dict[Any, Any]):
    """A mapping from a file. Only these containers are searched for templates."""

    def __init__(self, location: Location, entries: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        self.location = location
        self._lines: dict[Any, int] = {}
        self._spellings: dict[Any, str] = {}
        for key, value in (entries or {}).items():
            self.put(key, value)

    def put(self, key: Any, value: Any, line: int = 0, spelling: str | None = None) -> None:
        if isinstance(value, Template) and says_secret(key) and not _ALL_JINJA.match(value.source):
            value = replace(value, is_secret=True)
        self[key] = value
        # Register a secret at once, in case no task reads it or the file has an error.
        if not isinstance(value, dict):
            SECRETS.learn(value, key)
        self._lines[key] = line or self.location.line
        self._spellings.pop(key, None)
        if spelling is not None:
            self._spellings[key] = spelling

    def copy_from(self, other: SourceDict, key: Any) -> None:
        self.put(key, other[key], other.where(key).line, other._spellings.get(key))

    def only(self, *keys: Any) -> SourceDict:
        """Return a copy with just these keys, as far as it has them."""
        return self.without(*(self.keys() - keys))

    def without(self, *keys: Any) -> SourceDict:
        """Return a copy without these keys."""
        copy = SourceDict(self.location)
        for key in self:
            if key not in keys:
                copy.copy_from(self, key)
        return copy

    def where(self, key: Any) -> Location:
        return Location(self.location.path, self._lines.get(key, self.location.line))

    def as_written(self, key: Any) -> Any:
        """Return the value, or for a boolean the word that was typed, such as `on`."""
        return self._spellings.get(key, self.get(key))


class SourceList(list[Any]):
    """A list from a file, which is searched for templates."""


class SourceInt(int):
    """An integer that keeps its spelling: `0644` is 420, but "0644" where text is wanted."""

    source_text: str


class SourceFloat(float):
    """A float that keeps its spelling: `5.10` is 5.1, but is printed as "5.10"."""

    source_text: str

    def __str__(self) -> str:
        return self.source_text


class ImplicitValue(str):
    """The implicit value of an unset variable. It can be used, but `default` replaces it."""


class _Omit:
    def __repr__(self) -> str:
        return "omit"


OMIT = _Omit()


def text_or_template(text: str, location: Location) -> str | Template:
    return Template(text, location) if re.search(r"\{[{%#]", text) else text


def expression(source: str, location: Location) -> Template:
    """Return a template for a bare expression, as in `when`. Any `{{ }}` inside is unwrapped."""
    bare = _QUOTED_OR_BRACED.sub(_without_braces, source.strip())
    return Template("{{ " + bare + " }}", location, is_condition=True)


def _without_braces(match: re.Match[str]) -> str:
    text = match[0]
    if text.startswith("{{"):
        inner = text[2:-2].strip()
        return inner if text == match.string else f"({inner})"
    if "{{" not in text:
        return text
    quote = text[0]
    return "(" + re.sub(r"\{\{(.*?)\}\}", rf"{quote} ~ (\1) ~ {quote}", text) + ")"


def templates_in(value: Any) -> Iterator[Template]:
    if isinstance(value, Template):
        yield value
    elif isinstance(value, Conditions):
        yield from (item for item in value.items if isinstance(item, Template))
    elif isinstance(value, SourceDict | SourceList):
        for item in value.values() if isinstance(value, SourceDict) else value:
            yield from templates_in(item)
