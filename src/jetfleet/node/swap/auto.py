"""The rule for `swap_size: auto`: as much as RAM, up to 8G, if the disk can spare it."""

import os
from pathlib import Path
from typing import Dict, Iterator, Optional

from jetfleet.node import files
from jetfleet.node.jetson.probe import read_jetson
from jetfleet.node.jetson.releases import has_upstream_torch
from jetfleet.node.lib.stored import StoredFormat
from jetfleet.node.model import Change
from jetfleet.node.runtime import Node
from jetfleet.node.system.changes import system_file

_MOST = 8 << 30
_FOR_TORCH = 4 << 30
# It brings CUDA along: 2.11's wheels and their content take 7.1G while they are installed.
_FOR_UPSTREAM_TORCH = 8 << 30
SPARE = 2 << 30
# A smaller gain is not worth a new file; and free space and RAM are never twice the same.
_STEP = 256 << 20

_RECORD = "/var/lib/jetfleet/swap.json"
_FORMAT = StoredFormat(_RECORD, 1)


def full_size(ram: int) -> int:
    return min(_MOST, ram >> 20 << 20)


def choose(full: int, current: int, room: int) -> int:
    """Choose the size. `room` is the most that the file may take, its present blocks included."""
    affordable = full if room >= full else room - room % _STEP
    return affordable if affordable >= current + _STEP else current


def falls_short(size: int, full: int) -> bool:
    return size + _STEP <= full


def reserve(path: str, torch_venv: Optional[Path]) -> int:
    """Return how much must stay free on the disk of the swap file."""
    if torch_venv is None or any(torch_venv.glob("lib/python3*/site-packages/torch/version.py")):
        return SPARE
    nearest = next(each for each in (torch_venv, *torch_venv.parents) if os.path.exists(each))
    same_disk = nearest.stat().st_dev == os.stat(os.path.dirname(path)).st_dev
    for_torch = _FOR_UPSTREAM_TORCH if has_upstream_torch(read_jetson()["l4t"]) else _FOR_TORCH
    return SPARE + (for_torch if same_disk else 0)


def remembered_reserve(path: str) -> int:
    return _read_record().get(path, 0)


def remember_reserve(node: Node, path: str, reserved: int) -> Iterator[Change]:
    """Record the space left for torch, so that the next run does not grow into what remains."""
    before = _read_record()
    after = {other: size for other, size in before.items() if other != path}
    if reserved > SPARE:
        after[path] = reserved
    if after == before:
        return
    text = _FORMAT.dump({"reserved": after}, indent=None)
    yield from files.directory(node, os.path.dirname(_RECORD))
    yield from system_file(node, _RECORD, text, mode=0o644)


def _read_record() -> Dict[str, int]:
    try:
        record = _FORMAT.read(_RECORD) or {}
        return {path: int(size) for path, size in record["reserved"].items()}
    except (ValueError, LookupError, TypeError, AttributeError):
        return {}
