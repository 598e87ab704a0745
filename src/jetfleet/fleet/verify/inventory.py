"""What the inventory tells `verify`: of the nodes to check, and of those outside `--limit`."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import Any

from jetfleet.engine import login
from jetfleet.engine.local_files import finder, project_search_path
from jetfleet.engine.role_defaults import scopes_with_role_defaults
from jetfleet.engine.run import Run
from jetfleet.errors import InputError
from jetfleet.fleet.artifacts.fetcher import Fetcher
from jetfleet.fleet.cluster.absent import describe_absent, known_host
from jetfleet.fleet.cluster.addresses import ClusterAddress
from jetfleet.fleet.cluster.settings import ClusterName
from jetfleet.fleet.python.files import read_address
from jetfleet.fleet.python.lockfile import Lock, beside_inventory, read_lock
from jetfleet.fleet.verify.observed import FleetSurvey, NodeSurvey
from jetfleet.fleet.verify.settings import VerifySettings
from jetfleet.project.settings import read_settings
from jetfleet.templating.scope import Scope
from jetfleet.transport.base import KnownHost


def read_nodes(run: Run) -> dict[str, NodeSurvey]:
    """Return an empty survey of each node within the limit. Report all bad values at once."""
    lock = read_lock(beside_inventory(Path(os.path.abspath(run.inventory.path))))
    nodes = {}
    for name, scope in scopes_with_role_defaults(run).items():
        with run.findings.collecting():
            nodes[name] = _read_node(run, name, scope, lock)
    run.findings.raise_errors()
    return nodes


def _read_node(run: Run, name: str, scope: Scope, lock: Lock | None) -> NodeSurvey:
    settings = read_settings(VerifySettings, scope)

    def download(url: str) -> Path:
        host = run.host(name, scope, lambda: run.settings([name])[name])
        return read_address(Fetcher(host, offline=settings.offline), url)

    requirements = settings.torch.wanted(finder(project_search_path(run.inventory)), download)
    return NodeSurvey(name, settings, requirements, lock)


def clusters_outside_limit(run: Run) -> dict[str, str | None]:
    """Return the `cluster_name` of each node that the limit leaves out; None if it is unknown."""
    names = [name for name in run.inventory.hosts if name not in run.nodes]
    clusters: dict[str, str | None] = dict.fromkeys(names)
    for name, scope in scopes_with_role_defaults(run, names).items() if names else ():
        with contextlib.suppress(InputError):
            clusters[name] = read_settings(ClusterName, scope).cluster_name
    return clusters


class _Inventory:
    """The `Peers` that the hostfile task would have."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.names = tuple(run.inventory.hosts)
        self._scopes = scopes_with_role_defaults(run, self.names)

    def arguments(self, name: str) -> dict[str, Any]:
        address = login.read_variable(self._scopes[name], ("cluster_address",), ClusterAddress)
        return {"cluster_address": address}

    def known(self, name: str) -> KnownHost:
        settings = login.settings_for(name, self._scopes[name], self._run.options, None)
        return self._run.pool.connector.describe(settings.target)


def outside_addresses(run: Run, fleet: FleetSurvey) -> dict[str, str]:
    """Return the cluster address of each peer outside the limit, where it is beyond doubt."""
    present = {node.name: node.cluster_address for node in fleet.reached if node.cluster_address}
    names = {name for node in fleet.reached for name in fleet.absent(node)}
    if not (names and present):
        return {}
    inventory = _Inventory(run)
    subnets = {held.subnet for held in present.values()}
    ports = {held.ssh_port for held in present.values()}
    is_direct = all(
        (known := known_host(inventory, name)) and known.hostname == str(held.address)
        for name, held in present.items()
    )
    addresses = {}
    for node in describe_absent(inventory, names):
        address = node.cluster_address
        # Otherwise the SSH address may be that of a router, which forwards to the node.
        if address is None and node.known and node.known.port in ports:
            reached_at = node.ssh_address(() if fleet.quick else subnets)
            is_near = reached_at and any(reached_at in subnet for subnet in subnets)
            address = reached_at if is_near or is_direct else None
        if address:
            addresses[node.name] = str(address)
    return addresses
