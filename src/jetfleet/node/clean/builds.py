"""Removes the folders of builds, what transfers left, and installed builds."""

import os
import time
from pathlib import Path
from typing import List

from jetfleet.node.build import install, layout
from jetfleet.node.build.survey import describe
from jetfleet.node.clean.removal import Remover, folders_in, pruning, tree
from jetfleet.node.model import Change, Plan, Result, task
from jetfleet.node.relay import spool
from jetfleet.node.runtime import Node, shell_line

# A push takes no lock, so a file that has just grown may be its own.
_IDLE_SECONDS = 120


@task
def find_builds(node: Node, *, root: Path, everything: bool) -> Result:
    """Return the `folders` of the builds that can go, those `with_swap`, and what is `kept`."""
    found: Result = {"folders": [], "with_swap": [], "kept": []}
    for folder in map(str, sorted(root.glob("*-" + "[0-9a-f]" * 12))):
        if not layout.read(folder, layout.PLAN):
            continue
        build = describe(folder)
        if layout.is_running(folder):
            found["kept"].append("{}: the build is running".format(folder))
        elif build["product"] and not everything:
            found["kept"].append("{}: the next apply fetches its result".format(folder))
        else:
            found["folders"].append(folder)
            found["with_swap"] += [folder] * build["has_swap"]
    return found


@task
def remove_builds(node: Node, *, folders: List[Path], everything: bool) -> Plan:
    """Remove these builds, and the files of transfers that were cut off."""
    remover = Remover(node)
    for folder in folders:
        yield from remover.remove("the build {}".format(folder), [folder])
    incoming = Path.home() / spool.FOLDER
    limit = time.time() - _IDLE_SECONDS
    idle = [path for path in incoming.glob("*") if everything or path.lstat().st_mtime < limit]
    yield from remover.remove("unfinished transfers in {}".format(incoming), idle)
    return remover.result


@task
def remove_versions(node: Node, *, prefix: Path, everything: bool) -> Plan:
    """Remove the unused versions of an installed build, or all. The user's files there stay."""
    remover, store = Remover(node), install.store_of(prefix)
    live = prefix.resolve() if prefix.is_symlink() else None
    versions = sorted(store.glob("*"))
    unused = [each for each in versions if each.resolve() != live]
    yield from remover.remove("old versions in {}".format(store), unused)
    if not everything or unused == versions:
        yield pruning(store)
        return remover.result
    assert live
    own = install.users_files(prefix)
    ours = [path for path in tree(live) if str(path.relative_to(live)) not in own]
    # The receipt goes last, or a run that is cut off would take all for the user's.
    ours.sort(key=lambda path: path.name == install.RECEIPT)
    if own and (live / install.RECEIPT).exists():
        remover.kept.append("{}: your own {}".format(prefix, ", ".join(own)))
    for change in remover.remove("what jetfleet installed in {}".format(prefix), ours):
        if not own:
            change.by_hand = shell_line(["rm", "-r", "--", store])
        yield change

    def unlink() -> None:
        pruning(*folders_in(live)).apply()
        prefix.unlink()
        if live.exists():
            os.rename(str(live), str(prefix))
        store.rmdir()

    yield Change(
        "remove the link {}".format(prefix), unlink, by_hand=shell_line(["rm", prefix]) * (not own)
    )
    return remover.result
