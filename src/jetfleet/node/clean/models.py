"""Removes the files of models that jetfleet put in the cache, and that no project lists."""

from typing import Dict, Iterator, List

from jetfleet.node.clean.removal import Remover, folders_in, pruning, tree
from jetfleet.node.model import Change, Plan, task
from jetfleet.node.models.cache import RECEIPT, ModelFolder, find_cache
from jetfleet.node.runtime import Node


@task
def remove_models(
    node: Node,
    *,
    inventory: str,
    wanted: Dict[str, List[str]],
    copies: List[str],
    job_env: Dict[str, str],
) -> Plan:
    """Remove the models that are no longer wanted.

    `wanted` has each model's revisions for `inventory`. What its `copies` listed does not count.
    """
    remover, cache = Remover(node), find_cache(node, job_env)
    for receipt in sorted(cache.glob("models--*/" + RECEIPT)):
        folder = ModelFolder(receipt.parent)
        revisions = wanted.get(folder.name, ())
        own = {r: c for r, c in folder.uses.get(inventory, {}).items() if r in revisions}
        # The next apply goes on with a transfer that was cut off, or takes over a copy's.
        if revisions and not own:
            continue
        uses = {**folder.uses, inventory: own}
        folder.uses = {each: refs for each, refs in uses.items() if refs and each not in copies}
        remover.kept += [
            "the model {}: {} lists it".format(folder.name, other)
            for other, refs in sorted(folder.uses.items())
            if not set(refs.values()) <= set(own.values())
        ]
        yield from _unused(remover, folder)
    return remover.result


def _unused(remover: Remover, folder: ModelFolder) -> Iterator[Change]:
    commits = {commit for refs in folder.uses.values() for commit in refs.values()}
    parts = [name.split("/") for name in folder.created if ".." not in name.split("/")]
    links = {folder.path.joinpath(*p) for p in parts if p[0] == "snapshots" and p[1] not in commits}
    staying = [path for path in tree(folder.path / "snapshots") if path not in links]
    in_use = {path.resolve().name for path in staying}
    blobs = [folder.path.joinpath(*p) for p in parts if p[0] == "blobs" and p[1] not in in_use]
    present = {path.relative_to(folder.path).parts[1:2] for path in staying}
    refs = [
        path
        for path in tree(folder.path / "refs")
        if path.is_file() and path.read_text() in folder.snapshots
        if (path.read_text(),) not in present
    ]
    what = ("old files of the model " if commits else "the model ") + folder.name
    cut_off = folder.path.glob("blobs/.*.jetfleet~")
    yield from remover.remove(what, [*refs, *sorted(links), *blobs, *cut_off])

    def record() -> None:
        folder.snapshots = {c: each for c, each in folder.snapshots.items() if c in commits}
        folder.created = [name for name in folder.created if (folder.path / name).exists()]
        if commits:
            folder.save()
        else:
            (folder.path / RECEIPT).unlink()
        pruning(*folders_in(folder.path)).apply()

    yield Change("update the receipt", record, once=True, quiet=True)
