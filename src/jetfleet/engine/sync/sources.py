"""Where the content of a push comes from: the controller's disk, or one of the nodes."""

from __future__ import annotations

import contextlib
import hashlib
import io
import os
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from jetfleet.engine.host import Host
from jetfleet.engine.sync.pulling import hash_files
from jetfleet.engine.sync.rows import call_streaming, not_a_listing
from jetfleet.errors import JetfleetError
from jetfleet.events import EventBus
from jetfleet.node.model import CancelledError, Result
from jetfleet.node.relay.offer import offer_files, withdraw_files
from jetfleet.node.sync import calls, stream
from jetfleet.node.sync.steps import Step, needs_digest
from jetfleet.node.sync.tree import FILE, Entry, Tree
from jetfleet.remote.blobs import RELAY_SIZE, Holder, LocalBlob, blob_from_file
from jetfleet.remote.relay import parse_cluster


def entry_of(tree: Tree, step: Step) -> Entry:
    """Return the step's file, by its index, so that a node can ask only for what was offered."""
    if not 0 <= step.entry < len(tree.entries) or tree.entries[step.entry].kind != FILE:
        raise not_a_listing(step)
    return tree.entries[step.entry]


class Source:
    """The files of a tree on the controller."""

    def digests(self, host: Host, tree: Tree, steps: Sequence[Step]) -> Callable[[Step], str]:
        """Return a function that gives the SHA-256 of a step's file."""

        def digest(step: Step) -> str:
            host.raise_if_interrupted()
            try:
                return blob_from_file(Path(tree.base, entry_of(tree, step).path)).sha256
            except OSError:
                # The attempt to send it will tell what is wrong.
                return ""

        return digest

    @contextlib.contextmanager
    def content(self, host: Host, tree: Tree, files: Sequence[Entry]) -> Iterator[LocalBlob]:
        """Offer the files as one packed stream, which is read as it is sent."""
        paths = [os.path.join(tree.base, file.path) for file in files]
        yield LocalBlob(
            "files",
            _name_of(tree, files),
            sum(file.size for file in files),
            lambda: io.BufferedReader(_Reader(stream.pack(paths, tree.options.compress))),
        )


class NodeSource(Source):
    """The files of a tree on a node. They pass through the controller only if they have to."""

    def __init__(self, holder: Host) -> None:
        self._holder = replace(holder.as_login, events=EventBus())
        self._lock = threading.Lock()
        self._digests: dict[str, str] = {}
        self._offers: dict[str, _Offer] = {}
        self._users: Counter[str] = Counter()

    def digests(self, host: Host, tree: Tree, steps: Sequence[Step]) -> Callable[[Step], str]:
        paths = {entry_of(tree, step).path for step in steps if needs_digest(step)}
        with self._lock:
            self._digests |= hash_files(self._holder, tree, sorted(paths - self._digests.keys()))
        return lambda step: self._digests[entry_of(tree, step).path]

    @contextlib.contextmanager
    def content(self, host: Host, tree: Tree, files: Sequence[Entry]) -> Iterator[LocalBlob]:
        # The holder cannot answer other calls while it receives, so it shares no offer.
        is_holder = host.name == self._holder.name
        # A repeated command comes to the same name, and so resumes from the nodes' spools.
        identity = (self._holder.name, _name_of(tree, files), is_holder, host.relay)
        key = hashlib.sha256(ascii(identity).encode()).hexdigest()
        with self._lock:
            if key not in self._offers:
                self._offers[key] = _Offer(key, self._holder, tree, files, host.relay, is_holder)
            offer = self._offers[key]
            self._users[key] += 1
        try:
            if offer.lacks_room:
                host.warn(
                    f"the files pass through the controller, because {self._holder.name} has no "
                    "room for a temporary copy"
                )
            yield offer.blob
        except JetfleetError as error:
            raise offer.error or error from None
        finally:
            with self._lock:
                self._users[key] -= 1
                if not self._users[key]:
                    self._offers.pop(key).close()


class _Offer:
    """One batch of a node's files, in that node's spool and, once needed, on the controller."""

    def __init__(
        self,
        name: str,
        holder: Host,
        tree: Tree,
        files: Sequence[Entry],
        relay: bool,
        for_holder: bool,
    ) -> None:
        self.error: JetfleetError | None = None
        self._host = holder
        self._tree = tree
        self._paths = [file.path for file in files]
        self._lock = threading.Lock()
        self._folder = tempfile.TemporaryDirectory(prefix="jetfleet-")
        self._copy: Path | None = None
        self._may_download = True
        size = sum(file.size for file in files)
        self._spool = self._pack(name, size) if relay and size >= RELAY_SIZE else None
        self.lacks_room = relay and size >= RELAY_SIZE and not self._spool
        if not self._spool:
            self._download()
        self._may_download = not for_holder
        self.blob = LocalBlob("files", name, size, self._open)
        self.blob.holder = self._spool

    def close(self) -> None:
        self._folder.cleanup()
        if self._spool:
            with contextlib.suppress(JetfleetError):
                self._host.call(withdraw_files, name=self.blob.sha256)

    def _pack(self, name: str, size: int) -> Holder | None:
        def parse(reply: Result) -> Holder | None:
            if reply["checksums"] is None:
                return None
            checksums = bytes.fromhex(reply["checksums"])
            return Holder(self._host.name, parse_cluster(reply), checksums)

        paths = [os.path.join(self._tree.base, path) for path in self._paths]
        compress = self._tree.options.compress
        return self._host.ask(
            offer_files, parse, name=name, paths=paths, size=size, compress=compress
        )

    def _open(self) -> IO[bytes]:
        """Open the controller's copy. This runs on an upload's thread, which takes only OSError."""
        with self._lock:
            try:
                if not (self._copy or self.error) and self._may_download:
                    self._download()
            except CancelledError:
                pass
            except JetfleetError as error:
                cause = f"the files could not be read on {self._host.name}: {error.problem.message}"
                self.error = JetfleetError(cause, hint=error.problem.hint)
            if not self._copy:
                raise OSError("the files were not downloaded")
            return self._copy.open("rb")

    def _download(self) -> None:
        path = Path(self._folder.name, "files")
        tree = self._tree
        arguments = {"base": tree.base, "paths": self._paths, "compress": tree.options.compress}
        with path.open("wb") as file:

            def restart() -> None:
                file.seek(0)
                file.truncate()

            call_streaming(
                self._host, calls.send_files, arguments, restart=restart, take=file.write
            )
        self._copy = path


def _name_of(tree: Tree, files: Sequence[Entry]) -> str:
    """Name a batch by its listing, since hashing its content would delay the first node."""
    listing = (tree.base, tree.options.compress, [(f.path, f.size, f.mtime) for f in files])
    return hashlib.sha256(ascii(listing).encode()).hexdigest()


class _Reader(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size
