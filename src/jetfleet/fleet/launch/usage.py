"""What a job used on each node: its totals, and the time series that `--save-dir` writes."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any

from jetfleet.engine.host import Host
from jetfleet.fleet.common import checked
from jetfleet.node.launch.folder import JobName
from jetfleet.node.launch.usage import read_usage
from jetfleet.node.model import Result

_NUMBERS = (
    *("seconds", "power_w", "joules", "memory_mb", "board_memory_mb"),
    *("temperature_c", "gpu_percent", "over_current_events"),
)


@dataclass(frozen=True)
class Usage:
    """The fields are those of the JSON. None stands for a sensor that the node lacks."""

    joules: checked.Measurement = None
    peak_memory_mb: checked.Measurement = None
    peak_board_memory_mb: checked.Measurement = None
    peak_temperature_c: checked.Measurement = None
    throttled_seconds: checked.Measurement = None
    over_current_events: checked.Measurement = None


def usage_csv(host: Host, name: str, job_id: str) -> str:
    """Return the node's samples as CSV, or "" if it has none."""

    def parse(reply: Result) -> tuple[list[list[object]], int]:
        end = checked.count(reply["offset"])
        return [list(_row(each)) for each in reply["samples"]], end

    text, offset = io.StringIO(), 0
    writer = csv.writer(text, lineterminator="\n")
    while True:
        rows, end = host.ask(read_usage, parse, name=JobName(name), job_id=job_id, offset=offset)
        if end <= offset:
            header = ",".join(("time", *_NUMBERS, "throttling"))
            return f"{header}\n{text.getvalue()}" if offset else ""
        writer.writerows(rows)
        offset = end


def _row(sample: Mapping[str, Any]) -> Iterator[object]:
    seconds = checked.whole_number(int(sample["time"]), "a time", 0, 10**11)
    yield datetime.fromtimestamp(seconds, timezone.utc).isoformat()
    yield from (checked.measurement(sample.get(name)) for name in _NUMBERS)
    # Only words, so that a spreadsheet finds no formula.
    causes = re.findall(r"\w[\w.-]*", " ".join(sample["throttling"] or ()), re.ASCII)
    yield None if sample["throttling"] is None else " ".join(causes) or "no"
