"""The steps to the wanted swap file. If they are cut short, the node boots and a rerun goes on."""

import contextlib
import os
from pathlib import Path
from typing import Generator, Iterator, List, Optional

from jetfleet.node import files
from jetfleet.node.lib import disk
from jetfleet.node.model import Change, Plan, Result, TaskError, task
from jetfleet.node.runtime import Node, shell_line
from jetfleet.node.swap import area, auto, fstab, system
from jetfleet.node.swap.area import SwapFile
from jetfleet.node.swap.settings import SwapPath, SwapSize
from jetfleet.node.values import format_size

# For the file's own metadata, and for writing fstab afterwards.
_DISK_MARGIN = 4 << 20


@task
def read_swap(node: Node) -> Result:
    return dict(system.totals())


@task
def swap_file(
    node: Node, *, size: SwapSize, path: SwapPath, torch_venv: Optional[Path] = None
) -> Plan:
    """Bring the swap file to its size. `torch_venv` is where torch will be installed, if at all."""
    folder, name = os.path.split(path.text)
    # The kernel lists it by its real path.
    file = os.path.join(os.path.realpath(folder), name)
    current = area.examine(file)
    draft = area.draft_of(file)
    if os.path.lexists(draft):
        yield _removal(node, draft, "remove {}, left by an interrupted run".format(draft))
    wanted = size.bytes
    if wanted is None:
        wanted = yield from _choose_size(node, file, current, torch_venv)
    if not wanted:
        yield from _absent(node, file, current)
    elif current and (
        current.has_size(wanted) or (size.bytes is None and current.capacity == wanted)
    ):
        yield from _kept_active(node, file, current)
    else:
        yield from _recreated(node, file, current, wanted, torch_venv)
    if size.bytes is not None:
        yield from auto.remember_reserve(node, file, 0)
    return dict(system.totals())


@task
def retire_swap_file(
    node: Node, *, size: SwapSize, old: SwapPath, new: SwapPath
) -> Iterator[Change]:
    """Remove the swap file on the card, once the one on the SSD has taken over."""
    areas = system.active()
    if old.text not in areas or not os.path.exists(old.text):
        return
    # In a dry run, `auto` has not yet chosen a size to compare.
    if size.bytes is None and new.text not in areas:
        return
    had = areas[old.text].size
    try:
        # `auto` never shrinks swap.
        if size.bytes is None and areas[new.text].size < had:
            hint = "To have it all on the SSD, set `swap_size: {}`.".format(format_size(had))
            raise TaskError("it is larger than {}".format(new), hint=hint)
        system.require_room_in_ram(old.text)
    except TaskError as error:
        node.warn("{} stays in use: {}. {}".format(old, error.message, error.hint))
        return
    yield from swap_file(node, size=SwapSize(0), path=old)


def _choose_size(
    node: Node, path: str, current: Optional[SwapFile], torch_venv: Optional[Path]
) -> Generator[Change, None, int]:
    full = auto.full_size(system.memory("MemTotal"))
    size, reserved = current.capacity if current else 0, 0
    if auto.falls_short(size, full):
        system.require_swappable(os.path.dirname(path))
        reserved = max(auto.reserve(path, torch_venv), auto.remembered_reserve(path))
        size = auto.choose(full, size, _room(path, current) - reserved)
    if auto.falls_short(size, full):
        node.warn(
            "the swap file gets {} instead of {}, to leave {} free on the disk of {}{}; "
            "free some space, or set `swap_path` or `swap_size`".format(
                format_size(size) if size else "no space",
                format_size(full),
                format_size(reserved),
                path,
                " for torch and your work" if reserved > auto.SPARE else "",
            )
        )
    yield from auto.remember_reserve(node, path, reserved if auto.falls_short(size, full) else 0)
    return size


def _absent(node: Node, path: str, current: Optional[SwapFile]) -> Iterator[Change]:
    if current:
        system.require_room_in_ram(path)
    yield from _fstab(node, path, listed=False)
    if current:
        yield _removal(node, path, "remove {} ({} of swap)".format(path, format_size(current.size)))


