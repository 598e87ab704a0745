"""Checks for free space, and receives large files from the controller into a temporary folder."""

import contextlib
import shutil
from pathlib import Path
from typing import Iterator

from jetfleet.node import files
from jetfleet.node.lib import scratch
from jetfleet.node.model import TaskError
from jetfleet.node.runtime import Node
from jetfleet.node.values import Blob, format_size


def require_space(folder: Path, needed: int, hint: str) -> None:
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    free = shutil.disk_usage(str(existing)).free
    if free < needed:
        raise TaskError(
            "{} needs {} of disk, and {} is free".format(
                folder, format_size(needed), format_size(free)
            ),
            hint=hint,
        )


@contextlib.contextmanager
def staging(parent: Path) -> Iterator[Path]:
    """Yield a temporary folder on the destination's disk, since /tmp may be in RAM."""
    with scratch.folder_beside(str(parent / "incoming")) as folder:
        yield Path(folder)


def receive(node: Node, blob: Blob, path: Path) -> Path:
    with path.open("wb") as file:
        files.receive_into(node, blob, file)
    return path
