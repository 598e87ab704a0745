"""Undoes what the roles did in the login user's home folder."""

import re
from pathlib import Path
from typing import Iterator

from jetfleet.node import files
from jetfleet.node.agent import running_jobs
from jetfleet.node.clean.removal import Remover, pruning
from jetfleet.node.cluster import membership
from jetfleet.node.cluster.key import KEY_FILE
from jetfleet.node.lib import environment, pythons
from jetfleet.node.model import Change, Plan, task
from jetfleet.node.models.cache import OFFLINE_FILE
from jetfleet.node.runtime import Node

_SHELL_FILES = (
    *(".bashrc", ".profile", ".bash_profile", ".bash_login", ".zshenv"),
    ".config/fish/conf.d/jetfleet.fish",
)
_FOLDERS = (".config/jetfleet", ".cache/jetfleet/incoming", ".cache/jetfleet/builds")
_PARENTS = (".cache/jetfleet", ".local/share/jetfleet", ".local/opt")
_WORK = (
    ("jetfleet-work", "what you pushed, and what your jobs wrote"),
    (".local/state/jetfleet/jobs", "the logs of your jobs, which `jetfleet jobs --prune` removes"),
)


@task
def refuse_if_in_use(node: Node, *, force: bool, check: bool) -> None:
    """Raise while a job of any user runs. Under `force` or `check`, only warn."""
    change = Change("undo the provisioning", lambda: None)
    running_jobs.spare(node, "clean_all", {}, change, force=force, check=check)


@task
def clean_home(node: Node, *, hostfile: Path) -> Plan:
    remover, home = Remover(node), Path.home()
    yield from _leave_cluster(node, remover, home / hostfile)
    yield from _forget_environment(node, remover, home)
    libraries = home / ".local/share/jetfleet/lib"
    yield from remover.remove("the libraries in {}".format(libraries), [libraries])
    yield pruning(*(home / name for name in (*_FOLDERS, *_PARENTS)))
    remover.kept += [
        "~/{}: {}".format(name, why) for name, why in _WORK if any(home.glob(name + "/*"))
    ]
    return remover.result


def _leave_cluster(node: Node, remover: Remover, hostfile: Path) -> Iterator[Change]:
    path = Path.home() / ".ssh/authorized_keys"
    before = files.read(path) or ""
    # This first moves the user's own keys out of the block.
    tidied = membership.with_cluster_keys(before, "#", str(path))
    after = files.with_block(tidied, "", path=str(path))
    yield from remover.rewrite(path, before, after if "# BEGIN jetfleet" in before else before)
    for name in (membership.KNOWN_HOSTS_FILE, "~/.ssh/config"):
        yield from remover.without_block(Path(node.expand(name)))
    key, record = node.expand(KEY_FILE), Path(node.expand(membership.RECORD_FILE))
    # Only the record shows that the hostfile is ours.
    for each in map(str, (key, key + ".pub", *[hostfile, record] * record.exists())):
        yield from files.absent(node, each)


def _forget_environment(node: Node, remover: Remover, home: Path) -> Iterator[Change]:
    moved = Path(node.environment.get("ZDOTDIR") or home, ".zshenv")
    for each in sorted({moved, *(home / name for name in _SHELL_FILES)}):
        yield from remover.without_block(each)
    path = home / environment.ENVIRONMENT_FILE
    before = after = files.read(path) or ""
    for name in re.findall(r"^# BEGIN (jetfleet \S+)$", before, re.MULTILINE):
        after = files.with_block(after, "", name=name, path=str(path))
    yield from remover.rewrite(path, before, after)
    if after.strip():
        remover.kept.append("{}: your own lines, which shells no longer read".format(path))
    for name in (OFFLINE_FILE, pythons.FILE):
        yield from files.absent(node, home / name)
