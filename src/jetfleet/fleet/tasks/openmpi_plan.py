"""The task `openmpi_plan`."""

from __future__ import annotations

from jetfleet.engine.host import Host, together
from jetfleet.fleet.cluster.settings import ClusterName
from jetfleet.fleet.openmpi.plan import plan_openmpi
from jetfleet.fleet.openmpi.settings import MpiSettings
from jetfleet.fleet.pytorch.settings import TorchSettings
from jetfleet.node.model import Result, task


@task(aliases={"cluster": "cluster_name", "venv": "python_venv"})
@together
def openmpi_plan(
    host: Host, *, settings: MpiSettings, torch: TorchSettings, cluster: ClusterName
) -> Result:
    """Choose the node's Open MPI without changing anything, and return its `version`.

    It refuses a version that cannot work with the node's torch, or with the rest of its cluster.
    With `offline`, it returns what the cache lacks as `missing`.
    """
    if not settings.needs_open_mpi:
        return {"version": None, "missing": [], "skipped": True}
    release, missing = plan_openmpi(host, settings, torch, cluster.cluster_name)
    return {"version": release and str(release.version), "missing": missing}
