"""Recognises files of keys and passwords, both on the controller and on a node."""

import os
import re
from typing import List

from jetfleet.node.lib.text import decode
from jetfleet.node.model import Result, task
from jetfleet.node.runtime import Node

_SECRET_NAME = re.compile(
    r"(\.env(\..+)?|.+\.env)(?<!example)(?<!sample)(?<!template)(?<!dist)"
    r"|\.(netrc|pypirc|git-credentials|pgpass)|.+\.ppk"
)
_PRIVATE_KEY = re.compile(
    r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:(?!-----END).)*?[A-Za-z\d+/]{40}"
)
# The files that may name a package index or a git repository, with a login in its address.
NAMES_INDEXES = re.compile(
    r".*(requirements|constraints).*\.(txt|in)"
    r"|(.*/)?(pyproject\.toml|setup\.cfg|pip\.(conf|ini)|Pipfile|uv\.(toml|lock))"
)
_URL_LOGIN = re.compile(r"://(?:[^\s/:@]*:(?!\$\{\w+\}@)[^\s/]+|[\w%~-]{16,})@")
# Reading more than this of every file would slow down the push of a data set.
_MAX_SIZE = 16 << 10
_MEDIA_SUFFIXES = (".jpg", ".jpeg", ".png", ".npy", ".wav")


def has_secret_name(path: str) -> bool:
    """Return whether the name is that of a file of passwords, such as `.env` or `.netrc`."""
    return bool(_SECRET_NAME.fullmatch(path.rpartition("/")[2]))


def is_searched(path: str, size: int) -> bool:
    return size <= _MAX_SIZE and not path.lower().endswith(_MEDIA_SUFFIXES)


def holds_login(path: str, text: str, index_logins: bool = True) -> bool:
    """Return whether a file has a private key, or the login of a package index."""
    names_index = index_logins and "://" in text and NAMES_INDEXES.fullmatch(path)
    return bool((names_index and _URL_LOGIN.search(text)) or _PRIVATE_KEY.search(text))


def read_if_possible(path: str) -> str:
    """Return a file's text, or "" if it cannot be read, in which case it cannot be sent either."""
    try:
        with open(path, "rb", buffering=0) as file:
            return decode(file.read(), "replace")
    except OSError:
        return ""


@task
def find_logins(node: Node, *, base: str, paths: List[str]) -> Result:
    """Return those of the `paths` in `base` that hold a login."""
    found = []
    for path in paths:
        node.sleep(0)
        if holds_login(path, read_if_possible(os.path.join(base, path))):
            found.append(path)
    return {"found": found}
