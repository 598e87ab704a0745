"""OpenSSH's public keys, as authorized_keys, known_hosts and `.pub` files write them."""

import base64
import re
from typing import NamedTuple, Optional

# The prefix is a key's options, or its hosts. Options may hold quoted spaces.
_LINE = re.compile(
    r'(?:((?:[^\s"]|"(?:\\.|[^"\\])*")+)\s+)??'
    r"((?:ssh|ecdsa|sk|rsa|webauthn)-\S+)\s+([A-Za-z0-9+/]+=*)(?:\s+(.*))?"
)


class KeyLine(NamedTuple):
    prefix: str
    type: str
    data: str
    comment: str

    def __str__(self) -> str:
        return " ".join(filter(None, self))


def parse(line: str) -> Optional[KeyLine]:
    """Parse a line. Return None for a comment, and for anything else that is not a key."""
    match = None if line.lstrip().startswith("#") else _LINE.fullmatch(line.strip())
    return KeyLine(*match.groups("")) if match else None


def is_whole(key: KeyLine) -> bool:
    """Return False for a key that was cut short, so that its fields' lengths do not add up."""
    try:
        blob = base64.b64decode(key.data)
    except ValueError:
        return False
    if "-cert-" in key.type:
        return True
    end = fields = 0
    while end < len(blob):
        end += 4 + int.from_bytes(blob[end : end + 4], "big")
        fields += 1
    return end == len(blob) and fields > 1


def has_content(line: str) -> bool:
    return bool(line.strip()) and not line.lstrip().startswith("#")
