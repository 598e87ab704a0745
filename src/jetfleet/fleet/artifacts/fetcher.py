"""Turns a source into a file on the controller: from disk, from the cache, or by one download."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import quote

from jetfleet.errors import JetfleetError
from jetfleet.fleet.artifacts.cache import ADDED, URL, Artifact, Cache, key_of
from jetfleet.fleet.artifacts.source import Source, without_secrets
from jetfleet.node.files import sha256_of

# A login page that comes with status 200 must not become the hash that we hold to.
_MAGIC = {".whl": b"PK", ".xz": b"\xfd7zXZ", ".gz": b"\x1f\x8b", ".tgz": b"\x1f\x8b", ".deb": b"!<"}

# Lock key -> when and how its holder failed, for the threads that were waiting for it.
_failures: dict[str, tuple[float, JetfleetError]] = {}


class Requester(Protocol):
    """What is needed of a `Host`."""

    def find_file(self, name: str) -> Path: ...

    def progress(self, text: str, done: int = 0, total: int = 0) -> None: ...

    def raise_if_interrupted(self) -> None: ...


@dataclass(frozen=True)
class Fetcher:
    """Gets files for one host.

    A file in `folder`, the project's wheelhouse, stands in for a download of its name. The cache
    is shared by all projects, so a file there does so only by its hash or for a built-in address.
    """

    host: Requester
    folder: Path | None = None
    mirror: str | None = None
    offline: bool = False
    cache: Cache = field(default_factory=Cache)
    takes_added: bool = True
    # Further options of requests for a download, such as a certificate or a proxy.
    options: Mapping[str, Any] | None = None

    def known_hash(self, source: Source) -> str | None:
        """The hash that `fetch` would give, where that can be told without a download."""
        if local := self._local(source):
            return local.sha256
        if source.is_built:
            return source.sha256
        by_name = self.takes_added and source.is_built_in
        added = self.cache.recall(ADDED, key_of(source.name)) if by_name else {}
        first = self.cache.recall(URL, key_of(source.location))
        return source.sha256 or first.get("sha256") or added.get("sha256")

    def at_hand(self, source: Source) -> Artifact | None:
        if local := self._local(source):
            return local
        sha256 = self.known_hash(source)
        return self.cache.get(sha256, source.name) if sha256 else None

    def fetch(self, source: Source) -> Artifact:
        if artifact := self.at_hand(source):
            return artifact
        with self.once(key_of(source.location), source.name):
            return self.at_hand(source) or self._download(source)

    def record_hash(self, source: Source, sha256: str) -> None:
        """Record which file an address stands for. Later downloads must match it."""
        note = {"url": str(source), "name": source.name, "sha256": sha256}
        self.cache.remember(URL, key_of(source.location), note)

    def locked(self, key: str, what: str) -> AbstractContextManager[object]:
        """Take the cache's lock `key`. A long wait shows as progress, and Ctrl-C ends it."""
        asked_at = time.monotonic()

        def wait() -> bool:
            self.host.raise_if_interrupted()
            if time.monotonic() - asked_at > 1:
                self.host.progress(f"waiting for {what}")
            return False

        return self.cache.lock(key).acquire(cancel_check=wait)

    @contextmanager
    def once(self, key: str, what: str) -> Iterator[None]:
        """One host at a time makes `what`. If it fails, those that waited for it fail alike."""
        asked_at = time.monotonic()
        with self.locked(key, what):
            if key in _failures and _failures[key][0] > asked_at:
                raise _failures[key][1]
            try:
                yield
            except JetfleetError as error:
                _failures[key] = (time.monotonic(), error)
                raise

    def _local(self, source: Source) -> Artifact | None:
        if not source.is_url:
            path = self.host.find_file(source.location)
        elif self.folder and not source.is_built and (self.folder / source.name).exists():
            path = self.folder / source.name
        else:
            return None
        if not path.is_file():
            raise JetfleetError(f"{path} is not a file", hint="A folder goes in `wheelhouse`.")
        artifact = self.cache.local(path.absolute())
        if source.sha256 not in (None, artifact.sha256):
            raise wrong_checksum(f"{path} does not have", source, artifact.sha256)
        return artifact

    def _download(self, source: Source) -> Artifact:
        """Try each of the file's addresses in turn."""
        if source.is_built:
            raise JetfleetError(f"{source.name} has left the cache", hint="Apply again.")
        purpose = f"--name {source.name}" if source.is_built_in else "--for URL"
        by_hand = (
            f"run `jetfleet cache add FILE {purpose}`, or put it in the `wheelhouse` folder as "
            f"{source.name}"
        )
        if self.offline:
            raise JetfleetError(
                f"{source.name} is not in the cache, and `jetfleet_offline` is set",
                hint=f"Apply once without `jetfleet_offline`, or fetch {source} and {by_hand}.",
            )
        urls = [source.location, *source.fallbacks]
        if self.mirror and source.is_built_in:
            urls = [f"{self.mirror.rstrip('/')}/{quote(source.name)}"]
        failures: list[JetfleetError] = []
        for url in urls:
            try:
                return self._download_from(url, source, by_hand)
            except JetfleetError as error:
                failures.append(error)
        first, *others = (each.problem for each in failures)
        also = [f"{url}: {each.message}" for url, each in zip(urls[1:], others, strict=True)]
        evidence = "\n".join([first.evidence, *also])
        raise JetfleetError(first.message, evidence=evidence, hint=first.hint)

    def _download_from(self, url: str, source: Source, by_hand: str) -> Artifact:
        # Late, because requests is slow to import and most runs download nothing.
        from jetfleet.fleet.artifacts.download import DownloadError, download

        # Each address resumes its own part, so a bad one cannot spoil another's.
        key = key_of(url if url in source.fallbacks else source.location)
        partial = self.cache.folder("partial") / key

        def report(done: int, total: int) -> None:
            self.host.raise_if_interrupted()
            self.host.progress(f"downloading {source.name}", done, total)

        try:
            report(0, 0)
            download(url, partial, report, self.options)
            if not looks_like(partial, source.name):
                partial.unlink()
                raise DownloadError("the server sent something else, perhaps a login page")
        except DownloadError as error:
            mirror = ", or point `download_mirror` at a server that has it" * source.is_built_in
            raise JetfleetError(
                f"could not download {source.name}: {error}",
                evidence=without_secrets(url),
                hint=f"Run again to resume. If the address is dead, get the file elsewhere and "
                f"{by_hand}{mirror}.",
            ) from None
        sha256 = self._verify(partial, source)
        artifact = self.cache.put(partial, source.name, sha256)
        self.record_hash(source, sha256)
        return artifact

    def _verify(self, partial: Path, source: Source) -> str:
        wanted, found = self.known_hash(source), sha256_of(partial)
        if wanted in (None, found):
            return found
        partial.unlink()
        if source.sha256:
            raise wrong_checksum(f"{source.name} arrived without", source, found)
        raise JetfleetError(
            f"{source.name} arrived with another checksum than at its first download",
            evidence=f"wanted {wanted}\nfound  {found}",
            hint="Run again. If the publisher has replaced the file and you trust it, run "
            f"`jetfleet cache prune {source.name}`.",
        )


def wrong_checksum(subject: str, source: Source, found: str) -> JetfleetError:
    """The error for a file that is not the pinned one. `subject` begins its sentence."""
    if source.is_built_in:
        which = f"that its publisher gives for {source.name}"
        other = "name it by its path in `torch_wheel`, `python_packages` or its own variable"
    else:
        which, other = "that was asked for", "correct the #sha256= after its name"
    return JetfleetError(
        f"{subject} the checksum {which}",
        evidence=f"wanted {source.sha256}\nfound  {found}",
        hint=f"Get the file again. To use a different file that you trust, {other}.",
    )


def looks_like(path: Path, name: str) -> bool:
    with path.open("rb") as file:
        return file.read(8).startswith(_MAGIC.get(Path(name).suffix, b""))
