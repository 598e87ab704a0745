"""The task `python_build`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from jetfleet.engine.host import Host, together
from jetfleet.fleet.pytorch.install import compile_packages
from jetfleet.fleet.pytorch.settings import TorchSettings
from jetfleet.node.model import task


@task
@together
def python_build(
    host: Host, *, settings: TorchSettings, built: Mapping[str, Any] | None = None
) -> None:
    """Compile the packages that have no wheel, and keep the wheels in the controller's cache.

    It chooses the best suited node of each platform. Without this task, `torch_install` compiles a
    package on the first node that needs it.
    """
    compile_packages(host, settings, built or {})
