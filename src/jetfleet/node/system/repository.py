"""A git working copy on the node, and its remote. Works with git 2.17, which JetPack 4 has."""

import os
import re
import shlex
from pathlib import Path
from typing import List, NamedTuple, Optional

from jetfleet.node.model import MissingError, TaskError
from jetfleet.node.runtime import Node, Word
from jetfleet.node.system.changes import ENGLISH, require_program, without_credentials

_COMMIT = re.compile(r"[0-9a-f]{4,64}$")


class Revision(NamedTuple):
    """A commit and the ref that names it. Without a ref, the commit may be abbreviated."""

    commit: str
    ref: str = ""

    @property
    def branch(self) -> Optional[str]:
        return self.ref[len("refs/heads/") :] if self.ref.startswith("refs/heads/") else None


class Repository:
    """The working copy in `folder`, which knows `url` as `remote`. `depth` limits its history."""

    def __init__(
        self, node: Node, url: str, folder: Path, remote: str, depth: Optional[int], ssh: List[str]
    ) -> None:
        require_program(node, "git", "git")
        self.url = url
        self.shown = without_credentials(url)
        self.folder = folder
        self.remote = remote
        self.depth = depth
        self._node = node
        # Nobody is there to answer a prompt, and reading the status must not write the index.
        self._environment = {**ENGLISH, "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}
        if ssh:
            words = [node.environment.get("GIT_SSH_COMMAND", "ssh"), *map(shlex.quote, ssh)]
            self._environment["GIT_SSH_COMMAND"] = " ".join(words)

    @property
    def exists(self) -> bool:
        return os.path.exists(self.folder / ".git")

    def git(self, *words: Word, inside: bool = True, check: bool = True) -> str:
        """Run git and return its output. Without `check`, a failure returns empty text."""
        place: List[Word] = ["-C", self.folder] if inside else []
        done = self._node.run(["git", *place, *words], check=False, env=self._environment)
        if done.rc != 0 and check:
            evidence = without_credentials(done.last_lines)
            cause = re.search(r"^(?:fatal|error): (.*)", evidence, re.MULTILINE)
            raise TaskError(
                "git {} failed: {}".format(words[0], cause.group(1) if cause else self.shown),
                evidence=evidence,
                hint="For a new host, add `accept_newhostkey: true`."
                if "Host key" in evidence
                else "",
            )
        return done.stdout.strip("\n") if done.rc == 0 else ""

    def head(self) -> str:
        return self.git("rev-parse", "--verify", "HEAD")

    def branch(self) -> str:
        return self.git("symbolic-ref", "--short", "--quiet", "HEAD", check=False)

    def unpushed(self, ref: str = "", submodule: str = ".") -> str:
        """List the commits of `ref` and of a detached HEAD that no remote or tag has."""

        def ask(*words: str) -> str:
            return self.git("-C", submodule, *words, check=False)

        tips = [ref] if ref else []
        moves = ask("reflog", "--format=%gs").splitlines()
        last = next((move for move in moves if not move.startswith("reset:")), "checkout:")
        # A commit that was only checked out, such as a pull request's, need not be on any ref.
        if not (ask("symbolic-ref", "--quiet", "HEAD") or last.startswith(("checkout:", "clone:"))):
            tips.append("HEAD")
        unshared = ["--ignore-missing", *tips, "--not", "--remotes", "--tags", "--"]
        return ask("log", "--oneline", "-10", *unshared) if tips else ""

    def resolve(self, version: str) -> Revision:
        """Look a version up on the remote. HEAD is the checked-out branch, else the default one."""
        patterns = ("HEAD", "refs/heads/*", "refs/tags/*", version)
        try:
            listed = self.git("ls-remote", "--symref", "--", self.url, *patterns, inside=False)
        except TaskError as error:
            raise MissingError(error.message, hint=error.hint, evidence=error.evidence) from None
        rows = [line.split("\t") for line in listed.splitlines()]
        commits = {ref: commit for commit, ref in rows if not commit.startswith("ref: ")}
        refs = ["refs/heads/" + version, "refs/tags/" + version, version]
        if version == "HEAD":
            default = [to[5:] for to, ref in rows if to.startswith("ref: ") and ref == "HEAD"]
            refs = ["refs/heads/" + (self.branch() if self.exists else ""), *default, "HEAD"]
        for ref in refs:
            if ref in commits:
                return Revision(commits.get(ref + "^{}", commits[ref]), ref)
        if not is_commit(version):
            raise TaskError("{} has no branch or tag called '{}'".format(self.shown, version))
        return Revision(version)

    def check_out(self, revision: Revision) -> None:
        """Fetch the revision and switch to it."""
        remote, depth = self.remote, self.depth
        # A commit cannot be asked for by name, so it takes the whole history.
        if revision.ref:
            tracking = revision.ref.replace("refs/heads/", "refs/remotes/{}/".format(remote), 1)
            is_kept = tracking.startswith(("refs/remotes/", "refs/tags/"))
            spec = "+{}:{}".format(revision.ref, tracking) if is_kept else revision.ref
            extent = ["--depth={}".format(depth)] if depth else ["--tags", "--force"]
            self.git("fetch", *extent, remote, spec)
        elif not self.git("rev-parse", "--verify", revision.commit + "^{commit}", check=False):
            shallow = self.git("rev-parse", "--is-shallow-repository") == "true"
            spec = "+refs/heads/*:refs/remotes/{}/*".format(remote)
            self.git(
                "fetch", "--tags", "--force", *(["--unshallow"] if shallow else []), remote, spec
            )
        if revision.branch:
            self.git("checkout", "-B", revision.branch, tracking, "--")
        else:
            self.git("checkout", "--detach", revision.commit + "^{commit}", "--")


def is_commit(version: str) -> bool:
    return bool(_COMMIT.match(version))
