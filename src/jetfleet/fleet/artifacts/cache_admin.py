"""The cache as its owner sees it: what is in it, adding by hand, and clearing out."""

from __future__ import annotations

import contextlib
import shutil
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from jetfleet.errors import InputError, suggest
from jetfleet.fleet.artifacts.cache import (
    ADDED,
    BUILD,
    INSTALLED,
    RESOLUTION,
    URL,
    Artifact,
    Cache,
    key_of,
)
from jetfleet.fleet.artifacts.fetcher import Fetcher, looks_like
from jetfleet.fleet.artifacts.source import Source

SHORT_HASH = 12


class Kind(str, Enum):
    BUILD = "build"
    ADDED = "added"
    DOWNLOAD = "download"
    PACKAGE = "package"
    # An unfinished download, or a file whose note is missing or damaged.
    LEFTOVER = "leftover"


@dataclass(frozen=True)
class Entry:
    """A file in the cache. An unfinished download has no `sha256`.

    `used` is when a run last took it from the cache, or now if a node has it installed.
    """

    name: str
    kind: Kind
    origin: str
    path: Path
    sha256: str | None
    size: int
    used: float


def entries(cache: Cache) -> list[Entry]:
    origins = {(sha256, name): rest for sha256, name, *rest in _origins(cache)}
    installed = {each for note in cache.recall_all(INSTALLED) for each in note["hashes"]}
    found = []
    for path in cache.root.glob("files/*/*"):
        sha256 = path.parent.name
        kind, origin = origins.get((sha256, path.name), (Kind.LEFTOVER, "unknown"))
        with contextlib.suppress(FileNotFoundError):
            size = path.stat().st_size
            used = time.time() if sha256 in installed else path.parent.stat().st_mtime
            found.append(Entry(path.name, Kind(kind), origin, path, sha256, size, used))
    for path in cache.root.glob("partial/*"):
        with contextlib.suppress(FileNotFoundError):
            parts = [each for each in (path, *path.glob("**/*")) if each.is_file()]
            size, used = sum(each.stat().st_size for each in parts), path.stat().st_mtime
            found.append(Entry(path.name, Kind.LEFTOVER, "unfinished", path, None, size, used))
    return sorted(found, key=lambda each: (list(Kind).index(each.kind), each.name.lower()))


def add(fetcher: Fetcher, sources: Sequence[Source]) -> list[Artifact]:
    """Copy files into the cache: all of them, or none if one is bad."""
    checked = [(source, _checked(fetcher, source)) for source in sources]
    return [_keep(fetcher.cache, source, artifact) for source, artifact in checked]


def add_for(fetcher: Fetcher, source: Source, address: Source) -> Artifact:
    """Copy a file into the cache, to stand in for the download of `address`."""
    source = replace(source, name=address.name, sha256=address.sha256 or source.sha256)
    (artifact,) = add(fetcher, [source])
    fetcher.record_hash(address, artifact.sha256)
    return artifact


def called(cache: Cache, patterns: Sequence[str]) -> list[Entry]:
    """Return the entries that match. Raise if a pattern names neither one nor a recorded hash."""
    found = entries(cache)
    known = [(each.name, each.sha256) for each in found]
    known += [(note["name"], None) for note in cache.recall_all(URL)]
    for pattern in patterns:
        if not any(_is_called(name, sha256, [pattern]) for name, sha256 in known):
            hint = suggest(pattern, (each.name for each in found), "See `jetfleet cache list`.")
            raise InputError(f"the cache has nothing called '{pattern}'", hint=hint)
    return [each for each in found if _is_called(each.name, each.sha256, patterns)]


def stale(cache: Cache, days: float) -> list[Entry]:
    """Return the unused files that are known to be easy to get again."""
    limit = time.time() - days * 86400
    # A damaged note may have been the one that protects a download or a package.
    is_sure = not any(map(cache.has_damaged_notes, (ADDED, INSTALLED)))
    kinds = (Kind.DOWNLOAD, Kind.PACKAGE) if is_sure else ()
    unused = (each for each in entries(cache) if each.used <= limit)
    return [each for each in unused if each.kind in kinds or each.sha256 is None]


def remove(cache: Cache, chosen: Sequence[Entry]) -> list[Entry]:
    """Delete the entries that no running command uses, and return those."""
    gone = [each for each in chosen if _remove(cache, each)]
    files = {(each.sha256, each.name) for each in gone}
    for kind in (BUILD, ADDED):
        cache.forget(kind, lambda note: (note.get("sha256"), note.get("name")) in files)
    return gone


def forget_hashes(cache: Cache, patterns: Sequence[str]) -> None:
    """Drop the recorded hashes of these names, so that their next download is accepted."""

    cache.forget(URL, lambda note: _is_called(str(note.get("name")), note.get("sha256"), patterns))


def _is_called(name: str, sha256: str | None, patterns: Sequence[str]) -> bool:
    """Return whether one of the patterns fits a file's name, or is the start of its hash."""
    return any(
        name == each
        or fnmatchcase(name, each)
        or (len(each) >= SHORT_HASH and (sha256 or "").startswith(each))
        for each in patterns
    )


def _checked(fetcher: Fetcher, source: Source) -> Artifact:
    artifact = replace(fetcher, takes_added=False).fetch(source)
    if not looks_like(artifact.path, source.name):
        raise InputError(
            f"{source} is not what the name {source.name} says",
            hint="It may be a login page. Fetch it again.",
        )
    notes = fetcher.cache.recall_all(URL)
    hashes = {str(note.get("sha256")) for note in notes if note.get("name") == source.name}
    if hashes and artifact.sha256 not in hashes:
        raise InputError(
            f"{source} has another checksum than {source.name} had at its first download",
            evidence=f"wanted {', '.join(sorted(hashes))}\nfound  {artifact.sha256}",
            hint=f"If you trust it, run `jetfleet cache prune {source.name}` first.",
        )
    return artifact


def _keep(cache: Cache, source: Source, artifact: Artifact) -> Artifact:
    kept = cache.copy_in(artifact, source.name)
    origin = str(source) if source.is_url else str(artifact.path)
    note = {"name": source.name, "sha256": kept.sha256, "origin": origin}
    cache.remember(ADDED, key_of(source.name), note)
    return kept


def _remove(cache: Cache, entry: Entry) -> bool:
    if entry.sha256:
        return cache.remove(entry.sha256, entry.name)
    with contextlib.suppress(TimeoutError), cache.lock(entry.path.stem).acquire(blocking=False):
        if entry.path.is_dir():
            shutil.rmtree(entry.path)
        entry.path.unlink(missing_ok=True)
        return True
    return False


def _origins(cache: Cache) -> Iterator[tuple[Any, Any, str, str]]:
    """Yield each file's hash, name, kind and origin. Of several for one file, the last counts."""
    for note in cache.recall_all(RESOLUTION):
        for name, sha256 in note.get("files", {}).items():
            yield sha256, name, Kind.PACKAGE, "a package index"
    for note in cache.recall_all(URL):
        yield note.get("sha256"), note.get("name"), Kind.DOWNLOAD, str(note.get("url"))
    for note in cache.recall_all(ADDED):
        yield note.get("sha256"), note.get("name"), Kind.ADDED, str(note.get("origin"))
    for note in cache.recall_all(BUILD):
        platform = note.get("platform", {})
        system = f"L4T {platform['l4t']}" if platform.get("l4t") else platform.get("os")
        origin = f"{note.get('title')}, built on {note.get('builder')} for {system}"
        yield note.get("sha256"), note.get("name"), Kind.BUILD, origin
