"""Checks for values that come from nodes. A bad one raises ValueError."""

from __future__ import annotations

import re
from ipaddress import IPv4Address
from typing import Annotated, Any, cast

from jetfleet.transport.public_key import PublicKey


def address(value: object) -> IPv4Address:
    try:
        parsed = IPv4Address(str(value))
    except ValueError:
        raise ValueError(f"{value!r} is not an IPv4 address such as 192.168.1.11") from None
    if parsed.is_loopback or parsed.is_unspecified or parsed.is_multicast:
        raise ValueError(f"{value} is not an address at which other nodes can reach a node")
    return parsed


def interface(value: object) -> str:
    return _matching(r"[\w.:@+-]{1,15}", value, "an interface's name")


def user(value: object) -> str:
    return _matching(r"\w[\w.@-]{0,99}", value, "a user name that can go into an ssh config")


def key(value: object) -> str:
    text = _matching(r"[\w.@-]+ [A-Za-z0-9+/=]{1,8000}", value, "a public key")
    if PublicKey.parse(text) is None:
        raise ValueError(f"{text[:60]!r} is not a public key")
    return text


def board(value: object) -> str:
    return _matching(r"[0-9a-f]{16}", value, "a board id")


def commit(value: object) -> str:
    return _matching(r"[0-9a-f]{40,64}", value, "a commit")


def port(value: object) -> int:
    return whole_number(value, "a port", 1, 65535)


def count(value: object) -> int:
    return whole_number(value, "a whole number", 0, 1 << 62)


def whole_number(value: object, what: str, lowest: int, highest: int) -> int:
    if type(value) is not int or not lowest <= value <= highest:
        raise ValueError(f"{value!r} is not {what} from {lowest} to {highest}")
    return value


def measurement(value: Any) -> float | None:
    """Accept a finite number, or None for a missing sensor."""
    if value is None or (type(value) in (int, float) and abs(value) < 1e15):
        return cast("float | None", value)
    raise ValueError(f"{value!r} is not a measurement")


def _matching(pattern: str, value: object, what: str) -> str:
    if not isinstance(value, str) or not re.fullmatch(pattern, value, re.ASCII):
        raise ValueError(f"{value!r} is not {what}")
    return value


# For the fields of a record that `typed` reads.
Count = Annotated[int, count]
Measurement = Annotated[float | None, measurement]
