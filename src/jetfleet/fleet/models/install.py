"""Gives a node's cache the models that the inventory lists."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from jetfleet.engine.host import Host
from jetfleet.engine.replies import typed
from jetfleet.errors import InputError, JetfleetError, suggest
from jetfleet.fleet.artifacts.cache import Artifact
from jetfleet.fleet.artifacts.fetcher import Fetcher
from jetfleet.fleet.models.fetcher import ModelFetcher, NotCachedError, known_listing, locked_commit
from jetfleet.fleet.models.settings import COMMIT, MAIN, Model, ModelList, ModelSettings
from jetfleet.fleet.python.lockfile import lock_path, read_lock
from jetfleet.fleet.python.login import inventory_of
from jetfleet.node.model import Result
from jetfleet.node.models.tasks import read_models, set_offline, store_snapshot, use_snapshots


class Snapshot(NamedTuple):
    """A commit on a node. `unlisted` has its files if the hub may have more."""

    patterns: list[str]
    damaged: str | None
    unlisted: list[str]

    @classmethod
    def parse(cls, reply: Mapping[str, Any]) -> Snapshot:
        return cls(list(reply["patterns"]), reply["fault"], typed(reply["unlisted"], list[str]))


@dataclass(frozen=True)
class NodeModels:
    """What jetfleet has put in a node's `cache`, by model and then by revision or commit."""

    cache: str
    refs: Mapping[str, Mapping[str, str]]
    snapshots: Mapping[str, Mapping[str, Snapshot]]

    @classmethod
    def read(cls, host: Host, wanted: ModelList) -> NodeModels:
        names, job_env = wanted.names(), wanted.cache_variables
        return host.as_login.ask(read_models, cls.parse, names=names, job_env=job_env)

    @classmethod
    def parse(cls, reply: Mapping[str, Any]) -> NodeModels:
        refs, snapshots = {}, {}
        for name, model in reply["models"].items():
            refs[name] = {r: c for r, c in model["refs"].items() if COMMIT.fullmatch(c or "")}
            snapshots[name] = {c: Snapshot.parse(each) for c, each in model["snapshots"].items()}
        return cls(typed(reply["cache"], str), refs, snapshots)

    def commit(self, model: Model) -> str | None:
        return model.commit or self.refs.get(model.name, {}).get(model.revision)

    def snapshot(self, model: Model, commit: str) -> Snapshot | None:
        return self.snapshots.get(model.name, {}).get(commit)

    def fault(self, wanted: ModelList, model: Model, commit: str | None) -> str | None:
        """Return why the node cannot load that commit of the model, if it cannot."""
        if not (commit and (snapshot := self.snapshot(model, commit))):
            return "it is missing"
        patterns, damaged, unlisted = snapshot
        if patterns != wanted.patterns(model):
            return "it has other files than `hf_files` asks for"
        if unlisted and not damaged:
            damaged = min(set(known_listing(model, commit, patterns)) - set(unlisted), default=None)
        return f"{damaged} is missing or cut short" if damaged else None


class Installation:
    """The plan for one node's models. Creating it only reads the node."""

    def __init__(self, host: Host, settings: ModelSettings) -> None:
        self._host, self._settings = host.as_login, settings
        self._fetcher = ModelFetcher(host, Fetcher(host, offline=settings.offline))
        self._found = NodeModels.read(host, settings)

    def missing(self) -> list[str]:
        """Return what `apply` would lack under `jetfleet_offline`. Raise for an unknown model."""
        missing, names = [], self._settings.names()
        for name in self._settings.files.keys() - names:
            if hint := suggest(name, names):
                self._host.warn(f"`hf_files` has {name}, which is not in `hf_models`", hint)
        for model in self._settings.models:
            try:
                commit = self._fetcher.commit(model, self._found.commit(model))
                if self._found.fault(self._settings, model, commit):
                    self._fetcher.file_names(model, commit, self._settings.patterns(model))
            except NotCachedError:
                missing.append(f"the model {model}, in this machine's Hugging Face cache")
        return missing

    def apply(self) -> None:
        host, settings = self._host, self._settings
        refs: dict[str, dict[str, str]] = {}
        for model in {each.text: each for each in settings.models}.values():
            commit = self._fetcher.commit(model, self._found.commit(model))
            self._list_again(model, commit)
            if self._found.fault(settings, model, commit):
                send = functools.partial(self._send, model, commit)
                host.change(f"install the model {model.name} at {commit[:12]}", send)
            refs.setdefault(model.name, {}).update(dict.fromkeys(settings.revisions(model), commit))
        # Last, so that a revision never leads to files that have not all arrived.
        for name, commits in refs.items():
            host.call(
                use_snapshots,
                cache=Path(self._found.cache),
                name=name,
                refs=commits,
                python=settings.python_spec,
                inventory=inventory_of(host),
                force=host.force,
            )

    def _list_again(self, model: Model, commit: str) -> None:
        """Ask the hub for the files of a snapshot that was installed without it."""
        snapshot = self._found.snapshot(model, commit)
        if snapshot and snapshot.unlisted:
            try:
                self._fetcher.listing(model, commit, self._settings.patterns(model))
            except JetfleetError as error:
                self._host.warn(f"{model} may lack files: {error.problem.message}")

    def _send(self, model: Model, commit: str) -> None:
        patterns = self._settings.patterns(model)
        files = self._fetcher.files(model, commit, patterns)
        blobs = {name: file.blob for name, file in files.items()}
        for name, blob in blobs.items():
            blob.name = f"{name} of {model.name}"  # In the cache, a file is named by its hash.
        self._host.call(
            store_snapshot,
            cache=Path(self._found.cache),
            name=model.name,
            commit=commit,
            patterns=patterns,
            listed=list(files) == known_listing(model, commit, patterns),
            contents=dict(blobs),
            hashes={name: _blob_name(file) for name, file in files.items()},
        )


def install_models(host: Host, settings: ModelSettings) -> None:
    if settings.models:
        Installation(host, settings).apply()
    host.as_login.call(
        set_offline,
        has_models=bool(settings.models),
        cache_only=settings.cache_only,
        python=settings.python_spec,
        inventory=inventory_of(host),
    )


def examine_models(host: Host, wanted: ModelList) -> Result:
    """Return the `commits` of the usable models, the `faults` of others, and any of the `lock`."""
    found, commits, faults = NodeModels.read(host, wanted), {}, {}
    for model in wanted.models:
        try:
            locked = locked_commit(read_lock(lock_path(host)), model)
        except InputError as error:
            return {"commits": {}, "faults": {}, "lock": error.problem}
        commit, refs = found.commit(model), found.refs.get(model.name, {})
        if fault := found.fault(wanted, model, commit):
            faults[model.text] = fault
        elif locked not in (None, commit):
            faults[model.text] = f"it has the commit {commit}, and the lock has {locked}"
        elif MAIN in wanted.revisions(model) and refs.get(MAIN) != commit:
            faults[model.text] = "a script that names no revision does not get it"
        else:
            commits[model.text] = commit
    return {"commits": commits, "faults": faults, "lock": None}


def _blob_name(file: Artifact) -> str:
    """Return the hub's own name for the content, so that a node's earlier download is reused."""
    is_hash = re.fullmatch(r"[0-9a-f]{40}", file.path.name)
    return file.path.name if is_hash else file.sha256
