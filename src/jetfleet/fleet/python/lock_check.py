"""Finds a node's environment in the lock, and tells whether it is out of date."""

from __future__ import annotations

import os
from pathlib import Path

from packaging.requirements import Requirement

from jetfleet.errors import JetfleetError, Location
from jetfleet.fleet.python.lockfile import RUN_LOCK, Environment, Lock
from jetfleet.fleet.python.origin import Resolved
from jetfleet.fleet.python.packages import PackageState
from jetfleet.project.textfile import shown


def require_environment(state: PackageState, lock: Lock) -> Environment:
    """Return the locked environment that is for this node. Raise if there is none."""
    ours = nearest(state, lock)
    if faults := _faults(state, ours[0]) if ours else [f"it has nothing for {state.target}"]:
        raise JetfleetError(
            "the lock is out of date",
            evidence="\n".join(faults),
            hint=f"{RUN_LOCK} It keeps every version that still fits.",
            location=Location(shown(lock.path)),
        )
    return ours[0]


def nearest(state: PackageState, lock: Lock) -> list[Environment]:
    """Return the lock's environments for this platform, the best fitting first."""
    ours = [each for each in lock.environments if each.platform == str(state.target)]
    if len(ours) > 1:
        ours.sort(key=lambda each: (len(_faults(state, each)), each.bounds != sorted(state.own)))
    return ours


def _faults(state: PackageState, environment: Environment) -> list[str]:
    """Return each way in which a locked environment is not for this node any more."""
    faults = environment.outgrown_by(state.asked)
    locked = {each.name: each for each in environment.packages}
    for name in sorted({*locked, *environment.provided}):
        then, now = environment.provided.get(name), state.provided.get(name)
        if then != now:
            was = f"a node with its own {name} {then}" if then else f"an index's {name}"
            faults.append(f"it was made for {was}, and this node has {now or 'none'}")
        elif name in locked and (fault := _change_of_file(state, locked[name])):
            faults.append(fault)
    for bound in map(Requirement, state.own):
        version = locked[bound.name].version if bound.name in locked else None
        if version and not bound.specifier.contains(version, prereleases=True):
            faults.append(f"it has {bound.name} {version}, and this node needs {bound}")
    return faults


def _change_of_file(state: PackageState, package: Resolved) -> str | None:
    origin, pin = package.origin, state.active_pins.get(package.name)
    if not (origin and origin.sha256):
        return None
    hashes = state.named.hashes_of(package.name)
    if hashes and package.name not in state.provided:
        is_checked = state.has_locked(package) and state.has_hash(package.name)
        if not (is_checked or state.files.has_hash(origin, hashes)):
            return f"its file of {package} has none of the hashes that are asked for"
    now = state.fetcher.known_hash(pin.source) if pin else None
    if pin and not now and pin.origin.location != origin.location:
        return f"its {package} is from another address than {pin.source}"
    if not pin and origin.is_local and os.path.isfile(origin.location):
        now = state.fetcher.cache.local(Path(origin.location)).sha256
    return f"{origin.source.name} has changed" if now not in (None, origin.sha256) else None
