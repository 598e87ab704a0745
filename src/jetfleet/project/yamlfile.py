"""Builds values from YAML's parse events, so that each keeps its line and its spelling."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import yaml

from jetfleet.errors import Findings, InputError, Location, Problem
from jetfleet.project.scalars import plain_value
from jetfleet.project.textfile import decode, read_bytes, shown
from jetfleet.project.vault import is_encrypted, vault_of
from jetfleet.templating.source import SourceDict, SourceList, text_or_template

MAX_DEPTH = 64
# Counted as if every alias were written out.
MAX_VALUES = 2_000_000
# A file of some other kind may have a fault on every line.
MAX_PROBLEMS = 20

# Long text counts as several values, or aliases of it could still fill the memory.
_CHARACTERS_IN_A_VALUE = 64

_Parser = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_QUOTE_HINT = 'A value that starts with {{ must be in quotes: key: "{{ name }}".'
_TOO_DEEP = f"values are nested more than {MAX_DEPTH} deep"
_STANDARD_TAG = "tag:yaml.org,2002:"
_TYPED_TAGS = tuple(_STANDARD_TAG + name for name in ("int", "float", "bool", "null", "map", "seq"))
_VAULT_TAGS = ("!vault", "!vault-encrypted")
_LINE_FAULTS = (
    (r"^ *\t|^ *-\t", "YAML does not allow tabs for indentation", "Replace the tab with spaces."),
    (
        r"^ *(- *)?\u00a0|:\u00a0",
        "this line has a no-break space, as text pasted from a web page does",
        "Type its spaces again.",
    ),
    (r"(:|^ *-) +\{\{", "this value needs quotes", _QUOTE_HINT),
    (r"^ *```", "this line is a code fence, copied from Markdown", "Remove both ``` lines."),
)


def load_yaml(path: Path, findings: Findings) -> Any:
    text, was_encrypted = read_source(path, findings)
    document = parse_yaml(text, shown(path), findings)
    if was_encrypted:
        vault_of(findings).hide(document)
    return document


def read_source(path: Path, findings: Findings) -> tuple[str, bool]:
    """Return the text of a YAML or INI file, and whether it had to be decrypted."""
    name = shown(path)
    text = decode(read_bytes(path), name, has_comments=True)
    if not is_encrypted(text):
        return text, False
    vault = vault_of(findings)
    vault.files.add(name)
    return decode(vault.decrypt(text, Location(name)), name, has_comments=True), True


def load_mapping(path: Path, findings: Findings) -> SourceDict:
    """Read a file of variables, which may be empty."""
    return as_mapping(load_yaml(path, findings), "a file of variables", Location(shown(path), 1))


def as_mapping(value: Any, what: str, location: Location) -> SourceDict:
    if value is None:
        return SourceDict(location)
    if not isinstance(value, SourceDict):
        raise InputError(
            f"{what} must be a mapping",
            hint="Write each entry as `name: value`, with a space after the colon and no dash.",
            location=location,
        )
    return value


def mapping_at(entry: SourceDict, key: Any) -> SourceDict:
    """Return the mapping under `key`, which is empty if the key is absent or null."""
    return as_mapping(entry.get(key), f"`{key}`", entry.where(key))


def as_list(value: Any, what: str, location: Location) -> SourceList:
    if value is None:
        return SourceList()
    if not isinstance(value, SourceList):
        raise InputError(
            f"{what} must be a list", hint="Start each entry with `- `.", location=location
        )
    return value


def parse_yaml(text: str, path: str, findings: Findings) -> Any:
    try:
        return _Builder(text, path, findings).document()
    except yaml.MarkedYAMLError as error:
        raise _explain(error, text.split("\n"), path) from None
    except (yaml.YAMLError, UnicodeError):
        bad = re.search("[^\t\n -~\x85\xa0-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]", text)
        line = text.count("\n", 0, bad.start()) + 1 if bad else 0
        raise InputError(
            "this line has a control character", hint="Remove it.", location=Location(path, line)
        ) from None


def _explain(error: yaml.MarkedYAMLError, lines: list[str], path: str) -> InputError:
    marks = [mark for mark in (error.problem_mark, error.context_mark) if mark]
    numbers = [min(mark.line, len(lines) - 1) for mark in marks] or [0]
    if "nesting depth" in (error.problem or ""):
        return InputError(_TOO_DEEP, location=Location(path, numbers[0] + 1))
    # Without a real space after its colon a key is text, which runs on into the next line.
    above = next((n for n in range(numbers[0] - 1, -1, -1) if lines[n].strip()), 0)
    for number in numbers + ([above] if ":\u00a0" in lines[above] else []):
        for pattern, message, hint in _LINE_FAULTS:
            if re.search(pattern, lines[number]):
                return InputError(message, hint=hint, location=Location(path, number + 1))
    # Where a quote, bracket or key was left open, the fault is where it began.
    left_open = re.search("quoted scalar|flow|simple key", error.context or "")
    return InputError(
        f"not valid YAML: {' '.join(filter(None, (error.problem, error.context)))}",
        hint="Check the indentation here and on the line above, and put quotes round a value "
        "that has `: ` in it or starts with a symbol.",
        location=Location(path, numbers[-1 if left_open else 0] + 1),
    )


class _Builder:
    def __init__(self, text: str, path: str, findings: Findings) -> None:
        self._events = yaml.parse(text, Loader=_Parser)
        self._path = path
        self._findings = findings
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._count = 0
        self._deepest = 0
        self._duplicates = 0

    def document(self) -> Any:
        found = None
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                value = self._value(event, 0)
                if found is not None and value is not None:
                    raise self._error(event, "a second YAML document", "Remove the `---` above it.")
                found = value if found is None else found
        return found

    def _value(self, event: Any, depth: int, literal: bool = False) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                hint = "Put quotes round a value that starts with `*`."
                raise self._error(event, "this alias has no finished anchor above it", hint)
            value, size, height = self._anchors[event.anchor]
            self._grow(event, size, depth + height)
            return value
        count_before, deepest_before, self._deepest = self._count, self._deepest, depth
        self._grow(event, 1 + len(getattr(event, "value", "")) // _CHARACTERS_IN_A_VALUE, depth)
        literal = literal or self._is_literal(event)
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event, literal)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = SourceList()
            while not isinstance(item := next(self._events), yaml.SequenceEndEvent):
                value.append(self._value(item, depth + 1, literal))
        else:
            value = self._mapping(event, depth, literal)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._count - count_before, self._deepest - depth)
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _is_literal(self, event: Any) -> bool:
        if event.tag in _VAULT_TAGS and isinstance(event, yaml.ScalarEvent):
            return False
        if event.tag not in (None, "!", "!unsafe", _STANDARD_TAG + "str", *_TYPED_TAGS):
            hint = "Put quotes round a value that starts with `!`."
            raise self._error(event, "this YAML tag is unknown", hint)
        return bool(event.tag == "!unsafe")

    def _scalar(self, event: yaml.ScalarEvent, literal: bool) -> Any:
        if event.tag in _VAULT_TAGS:
            return vault_of(self._findings).lazy_value(event.value, self._location(event))
        if literal and (event.tag or event.style or "{" in event.value):
            return event.value
        if event.tag in _TYPED_TAGS or not (event.tag or event.style):
            return plain_value(event.value, self._location(event))
        return text_or_template(event.value, self._location(event))

    def _mapping(self, start: Any, depth: int, literal: bool) -> SourceDict:
        mapping = SourceDict(self._location(start))
        written: dict[Any, int] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key = self._key(event, depth)
            value_event = next(self._events)
            value = self._value(value_event, depth + 1, literal)
            line = self._location(event).line
            if key == "<<":
                self._merge(mapping, value, event)
                continue
            if key in written and self._duplicates < MAX_PROBLEMS:
                self._duplicates += 1
                message = f"'{key}' was already set on line {written[key]}; this one wins"
                self._findings.warn(Problem(message, location=self._location(event)))
            written[key] = line
            spelling = getattr(value_event, "value", None) if isinstance(value, bool) else None
            mapping.put(key, value, line, spelling)
        return mapping

    def _key(self, event: Any, depth: int) -> Any:
        key = self._value(event, depth + 1)
        if isinstance(key, dict | list):
            raise self._error(event, "this value needs quotes", _QUOTE_HINT)
        if isinstance(key, str) and key.startswith("\u00a0"):
            raise self._error(event, *_LINE_FAULTS[1][1:])
        # A host or variable called `no` or `null` is still a name.
        return getattr(event, "value", key) if key is None or isinstance(key, bool) else key

    def _merge(self, mapping: SourceDict, value: Any, event: Any) -> None:
        for source in value if isinstance(value, list) else [value]:
            for key in as_mapping(source, "what follows `<<`", self._location(event)):
                if key not in mapping:
                    mapping.copy_from(source, key)

    def _grow(self, event: Any, size: int, depth: int) -> None:
        self._count += size
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise self._error(event, _TOO_DEEP, "")
        if self._count > MAX_VALUES:
            raise self._error(event, f"the file expands to over {MAX_VALUES:,} values", "")

    def _location(self, event: Any) -> Location:
        return Location(self._path, event.start_mark.line + 1)

    def _error(self, event: Any, message: str, hint: str) -> InputError:
        return InputError(message, hint=hint, location=self._location(event))
