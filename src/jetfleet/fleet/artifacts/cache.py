"""The store on the controller's disk. Threads and processes may share it.

format                   the layout's version
files/SHA256/NAME        content, put there by a rename
notes/KIND/KEY.json      what is known: the hash behind a URL, the outcome of a resolution
partial/  locks/         downloads under way, and who is making what
"""

from __future__ import annotations

import fcntl
import functools
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jetfleet.errors import JetfleetError
from jetfleet.node.files import sha256_of
from jetfleet.node.lib import atomic
from jetfleet.paths import cache_dir
from jetfleet.remote.blobs import LocalBlob, blob_from_file

if TYPE_CHECKING:
    from filelock import BaseFileLock

FORMAT = 1

# The kinds of note that say where a file came from, or that it is needed.
URL, ADDED, BUILD, RESOLUTION, INSTALLED = "url", "added", "build", "resolution", "installed"
# These are about models, whose files are in the user's Hugging Face cache.
MODEL_COMMIT, MODEL_FILES = "model-commit", "model-files"

# The fields that a note of each kind must have. One that lacks any is damaged, and is ignored.
_FIELDS: dict[str, dict[str, type | tuple[type, ...]]] = {
    URL: {"name": str, "sha256": str},
    ADDED: {"name": str, "sha256": str},
    BUILD: {"name": str, "sha256": str, "identity": dict, "platform": dict, "built": (int, float)},
    RESOLUTION: {"files": dict},
    INSTALLED: {"hashes": list},
    MODEL_COMMIT: {"commit": str},
    MODEL_FILES: {"files": list},
    "apt": {"sha256": str, "fetched": (int, float)},
    "local": {"sha256": str},
    "openmpi-version": {"version": (str, type(None))},
    "torch-links": {"links": (list, type(None))},
    "wheel-links": {"links": list},
}


@dataclass(frozen=True)
class Artifact:
    """A file on the controller whose hash is known."""

    path: Path
    sha256: str

    @property
    def blob(self) -> LocalBlob:
        return blob_from_file(self.path, self.sha256)


def key_of(*inputs: object) -> str:
    """A name for whatever follows from these JSON values."""
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()[:32]


@contextmanager
def disk_errors_explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise JetfleetError(
            f"on the controller, {error.filename or cache_dir()}: {error.strerror or error}",
            hint=f"jetfleet keeps downloads in {cache_dir()}; JETFLEET_CACHE_DIR moves them.",
        ) from None


# Each node's thread asks about each of a project's wheels several times.
_local_files: dict[tuple[Path, Path, tuple[int, ...]], Artifact] = {}


