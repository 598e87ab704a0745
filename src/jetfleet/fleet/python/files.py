"""Turns the origin of a package into a file on the controller: a wheel, or a source archive."""

from __future__ import annotations

import gzip
import io
import os
import re
import tarfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion

from jetfleet.engine.sync import local_tree
from jetfleet.errors import JetfleetError
from jetfleet.fleet.artifacts.cache import ADDED, URL, Artifact, key_of
from jetfleet.fleet.artifacts.fetcher import Fetcher
from jetfleet.fleet.artifacts.source import Source, without_secrets
from jetfleet.fleet.common.secret_files import secret_files
from jetfleet.fleet.python.indexes import Indexes
from jetfleet.fleet.python.origin import Kind, Origin
from jetfleet.fleet.python.requirements import ALGORITHMS, Requirements
from jetfleet.fleet.python.uv import ProgramError, run_program
from jetfleet.fleet.python.wheel import Wheel
from jetfleet.node.files import digest_of
from jetfleet.node.lib.text import decode
from jetfleet.node.sync.secrets import NAMES_INDEXES
from jetfleet.node.sync.tree import FILE, LINK, Options, Tree

# A folder is sent as `push` would send it, less what a build or jetfleet puts there.
_FOLDER = Options(
    ignore=(
        *(".git", "__pycache__/", "*.egg-info/", "/build/", "/dist/", "pylock.*.toml"),
        *("/inventories/", "/inventory/", "group_vars/", "host_vars/"),
    ),
    ignore_files=(".gitignore", ".jetfleetignore"),
    skip_environments=True,
)
# A build may read the requirements, so they are sent, but without the logins of their addresses.
_LOGIN = re.compile(r"""(https?://)[^/\s"']*@""")
# The same content must make the same archive. A wheel cannot hold a time before 1980.
_ARCHIVE_TIME = 1_600_000_000
# The requirements files that this process has downloaded.
_downloaded: set[Path] = set()


def is_from(receipt: Mapping[str, Any], source: Source, fetcher: Fetcher) -> bool:
    """Return whether a node's file came from `source`: by hash if known, else by address."""
    sha256 = fetcher.known_hash(source)
    if source.is_built and not sha256:
        return False
    return bool(receipt.get("sha256") == sha256 if sha256 else receipt.get("origin") == str(source))


def read_address(fetcher: Fetcher, url: str) -> Path:
    """Download the file that `-r` or `-c` names by a URL, once a run. Offline, take the last."""
    from jetfleet.fleet.artifacts.download import DownloadError, download

    key = key_of(url)
    path = fetcher.cache.folder("requirements") / key
    with fetcher.locked(key, "a requirements file"):
        if not (fetcher.offline or path in _downloaded):
            draft = fetcher.cache.folder("partial") / key
            draft.unlink(missing_ok=True)
            pip = Indexes(Requirements())
            try:
                download(
                    pip.with_login(url),
                    draft,
                    lambda *_: fetcher.host.raise_if_interrupted(),
                    pip.download_options(url),
                )
            except DownloadError as error:
                raise ValueError(f"could not download {without_secrets(url)}: {error}") from None
            _downloaded.add(draft.replace(path))
    if not path.exists():
        raise ValueError(
            f"{without_secrets(url)} is not in the cache, and `jetfleet_offline` is set"
        )
    return path


class LocalWheels:
    """The wheels in the wheelhouse, and those added to the cache.

    People rebuild these without raising the version, so they are known by their content.
    """

    def __init__(self, fetcher: Fetcher) -> None:
        self._cache = fetcher.cache
        paths = sorted(fetcher.folder.glob("*.whl")) if fetcher.folder else []
        self._paths = {_identity(path.name): path for path in paths}
        self._added = {_identity(note["name"]): note for note in fetcher.cache.recall_all(ADDED)}

    def find(self, file_name: str) -> Artifact | None:
        """Return the local wheel with the package, version and tags that `file_name` has."""
        if not (self._paths or self._added) or (wanted := _identity(file_name)) is None:
            return None
        if path := self._paths.get(wanted):
            return self._cache.local(path)
        note = self._added.get(wanted)
        return self._cache.get(note["sha256"], note["name"]) if note else None

    def preferred(self, wheel: Origin) -> Origin:
        """Return the local build of a wheel, of which an index may have another copy."""
        own = self.find(wheel.source.name)
        if own and own.sha256 != wheel.sha256:
            return Origin(Kind.WHEEL, str(own.path), own.sha256)
        return wheel


