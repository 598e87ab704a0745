"""The task `torch_install`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from jetfleet.engine.host import Host
from jetfleet.fleet.pytorch.install import install_torch
from jetfleet.fleet.pytorch.settings import TorchSettings
from jetfleet.node.model import Result, task


@task
def torch_install(
    host: Host, *, settings: TorchSettings, built: Mapping[str, Any] | None = None
) -> Result:
    """Install torch, its libraries and other packages in a venv, and put that first on PATH.

    The controller fetches each file once. With `method: build`, pass the `wheels` that
    `torch_build` returned as `built`.
    """
    return {"python": install_torch(host, settings, built or {})}
