"""The task `offline_check`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from jetfleet.engine.host import Host, together
from jetfleet.errors import JetfleetError
from jetfleet.node.model import task


@task
@together
def offline_check(host: Host, *, missing: Sequence[str] = (), after_changes: bool = False) -> None:
    """Fail on every node if any node lacks a file for an offline run, and list all such files.

    `missing` comes from the results of `torch_plan`, `openmpi_plan` and `models_plan`.
    `after_changes` says that earlier tasks have already changed the node.
    """
    team = host.join("offline")
    by_host = team.share(missing)
    hosts = defaultdict(list)
    for name, items in by_host.items():
        for item in dict.fromkeys(items):
            hosts[item].append(name)
    if not hosts:
        return
    lines = [
        f"missing: {item}" + (f" ({', '.join(names)})" if len(names) < len(by_host) else "")
        for item, names in hosts.items()
    ]
    outcome = (
        "the run ends here" if any(team.share(after_changes).values()) else "no node was changed"
    )
    raise JetfleetError(
        f"`jetfleet_offline` is set, and not all is at hand, so {outcome}",
        evidence="\n".join(lines),
        hint="Bring files here and run `jetfleet cache add FILE...`, or put them in the "
        "`wheelhouse` folder, under these names. Install apt packages on the nodes yourself. Or "
        "apply once without `jetfleet_offline`; with `apt_through_controller`, that also keeps the "
        "apt packages.",
    )
