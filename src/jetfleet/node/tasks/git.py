"""The `git` task."""

import os
import re
import shutil
from pathlib import Path
from typing import Iterator, Optional

from jetfleet.node import files
from jetfleet.node.model import Change, Plan, Result, TaskError, task
from jetfleet.node.runtime import Node
from jetfleet.node.system.changes import apply_all
from jetfleet.node.system.repository import Repository, Revision, is_commit
from jetfleet.node.values import PatternValue


class GitName(PatternValue):
    """A branch, a tag, a commit or a remote."""

    pattern = "[^-].*"
    error = "'{}' is not a name that git allows"


@task(aliases={"name": "repo", "accept_hostkey": "accept_newhostkey"})
def git(
    node: Node,
    *,
    repo: str,
    dest: Path,
    version: Optional[GitName] = None,
    remote: Optional[GitName] = None,
    clone: bool = True,
    update: bool = True,
    force: bool = False,
    depth: Optional[int] = None,
    single_branch: bool = False,
    recursive: bool = True,
    key_file: Optional[Path] = None,
    accept_newhostkey: bool = False,
) -> Plan:
    """Check out a branch, tag or commit. The result has the commits `before` and `after`.

    Local changes, and commits that were never pushed, are discarded only with `force`.
    """
    url = node.expand(repo) if repo.startswith("~") else repo
    url = os.path.abspath(url) if os.path.isdir(url) else url
    ssh = ["-o", "StrictHostKeyChecking=accept-new"] if accept_newhostkey else []
    ssh += ["-o", "IdentitiesOnly=yes", "-i", str(key_file)] if key_file else []
    copy = Repository(node, url, dest, str(remote or "origin"), depth, ssh)
    wanted = str(version or "HEAD")
    before = copy.head() if copy.exists else None
    if before and not update:
        return {"before": before, "after": before}
    is_pinned = before and len(wanted) >= 7 and is_commit(wanted) and before.startswith(wanted)
    revision = Revision(before) if before and is_pinned else copy.resolve(wanted)
    result: Result = {"before": before, "after": revision.commit}
    if before is None and not clone:
        return result
    if before is None:
        yield _cloning(node, copy, revision, single_branch)
    else:
        moved = copy.git("config", "remote.{}.url".format(copy.remote), check=False) != url
        yield from _updating(copy, revision, force, moved)
        result["remote_url_changed"] = moved
    if recursive and copy.exists and os.path.exists(dest / ".gitmodules"):
        yield from _submodules(copy, force)
    # In a dry run the commit is still the old one.
    now = copy.head() if copy.exists else None
    return {**result, "after": now} if now and now != before else result


def _cloning(node: Node, copy: Repository, revision: Revision, single: bool) -> Change:
    existed = os.path.lexists(copy.folder)
    if existed and os.listdir(copy.folder):
        raise TaskError("{} is not empty, and is no git working copy".format(copy.folder))
    options = ["--origin", copy.remote]
    is_named = revision.ref.startswith(("refs/heads/", "refs/tags/"))
    if is_named:
        options += ["--branch", revision.ref.split("/", 2)[2]]
        options += ["--depth={}".format(copy.depth)] if copy.depth else []
        options += ["--single-branch"] if single else []
    elif copy.depth and not revision.ref:
        node.warn("`depth` has no effect when `version` is a commit")

    def apply() -> None:
        try:
            node.progress("cloning " + copy.shown)
            copy.git("clone", *options, "--", copy.url, copy.folder, inside=False)
            if not is_named:
                copy.check_out(revision)
        except BaseException:
            # What is left would pass for a working copy under `update: false`.
            for path in copy.folder.iterdir() if existed else ():
                apply_all(files.absent(node, path))
            if not existed:
                shutil.rmtree(str(copy.folder), ignore_errors=True)
            raise

    return Change("clone {} into {}".format(copy.shown, copy.folder), apply, once=True)


def _updating(copy: Repository, revision: Revision, force: bool, moved: bool) -> Iterator[Change]:
    edited = copy.git("status", "--porcelain", "--untracked-files=no", "--ignore-submodules=all")
    switches = not copy.head().startswith(revision.commit)
    switches = switches or revision.branch not in (None, copy.branch())
    if edited and not force:
        raise _would_lose(copy.folder, "local modifications", edited)
    unpushed = switches and not force and copy.unpushed(revision.ref if revision.branch else "")
    if unpushed:
        raise _would_lose(copy.folder, "unpushed commits", unpushed)
    if edited:
        summary = "discard the local modifications in {}".format(copy.folder)
        yield Change(summary, lambda: copy.git("reset", "--hard"), once=True)
    if moved:
        verb = "set-url" if copy.remote in copy.git("remote").split() else "add"
        summary = "point {} at {}".format(copy.folder, copy.shown)
        words = ("remote", verb, "--", copy.remote, copy.url)
        yield Change(summary, lambda: copy.git(*words), once=True)
    if switches:
        summary = "check out {} in {}".format(revision.branch or revision.commit[:12], copy.folder)
        yield Change(summary, lambda: copy.check_out(revision), once=True)


def _submodules(copy: Repository, force: bool) -> Iterator[Change]:
    def apply() -> None:
        copy.git("submodule", "sync", "--recursive")
        copy.git("submodule", "update", "--init", "--recursive", *(["--force"] if force else []))

    status = copy.git("submodule", "status", "--recursive")
    # A plus marks a submodule that is at another commit than the recorded one.
    for path in () if force else re.findall(r"^\+\w+ (.*?)(?: \(\S*\))?$", status, re.MULTILINE):
        unpushed = copy.unpushed(submodule=path)
        if unpushed:
            raise _would_lose(copy.folder / path, "unpushed commits", unpushed)
    if any(not line.startswith(" ") for line in status.splitlines()):
        yield Change("update the submodules of {}".format(copy.folder), apply, once=True)


def _would_lose(folder: Path, work: str, evidence: str) -> TaskError:
    hint = "Commit and push them, or add `force: true` to give them up."
    return TaskError("{} has {}".format(folder, work), evidence=evidence, hint=hint)
