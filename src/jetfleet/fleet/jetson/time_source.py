"""The variable `time_source`, and what a node reports of its time service."""

from __future__ import annotations

from dataclasses import dataclass

from jetfleet.engine.host import Host
from jetfleet.engine.replies import having
from jetfleet.node.model import Result
from jetfleet.node.values import PatternValue
from jetfleet.project.settings import setting

_parse = having(source=str, address=str, runs=bool, offset=float | None, resumes=bool | None)


class TimeSource(PatternValue):
    """`controller`, a node's name, or a time server's name or address."""

    # The variable is no switch, so `true` and the like are mistakes.
    pattern = r"(?!(?i:true|false|yes|no|on|off|none)$)[\w:][\w.:-]*"
    error = "{!r} is not `controller`, a node's name, or a time server's address"

    @property
    def is_controller(self) -> bool:
        return self.text == "controller"


@dataclass(frozen=True)
class TimeSettings:
    source: TimeSource | None = setting("time_source")


def read_chrony(host: Host, wait_seconds: int = 0) -> Result:
    """Return what `read_time` finds."""
    from jetfleet.node.system.chrony import read_time

    return host.as_login.ask(read_time, _parse, wait_seconds=wait_seconds)
