"""The lines of apt's sources.list files."""

import re
from typing import NamedTuple, Optional, Tuple

MAIN_FILE = "/etc/apt/sources.list"
FOLDER = MAIN_FILE + ".d"

_LINE = re.compile(r"(deb(?:-src)?)\s+(?:\[([^\]\n]*)\]\s*)?(\w[\w+.-]*:\S+)\s+(\S.*)")


class Source(NamedTuple):
    kind: str
    options: Tuple[str, ...]
    uri: str
    suite_and_components: Tuple[str, ...]

    @property
    def place(self) -> str:
        """Return the URI without its scheme and credentials."""
        return re.sub(r"^[^:]+:/*([^/]*@)?", "", self.uri)

    @property
    def file_name(self) -> str:
        """Return the file name that Ansible would choose, so that both tools use the same file."""
        return "_".join(re.findall(r"[A-Za-z0-9]+", self.place)) + ".list"


def parse(line: str) -> Optional[Source]:
    """Parse a line. Return None for a comment, and for a line that apt would refuse."""
    match = _LINE.fullmatch(line.partition("#")[0].strip())
    if not match:
        return None
    kind, options, uri, rest = match.groups("")
    suite, *components = rest.split()
    # A flat repository's path ends in a slash and has no components; a suite must have some.
    if suite.endswith("/") == bool(components):
        return None
    return Source(kind, tuple(sorted(options.split())), uri.rstrip("/"), (suite, *components))
