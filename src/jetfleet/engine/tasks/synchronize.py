from __future__ import annotations

import posixpath
from dataclasses import replace
from enum import Enum

from jetfleet.engine import sync
from jetfleet.engine.copying import local_destination
from jetfleet.engine.host import Host
from jetfleet.engine.sync.batches import some_of
from jetfleet.engine.sync.rsync import RsyncOption, with_rsync_options
from jetfleet.node.model import Result, TaskError, task
from jetfleet.node.sync.tree import LINK
from jetfleet.project import task_limits


class Direction(str, Enum):
    PUSH = "push"
    PULL = "pull"


@task
def synchronize(
    host: Host,
    *,
    src: str,
    dest: str,
    mode: Direction = Direction.PUSH,
    delete: bool = False,
    archive: bool = True,
    recursive: bool | None = None,
    links: bool | None = None,
    perms: bool | None = None,
    times: bool | None = None,
    owner: bool | None = None,
    group: bool | None = None,
    copy_links: bool = False,
    checksum: bool = False,
    compress: bool = True,
    rsync_opts: list[RsyncOption] | None = None,
    use_ssh_args: bool = True,
) -> Result:
    """Copy the files that differ to the node, or with `mode: pull` from it. It needs no rsync.

    If `src` is a folder and ends in a slash, only its content is copied. `archive` gives the
    default for `recursive`, `links`, `perms`, `times`, `owner` and `group`.
    """

    def chosen(flag: bool | None) -> bool:
        return archive if flag is None else flag

    if not src or not dest:
        raise TaskError(f"`{'dest' if src else 'src'}` is empty", hint="Is a variable in it empty?")
    if not use_ssh_args:
        host.warn("`use_ssh_args: false` has no effect: the files travel over the run's connection")
    host = _without_delegation(host)
    options = sync.Options(
        nested=not src.endswith(("/", "/.")) and src != ".",
        delete=delete,
        checksum=checksum,
        follow_links=copy_links,
        compress=compress,
        keep_modes=chosen(perms),
        keep_times=chosen(times),
        keep_owner=chosen(owner),
        keep_group=chosen(group),
    )
    options = with_rsync_options(options, rsync_opts or [])
    if mode is Direction.PUSH:
        tree = sync.local_tree(host.find_file(src), options)
    else:
        tree = sync.remote_tree(host, src, options)
    if not tree.is_file and not chosen(recursive):
        host.warn(f"{src} is a folder, and without `recursive` nothing is copied")
        return {"rc": 0, "stdout_lines": []}
    if any(posixpath.basename(entry.path) == ".rsync-filter" for entry in tree.entries):
        raise TaskError(
            f"{src} holds a .rsync-filter, which jetfleet does not read",
            hint="Put its rules in `rsync_opts`, and add --exclude=.rsync-filter.",
        )
    if not chosen(links):
        tree = tree._replace(entries=[entry for entry in tree.entries if entry.kind != LINK])
    if mode is Direction.PUSH:
        done = sync.push(host, tree, dest)
    else:
        slash = "/" if dest.endswith("/") else ""
        done = sync.pull(host, tree, local_destination(host, dest) + slash)
        _fail_if_links_were_left_out(tree)
    return {"rc": 0, "stdout_lines": [f"{step.action} {step.path}" for step in done.steps]}


def _fail_if_links_were_left_out(tree: sync.Tree) -> None:
    """Such a link could lead to the controller's own files, which a later copy would send."""
    if links := [f"{link.path} -> {link.target}" for link in sync.links_leading_out(tree)]:
        raise TaskError(
            f"links that lead out of the folder were not copied: {some_of(links)}",
            hint="The rest is copied. `copy_links: true` copies what they point to. To leave them "
            "out, give `links: false`, or `--exclude=NAME` in `rsync_opts`.",
        )


def _without_delegation(host: Host) -> Host:
    """In Ansible the delegate takes the controller's part, and the other end is still the node."""
    task_limits.check_sync_delegate(host.delegate)
    return replace(host, connect=host.connect_own) if host.delegate and host.connect_own else host
