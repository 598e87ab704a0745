"""Argument types that are written as text."""

import re
from typing import Any, Optional

_UNITS = "KMGT"
# In decimal these are 320, 504 and 511, which are valid octal digits too.
_USUAL_MODES = (0o500, 0o770, 0o777)


def text_of(value: Any) -> str:
    """Return a scalar as the user wrote it. YAML's numbers remember `5.10` or `0644`."""
    if isinstance(value, (dict, list, tuple)) or value is None:
        kind = "nothing" if value is None else "a mapping" if isinstance(value, dict) else "a list"
        raise ValueError("expected text, got {}".format(kind))
    return str(getattr(value, "source_text", value))


class TextValue:
    """Base of argument types that parse their own text, and raise ValueError if it is bad."""

    def __init__(self, value: Any) -> None:
        self.text = text_of(value).strip()

    def __str__(self) -> str:
        return self.text


class PatternValue(TextValue):
    """Base of argument types whose whole text must match `pattern`. `{}` in `error` is the text."""

    pattern: str
    error: str
    is_ascii = True

    def __init__(self, value: Any) -> None:
        super().__init__(value)
        if not re.fullmatch(self.pattern, self.text, re.ASCII if self.is_ascii else 0):
            raise ValueError(self.error.format(self.text))


class Mode(TextValue):
    """File permissions, as octal digits (`0644`) or as chmod's letters (`u=rw,go=r`)."""

    _CLAUSE = re.compile(r"([ugoa]*)((?:[-+=][rwxXst]*)+)$")
    _WHO = (("u", 0o4700), ("g", 0o2070), ("o", 0o1007), ("a", 0o7777))
    _BITS = (("r", 0o444), ("w", 0o222), ("x", 0o111), ("s", 0o6000), ("t", 0o1000))

    def __init__(self, value: Any) -> None:
        # A computed number is already the bits; a written one is octal digits.
        super().__init__("{:04o}".format(value) if type(value) is int else value)
        octal = re.match(r"(?:0o?)?([0-7]{1,4})$", self.text)
        self._bits = int(octal.group(1), 8) if octal else None
        if not octal and not all(map(self._CLAUSE.match, self.text.split(","))):
            raise ValueError("'{}' is not a mode such as 0644 or u=rw,go=r".format(self.text))
        if octal and isinstance(value, int) and not self.text.startswith("0"):
            _refuse_decimal_mode(self.text)

    def applied_to(self, current: int, is_directory: bool = False, umask: int = 0) -> int:
        """Return the resulting mode. As in chmod, a clause such as `+w` is limited by `umask`."""
        if self._bits is not None:
            return self._bits
        for clause in self.text.split(","):
            who, actions = self._CLAUSE.findall(clause)[0]
            mask = 0
            for letter, bits in self._WHO:
                mask |= bits if letter in (who or "a") else 0
            for sign, letters in re.findall(r"([-+=])(\w*)", actions):
                if is_directory or current & 0o111:
                    letters = letters.replace("X", "x")
                chosen = mask & sum(bits for letter, bits in self._BITS if letter in letters)
                chosen &= mask if who else ~umask
                kept = current & ~mask if sign == "=" else current
                current = kept & ~chosen if sign == "-" else kept | chosen
        return current


def _refuse_decimal_mode(digits: str) -> None:
    """Raise ValueError for a bare number that makes sense as Ansible reads it, in decimal.

    That is one such as 256, whose octal reading would give others more than the owner.
    """
    bits = int(digits, 8)
    owner, others = bits >> 6 & 0o7, (bits >> 3 | bits) & 0o7
    if others & ~owner or int(digits) in _USUAL_MODES:
        raise ValueError(
            "{0} is ambiguous: write '{1:04o}' if it is decimal, as in Ansible, "
            "or '{2:04o}' if it is octal".format(digits, int(digits), bits)
        )


class Blob:
    """A file on the controller, known by its hash. `Node.receive` fetches the content."""

    def __init__(self, sha256: str, size: int, inline: Optional[bytes] = None) -> None:
        self.sha256 = sha256
        self.size = size
        self.inline = inline


def parse_size(text: str) -> int:
    """Return the bytes in `512M` or `1.5G`. Units are binary, as in `free` and `swapon`."""
    match = re.match(r"(\d+(?:\.\d+)?) *([KMGT])(?:i?B)?$", text.strip(), re.IGNORECASE)
    if not match:
        raise ValueError("'{}' is not a size such as 8G or 512M".format(text))
    return int(float(match.group(1)) * (1 << 10 * (_UNITS.index(match.group(2).upper()) + 1)))


def format_size(size: float) -> str:
    unit = "B"
    for larger in _UNITS:
        if abs(size) < 1024:
            break
        size, unit = size / 1024, larger
    return "{:g}{}".format(round(size, 1), unit)


def format_duration(seconds: float) -> str:
    """Return a time such as `45 s`, `2 min 05 s`, `14 min` or `1 h 02 min`."""
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return "{} h {:02} min".format(*divmod(minutes, 60))
    if minutes >= 10:
        return "{} min".format(minutes)
    return "{} min {:02} s".format(minutes, rest) if minutes else "{} s".format(rest)
