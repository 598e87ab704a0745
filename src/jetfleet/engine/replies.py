"""Parse what a node task returned. A node is not trusted, so its reply may have any shape."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import is_dataclass
from enum import EnumMeta
from typing import Annotated, Any, TypeVar, cast, get_args, get_origin, get_type_hints

from jetfleet.errors import JetfleetError
from jetfleet.node.lib.arguments import optional_of
from jetfleet.node.model import Result

T = TypeVar("T")

# What code raises when it takes apart JSON of the wrong shape.
MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError)

_field_types = functools.cache(functools.partial(get_type_hints, include_extras=True))


def parse_reply(task: Callable[..., object], parse: Callable[[Any], T], reply: object) -> T:
    """Return `parse(reply)`. Raise JetfleetError if the reply does not have the expected shape."""
    try:
        return parse(reply)
    except MALFORMED as error:
        raise JetfleetError(
            f"the node's reply to {task.__name__} cannot be used",
            evidence=f"{type(error).__name__}: {error}"[:200],
            code="malformed_reply",
        ) from None


def typed(value: Any, kind: type[T]) -> T:
    """Return the value. Raise TypeError unless it is of that type, such as `list[str]`.

    A dataclass or named tuple is read from a mapping of its fields, a tuple from a list, and an
    enum from its value. `Annotated[T, check]` stands for `check(value)`.
    """
    return cast(T, _convert(value, kind))


def _convert(value: Any, kind: Any) -> Any:
    if type(value) is kind:
        return value
    origin, members = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return members[1](value)
    if inner := optional_of(kind):
        return None if value is None else _convert(value, inner)
    if origin in (list, tuple):
        return origin(_convert(item, members[0]) for item in _convert(value, list | tuple))
    if origin in (dict, Mapping):
        items = _convert(value, dict).items()
        return {_convert(key, members[0]): _convert(item, members[1]) for key, item in items}
    if is_dataclass(kind) or hasattr(kind, "_fields"):
        fields, given = _field_types(kind).items(), _convert(value, dict)
        return kind(**{name: _convert(given[name], each) for name, each in fields if name in given})
    if isinstance(kind, EnumMeta):
        return kind(value)
    if not isinstance(value, int | float if kind is float else kind):
        raise TypeError(f"expected {getattr(kind, '__name__', kind)}, not {value!r}")
    return value


def entry(key: str, kind: type[T]) -> Callable[[Result], T]:
    """Return a parser for `Host.ask` that takes one value of that type from the reply."""
    return lambda reply: typed(reply[key], kind)


def having(**kinds: Any) -> Callable[[Result], Result]:
    """Return a parser that passes the whole reply on, if it has these keys with these types."""
    return lambda reply: reply | {key: typed(reply[key], kind) for key, kind in kinds.items()}
