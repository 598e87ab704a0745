"""The task `models_plan`."""

from __future__ import annotations

from jetfleet.engine.host import Host
from jetfleet.fleet.models.install import Installation
from jetfleet.fleet.models.settings import ModelSettings
from jetfleet.node.model import Result, task


@task
def models_plan(host: Host, *, settings: ModelSettings) -> Result:
    """Look up the Hugging Face models that the node lacks, without downloading them.

    It changes nothing. With `offline`, it returns what the cache lacks as `missing`.
    """
    return {"missing": Installation(host, settings).missing()}
