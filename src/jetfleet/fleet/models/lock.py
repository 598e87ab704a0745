"""Finds the commits that `jetfleet lock` records for the models."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from jetfleet.engine.host import Host
from jetfleet.engine.runner import HostRunner
from jetfleet.events import Changed
from jetfleet.fleet.artifacts.fetcher import Fetcher
from jetfleet.fleet.common.settings import read_node_settings
from jetfleet.fleet.models.fetcher import ModelFetcher
from jetfleet.fleet.models.install import NodeModels
from jetfleet.fleet.models.settings import ModelSettings


def lock_models(
    runner: HostRunner, old: Mapping[str, str], keeps: Callable[[str], bool]
) -> dict[str, str]:
    """Return the commit of each entry that the nodes list. Failures are left in the runner."""
    settings = read_node_settings(ModelSettings, runner.run)
    # Shared by the hosts' threads, so that all get the answer of the first.
    commits: dict[str, str] = {}

    def look_up(host: Host) -> None:
        own = settings[host.name]
        fetcher, found = (
            ModelFetcher(host, Fetcher(host, offline=own.offline)),
            NodeModels.read(host, own),
        )
        for model in (each for each in own.models if not each.commit):
            stays, before = keeps(model.name) and keeps(model.text), old.get(model.text)
            if stays:
                commit = before or fetcher.unlocked_commit(model, found.commit(model))
            else:
                commit = commits.get(model.text) or fetcher.unlocked_commit(
                    model, None, newest=True
                )
            if (commit := commits.setdefault(model.text, commit)) != before:
                step = f"{model} {before[:12]} ->" if before else f"add {model} at"
                host.outcome.changes.append(Changed(f"{step} {commit[:12]}"))

    runner.each("Look up the models", look_up, [name for name in settings if settings[name].models])
    return dict(commits)