@dataclass(frozen=True)
class PackageFiles:
    fetcher: Fetcher
    indexes: Indexes

    def wheel(self, origin: Origin) -> Wheel:
        return Wheel.read(self.fetch(origin))

    def is_at_hand(self, origin: Origin) -> bool:
        if origin.is_local and os.path.exists(origin.location):
            return True
        if origin.kind is Kind.GIT:
            return bool(self.fetcher.at_hand(_source_of_commit(origin)))
        source = self._in_wheelhouse(origin)
        return bool(self._cached(origin) or (source and self.fetcher.at_hand(source)))

    def fingerprint(self, origin: Origin) -> str | None:
        """Return what tells a source's content, where that is known without the network."""
        if origin.kind is Kind.FOLDER:
            return self.fetch(origin).sha256
        if origin.is_local and not origin.sha256:
            return self.fetcher.known_hash(origin.source)
        return origin.commit or origin.sha256

    def has_hash(self, origin: Origin, hashes: Collection[str]) -> bool:
        """Return whether the file has one of the `hashes`, if there are any.

        Indexes and locks list only SHA-256, so for any other the file is fetched.
        """
        if not hashes or origin.sha256 in hashes:
            return True
        has_others = any(ALGORITHMS[len(each)] != "sha256" for each in hashes)
        return has_others and bool(matching_hash(self.fetch(origin), hashes))

    def fetch(self, origin: Origin) -> Artifact:
        if origin.kind is Kind.GIT:
            return self._clone(origin)
        if origin.kind is Kind.FOLDER:
            return self._pack_folder(Path(origin.location))
        if artifact := self._cached(origin):
            return artifact
        source = self._in_wheelhouse(origin) or origin.source
        # A copy, so that the cache alone is enough for an offline run.
        return self.fetcher.cache.copy_in(self.fetch_as_pip(source), source.name)

    def fetch_as_pip(self, source: Source) -> Artifact:
        """Get a file with the login, the proxy and the certificates that pip would use."""
        fetcher = self.fetcher
        if not source.is_url or fetcher.offline or fetcher.at_hand(source):
            return fetcher.fetch(source)
        url = self.indexes.with_login(source.location)
        fetcher = replace(fetcher, options=self.indexes.download_options(url))
        artifact = fetcher.fetch(replace(source, location=url))
        if url != source.location:
            # Later runs look for it under the address without the login.
            fetcher.record_hash(source, artifact.sha256)
        return artifact

    def published(self, origin: Origin) -> Origin:
        """Return the address of a file that was taken from the cache, where that is known."""
        cache = self.fetcher.cache
        if origin.is_local and Path(origin.location).is_relative_to(cache.root):
            for note in cache.recall_all(URL):
                if note["sha256"] == origin.sha256 and str(note.get("url")).startswith("http"):
                    return replace(origin, location=note["url"])
        return origin

    def _cached(self, origin: Origin) -> Artifact | None:
        return self.fetcher.cache.get(origin.sha256, origin.source.name) if origin.sha256 else None

    def _in_wheelhouse(self, origin: Origin) -> Source | None:
        """Return where to get a file. The wheelhouse stands in for a path of another computer."""
        source, folder = origin.source, self.fetcher.folder
        if source.is_url or os.path.exists(source.location):
            return source
        is_there = folder and (folder / source.name).exists()
        return replace(source, location=f"{folder}/{source.name}") if is_there else None

    def _pack_folder(self, folder: Path) -> Artifact:
        tree = local_tree(folder, _FOLDER)
        stamp = key_of([(e.path, e.size, e.mtime, e.bits) for e in tree.entries if e.kind == FILE])
        source = Source(f"{folder.as_uri()}#{stamp}", f"source-{stamp[:12]}.tar.gz")
        with self.fetcher.once(key_of(source.location), folder.name):
            if artifact := self.fetcher.at_hand(source):
                return artifact
            secret = set(secret_files(tree, index_logins=False)) - set(tree.insisted_on)
            entries = [each for each in tree.entries if each.path not in secret]
            return self._pack(tree._replace(entries=entries), source)

    def _clone(self, origin: Origin) -> Artifact:
        fetcher, source = self.fetcher, _source_of_commit(origin)
        key = key_of(source.location)
        with fetcher.once(key, source.name):
            if artifact := fetcher.at_hand(source):
                return artifact
            if fetcher.offline:
                raise JetfleetError(
                    f"{origin.url} is not in the cache, and `jetfleet_offline` is set",
                    hint="Apply once without `jetfleet_offline`.",
                )
            fetcher.host.progress(f"cloning {origin.location}")
            try:
                with fetcher.cache.scratch(key) as work:
                    self._check_out(origin, work)
                    return self._pack(local_tree(work, Options(ignore=[".git"])), source)
            except ProgramError as error:
                raise JetfleetError(
                    f"git could not fetch {origin.url}",
                    evidence=str(error),
                    hint="Check that the controller's git can clone it without asking for a "
                    "password. If the commit is gone, run `jetfleet lock --upgrade NAME`.",
                ) from None

    def _check_out(self, origin: Origin, work: Path) -> None:
        script = (
            'git init -q; git remote add origin "$1"; '
            'git fetch -q --depth=1 origin "$0" || git fetch -q origin "+refs/*:refs/r/*"; '
            'git checkout -q "$0"; git submodule -q update --init --recursive'
        )
        command = ["sh", "-ec", script, origin.commit, origin.public.location]
        run_program(self.fetcher.host, command, work, self.indexes.git_environment())

    def _pack(self, tree: Tree, source: Source) -> Artifact:
        def plain(entry: tarfile.TarInfo) -> tarfile.TarInfo:
            entry.mtime, entry.mode = _ARCHIVE_TIME, 0o755 if entry.mode & 0o100 else 0o644
            entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
            return entry

        draft = self.fetcher.cache.folder("partial") / f"{key_of(source.location)}.tar"
        with (
            draft.open("wb") as file,
            gzip.GzipFile("", "wb", 1, file, mtime=0) as packed,
            tarfile.open(fileobj=packed, mode="w") as archive,
        ):
            for path in sorted(each.path for each in tree.entries if each.kind in (FILE, LINK)):
                self.fetcher.host.raise_if_interrupted()
                original, name = Path(tree.base, path), f"source/{path}"
                if content := _without_logins(original, path):
                    entry = plain(tarfile.TarInfo(name))
                    entry.size = len(content)
                    archive.addfile(entry, io.BytesIO(content))
                else:
                    archive.add(original, name, filter=plain)
        artifact = self.fetcher.cache.put(draft, source.name)
        self.fetcher.record_hash(source, artifact.sha256)
        return artifact


def matching_hash(file: Artifact, hashes: Collection[str]) -> str:
    """Return the one of these digests that the file has, or an empty string."""
    others = {ALGORITHMS[len(each)] for each in hashes} - {"sha256"}
    digests = [file.sha256, *(digest_of(file.path, algorithm) for algorithm in others)]
    return next((each for each in digests if each in hashes), "")


def _without_logins(file: Path, name: str) -> bytes | None:
    """Return what to send in place of a file of requirements, if it has a login in an address."""
    if file.is_symlink() or not NAMES_INDEXES.fullmatch(name):
        return None
    text, count = _LOGIN.subn(r"\1", decode(file.read_bytes(), "replace"))
    return text.encode() if count else None


def _source_of_commit(origin: Origin) -> Source:
    name = f"{origin.source.name.removesuffix('.git')}-{origin.commit[:12]}.tar.gz"
    return Source(f"git+{origin.public.location}@{origin.commit}", name)


def _identity(file_name: str) -> tuple[object, ...] | None:
    try:
        name, version, _build, tags = parse_wheel_filename(file_name)
    except (InvalidWheelFilename, InvalidVersion):
        return None
    return name, version, tags
