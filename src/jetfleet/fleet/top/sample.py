"""What one node reported at one time. The field names are those of the JSON and the CSV."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any

from jetfleet.engine.replies import typed
from jetfleet.errors import Problem
from jetfleet.events import Status
from jetfleet.fleet.common import checked

NUMBERS = (
    *("cpu_percent", "gpu_percent", "gpu_mhz"),
    *("ram_used_mb", "ram_total_mb", "swap_used_mb", "swap_total_mb"),
    *("temperature_c", "power_w", "over_current_events"),
)
OVER_CURRENT = "over-current"

_LONGEST_NAME = 40
_Name = Annotated[str, lambda name: str(name)[:_LONGEST_NAME]]


@dataclass(frozen=True)
class Sample:
    """One reading of a node. A value is None if its sensor is absent or unreadable."""

    cpu_percent: checked.Measurement
    gpu_percent: checked.Measurement
    gpu_mhz: checked.Measurement
    ram_used_mb: checked.Measurement
    ram_total_mb: checked.Measurement
    swap_used_mb: checked.Measurement
    swap_total_mb: checked.Measurement
    temperature_c: checked.Measurement
    power_w: checked.Measurement
    over_current_events: checked.Measurement
    power_mode: _Name | None
    throttling: tuple[_Name, ...] | None
    temperatures_c: Mapping[_Name, checked.Measurement]
    rails_w: Mapping[_Name, checked.Measurement]

    @classmethod
    def parse(cls, result: Mapping[str, Any], previous: Sample | None = None) -> Sample:
        """Read a sample. Over-current is too brief to be seen, so a rising count stands for it."""
        sample, before = typed(result, cls), previous.over_current_events if previous else None
        if before is not None and (sample.over_current_events or 0) > before:
            return replace(sample, throttling=(*(sample.throttling or ()), OVER_CURRENT))
        return sample


@dataclass(frozen=True)
class Reading:
    """A sample, or why there is none. `time` is the controller's, since a board's may be wrong."""

    host: str
    time: float
    sample: Sample | None = None
    problem: Problem | None = None
    status: Status = Status.OK
