"""The task `docker_setup`."""

from __future__ import annotations

from jetfleet.engine.host import Host
from jetfleet.fleet.artifacts.settings import OfflineSettings
from jetfleet.fleet.common.settings import CudaSettings
from jetfleet.fleet.pytorch.docker import set_up_docker
from jetfleet.node.model import task


@task
def docker_setup(host: Host, *, settings: OfflineSettings, cuda: CudaSettings) -> None:
    """Install and start Docker if needed, and give the login user access, which equals root.

    With `require_cuda`, it also sets up NVIDIA's runtime. Running containers are left alone.
    """
    set_up_docker(host, with_runtime=cuda.require_cuda, offline=settings.offline)
