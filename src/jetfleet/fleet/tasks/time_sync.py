"""The `time_sync` task."""

from __future__ import annotations

from jetfleet.engine.host import Host, together
from jetfleet.engine.replies import entry
from jetfleet.errors import JetfleetError, suggest
from jetfleet.fleet.artifacts.settings import OfflineSettings
from jetfleet.fleet.bootstrap.clock import set_if_off
from jetfleet.fleet.cluster.addresses import is_address, locate
from jetfleet.fleet.cluster.settings import ClusterSettings
from jetfleet.fleet.common.privilege import as_root_if_needed
from jetfleet.fleet.jetson.time_source import TimeSettings, TimeSource, read_chrony
from jetfleet.fleet.pytorch import system
from jetfleet.node.model import Result, task

# The clock is read in whole seconds.
_CONTROLLER_TOLERANCE = 2.0
_WAIT_SECONDS = 30


@task
@together
def time_sync(
    host: Host, *, settings: TimeSettings, cluster: ClusterSettings, fetching: OfflineSettings
) -> Result:
    """Keep the clocks in step with chrony, and return the `offset` in seconds, or null.

    `source` is a time server, a node that serves the others, or `controller`. With `controller`,
    the first node serves the others, and each apply sets its clock from the controller's.
    """
    from jetfleet.node.system.chrony import keep_time

    source = settings.source
    if source is None:
        raise JetfleetError("`time_source` is needed")
    server = _serving_node(host, source)
    team = host.join(source.text)
    addresses = locate(host, team, cluster.cluster_address) if server else {}
    found = read_chrony(host)
    if server is None and found["address"] != source.text:
        _require_known(host, source.text)

    # The clock comes first, because apt refuses to work in 1970.
    was_set = False
    if found["offset"] is None:
        was_set = set_if_off(host, *([_CONTROLLER_TOLERANCE] if source.is_controller else []))
    system.install(host, ["chrony"], offline=fetching.offline)
    if server == host.name:
        own = addresses[host.name]
        as_root_if_needed(host, keep_time, source=source.text, serve=str(own.subnet))
        team.share(was_set)
        if not (host.check or host.outcome.needs_root):
            host.note(f"serves the time at {own.address}")
        return {"offset": 0.0}

    # The others wait for the server, so that it answers their first question.
    server_was_set = team.share(was_set).get(server or "")
    follow = source.text
    if server:
        is_here = server in addresses
        follow = str(addresses[server].address) if is_here else _address(host, server, found)
    restart = bool(server_was_set) or found["offset"] is None
    as_root_if_needed(host, keep_time, source=source.text, follow=follow, restart=restart)
    is_planned = host.check or host.outcome.needs_root
    offset = read_chrony(host, 0 if is_planned else _WAIT_SECONDS)["offset"]
    if offset is not None:
        host.note(f"follows {server or source}, and is within {abs(offset):.3f} s of it")
    elif not is_planned:
        advice = f" {server} needs the same `time_source`, and an apply." if server else ""
        host.warn(
            f"chrony has had no usable answer from {follow} in {_WAIT_SECONDS} s, and keeps trying",
            f"Check that UDP port 123 is open there.{advice}",
        )
    return {"offset": offset}


def _serving_node(host: Host, source: TimeSource) -> str | None:
    """Return the node that the others follow, or None if they follow a server."""
    peers = host.peers
    if source.is_controller:
        alike = (
            name for name in peers.names if str(peers.arguments(name)["source"]) == source.text
        )
        return next(alike, host.name)
    if source.text in peers.names:
        return source.text
    for name in peers.names:
        if source.text in (
            str(peers.arguments(name)["cluster_address"]),
            peers.known(name).hostname,
        ):
            return name
    return None


def _require_known(host: Host, name: str) -> None:
    from jetfleet.node.system.chrony import look_up

    if not (is_address(name) or host.as_login.ask(look_up, entry("addresses", list), name=name)):
        raise JetfleetError(
            f"`time_source` is {name}, which is no node, and no name that this node can look up",
            hint=suggest(name, ["controller", *host.peers.names], "Give the server's address."),
        )


def _address(host: Host, server: str, found: Result) -> str:
    """Return the address of a serving node that is outside --limit, or has failed."""
    given = host.peers.arguments(server)
    earlier = found["address"] if found["source"] == str(given["source"]) else None
    named = given["cluster_address"] or earlier or host.peers.known(server).hostname
    return str(TimeSource(str(named)))
