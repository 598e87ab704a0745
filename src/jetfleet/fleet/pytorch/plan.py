"""Works out each node's torch before anything changes, and whether its cluster agrees."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from packaging.version import Version

from jetfleet.engine.host import Host
from jetfleet.engine.team import Team
from jetfleet.errors import JetfleetError, Problem
from jetfleet.fleet.artifacts.cache import disk_errors_explained
from jetfleet.fleet.artifacts.fetcher import Fetcher
from jetfleet.fleet.python.lockfile import lock_path
from jetfleet.fleet.python.target import Target
from jetfleet.fleet.python.wheel import Wheel
from jetfleet.fleet.pytorch.build.context import TorchBuildContext
from jetfleet.fleet.pytorch.build.releases import DURATION
from jetfleet.fleet.pytorch.build.wheels import plan_wheels
from jetfleet.fleet.pytorch.catalogue import UNVERIFIED
from jetfleet.fleet.pytorch.choice import check_wheel, choose
from jetfleet.fleet.pytorch.install import Installation
from jetfleet.fleet.pytorch.options import Method
from jetfleet.fleet.pytorch.requirements import check_version, find_torch
from jetfleet.fleet.pytorch.settings import TorchSettings
from jetfleet.fleet.pytorch.venv_plan import VenvPlan
from jetfleet.node.python.installed import survey


@dataclass(frozen=True)
class TorchPlan:
    """A node's torch, what an offline run lacks for it, and whether a package has no wheel."""

    version: Version | None
    missing: Sequence[str] = ()
    compiles: bool = False


@disk_errors_explained()
def plan_torch(host: Host, settings: TorchSettings, cluster: str) -> TorchPlan:
    python = settings.interpreter()
    _refuse_contradictions(settings)
    if settings.method is Method.EXISTING:
        found = find_torch(host, python)
        check_version(found, settings)
        version = found.torch_version
        _warn_of_mixed_versions(host, host.join("torch"), cluster, version)
        return TorchPlan(version)
    fetcher = settings.fetcher(host)
    is_built = settings.method is Method.BUILD
    context = TorchBuildContext.read(host, fetcher, settings) if is_built else None
    version = context.spec.release if context else _version_of_wheel(host, fetcher, settings)
    team = host.join("torch")
    _warn_of_mixed_versions(host, team, cluster, version)
    built, missing = plan_wheels(context, team) if context else ({}, [])
    if settings.offline:
        missing += Installation(VenvPlan(host, settings, built, may_fetch=False)).missing()
    if missing or not (settings.wanted_names or lock_path(host).exists()):
        return TorchPlan(version, missing)
    # A conflict or an outgrown lock must show before anything changes.
    packages = VenvPlan(host, settings, built, may_fetch=not host.check).packages
    return TorchPlan(version, compiles=packages.compiles())


def _refuse_contradictions(settings: TorchSettings) -> None:
    method, tarball = settings.method, settings.tarball
    if method is Method.BUILD and settings.wheel:
        raise JetfleetError(
            "`torch_install` is build, but `torch_wheel` is set too", hint="Unset one of them."
        )
    if method in (Method.AUTO, Method.WHEEL) and tarball and not settings.wheel:
        raise JetfleetError(
            f"a source archive is named, but `torch_install` is {method.value}",
            hint=f"Set `torch_install: build` to compile it, which takes {DURATION}.",
        )


def _version_of_wheel(host: Host, fetcher: Fetcher, settings: TorchSettings) -> Version | None:
    target = host.as_login.ask(survey, Target.parse, venv=settings.venv, with_packages=False)
    choice = choose(settings, target, fetcher.folder)
    if not choice.source.is_url:
        wheel = Wheel.read(fetcher.fetch(choice.source))
        check_wheel(wheel, settings, target)
        return wheel.version
    row = choice.row
    if doubts := [name for name in settings.backends if row and row.backends[name] is UNVERIFIED]:
        host.note(f"torch {choice.version}, which will be probed for {' and '.join(doubts)}")
    return choice.version


def _warn_of_mixed_versions(host: Host, team: Team, cluster: str, version: Version | None) -> None:
    shared = team.share((cluster, version))
    versions = {name: its_version for name, (its, its_version) in shared.items() if its == cluster}
    if host.name == next(iter(versions)) and (problem := mixed_versions(cluster, versions)):
        host.warn(problem.message, problem.hint)


def mixed_versions(cluster: str, versions: Mapping[str, Version | None]) -> Problem | None:
    """Return a warning if the releases differ. Builds such as 2.8.0 and 2.8.0+cpu are the same."""
    hosts_by_release = defaultdict(list)
    for name, version in versions.items():
        if version:
            hosts_by_release[version.base_version].append(name)
    if len(hosts_by_release) < 2:
        return None
    found = "; ".join(f"{v} on {', '.join(names)}" for v, names in hosts_by_release.items())
    lines = ["They may not understand each other. These groups in the inventory split it:"]
    for release, names in hosts_by_release.items():
        group = f"torch_{release.replace('.', '_')}"
        own = group if cluster == "default" else f"{cluster}_{group}"
        lines += [
            f"  {group}:",
            f"    hosts: {{{', '.join(f'{name}: ' for name in names)}}}",
            f"    vars: {{cluster_name: {own}}}",
        ]
    return Problem(
        f"the cluster '{cluster}' would have different versions of torch: {found}", "\n".join(lines)
    )
