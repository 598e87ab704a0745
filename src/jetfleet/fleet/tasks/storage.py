"""The `storage` task."""

from __future__ import annotations

from jetfleet.engine.host import Host
from jetfleet.errors import JetfleetError
from jetfleet.events import Changed
from jetfleet.fleet.jetson.storage import StorageSettings, read_ssd
from jetfleet.node.model import MISSING, Result, task
from jetfleet.node.values import format_size


@task
def storage(host: Host, *, settings: StorageSettings, only_check: bool = False) -> Result:
    """Mount the SSD `device` at `path`, and move the large folders to it.

    A blank device is formatted. The folders are those of venvs, builds, images and jobs, and
    `folders`. With `only_check`, the task changes nothing, and fails if the SSD is not mounted. It
    returns the number of `free` bytes.
    """
    from jetfleet.node.storage.tasks import set_up_storage

    path = settings.mount_point
    if path is None:
        raise JetfleetError("`storage_device` or `storage_path` is needed")
    found = read_ssd(host, settings)
    # Without sudo, a node whose SSD was never set up goes on with its card.
    if found["problem"] and (found["is_listed"] if host.rootless else only_check):
        raise JetfleetError(found["problem"], hint=found["hint"], code=MISSING)
    if only_check:
        return {"free": found["free"]}
    if (found["problem"] or found["pending"]) and host.rootless:
        summary = f"set up the SSD at {path}: run `jetfleet apply --tags storage` once with sudo"
        host.outcome.needs_root.append(Changed(summary))
    elif found["problem"] or found["pending"]:
        host.as_root.call(set_up_storage, **settings.arguments(host))
        found = read_ssd(host, settings)
        if found["problem"] and not host.check:
            raise JetfleetError(found["problem"], hint=found["hint"])
    for folder in found["elsewhere"]:
        host.note(f"{folder} stays where you have linked or mounted it")
    if not found["problem"]:
        host.note(f"{format_size(found['free'])} free on the SSD at {path}")
    return {"free": found["free"]}
