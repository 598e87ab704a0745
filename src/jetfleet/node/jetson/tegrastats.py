"""One line of tegrastats, in the formats of JetPack 4 to 7."""

import re
from typing import Dict, NamedTuple, Optional

from jetfleet.node.model import TaskError
from jetfleet.node.runtime import Node

_TIMEOUT_SECONDS = 5.0

_GPU = re.compile(r"\bGR3D(?:_FREQ)? (?:(\d+)%)?(?:@\[?(\d+))?")
_ZONE = re.compile(r"(?<!\S)(\w+)@(-?\d+(?:\.\d+)?)C")
# JetPack 4 gives no unit. `RAM 330/3964MB` and `MTS fg 0%` are not rails.
_RAIL = re.compile(r"(?<!\S)(\w+) (\d+)(?:mW)?(?:/\d+(?:mW)?){1,2}(?!\S)")


class Line(NamedTuple):
    """The values of one line as printed, including sensors that are off. Rails are in watts."""

    gpu_percent: Optional[float]
    gpu_mhz: Optional[int]
    zones: Dict[str, float]
    rails: Dict[str, float]


class _HaveLineError(Exception):
    """Ends tegrastats, which would print for ever."""


def parse(line: str) -> Line:
    gpu = _GPU.search(line)
    percent, mhz = gpu.groups() if gpu else (None, None)
    return Line(
        gpu_percent=float(percent) if percent else None,
        gpu_mhz=int(mhz) if mhz else None,
        zones={name: float(degrees) for name, degrees in _ZONE.findall(line)},
        rails={name: int(milliwatts) / 1000 for name, milliwatts in _RAIL.findall(line)},
    )


def sample(node: Node) -> Line:
    """Read one line; empty if tegrastats is absent or silent. Others' tegrastats keep running."""
    printed = bytearray()

    def collect(stream: str, data: bytes) -> None:
        printed.extend(data if stream == "stdout" else b"")
        if re.search(rb"RAM .*\n", printed):
            raise _HaveLineError

    try:
        argv = ["tegrastats", "--interval", "100"]
        node.run(argv, check=False, timeout=_TIMEOUT_SECONDS, on_output=collect)
    except (_HaveLineError, TaskError, OSError):
        pass
    return parse("".join(re.findall(r"RAM .*\n", printed.decode("utf-8", "replace"))[:1]))
