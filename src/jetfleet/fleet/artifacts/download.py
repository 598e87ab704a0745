"""One HTTP download that resumes where an earlier one stopped."""

from __future__ import annotations

import ssl
from collections.abc import Callable, Mapping
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit

import requests
import urllib3

from jetfleet import __version__
from jetfleet.fleet.artifacts.source import without_secrets

OnProgress = Callable[[int, int], None]

_SILENCE_SECONDS = 30.0
_CHUNK_SIZE = 256 << 10
_FRUITLESS_ATTEMPTS = 3

# A user who trusts a host has asked for this, and it would print into our own display.
urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)


class DownloadError(Exception):
    """A download failed. The text is the reason, without secrets."""


class _BrokenOffError(DownloadError):
    """Worth another attempt."""


class _Adapter(requests.adapters.HTTPAdapter):
    def build_connection_pool_key_attributes(
        self, request: Any, verify: Any, cert: Any = None
    ) -> Any:
        """Also trust the system's certificate authorities, which may include a campus's own."""
        host, pool = super().build_connection_pool_key_attributes(request, verify, cert)
        if verify and host["scheme"] == "https":
            pool["ssl_context"] = ssl.create_default_context()
        return host, pool

    def send(self, request: Any, *arguments: Any, **options: Any) -> requests.Response:
        """Honour `no_proxy`, which requests does not for a given proxy or after a redirect."""
        if requests.utils.should_bypass_proxies(request.url, None):
            options["proxies"] = {}
            request.headers.pop("Proxy-Authorization", None)
        return super().send(request, *arguments, **options)


class _Session(requests.Session):
    def __init__(self) -> None:
        super().__init__()
        for scheme in ("http://", "https://"):
            self.mount(scheme, _Adapter())

    def rebuild_auth(self, prepared_request: Any, response: Any) -> None:
        """Send no login after a redirect: neither the address's, nor one from ~/.netrc."""
        prepared_request.headers.pop("Authorization", None)


def download(
    url: str, partial: Path, on_progress: OnProgress, options: Mapping[str, Any] | None = None
) -> None:
    """Complete the file `partial`. What has arrived stays there if this fails.

    `options` are those of requests, such as `verify` and `proxies`.
    """
    parts = urlsplit(url)
    login = tuple(unquote_to_bytes(each or "") for each in (parts.username, parts.password))
    options = {
        # Without any, requests would send the default login of ~/.netrc to every host.
        "auth": login if any(login) else lambda request: request,
        **(options or {}),
    }
    furthest, fruitless = _size(partial), 0
    while True:
        try:
            with _Session() as session:
                _attempt(session, url, options, partial, on_progress)
        except _BrokenOffError:
            fruitless = 0 if _size(partial) > furthest else fruitless + 1
            furthest = max(furthest, _size(partial))
            if fruitless == _FRUITLESS_ATTEMPTS:
                raise
        else:
            _validator_file(partial).unlink(missing_ok=True)
            return


def _attempt(
    session: _Session, url: str, options: Mapping[str, Any], partial: Path, on_progress: OnProgress
) -> None:
    validator_file = _validator_file(partial)
    # Without a validator, the rest might belong to another file of the same name.
    validator = validator_file.read_text("latin-1") if validator_file.exists() else ""
    done = _size(partial) if validator else 0
    headers = {"User-Agent": f"jetfleet/{__version__}", "Accept-Encoding": "identity"}
    headers |= {"Range": f"bytes={done}-", "If-Range": validator} if done else {}
    try:
        response = session.get(
            url, headers=headers, stream=True, timeout=_SILENCE_SECONDS, **options
        )
    except (OSError, ValueError) as error:
        raise DownloadError(_reason(error)) from None
    with response:
        status, answer = response.status_code, response.headers
        if status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            partial.unlink(missing_ok=True)
        if status >= HTTPStatus.MULTIPLE_CHOICES:
            kind = _BrokenOffError if status in (416, 502, 503, 504) else DownloadError
            raise kind(without_secrets(f"the server answered {status} {response.reason}"))
        if status != HTTPStatus.PARTIAL_CONTENT:
            done = 0
        elif not answer.get("Content-Range", "").startswith(f"bytes {done}-"):
            partial.unlink(missing_ok=True)
            raise _BrokenOffError("the server sent another part than the one asked for")
        length = response.raw.length_remaining
        total = 0 if length is None else done + length
        with partial.open("ab" if done else "wb") as file:
            if not done:
                tag = answer.get("ETag", "")
                validator = tag if tag.startswith('"') else answer.get("Last-Modified", "")
                validator_file.write_text(validator, "latin-1")
            try:
                while chunk := response.raw.read1(_CHUNK_SIZE):
                    done += file.write(chunk)
                    on_progress(done, total)
            except urllib3.exceptions.ProtocolError:
                of_total = f" of {total}" if total else ""
                raise _BrokenOffError(
                    f"the connection closed after {done}{of_total} bytes"
                ) from None
            except urllib3.exceptions.HTTPError as error:
                raise _BrokenOffError(_reason(error)) from None


def _reason(error: BaseException) -> str:
    """Return the first cause. The errors that wrap it quote the query, which may hold a token."""
    wrappers = (requests.RequestException, urllib3.exceptions.HTTPError)
    while isinstance(error, wrappers) and (cause := error.__cause__ or error.__context__):
        error = cause
    return without_secrets(str(error) or type(error).__name__)


def _validator_file(partial: Path) -> Path:
    return partial.with_suffix(".validator")


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
