"""Inventories that share a venv keep each other's models and settings. No node is needed."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from jetfleet.fleet.python.location import python_spec
from jetfleet.node.clean.models import remove_models
from jetfleet.node.model import TaskError
from jetfleet.node.models.cache import ModelFolder
from jetfleet.node.models.tasks import set_offline, use_snapshots
from jetfleet.node.python import login

NODE = SimpleNamespace(
    environment={},
    progress=lambda text: None,
    run=lambda *_, **__: SimpleNamespace(stdout=""),
    warn=print,
)
PYTHON = python_spec(None)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path / ".cache/huggingface/hub"


def run(task, **arguments):
    for change in task(NODE, **arguments):
        change.apply()


def is_offline_after(inventory, *, has_models, cache_only=True, python=PYTHON):
    wishes = {"has_models": has_models, "cache_only": cache_only}
    run(set_offline, **wishes, python=python, inventory=inventory)
    return "HF_HUB_OFFLINE" in login.known().by_key[login.key_for(python)].variables


def install(cache, inventory, name, commit="1", python=PYTHON):
    folder, file = ModelFolder.of(cache, name), f"snapshots/{commit}/weights"
    (folder.path / file).parent.mkdir(parents=True, exist_ok=True)
    (folder.path / file).touch()
    folder.created.append(file)
    folder.snapshots[commit] = {}
    folder.save()
    who = {"python": python, "inventory": inventory}
    run(use_snapshots, cache=cache, name=name, refs={"main": commit}, force=False, **who)
    is_offline_after(inventory, has_models=True, python=python)


def left_by_clean(cache, inventory, *names, copies=()):
    wanted = {name: ["main"] for name in names}
    run(remove_models, inventory=inventory, wanted=wanted, copies=copies, job_env={})
    return sorted(path.name.removeprefix("models--") for path in cache.iterdir())


def test_a_model_stays_until_no_inventory_lists_it(cache):
    for inventory, name in [("/a", "a"), ("/a", "both"), ("/b", "b"), ("/b", "both")]:
        install(cache, inventory, name)
    assert left_by_clean(cache, "/c") == ["a", "b", "both"]
    assert left_by_clean(cache, "/a", "a") == ["a", "b", "both"]
    assert left_by_clean(cache, "/b", "b") == ["a", "b"]
    assert left_by_clean(cache, "/moved-a", "a", copies=["/a", "/b"]) == ["a"]


def test_only_a_project_with_another_venv_is_refused_a_new_commit(cache):
    install(cache, "/a", "model", "1")
    install(cache, "/copy-of-a", "model", "2")
    with pytest.raises(TaskError, match="/copy-of-a needs another commit"):
        install(cache, "/b", "model", "3", python_spec(None, Path("~/other")))


def test_the_hub_stays_off_until_no_inventory_has_models():
    assert is_offline_after("/a", has_models=True) and is_offline_after("/b", has_models=True)
    assert is_offline_after("/c", has_models=False) and is_offline_after("/a", has_models=False)
    assert not is_offline_after("/b", has_models=False)


def test_a_moved_inventory_can_turn_the_hub_on():
    assert is_offline_after("/a", has_models=True)
    assert not is_offline_after("/moved-a", has_models=True, cache_only=False)
    assert not is_offline_after("/c", has_models=False)
