"""The parts of a survey that exist only if the inventory asks for them.

Each has the name of its check, and is a request of its own, so that other nodes are not sent its
code.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from jetfleet.engine.host import Host
from jetfleet.engine.replies import having
from jetfleet.fleet.jetson.components import read_missing
from jetfleet.fleet.jetson.storage import read_ssd
from jetfleet.fleet.jetson.time_source import read_chrony
from jetfleet.fleet.models.install import examine_models
from jetfleet.fleet.verify.settings import VerifySettings
from jetfleet.node.apt.tasks import read_sources
from jetfleet.node.model import Result


class OptionalPart(NamedTuple):
    variable: str
    setting: Callable[[VerifySettings], object]
    read: Callable[[Host, VerifySettings], Result]


OPTIONAL_PARTS = {
    "components": OptionalPart(
        "jetpack_components",
        lambda settings: settings.components.components,
        lambda host, settings: read_missing(host, settings.components),
    ),
    "apt": OptionalPart(
        "apt_through_controller",
        lambda settings: settings.apt.through_controller,
        lambda host, _: host.ask(read_sources, having(urls=list[str])),
    ),
    "storage": OptionalPart(
        "storage_device",
        lambda settings: settings.storage.mount_point,
        lambda host, settings: read_ssd(host, settings.storage),
    ),
    "time": OptionalPart(
        "time_source", lambda settings: settings.time.source, lambda host, _: read_chrony(host)
    ),
    "models": OptionalPart(
        "hf_models",
        lambda settings: settings.models.models,
        lambda host, settings: examine_models(host, settings.models),
    ),
}
