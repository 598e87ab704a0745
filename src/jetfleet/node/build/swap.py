"""Swap for the length of one build. It lies in the build's folder and never in fstab."""

import os
from functools import partial
from pathlib import Path
from typing import Iterator, List

from jetfleet.node.build import layout
from jetfleet.node.model import Change, task
from jetfleet.node.runtime import Node, shell_line
from jetfleet.node.swap import area, system
from jetfleet.node.values import format_size


@task
def add_swap(node: Node, *, folder: Path, size: int) -> Iterator[Change]:
    def add() -> None:
        # One that is off was left by a restart.
        for stale in _swap_files(folder):
            os.unlink(stale)
        # The kernel lists swap by path alone, and nodes in containers share that list.
        path = os.path.join(os.path.realpath(str(folder)), layout.SWAP_PREFIX + os.urandom(4).hex())
        try:
            area.make(node, path, size, system.require_swappable(os.path.dirname(path)))
            area.turn_on(node, path)
        except BaseException:
            area.discard(node, path)
            raise

    if not set(_swap_files(folder)) & set(system.active()):
        yield Change("add {} of swap for the build".format(format_size(size)), add)


@task
def remove_swap(node: Node, *, folder: Path) -> Iterator[Change]:
    for path in _swap_files(folder):
        by_hand = "{}; {}".format(shell_line(["swapoff", path]), shell_line(["rm", path]))
        yield Change("remove the build's swap", partial(area.discard, node, path), by_hand=by_hand)


def _swap_files(folder: Path) -> List[str]:
    real = Path(os.path.realpath(str(folder)))
    return [str(path) for path in real.glob(layout.SWAP_PREFIX + "*")]