def _kept_active(node: Node, path: str, current: SwapFile) -> Iterator[Change]:
    # Whoever can read swap can read the memory of every process.
    for change in files.attributes(path, files.Attributes("0600", "root")):
        change.by_hand = _and(["chown", "root", path], ["chmod", "600", path])
        yield change
    if not current.active:
        yield Change(
            "turn on {}".format(path),
            lambda: _turn_on(node, path),
            by_hand=shell_line(["swapon", path]),
        )
    yield from _fstab(node, path, listed=True)


def _recreated(
    node: Node, path: str, current: Optional[SwapFile], size: int, torch_venv: Optional[Path]
) -> Iterator[Change]:
    file_system = system.require_swappable(os.path.dirname(path))
    left = _room(path, current) - size
    if left < _DISK_MARGIN:
        raise TaskError(
            "{} of swap does not fit at {}: its disk has room for {}".format(
                format_size(size), path, format_size(max(0, left + size - _DISK_MARGIN))
            ),
            hint="Free some space, or set a smaller `swap_size` or a `swap_path` on another disk.",
        )
    if left < auto.reserve(path, torch_venv):
        node.warn("{} leaves only {} free on its disk".format(path, format_size(left)))
    if current:
        system.require_room_in_ram(path)
    old_goes_first = current is not None and left - current.allocated < _DISK_MARGIN
    if old_goes_first and fstab.options_of(fstab.read(), path):
        yield from _fstab(node, path, listed=True, nofail=True)

    def replace() -> None:
        draft = area.draft_of(path)
        if old_goes_first:
            area.discard(node, path)
        try:
            area.make(node, draft, size, file_system)
            if os.path.lexists(path):
                area.turn_off(node, path)
            os.replace(draft, path)
            disk.flush_folder_of(path)
        finally:
            with contextlib.suppress(OSError):
                os.unlink(draft)
        _turn_on(node, path)

    by_hand = _and(
        *([["swapoff", path]] if current and current.active else []),
        *([["rm", path]] if current else []),
        ["install", "-m", "600", "/dev/null", path],
        *([["chattr", "+C", path]] if file_system == "btrfs" else []),
        ["fallocate", "-l", "{}K".format(size >> 10), path],
        ["mkswap", path],
        ["swapon", path],
    )
    yield Change(_summary(path, current, size), replace, by_hand=by_hand)
    yield from _fstab(node, path, listed=True)


def _summary(path: str, current: Optional[SwapFile], size: int) -> str:
    if current is None:
        return "create {} with {} of swap".format(path, format_size(size))
    if current.capacity in (0, size):
        return "rebuild {} with {} of swap".format(path, format_size(size))
    verb = "grow" if size > current.capacity else "shrink"
    return "{} {} from {} to {}".format(
        verb, path, format_size(current.capacity), format_size(size)
    )


def _room(path: str, current: Optional[SwapFile]) -> int:
    """Return the disk space that the file could take, counting a draft that a dry run leaves."""
    draft = area.draft_of(path)
    in_draft = os.lstat(draft).st_blocks * 512 if os.path.lexists(draft) else 0
    in_file = current.allocated if current else 0
    return system.free_space(os.path.dirname(path)) + in_file + in_draft


def _turn_on(node: Node, path: str) -> None:
    area.turn_on(node, path, fstab.options_of(fstab.read(), path) or ())


def _removal(node: Node, path: str, summary: str) -> Change:
    turn_off = [["swapoff", path]] if path in system.active() else []
    return Change(summary, lambda: area.discard(node, path), by_hand=_and(*turn_off, ["rm", path]))


def _fstab(node: Node, path: str, *, listed: bool, nofail: bool = False) -> Iterator[Change]:
    before = fstab.read()
    if listed:
        after = fstab.with_entry(before, path, nofail=nofail)
    else:
        after = fstab.without_entry(before, path)
    if after != before:
        for change in files.content(node, fstab.PATH, after):
            change.by_hand = fstab.by_hand(before, after, path)
            yield change


def _and(*commands: List[str]) -> str:
    return " && ".join(map(shell_line, commands))
