"""Undoes what the roles did as root. The login user can plan it, which may spare a sudo."""

import os
from pathlib import Path
from typing import Iterator, List

from jetfleet.node import files
from jetfleet.node.clean.removal import Remover, folders_in, pruning, tree
from jetfleet.node.cluster.etc_hosts import etc_hosts
from jetfleet.node.model import Change, Plan, task
from jetfleet.node.power.clocks import unpin_clocks
from jetfleet.node.pytorch.libraries import LOADER_FILE, SYSTEM_ROOT
from jetfleet.node.runtime import Node, shell_line
from jetfleet.node.storage import device
from jetfleet.node.storage.folders import store_of
from jetfleet.node.storage.tasks import drop_in_of
from jetfleet.node.swap import fstab
from jetfleet.node.swap.plan import swap_file
from jetfleet.node.swap.settings import SwapPath, SwapSize
from jetfleet.node.system import chrony, mounts, services
from jetfleet.node.system.changes import running, system_file
from jetfleet.node.system.systemd import Systemd

_STATE = Path("/var/lib/jetfleet")


@task
def clean_system(node: Node, *, swap_paths: List[SwapPath]) -> Plan:
    remover = Remover(node)
    yield from etc_hosts(node, names={}, addresses={})
    yield from unpin_clocks(node)
    yield from chrony.forget_time(node)
    yield from remover.remove("the libraries in " + SYSTEM_ROOT, [Path(SYSTEM_ROOT)])
    if os.path.exists(LOADER_FILE):
        yield from files.absent(node, LOADER_FILE)
        yield running(node, "refresh the loader's cache", ["ldconfig"])
    for path in swap_paths:
        yield from _swap(node, remover, path)
    yield from files.absent(node, _STATE / "swap.json")
    yield pruning(Path(SYSTEM_ROOT).parent, _STATE)
    return remover.result


def _swap(node: Node, remover: Remover, path: SwapPath) -> Iterator[Change]:
    real = os.path.realpath(path.text)
    if fstab.has_our_entry(fstab.read(), real):
        remover.freed += os.stat(real).st_blocks * 512 if os.path.exists(real) else 0
        yield from swap_file(node, size=SwapSize(0), path=path)
    elif os.path.exists(real):
        remover.kept.append("{}: jetfleet did not write its line in {}".format(path, fstab.PATH))


@task
def release_ssd(node: Node, *, disk: str) -> Plan:
    """Unmount the folders on the SSD that are empty, and then the SSD if it has no files.

    A folder with files stays mounted, since they may not fit on the card.
    """
    remover, disk = Remover(node), os.path.realpath(disk)
    listed = mounts.entries(fstab.read())
    bound = [each for each in listed if each.source == store_of(disk) + each.path]
    if bound and not mounts.mounted_at(disk):
        return {"kept": ["the folders on the SSD, which is not mounted at " + disk]}
    staying = [each.path for each in bound if _is_in_use(each.path)]
    remover.kept += ["{} on the SSD: it has files".format(path) for path in staying]
    for entry in reversed(bound):
        if entry.path not in staying:
            yield from _unmounted(node, entry.path)
            yield from files.absent(node, drop_in_of(entry.path))
            yield pruning(Path(drop_in_of(entry.path)).parent, *folders_in(Path(entry.source)))
    own = mounts.fstab_entry(disk)
    if own and own.options == device.OPTIONS and not staying:
        if any(tree(Path(disk))):
            remover.kept.append("the SSD at {}: it has files".format(disk))
        else:
            yield pruning(*folders_in(Path(store_of(disk)).parent))
            yield from _unmounted(node, disk)
    if services.systemd_runs() and os.geteuid() == 0:
        yield Systemd(node).daemon_reload()
    return remover.result


def _is_in_use(folder: str) -> bool:
    """Return whether it has files or cannot be seen into, as Docker's folder cannot."""
    if not os.path.isdir(folder):
        return False
    return not os.access(folder, os.R_OK) or any(tree(Path(folder)))


def _unmounted(node: Node, path: str) -> Iterator[Change]:
    yield from mounts.unmounted(node, path)
    # It belongs to root, and would keep the user from making the folder anew.
    yield Change("remove " + path, pruning(Path(path)).apply, by_hand=shell_line(["rmdir", path]))
    after = mounts.without_entry(fstab.read(), path, None)
    for change in system_file(node, fstab.PATH, after):
        change.summary = "take {} out of {}".format(path, fstab.PATH)
        yield change
