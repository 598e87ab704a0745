"""Reads one node's log of a job in pieces, and the times at which its lines were written."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass

from jetfleet.engine.host import Host
from jetfleet.engine.replies import parse_reply
from jetfleet.errors import JetfleetError
from jetfleet.fleet.common import checked
from jetfleet.fleet.common.command import OutputLines
from jetfleet.fleet.launch.job import Job, NodeJob
from jetfleet.node.agent.wire import CHUNK_SIZE
from jetfleet.node.launch.folder import JobName
from jetfleet.node.launch.log_times import read_log_times
from jetfleet.node.launch.watch import read_job, watch_job
from jetfleet.node.model import Result
from jetfleet.remote.messages import Request

# This much of the last read is compared, to notice a log that was emptied and has grown again.
_LAST_READ_BYTES = 256
_TIME_FORMAT = "%Y-%m-%d %H:%M:%S "


@dataclass
class Log:
    """How far one node's log has been read."""

    job: Job
    take: Callable[[bytes], None]
    offset: int = 0
    on_emptied: Callable[[], None] = lambda: None
    piece_size: int = CHUNK_SIZE
    last_read: bytes = b""
    # Called with the offset that a read has reached, when the node can be asked again.
    after_read: Callable[[Host, int], None] = lambda _host, _offset: None

    def read_on(self, host: Host, *, wait: bool) -> int:
        """Read one piece, and return the log's size."""

        def on_output(_stream: str, data: bytes) -> None:
            self.offset += len(data)
            self.last_read = (self.last_read + data)[-_LAST_READ_BYTES:]
            self.take(data)

        arguments = {
            "name": self.job.name,
            "job_id": self.job.description.id,
            "offset": self.offset,
            "limit": self.piece_size,
            "last_read": self.last_read.hex(),
            "wait": wait,
        }
        reply = host.send(Request(watch_job, arguments, on_output=on_output))
        self.after_read(host, self.offset)
        if "job" not in reply:
            raise JetfleetError(f"the job {self.job.name} was removed from this node")
        self.job.by_host[host.name] = parse_reply(watch_job, NodeJob.parse, reply["job"])
        if reply.get("was_emptied") and self.offset:
            self.seek(0)
            self.on_emptied()
        return parse_reply(watch_job, checked.count, reply.get("size"))

    def seek(self, offset: int) -> None:
        self.offset, self.last_read = offset, b""

    def start_of_tail(self, host: Host, lines: int) -> int:
        """Return the offset of the last `lines` lines."""
        name, job_id = JobName(self.job.name), self.job.description.id
        reply = host.call(read_job, name=name, job_id=job_id, tail=lines)
        return parse_reply(read_job, checked.count, reply.get("offset", 0))

    def catch_up(self, host: Host) -> None:
        """Read up to where the log ends now, however fast it grows."""
        end = self.read_on(host, wait=False)
        while self.offset < end:
            end = min(end, self.read_on(host, wait=False))


class Timestamps:
    """Holds what was read of one node's log, until the node has said when it was written."""

    def __init__(self, lines: OutputLines, name: str, job_id: str) -> None:
        self._lines = lines
        self._name = JobName(name)
        self._job_id = job_id
        self._held = b""

    def take(self, data: bytes) -> None:
        self._held += data

    def show(self, host: Host, end: int) -> None:
        """Show what is held, which ends at that offset of the log."""
        if not self._held:
            return
        start = end - len(self._held)
        marks = host.ask(
            read_log_times, _parse_marks, name=self._name, job_id=self._job_id, start=start, end=end
        )
        for offset, prefix in marks:
            piece, self._held = self._held[: offset - start], self._held[offset - start :]
            self._lines.prefix, start = prefix, offset
            self._lines.feed(piece)


def _parse_marks(reply: Result) -> list[tuple[int, str]]:
    return [(checked.count(offset), _prefix(second)) for offset, second in reply["marks"]]


def _prefix(second: object) -> str:
    if second is None:
        return "(no time recorded) "
    return time.strftime(
        _TIME_FORMAT, time.localtime(checked.whole_number(second, "a time", 0, 10**11))
    )
