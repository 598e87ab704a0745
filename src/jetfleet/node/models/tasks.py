"""Reads which models a node has, and puts more in its cache."""

import os
from functools import partial
from pathlib import Path
from typing import Dict, Iterator, List

from jetfleet.node import files
from jetfleet.node.lib import disk, pythons
from jetfleet.node.lib.stored import StoredFormat
from jetfleet.node.model import Change, Plan, Result, TaskError, task
from jetfleet.node.models.cache import OFFLINE_FILE, ModelFolder, find_cache
from jetfleet.node.python import login, transfer
from jetfleet.node.python.env import PythonSpec
from jetfleet.node.runtime import Node
from jetfleet.node.values import Blob

OFFLINE = "HF_HUB_OFFLINE"
_OFFLINE_FORMAT = StoredFormat("the list of inventories that work without the hub", 1)
_SPARE_BYTES = 200 << 20


@task
def read_models(node: Node, *, names: List[str], job_env: Dict[str, str]) -> Result:
    """Return the `cache`, and the `refs` and `snapshots` that jetfleet gave each of its `models`.

    A snapshot has its `patterns`, and a `fault` if one of its files is damaged. `unlisted` has its
    files unless the hub listed them.
    """
    cache, models = find_cache(node, job_env), {}
    for name in names:
        folder = ModelFolder.of(cache, name)
        snapshots = {
            commit: {
                "patterns": each["patterns"],
                "fault": folder.faulty_file(commit),
                "unlisted": [] if each.get("listed") else sorted(each["sizes"]),
            }
            for commit, each in folder.snapshots.items()
        }
        models[name] = {"refs": folder.refs(), "snapshots": snapshots}
    return {"cache": str(cache), "models": models}


@task
def store_snapshot(
    node: Node,
    *,
    cache: Path,
    name: str,
    commit: str,
    patterns: List[str],
    listed: bool,
    contents: Dict[str, Blob],
    hashes: Dict[str, str],
) -> Iterator[Change]:
    """Add a commit's files. `hashes` has the name of each under blobs/, where it may be already."""

    def store() -> None:
        folder = ModelFolder.of(cache, name)
        blobs = {"blobs/" + hashes[each]: blob for each, blob in contents.items()}
        links = {"snapshots/{}/{}".format(commit, each): hashes[each] for each in contents}
        new = [each for each in (*blobs, *links) if not os.path.lexists(str(folder.path / each))]
        needed = sum(blobs[each].size for each in new if each in blobs)
        hint = "Free some space with `jetfleet clean`, or take fewer files with `hf_files`."
        transfer.require_space(cache, needed + _SPARE_BYTES, hint)
        # First, so that `clean` also finds the files of a transfer that is cut off.
        folder.created = sorted({*folder.created, *new})
        folder.save()
        for each, blob in blobs.items():
            _apply(folder.path / each, files.content(node, folder.path / each, blob))
        for each, target in links.items():
            path, back = folder.path / each, "../" * each.count("/")
            _apply(path, files.symlink(node, path, back + "blobs/" + target, force=True))
        disk.flush_tree(folder.path)
        sizes = {each: blob.size for each, blob in contents.items()}
        folder.snapshots[commit] = {"patterns": patterns, "listed": listed, "sizes": sizes}
        folder.save()

    yield Change("store the files", store, once=True, quiet=True)


@task
def use_snapshots(
    node: Node,
    *,
    cache: Path,
    name: str,
    refs: Dict[str, str],
    python: PythonSpec,
    inventory: str,
    force: bool,
) -> Iterator[Change]:
    """Make each revision in `refs` stand for its commit, unless another project needs its own."""
    folder, key = ModelFolder.of(cache, name), login.key_for(python)
    # Those that share this Python may be copies of this inventory, with an older lock.
    elsewhere = (found for each, found in login.known().by_key.items() if each != key)
    others = sorted({each for found in elsewhere for each in found.inventories} - {inventory})
    for revision, commit in sorted(refs.items()):
        present = folder.ref(revision)
        if commit in (present, revision):
            continue
        for other in others if present and not force else ():
            if folder.uses.get(other, {}).get(revision) == present:
                raise TaskError(
                    "the inventory {} needs another commit of {}".format(other, name),
                    evidence="theirs {}\nours   {}".format(present, commit),
                    hint="Lock the same commit in both, give one a cache of its own with HF_HOME "
                    "in `job_env`, or apply with --force.",
                )
        summary = "make {}@{} the commit {}".format(name, revision, commit[:12])
        path = folder.path / "refs" / revision
        write = partial(_apply, path, files.content(node, path, commit))
        yield Change(summary, write, quiet=present is None)
    if folder.uses.get(inventory) != refs:
        folder.uses[inventory] = refs
        yield Change("record who uses it", folder.save, quiet=True)


@task
def set_offline(
    node: Node, *, has_models: bool, cache_only: bool, python: PythonSpec, inventory: str
) -> Plan:
    """Tell the project's programs whether to take models from the cache without asking the hub.

    An inventory without models leaves that on for the others that share its Python.
    """
    key, path = login.key_for(python), Path.home() / OFFLINE_FILE
    present = login.known().by_key.get(key, pythons.Python())
    sharing = {inventory, *present.inventories}
    before = set((_OFFLINE_FORMAT.read(path) or {}).get("inventories", ()))
    if cache_only:
        asking = before | {inventory} if has_models else before - {inventory}
    else:
        asking = before - sharing
    if asking != before:
        text = _OFFLINE_FORMAT.dump({"inventories": sorted(asking)})
        write = partial(_apply, path, files.content(node, path, text))
        yield Change("record who works without the hub", write, quiet=True)
    # A project that runs in an image is listed too, so that `clean` knows of it.
    if has_models or python["image"] or present.variables:
        variables = {OFFLINE: "1"} if asking & sharing else {}
        yield from login.register(node, key, inventory, variables=variables)
    return {}


def _apply(path: Path, changes: Iterator[Change]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    for change in changes:
        change.apply()
