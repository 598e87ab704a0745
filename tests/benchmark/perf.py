"""Counts the CPU time of every program on this machine, the nodes' too, during one command."""

from __future__ import annotations

import re
import subprocess
from pathlib import Path

_HERTZ = 499


def recording(folder: Path) -> list[str]:
    """Return the words to put before the command."""
    return ["perf", "record", "-qa", "-e", "cpu-clock", f"-F{_HERTZ}", f"-o{folder}/data", "--"]


def by_program(folder: Path) -> str:
    report = ["perf", "report", f"-i{folder}/data", "--stdio", "-q", "-n", "--sort=comm"]
    rows = re.findall(r"% +(\d+) +(\S+)", subprocess.check_output(report, text=True))
    return ", ".join(f"{name} {int(samples) / _HERTZ:.2f}" for samples, name in rows[:8])
