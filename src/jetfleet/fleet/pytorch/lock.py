"""`jetfleet lock`: resolves once for each kind of node, and writes the inventory's lock."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from jetfleet.engine.host import Host
from jetfleet.engine.local_files import finder, project_search_path
from jetfleet.engine.run import Run
from jetfleet.engine.runner import HostRunner
from jetfleet.errors import InputError, JetfleetError, Location, suggest
from jetfleet.events import Changed
from jetfleet.fleet.artifacts.cache import disk_errors_explained
from jetfleet.fleet.common.settings import read_node_settings
from jetfleet.fleet.models.lock import lock_models
from jetfleet.fleet.python.lockfile import Environment, Lock, beside_inventory, read_lock
from jetfleet.fleet.python.origin import Resolved
from jetfleet.fleet.python.selection import Packages
from jetfleet.fleet.pytorch.build.context import BuiltWheel, TorchBuildContext
from jetfleet.fleet.pytorch.build.wheels import plan_wheels
from jetfleet.fleet.pytorch.image_packages import ImagePackages
from jetfleet.fleet.pytorch.options import Method
from jetfleet.fleet.pytorch.settings import TorchSettings
from jetfleet.fleet.pytorch.venv_plan import VenvPlan
from jetfleet.project.layout import Project
from jetfleet.project.textfile import shown


class Locking:
    """Creating it raises InputError for bad variables or files. `upgrade` is None, names, or []."""

    def __init__(self, run: Run, upgrade: Sequence[str] | None) -> None:
        self._run, self._runner = run, HostRunner(run)
        self._settings = read_node_settings(TorchSettings, run)
        self._search_path = project_search_path(run.inventory)
        self.path = beside_inventory(Path(os.path.abspath(run.inventory.path)))
        self._old = read_lock(self.path) or Lock(self.path)
        self._upgrade = upgrade and [canonicalize_name(name) for name in upgrade]
        self.is_changed = False
        for settings in self._settings.values():
            with run.findings.collecting():
                settings.wanted(finder(self._search_path))
        run.findings.raise_errors()
        known = {package.name for each in self._old.environments for package in each.packages}
        for entry in self._old.models:
            known |= set(map(canonicalize_name, (entry, entry.partition("@")[0])))
        for name in sorted(set(self._upgrade or ()) - known) if known else ():
            hint = suggest(name, known, "Leave out the name to upgrade all.")
            raise InputError(f"the lock has no {name}", hint=hint, location=Location("--upgrade"))

    def keeps(self, name: str) -> bool:
        """Return whether --upgrade leaves this where it is."""
        upgrade = self._upgrade
        return upgrade is None or (bool(upgrade) and canonicalize_name(name) not in upgrade)

    def execute(self) -> Lock | None:
        """Write the lock and return it. If any node fails, write nothing and return None."""
        runner = self._runner
        found = runner.each("Read the nodes", self._read, together=True)
        nodes = {name: packages for name, (packages, _) in found.items() if packages}
        kinds: dict[str, list[str]] = {}
        # Each kind is resolved for the node that has the most installed, whose versions stay.
        for name in sorted(nodes, key=lambda name: -len(nodes[name].receipts)):
            kinds.setdefault(found[name][1], []).append(name)
        if runner.failures:
            return None
        resolved = runner.each(
            "Resolve for each kind of node",
            lambda host: self._resolve(host, nodes[host.name]),
            [names[0] for names in kinds.values()],
        )
        models = {} if runner.failures else lock_models(runner, self._old.models, self.keeps)
        if runner.failures:
            return None
        # Under --limit, the others may be for the nodes that were left out.
        is_whole = len(runner.names) == len(self._run.inventory.hosts)
        environments = [*(() if is_whole else self._old.environments), *resolved.values()]
        models = models if is_whole else {**self._old.models, **models}
        lock = Lock(self.path, list({e.name: e for e in environments}.values()), models)
        self.is_changed = lock.write()
        return lock

    @disk_errors_explained()
    def _read(self, host: Host) -> tuple[Packages | None, str]:
        """Return a node's packages and their kind, for which a source may have to be fetched."""
        packages = self._packages(host)
        return packages, packages.kind if packages else ""

    def _packages(self, host: Host) -> Packages | None:
        host, settings = replace(host, search_path=self._search_path), self._settings[host.name]
        if settings.method is Method.EXISTING:
            host.note("`torch_install` is existing, so it has no packages to lock")
            return None
        if settings.method is Method.CONTAINER:
            return ImagePackages(host, settings).to_lock()
        built: dict[str, BuiltWheel] = {}
        if settings.method is Method.BUILD:
            context = TorchBuildContext.read(host, settings.fetcher(host), settings)
            built = plan_wheels(context, host.join("torch"))[0]
        if not all(wheel.sha256 for wheel in built.values()):
            raise JetfleetError(
                "its torch has not been compiled yet, so what that needs is not known",
                hint="Run `jetfleet apply INVENTORY` first.",
            )
        return VenvPlan(host, settings, built, may_fetch=True).packages

    @disk_errors_explained()
    def _resolve(self, host: Host, packages: Packages) -> Environment:
        new, old = packages.locked(self.keeps), packages.nearest_locked()
        host.note(f"{len(new.packages)} packages for {new.platform}")
        if old:
            host.outcome.changes += map(Changed, _differences(old.packages, new.packages))
        root = Project.holding(self._run.inventory.path).root
        for package in new.packages:
            origin = package.origin
            if origin and origin.is_local and not Path(origin.location).is_relative_to(root):
                host.warn(
                    f"the lock names files in {shown(Path(origin.location).parent)}, which is "
                    "outside the project",
                    "Another computer needs them there, or in `wheelhouse`.",
                )
        return new


def _differences(before: Collection[Resolved], after: Collection[Resolved]) -> Iterator[str]:
    old, new = ({each.name: each for each in packages} for packages in (before, after))
    for name in sorted({*old, *new}):
        if name not in new:
            yield f"remove {old[name]}"
        elif name not in old:
            yield f"add {new[name]}"
        elif old[name].release != new[name].release:
            yield f"{name} {old[name].release} -> {new[name].release}"
