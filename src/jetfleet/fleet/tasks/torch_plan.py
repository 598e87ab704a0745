"""The task `torch_plan`."""

from __future__ import annotations

from jetfleet.engine.host import Host, together
from jetfleet.fleet.cluster.settings import ClusterName
from jetfleet.fleet.containers.settings import ImageSettings
from jetfleet.fleet.pytorch.image_plan import plan_image
from jetfleet.fleet.pytorch.plan import plan_torch
from jetfleet.fleet.pytorch.settings import TorchSettings
from jetfleet.node.model import Result, task


@task(aliases={"cluster": "cluster_name"})
@together
def torch_plan(
    host: Host, *, settings: TorchSettings, cluster: ClusterName, source: ImageSettings
) -> Result:
    """Choose the node's torch without changing anything, and return its `version`.

    It refuses what cannot work, and warns if the nodes of one cluster would get different versions.
    `compiles` says whether a package has to be compiled. With `offline`, `missing` lists what the
    cache lacks.
    """
    if settings.interpreter()["image"]:
        return {"version": None, "missing": plan_image(host, settings, source)}
    plan = plan_torch(host, settings, cluster.cluster_name)
    version = plan.version and str(plan.version)
    return {"version": version, "missing": list(plan.missing), "compiles": plan.compiles}
