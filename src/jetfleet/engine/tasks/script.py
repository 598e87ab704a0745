from __future__ import annotations

import re
import shlex
from pathlib import Path
from typing import Any

from jetfleet.engine.host import Host
from jetfleet.node.lib.text import decode
from jetfleet.node.model import Result, task
from jetfleet.node.sync.transfer import run_script
from jetfleet.node.values import TextValue
from jetfleet.remote.blobs import LocalBlob, blob_from_bytes, blob_from_file
from jetfleet.templating.files import MAX_FILE_SIZE

_FIRST_WORD = re.compile(r"""((?:"[^"]*"|'[^']*'|\\.|[^\s"'\\])+)(?:\s+(.*))?""", re.DOTALL)


class ScriptLine(TextValue):
    """A script on the controller, and then its arguments as a shell takes them."""

    def __init__(self, value: Any) -> None:
        super().__init__(value)
        match = _FIRST_WORD.fullmatch(self.text)
        if not match:
            raise ValueError("it must start with the script's path")
        self.path, self.arguments = shlex.split(match[1])[0], match[2] or ""


@task(free_form="cmd")
def script(
    host: Host,
    *,
    cmd: ScriptLine,
    executable: str | None = None,
    chdir: Path | None = None,
    creates: Path | None = None,
    removes: Path | None = None,
) -> Result:
    """Send a script to the node and run it, unless `creates` exists or `removes` does not."""
    source = host.find_file(cmd.path)
    return host.call(
        run_script,
        data=_as_runnable(source),
        name=source.name,
        arguments=cmd.arguments,
        executable=executable,
        chdir=chdir,
        creates=creates,
        removes=removes,
    )


def _as_runnable(source: Path) -> LocalBlob:
    """Return the script as UTF-8 with Unix line ends, unless it holds binary data."""
    blob = blob_from_file(source)
    if blob.size > MAX_FILE_SIZE:
        return blob
    try:
        text = decode(source.read_bytes(), "surrogateescape")
    except UnicodeError:
        return blob
    if "\0" in text:
        return blob
    if "\n" not in text:
        text = text.replace("\r", "\n")
    elif text.partition("\n")[0].endswith("\r"):
        # Only the first line tells how the file was saved: a later CR may be meant, as data.
        text = re.sub(r"\r+\n", "\n", text)
    return blob_from_bytes(text.removesuffix("\x1a").encode(errors="surrogateescape"), source.name)
