"""Who started a job, from where, and at which commit."""

from __future__ import annotations

import getpass
import os
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from jetfleet.fleet.common import checked


@dataclass(frozen=True)
class Origin:
    """The source of a job's code. `commit` and `dirty` are None outside a git repository."""

    user: str
    host: str
    folder: str
    commit: Annotated[str, checked.commit] | None = None
    dirty: bool | None = None

    @classmethod
    def of(cls, folder: Path) -> Origin:
        """Describe this controller, and the folder that has the job's code."""
        commit = _git(folder, "rev-parse", "HEAD")
        changes = commit and _git(folder, "status", "--porcelain", "--", ".")
        dirty = None if changes is None else bool(changes)
        return cls(_user(), socket.gethostname(), str(folder.resolve()), commit, dirty)

    @property
    def owner(self) -> str:
        return f"{self.user}@{self.host}"

    @property
    def revision(self) -> str:
        """The commit as `git describe --dirty` abbreviates it."""
        return self.commit[:7] + "-dirty" * bool(self.dirty) if self.commit else "-"


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return str(os.getuid())


def _git(folder: Path, *words: str) -> str | None:
    argv = ["git", "--no-optional-locks", "-C", str(folder), *words]
    try:
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return None if done.returncode else done.stdout.decode(errors="replace").strip()
