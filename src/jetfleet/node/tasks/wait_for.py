"""The `wait_for` task."""

import contextlib
import enum
import os
import re
import socket
import time
from pathlib import Path
from typing import Match, Optional, Pattern, Union

from jetfleet.node import files
from jetfleet.node.lib import editing
from jetfleet.node.lib.editing import Regex
from jetfleet.node.model import Change, Plan, Result, TaskError, task
from jetfleet.node.runtime import Node

_LONGEST_OUTPUT = 1 << 20
_SHORTEST_PAUSE = 0.05

Found = Union[bool, Match[str], None]


class State(str, enum.Enum):
    STARTED = "started"
    PRESENT = "present"
    STOPPED = "stopped"
    ABSENT = "absent"


@task
def wait_for(
    node: Node,
    *,
    host: str = "127.0.0.1",
    port: Optional[int] = None,
    path: Optional[Path] = None,
    search_regex: Optional[Regex] = None,
    state: State = State.STARTED,
    timeout: float = 300,
    delay: float = 0,
    sleep: float = 1,
    connect_timeout: float = 5,
    msg: Optional[str] = None,
) -> Plan:
    """Wait for a port or a file to appear, to show `search_regex`, or to disappear.

    Without `port` and `path`, it waits for `timeout` seconds. A dry run does not wait.
    """
    editing.refuse_together(port=port, path=path)
    if port is not None and not 0 < port < 65536:
        raise TaskError("{} is not a port number".format(port))
    if search_regex and not (port or path):
        raise TaskError("`search_regex` needs `port` or `path`")
    to_be_there = state in (State.STARTED, State.PRESENT)
    pattern = re.compile(search_regex.text, re.MULTILINE) if search_regex else None
    subject = "{}:{}".format(host, port) if port else str(path or "{:g} s".format(timeout))
    subject = "'{}' in {}".format(search_regex, subject) if search_regex else subject
    subject += "" if to_be_there else " to be gone"
    result: Result = {"state": state, "port": port, "path": path, "search_regex": search_regex}
    result.update(elapsed=0, match_groups=[], match_groupdict={})

    def look() -> Found:
        if port:
            return _port_output(host, port, pattern, max(connect_timeout, _SHORTEST_PAUSE))
        return _content(str(path), pattern)

    def wait() -> None:
        started = time.monotonic()
        node.progress("waiting for " + subject)
        node.sleep(delay + (0 if port or path else timeout))
        while port or path:
            found = look()
            if bool(found) == to_be_there:
                if found and found is not True:
                    result.update(match_groups=found.groups(), match_groupdict=found.groupdict())
                break
            elapsed = time.monotonic() - started
            if elapsed >= timeout:
                message = msg or "gave up after {:g} s of waiting for {}".format(timeout, subject)
                raise TaskError(message, result={"elapsed": int(elapsed)})
            node.sleep(max(min(sleep, timeout - elapsed), _SHORTEST_PAUSE))
        result["elapsed"] = int(time.monotonic() - started)
        waiting.quiet = True

    # As a change, so that a dry run does not wait for what it has not started.
    waiting = Change("wait for " + subject, wait, once=True, unpredictable=True)
    yield waiting
    return result


def _content(path: str, pattern: Optional[Pattern[str]]) -> Found:
    if pattern is None:
        return os.path.exists(path)
    text = files.read(path)
    return text is not None and pattern.search(text)


def _port_output(host: str, port: int, pattern: Optional[Pattern[str]], timeout: float) -> Found:
    deadline = time.monotonic() + timeout
    with contextlib.suppress(OSError), socket.create_connection((host, port), timeout) as peer:
        received = b""
        while pattern and len(received) < _LONGEST_OUTPUT and time.monotonic() < deadline:
            data = peer.recv(4096)
            received += data
            found = pattern.search(received.decode("utf-8", "replace"))
            if found or not data:
                return found
        return pattern is None
    return False
