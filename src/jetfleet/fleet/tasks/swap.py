"""The `swap` task."""

from __future__ import annotations

from pathlib import Path

from jetfleet.engine.host import Host
from jetfleet.engine.replies import having
from jetfleet.fleet.jetson.settings import SwapSettings
from jetfleet.fleet.jetson.storage import StorageLocation
from jetfleet.fleet.pytorch.options import Method
from jetfleet.fleet.pytorch.settings import TorchLocation
from jetfleet.node.model import Result, task
from jetfleet.node.swap.plan import read_swap, retire_swap_file, swap_file
from jetfleet.node.swap.settings import SwapPath
from jetfleet.node.values import format_size
from jetfleet.project.settings import role_defaults

_parse_totals = having(disk_bytes=int, zram_bytes=int)


@task
def swap(
    host: Host, *, settings: SwapSettings, torch: TorchLocation, ssd: StorageLocation
) -> Result:
    """Make sure that a swap file of `size` is at `path`, active and in /etc/fstab.

    The size `auto` leaves disk space for torch, unless `python_venv` has torch already or
    `torch_install` is `existing`. With an SSD, the default `path` is on the SSD, and that file
    replaces /swapfile.
    """
    totals = {}
    if not settings.size.keep:
        venv = None if torch.method is Method.EXISTING else torch.venv
        if venv and venv.parts[:1] == ("~",):
            # Root's ~ is another folder.
            venv = Path(f"~{host.connect().link.user}", *venv.parts[1:])
        path = settings.path
        if ssd.mount_point and _is_default(host, path):
            path = SwapPath(f"{ssd.mount_point}{path}")
        # The reply is empty where a rootless run could not even plan the change.
        totals = host.as_root.ask(
            swap_file,
            lambda reply: reply and _parse_totals(reply),
            size=settings.size,
            path=path,
            torch_venv=venv,
        )
        if path is not settings.path:
            host.as_root.call(retire_swap_file, size=settings.size, old=settings.path, new=path)
            totals = {}
    totals = totals or host.as_login.ask(read_swap, _parse_totals)
    on_disk, zram = totals["disk_bytes"], totals["zram_bytes"]
    host.note(
        (f"{format_size(on_disk)} of swap on disk" if on_disk else "no swap on disk")
        + (f", and {format_size(zram)} of zram, which lives in RAM" if zram else "")
    )
    return totals


def _is_default(host: Host, path: SwapPath) -> bool:
    """Return whether the path is the role's default, and the user has not written that too."""
    origin = host.variables.origin("swap_path")
    is_users = origin is not None and Path(origin.path).parent.name != "defaults"
    return str(path) == role_defaults()["swap_path"] and not is_users
