"""The task `torch_build`."""

from __future__ import annotations

from dataclasses import asdict

from jetfleet.engine.host import Host, together
from jetfleet.fleet.pytorch.build.wheels import build_wheels
from jetfleet.fleet.pytorch.settings import TorchSettings
from jetfleet.node.model import Result, task


@task(aliases={"env": "build_env"})
@together
def torch_build(host: Host, *, settings: TorchSettings) -> Result:
    """Compile torch once for each platform, and also torchvision if it is in `packages`.

    Each wheel is tested and kept in the cache. Pass the result's `wheels` to `torch_install` as
    `built`.
    """
    return {"wheels": {name: asdict(each) for name, each in build_wheels(host, settings).items()}}
