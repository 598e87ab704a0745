"""Decides which addresses the controller fetches for a node's apt.

A node is not trusted, so its own sources.list proves nothing. An address must lie in a well-known
public repository or in one that the user has named, and look like a file of an apt repository.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, unquote

from jetfleet.fleet.artifacts.settings import OfflineSettings
from jetfleet.fleet.artifacts.source import without_secrets
from jetfleet.node.values import TextValue
from jetfleet.project.settings import setting

ALLOW_IT = "If you trust it, add its URL to the list `apt_allowed_sources`."

_PUBLIC = re.compile(
    r"https?://("
    r"([a-z]{2}\.)?(ports|archive)\.ubuntu\.com"
    r"|(security|old-releases)\.ubuntu\.com"
    r"|(deb|security|ftp\.[a-z]{2})\.debian\.org"
    r"|repo\.download\.nvidia\.(com|cn)/jetson"
    r"|developer\.download\.nvidia\.(com|cn)/compute/cuda/repos"
    r"|nvidia\.github\.io/libnvidia-container"
    r"|download\.docker\.com/linux"
    r")/"
)
_URL = re.compile(r"(https?://)([^/\s]*@)?([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/.*)?", re.ASCII)
_SEGMENT = re.compile(r"\w[\w.+~:@=!,-]{0,250}", re.ASCII)
_REPOSITORY_FILE = re.compile(
    r"/(InRelease|Release(\.gpg)?|[^/]+\.[ud]?deb|by-hash/\w+/[0-9a-f]+"
    r"|(Packages|Sources|(Translation|Contents|Components|Commands|CID-Index|icons)-[\w@-]+)"
    r"(\.yml|\.tar|\.json)?(\.(xz|bz2|lzma|gz|lz4|zst))?)$"
)


class Repository(TextValue):
    """The http or https URL of an apt repository, as in sources.list. It may hold a login."""

    def __init__(self, value: Any) -> None:
        super().__init__(value)
        self.url = normalized(self.text) or ""
        if not self.url:
            raise ValueError(
                "expected the URL of a repository alone, such as http://mirror.lab/ubuntu-ports"
            )
        self.login = _URL.findall(self.text)[0][1]


@dataclass(frozen=True)
class AptSettings(OfflineSettings):
    """The variables that say where a node's apt gets its files."""

    through_controller: bool = setting("apt_through_controller")
    allowed_sources: Sequence[Repository] = setting("apt_allowed_sources")


def normalized(url: str) -> str | None:
    """Return the URL in one spelling and without a login, or None if it is not a plain one.

    A plain URL has no query, and nothing in its path by which a server might leave a folder.
    """
    match = _URL.fullmatch(url)
    if not match:
        return None
    scheme, _, host, port, path = match.groups("")
    segments = [each for each in unquote(path).split("/") if each not in ("", ".")]
    if not all(map(_SEGMENT.fullmatch, segments)):
        return None
    return "/".join([f"{scheme}{host.lower()}{port}", *(quote(each, ":@=,") for each in segments)])


def allowed_address(url: str, repositories: Iterable[Repository]) -> str | None:
    """Return the address to fetch for a node's request, or None if it must not be fetched."""
    plain = normalized(url)
    if not plain or not _REPOSITORY_FILE.search(plain):
        return None
    for each in sorted(repositories, key=lambda each: not each.login):
        if plain.startswith(f"{each.url}/"):
            return plain.replace("://", f"://{each.login}", 1)
    return plain if _PUBLIC.match(plain) else None


def refused(urls: Iterable[str], repositories: Sequence[Repository]) -> list[str]:
    """Return those of a node's sources that the controller would not fetch from."""
    return [
        without_secrets(url).rstrip("/")
        for url in urls
        if not allowed_address(f"{url}/InRelease", repositories)
    ]


def repository_of(url: str) -> str:
    """Return the part of a file's URL that a user would put in `apt_allowed_sources`."""
    return re.sub(r"/((dists|pool)/.*|(\./)?[^/]*)$", "", without_secrets(url))
