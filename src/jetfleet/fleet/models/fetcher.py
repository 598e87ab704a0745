"""Settles which commit each model is, and gets its files. The hub is asked once for each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from jetfleet.engine.host import Host
from jetfleet.errors import InputError, JetfleetError, Location
from jetfleet.fleet.artifacts.cache import MODEL_COMMIT, MODEL_FILES, Artifact, Cache, key_of
from jetfleet.fleet.artifacts.fetcher import Fetcher
from jetfleet.fleet.models.settings import COMMIT, Model
from jetfleet.fleet.python.lockfile import RUN_LOCK, Lock, lock_path, read_lock
from jetfleet.fleet.python.login import inventory_of
from jetfleet.project.textfile import shown


class NotCachedError(JetfleetError):
    def __init__(self, model: Model) -> None:
        super().__init__(
            f"the model {model} is not all in this machine's cache, and `jetfleet_offline` is set",
            hint="Apply once without `jetfleet_offline`.",
        )


def locked_commit(lock: Lock | None, model: Model) -> str | None:
    """Return the commit that the entry or the lock names. Raise if the lock lacks the entry."""
    if model.commit or not lock:
        return model.commit
    if not COMMIT.fullmatch(lock.models.get(model.text, "")):
        raise InputError(
            f"the lock has no commit for {model}, which is in `hf_models`",
            hint=RUN_LOCK,
            location=Location(shown(lock.path)),
        )
    return lock.models[model.text]


def known_listing(model: Model, commit: str, patterns: Sequence[str]) -> list[str]:
    """Return the files that nodes get, if the hub has ever listed them for this machine."""
    return list(Cache().recall(MODEL_FILES, key_of(model.name, commit, patterns)).get("files", []))


@dataclass(frozen=True)
class ModelFetcher:
    host: Host
    fetcher: Fetcher

    def commit(self, model: Model, on_node: str | None) -> str:
        """Return the lock's commit. Without a lock, stay with the one that nodes got first."""
        locked = locked_commit(read_lock(lock_path(self.host)), model)
        return locked or self.unlocked_commit(model, on_node)

    def unlocked_commit(self, model: Model, on_node: str | None, *, newest: bool = False) -> str:
        cache, key = self.fetcher.cache, key_of(inventory_of(self.host), model.text)
        with self.fetcher.once(key, model.text):
            known = None if newest else cache.recall(MODEL_COMMIT, key).get("commit")
            commit: str = known or on_node or self._look_up(model, may_be_old=not newest)
            if not (known or self.host.check):
                cache.remember(MODEL_COMMIT, key, {"model": model.text, "commit": commit})
        return commit

    def files(self, model: Model, commit: str, patterns: Sequence[str]) -> dict[str, Artifact]:
        """Return the model's files by name, after downloading those that this machine lacks."""
        from jetfleet.fleet.models import hub

        folder = hub.snapshot_folder(model, commit)
        with self.fetcher.once(key_of(model.name, commit), model.text):
            names = self.file_names(model, commit, patterns)
            for name in names:
                if not (folder / name).is_file():
                    hub.download(self.host, model, commit, name)
        self.host.progress(f"reading {model.name}")
        return {name: self.fetcher.cache.local((folder / name).resolve()) for name in names}

    def file_names(self, model: Model, commit: str, patterns: Sequence[str]) -> list[str]:
        """Return the files that nodes get. Offline, raise unless this machine has them all."""
        from jetfleet.fleet.models import hub

        try:
            names = self.listing(model, commit, patterns)
        except hub.HubUnreachableError:
            if not (names := hub.cached_files(model, commit, patterns)):
                raise
            self.host.warn(f"the hub does not answer, so {model} is this machine's copy")
        if self.fetcher.offline:
            names = names or hub.cached_files(model, commit, patterns)
            folder = hub.snapshot_folder(model, commit)
            if not names or not all((folder / name).is_file() for name in names):
                raise NotCachedError(model)
        return names

    def listing(self, model: Model, commit: str, patterns: Sequence[str]) -> list[str]:
        """Return `known_listing`, after asking the hub if it has none and that is allowed."""
        key = key_of(model.name, commit, patterns)
        with self.fetcher.once(key, model.text):
            names = known_listing(model, commit, patterns)
            if not (names or self.fetcher.offline):
                from jetfleet.fleet.models import hub

                names = hub.list_files(model, commit, patterns)
                self.fetcher.cache.remember(MODEL_FILES, key, {"model": model.name, "files": names})
        return names

    def _look_up(self, model: Model, *, may_be_old: bool) -> str:
        from jetfleet.fleet.models import hub

        cached = hub.cached_commit(model) if may_be_old else None
        if self.fetcher.offline:
            if not cached:
                raise NotCachedError(model)
            return cached
        try:
            return hub.look_up(model)
        except hub.HubUnreachableError:
            if not cached:
                raise
            return cached
