"""Removes files, and counts the space that this frees."""

import contextlib
import os
from pathlib import Path
from typing import Iterable, Iterator, List

from jetfleet.node import files
from jetfleet.node.model import Change, Result
from jetfleet.node.runtime import Node, shell_line
from jetfleet.node.system.changes import apply_all
from jetfleet.node.values import format_size


class Remover:
    """Removes files, and keeps count.

    Its `result` has the bytes `freed`, and a line for each thing that is `kept`.
    """

    def __init__(self, node: Node) -> None:
        self._node = node
        self.freed = 0
        self.kept: List[str] = []

    @property
    def result(self) -> Result:
        return {"freed": self.freed, "kept": self.kept}

    def remove(self, what: str, paths: Iterable[Path]) -> Iterator[Change]:
        present = [path for path in paths if os.path.lexists(str(path))]

        def apply() -> None:
            self._node.progress("removing " + what)
            for path in present:
                apply_all(files.absent(self._node, path))

        if present:
            size = sum(_size(each) for path in present for each in tree(path))
            self.freed += size
            summary = "remove {} ({})".format(what, format_size(size))
            yield Change(summary, apply, by_hand=shell_line(["rm", "-r", "--", *present]))

    def without_block(self, path: Path) -> Iterator[Change]:
        """Take a block out of a file, and remove the file if it has nothing else."""
        before = files.read(path) or ""
        yield from self.rewrite(
            path,
            before,
            files.with_block(before, "", path=str(path)),
        )

    def rewrite(self, path: Path, before: str, after: str) -> Iterator[Change]:
        if after == before:
            return
        if after or path.is_symlink():
            for change in files.content(self._node, path, after):
                change.summary = "take jetfleet's lines out of {}".format(path)
                yield change
        else:
            yield from files.absent(self._node, path)


def tree(path: Path) -> Iterator[Path]:
    """Yield the files and links at or below a path, without following a link."""
    if path.is_symlink() or not path.is_dir():
        yield path
        return
    for parent, folders, names in os.walk(str(path)):
        yield from (Path(parent, name) for name in names)
        yield from filter(Path.is_symlink, (Path(parent, name) for name in folders))


def pruning(*folders: Path) -> Change:
    """Return a change that removes, in this order, those of the folders that are empty."""

    def prune() -> None:
        for folder in folders:
            with contextlib.suppress(OSError):
                folder.rmdir()

    return Change("remove empty folders", prune, once=True, quiet=True)


def folders_in(folder: Path) -> List[Path]:
    """Return a folder and those below it, the deepest first."""
    return [Path(parent) for parent, _, _ in os.walk(str(folder), topdown=False)]


def _size(path: Path) -> int:
    with contextlib.suppress(OSError):
        status = path.lstat()
        # A file with another name, as in a venv's candidate, keeps its space.
        return status.st_blocks * 512 if status.st_nlink == 1 else 0
    return 0
