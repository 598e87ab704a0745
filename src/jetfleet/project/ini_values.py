"""Parses the lines of an INI inventory. Errors never quote a value, which may be a password."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from jetfleet.errors import InputError, Location
from jetfleet.templating.source import (
    SourceDict,
    SourceFloat,
    SourceInt,
    SourceList,
    text_or_template,
)

Warn = Callable[[str, str], None]

_QUOTED = r""""(?:\\.|[^"\\])*"|'[^']*'"""
_WORD = re.compile(rf"""\s*((?:{_QUOTED}|\\.|[^\s"'\\#])+)""")
_PIECE = re.compile(rf"{_QUOTED}|\\.")
_COMMENT = re.compile(rf"""(?<!\w)(?:{_QUOTED})|\{{\{{[^{{}}]*\}}\}}|(?P<mark>\s[#;])""")
_MAY_BE_LITERAL = re.compile(r"""[-+.\d"'\[({]|[rRuU]["']|True|False|None""")
_NAME = re.compile(r"[^\W\d][\w.-]*")
_QUOTE_HINT = 'Put quotes round a value with spaces, as in name="two words" or name="{{ other }}".'


def host_line(line: str, location: Location, warn: Warn) -> tuple[str, list[tuple[str, str]]]:
    """Return the host and its `name=value` pairs, split as a shell would split them."""
    host, *words = list(_words(line, location, warn)) or [""]
    pairs = []
    words.reverse()
    while words:
        word = words.pop()
        # Spaces may stand on either side of `=`, but `a= b=1` still sets two variables.
        if "=" not in word and words and words[-1].startswith("="):
            word += words.pop()
        name, equals, value = word.partition("=")
        if not equals or not _NAME.fullmatch(name):
            message = "after the host, each word must be name=value"
            raise InputError(message, hint=_QUOTE_HINT, location=location)
        if not value and words and not _starts_a_pair(words[:-3:-1]):
            value = words.pop()
        pairs.append((name, _unquoted(value)))
    return _unquoted(host), pairs


def vars_line(line: str, location: Location, warn: Warn) -> tuple[str, str]:
    """Return the name and value of a line under `[GROUP:vars]`. The value runs to its end."""
    name, equals, value = line.partition("=")
    if not equals or not _NAME.fullmatch(name := name.strip()):
        hint = "A host goes under [GROUP], and a child group under [GROUP:children]."
        raise InputError(
            "a line under [GROUP:vars] must be name=value", hint=hint, location=location
        )
    return name, _without_comment(name, value, location, warn).strip()


def value_of(text: str, location: Location) -> Any:
    """Return the text as a Python literal if it is one, as Ansible does, and otherwise as text."""
    if _MAY_BE_LITERAL.match(text):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                tree = ast.parse(text, mode="eval")
            return _literal(tree.body, text.encode(), location)
        except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            pass
    return text_or_template(text, location)


def _words(line: str, location: Location, warn: Warn) -> Iterator[str]:
    end = 0
    while (match := _WORD.match(line, end)) and not match[1].startswith(";"):
        yield match[1]
        end = match.end()
    rest = line[end:]
    if rest.startswith("#"):
        warn(
            "this line is cut off at a # that has no space before it",
            "Put quotes round a value with a #.",
        )
    elif rest.strip()[:1] not in ("", "#", ";"):
        hint = "Close the quote, and keep each host on one line."
        raise InputError(
            "this line ends inside quotes or with a backslash", hint=hint, location=location
        )


def _starts_a_pair(following: list[str]) -> bool:
    return bool(re.match(r"[\w.-]+ ?=", " ".join(following)))


def _unquoted(word: str) -> str:
    def inside(piece: re.Match[str]) -> str:
        text = piece[0]
        if text[0] == '"':
            return re.sub(r'\\(["\\])', r"\1", text[1:-1])
        return text[1:-1] if text[0] == "'" else text[1]

    return _PIECE.sub(inside, word)


def _without_comment(name: str, value: str, location: Location, warn: Warn) -> str:
    """Return the value without a trailing comment, which Ansible would keep as part of it."""
    mark = next((match for match in _COMMENT.finditer(value) if match["mark"]), None)
    if not mark:
        return value
    before, sign = value[: mark.start()].strip(), mark["mark"][1]
    if sign == "#" and not value[mark.end() : mark.end() + 1].strip():
        return before
    if before.isdigit() or str(value_of(before, location)) != before:
        # After a number or a quoted string, the rest can only be a comment.
        return before
    is_comment = len(before.split()) == 1
    reading = "the start of a comment" if is_comment else "part of the value"
    warn(
        f"the {sign} in '{name}' is read as {reading}",
        "Put quotes round the value, or give the comment a line of its own.",
    )
    return before if is_comment else value


def _literal(node: ast.expr, source: bytes, location: Location) -> Any:
    if isinstance(node, ast.List | ast.Tuple | ast.Set):
        return SourceList(_literal(item, source, location) for item in node.elts)
    if isinstance(node, ast.Dict):
        mapping = SourceDict(location)
        for key, item in zip(node.keys, node.values, strict=True):
            mapping.put(ast.literal_eval(key or ""), _literal(item, source, location))
        return mapping
    value = ast.literal_eval(node)
    if isinstance(value, str):
        return text_or_template(value, location)
    if value is None or isinstance(value, bool):
        return value
    if not isinstance(value, int | float):
        raise ValueError("not plain data")
    number = SourceInt(value) if isinstance(value, int) else SourceFloat(value)
    number.source_text = source[node.col_offset : node.end_col_offset].decode()
    return number