class Cache:
    def __init__(self, root: Path | None = None) -> None:
        self.root = (root or cache_dir() / "artifacts").absolute()
        marker = self.root / "format"
        found = marker.read_text(errors="replace").strip() if marker.exists() else ""
        if not found.isdecimal():
            _write(marker, str(FORMAT))
        elif int(found) > FORMAT:
            raise JetfleetError(
                f"the cache {self.root} has format {found!r}, and this jetfleet reads {FORMAT}",
                hint="Upgrade jetfleet, delete that folder, or set JETFLEET_CACHE_DIR to another.",
            )

    def get(self, sha256: str, name: str) -> Artifact | None:
        """Return the file, or None if it is absent or damaged. `put` then replaces it."""
        path = self.root / "files" / sha256 / name
        self._lock_file(sha256, fcntl.LOCK_SH)
        try:
            if blob_from_file(path).sha256 != sha256:
                return None
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return None
        # The folder's time says when the file was last used, which `cache prune` goes by.
        with suppress(OSError):
            os.utime(path.parent)
        return Artifact(path, sha256)

    def put(self, file: Path, name: str, sha256: str | None = None) -> Artifact:
        """Move in a file from the cache's own `folder`."""
        sha256 = sha256 or sha256_of(file)
        self._lock_file(sha256, fcntl.LOCK_SH)
        path = self.folder(f"files/{sha256}") / name
        os.replace(file, path)
        return Artifact(path, sha256)

    def copy_in(self, file: Artifact, name: str) -> Artifact:
        """Return the file as the cache has it under `name`, after copying it if need be."""
        key = key_of(file.sha256, name)
        with self.lock(key):
            if kept := self.get(file.sha256, name):
                return kept
            return self.put(shutil.copyfile(file.path, self.folder("partial") / key), name)

    def remove(self, sha256: str, name: str) -> bool:
        """Delete a file. Return False if another process has got or put it, and still runs."""
        try:
            self._lock_file(sha256, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            return False
        try:
            (self.root / "files" / sha256 / name).unlink(missing_ok=True)
            with suppress(OSError):
                (self.root / "files" / sha256).rmdir()
        finally:
            self._lock_file(sha256, fcntl.LOCK_UN)
        return True

    def local(self, path: Path) -> Artifact:
        """A file outside the cache. Its hash is remembered for as long as it is untouched."""
        status = path.stat()
        stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if (self.root, path, stamp) not in _local_files:
            key = key_of("local", str(path))
            with self.lock(key):
                note = self.recall("local", key)
                if note.get("stamp") != list(stamp):
                    note = {"path": str(path), "stamp": stamp, "sha256": sha256_of(path)}
                    self.remember("local", key, note)
            _local_files[self.root, path, stamp] = Artifact(path, note["sha256"])
        return _local_files[self.root, path, stamp]

    def recall(self, kind: str, key: str) -> dict[str, Any]:
        """Return a stored note. It is empty if there is none, or it cannot be read."""
        try:
            note = json.loads(self.note_path(kind, key).read_bytes())
        except (FileNotFoundError, ValueError):
            return {}
        return note if _is_intact(kind, note) else {}

    def recall_all(self, kind: str) -> list[dict[str, Any]]:
        notes = (self.recall(kind, file.stem) for file in self.root.glob(f"notes/{kind}/*.json"))
        return [note for note in notes if note]

    def has_damaged_notes(self, kind: str) -> bool:
        return len(self.recall_all(kind)) < len(list(self.root.glob(f"notes/{kind}/*.json")))

    def remember(self, kind: str, key: str, note: dict[str, Any]) -> None:
        _write(self.note_path(kind, key), json.dumps(note, indent=1))

    def forget(self, kind: str, is_meant: Callable[[dict[str, Any]], bool]) -> None:
        for file in self.root.glob(f"notes/{kind}/*.json"):
            if is_meant(self.recall(kind, file.stem)):
                file.unlink(missing_ok=True)

    def note_path(self, kind: str, key: str) -> Path:
        return self.root / "notes" / kind / f"{key}.json"

    def folder(self, name: str) -> Path:
        path = self.root / name
        path.mkdir(parents=True, exist_ok=True)
        return path

    @contextmanager
    def scratch(self, key: str = "") -> Iterator[Path]:
        """Yield an empty private folder for the block. Unlike /tmp, it is not in RAM.

        With the `key` of a lock that the caller holds, it replaces what a killed run left.
        """
        path = self.folder("partial") / (key or os.urandom(16).hex())
        shutil.rmtree(path, ignore_errors=True)
        path.mkdir(0o700)
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)

    def lock(self, key: str) -> BaseFileLock:
        """Return the lock named `key`, which keeps out other threads and other processes."""
        from filelock import FileLock  # Late, because it is slow to import.

        return FileLock(self.folder("locks") / key)

    def _lock_file(self, sha256: str, operation: int) -> None:
        # One byte of one lock file stands for each cached file, so many files cost one descriptor.
        offset = int(key_of(sha256)[:12], 16)
        fcntl.lockf(_open_until_exit(self.folder("locks") / "in-use"), operation, 1, offset)


@functools.cache
def _open_until_exit(path: Path) -> int:
    return os.open(path, os.O_RDWR | os.O_CREAT, 0o666)


def _is_intact(kind: str, note: object) -> bool:
    if not isinstance(note, dict):
        return False
    if not all(isinstance(note.get(name, ...), of) for name, of in _FIELDS.get(kind, {}).items()):
        return False
    lists = [note[name] for name, of in _FIELDS.get(kind, {}).items() if of is list]
    if kind == RESOLUTION:
        lists.append(note["files"].values())
    return all(isinstance(item, str) for items in lists for item in items)


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic.replacing(str(path), mode=0o644) as file:
        file.write(f"{text}\n".encode())
