"""Downloads apt's files for a node into the cache, or offline takes them from there."""

from __future__ import annotations

import contextlib
import functools
import re
import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote

from jetfleet.engine.host import Host
from jetfleet.errors import JetfleetError
from jetfleet.fleet.artifacts.apt.sources import (
    ALLOW_IT,
    AptSettings,
    Repository,
    allowed_address,
    repository_of,
)
from jetfleet.fleet.artifacts.cache import URL, Artifact, disk_errors_explained, key_of
from jetfleet.fleet.artifacts.fetcher import Fetcher
from jetfleet.fleet.artifacts.source import without_secrets
from jetfleet.node.files import sha256_of
from jetfleet.node.model import MISSING, CancelledError
from jetfleet.node.system import apt_sources
from jetfleet.project.settings import read_settings
from jetfleet.remote.blobs import LocalBlob
from jetfleet.remote.messages import Request

# apt asks for one list by its name or by its hash, so lists share a name in the cache.
_LIST = "apt-list"

# The repositories that `apt_repository` tasks have named in this run.
_added: list[Repository] = []


class AptDownloads:
    """Serves the downloads of one request to a node."""

    def __init__(self, host: Host, request: Request) -> None:
        self._host = host
        self._began = time.time()
        self._named = _named_url(request)
        if request.function.__module__ == "jetfleet.node.tasks.apt_repository":
            source = apt_sources.parse(str(request.arguments.get("repo")))
            with contextlib.suppress(ValueError):
                _added.append(Repository(source.uri if source else ""))

    def __call__(self, url: str, sha256: str | None, stopping: Callable[[], bool]) -> LocalBlob:
        """Return the file at `url`. `sha256` is what the node's signed lists say of it."""
        if url == self._named:
            address: str | None = url
        else:
            address = allowed_address(url, [*self._settings.allowed_sources, *_added])
        if not address or (sha256 and not re.fullmatch(r"[0-9a-f]{64}", sha256)):
            raise JetfleetError(
                f"the controller does not fetch from {repository_of(url)}, since that is neither "
                "a well-known apt repository nor one that the inventory names",
                hint=ALLOW_IT,
            )
        with disk_errors_explained():
            return self._get(address, sha256, stopping).blob

    @functools.cached_property
    def _settings(self) -> AptSettings:
        return read_settings(AptSettings, self._host.variables)

    def _get(self, url: str, sha256: str | None, stopping: Callable[[], bool]) -> Artifact:
        fetcher, shown = Fetcher(self._host), without_secrets(url)
        cache, key = fetcher.cache, key_of("apt", url)
        file_name = unquote(shown.rpartition("/")[2]).rpartition("/")[2]
        name = file_name if file_name.endswith("deb") else _LIST
        with fetcher.once(key_of(key, sha256), file_name):
            # A file without a hash, such as InRelease, can change, so each task gets a new copy.
            latest = cache.recall("apt", key)
            is_fresh = self._settings.offline or latest.get("fetched", 0) >= self._began
            wanted = sha256 or (latest.get("sha256") if is_fresh else None)
            if artifact := wanted and cache.get(wanted, name):
                return artifact
            if self._settings.offline:
                raise JetfleetError(
                    f"{shown} is not in the cache, and `jetfleet_offline` is set",
                    hint="Apply once without `jetfleet_offline`, to a node that lacks the package.",
                    code=MISSING,
                )
            partial = cache.folder("partial") / key_of(key, sha256)
            self._download(url, partial, file_name, stopping)
            found = sha256_of(partial)
            if sha256 not in (None, found):
                partial.unlink()
                message = f"{shown} has another checksum than the node's package lists give"
                raise JetfleetError(message, hint="Run again later.", code=MISSING)
            artifact = cache.put(partial, name, found)
            cache.remember(URL, key_of(key, found), {"url": shown, "name": name, "sha256": found})
            if not sha256:
                cache.remember("apt", key, {"sha256": found, "fetched": time.time()})
            return artifact

    def _download(self, url: str, partial: Path, name: str, stopping: Callable[[], bool]) -> None:
        # Late, because urllib and ssl are slow to import.
        from jetfleet.fleet.artifacts.download import DownloadError, download

        def report(done: int, total: int) -> None:
            if stopping():
                raise CancelledError
            self._host.progress(f"downloading {name}", done, total)

        try:
            download(url, partial, report)
        except DownloadError as error:
            raise JetfleetError(
                f"the controller could not download {without_secrets(url)}: {error}",
                hint="Check this machine's network and proxy, and the node's sources in /etc/apt. "
                "With `jetfleet_offline: true`, only the cache is used.",
            ) from None


def _named_url(request: Request) -> str | None:
    """Return the URL of a package or a key that the user wrote in a built-in task."""
    module, arguments = request.function.__module__, request.arguments
    url = None
    if module == "jetfleet.node.tasks.apt":
        url = arguments.get("deb")
    elif module == "jetfleet.node.tasks.apt_key":
        from jetfleet.node.tasks.apt_key import on_keyserver

        server = arguments.get("keyserver")
        url = on_keyserver(server, arguments.get("id")) if server else arguments.get("url")
    return url if isinstance(url, str) and url.startswith(("http://", "https://")) else None
