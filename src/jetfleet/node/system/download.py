"""Reads a URL from the node, through the proxy that the task's environment names."""

import base64
import contextlib
import http.client
import posixpath
import time
import urllib.error
import urllib.request
from typing import Any, Dict, Iterator, Mapping, Optional, Tuple
from urllib.parse import quote, unquote, urlsplit

from jetfleet.node.model import MissingError, TaskError
from jetfleet.node.runtime import Node
from jetfleet.node.system.changes import without_credentials
from jetfleet.node.values import format_size

NOT_MODIFIED = 304

_PROGRESS_SECONDS = 0.5
_HEADERS_FOR_ANY_HOST = ("user-agent", "if-modified-since")


class Download:
    """One request, as a context manager. It is sent at once, and `chunks` reads the body."""

    def __init__(
        self,
        node: Node,
        url: str,
        *,
        headers: Optional[Mapping[str, str]] = None,
        login: Optional[Tuple[str, str]] = None,
        timeout: float = 30,
        validate_certs: bool = True,
        use_proxy: bool = True,
        method: str = "GET",
        body: Optional[bytes] = None,
        follow_redirects: bool = True,
        any_status: bool = False,
    ) -> None:
        self.shown = without_credentials(url)
        self.status: Optional[int] = None
        self._node = node
        with self._explaining():
            request = _request(url, headers or {}, login)
            request.method, request.data = method, body
            redirects = _Redirects(follow_redirects)
            handlers = [urllib.request.ProxyHandler(_proxies(node, request) if use_proxy else {})]
            opener = urllib.request.build_opener(redirects, *handlers, *_tls(validate_certs))
            try:
                self._response: Any = opener.open(request, timeout=timeout)
            except urllib.error.HTTPError as error:
                if error.code != NOT_MODIFIED and not any_status:
                    raise
                self._response = error
        self.status = self._response.getcode()
        self.headers = self._response.headers
        self.final_url: str = self._response.geturl()
        self.was_redirected = self.final_url != request.full_url
        self._has_body = method != "HEAD"

    def __enter__(self) -> "Download":
        return self

    def __exit__(self, *_: object) -> None:
        self._response.close()

    @property
    def file_name(self) -> str:
        """Return the file name that the server suggests, without any folder."""
        given = self.headers.get_filename() or unquote(urlsplit(self.final_url).path)
        name: str = posixpath.basename(given.replace("\0", ""))
        return "index.html" if name in ("", ".", "..") else name

    def chunks(self) -> Iterator[bytes]:
        length = self.headers.get("Content-Length", "") if self._has_body else ""
        done, last_report = 0, time.monotonic()
        read = getattr(self._response, "read1", self._response.read)
        while True:
            self._node.sleep(0)
            with self._explaining():
                data = read(256 << 10)
                if not data and length.isdigit() and done < int(length):
                    raise OSError("it broke off after {} of {} bytes".format(done, length))
            if not data:
                return
            done += len(data)
            if time.monotonic() - last_report > _PROGRESS_SECONDS:
                last_report = time.monotonic()
                self._node.progress("downloading {}: {}".format(self.file_name, format_size(done)))
            yield data

    def read(self, limit: int, hint: str = "") -> bytes:
        """Return the whole body, or raise if it is over `limit` bytes."""
        data = bytearray()
        for chunk in self.chunks():
            data += chunk
            if len(data) > limit:
                message = "{} is larger than {}".format(self.shown, format_size(limit))
                raise TaskError(message, hint=hint)
        return bytes(data)

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, http.client.HTTPException) as error:
            status = getattr(error, "code", -1)
            cause = str(getattr(error, "reason", error))
            hint = "Check the URL, and that the node can reach it."
            if status != -1:
                cause = "the server answered {} {}".format(status, cause)
            elif "CERTIFICATE_VERIFY_FAILED" in str(error):
                hint = "Check the node's clock, and that ca-certificates is installed on it."
            # An earlier task may be the one that starts the server.
            kind = TaskError if isinstance(error, ValueError) else MissingError
            raise kind(
                "cannot download {}: {}".format(self.shown, without_credentials(cause)),
                hint=hint,
                result={"url": self.shown, "status_code": status},
            ) from None


def fetch_keys(node: Node, url: str) -> bytes:
    with Download(node, url) as download:
        return download.read(4 << 20, "Check that the URL is that of a key.")


def may_share_headers(url: str, other: str) -> bool:
    """Return whether headers and a login that were given for `url` may be sent to `other`."""
    first, second = urlsplit(url), urlsplit(other)
    is_as_safe = second.scheme in (first.scheme, "https")
    return is_as_safe and (first.hostname, first.port) == (second.hostname, second.port)


class _Redirects(urllib.request.HTTPRedirectHandler):
    """Keeps a request's headers with its host, since any of them may be a token."""

    def __init__(self, follow: bool) -> None:
        self._follow = follow

    def redirect_request(self, req: urllib.request.Request, *answer: Any, **more: Any) -> Any:
        following = super().redirect_request(req, *answer, **more) if self._follow else None
        if following and not may_share_headers(req.full_url, following.full_url):
            kept = following.headers.items()
            following.headers = {k: v for k, v in kept if k.lower() in _HEADERS_FOR_ANY_HOST}
        return following


def _request(
    url: str, headers: Mapping[str, str], login: Optional[Tuple[str, str]]
) -> urllib.request.Request:
    parts = urlsplit(url)
    if parts.scheme in ("http", "https") and parts.username is not None:
        login = login or (unquote(parts.username), unquote(parts.password or ""))
        parts = parts._replace(netloc=parts.netloc.rpartition("@")[2])
    parts = parts._replace(path=quote(parts.path, safe="%/:@!$&'()*+,;=~"))
    request = urllib.request.Request(parts.geturl(), headers={"User-Agent": "jetfleet"})
    if login:
        token = base64.b64encode(":".join(login).encode()).decode()
        headers = {**headers, "Authorization": "Basic " + token}
    for name, value in headers.items():
        if "\n" in value or "\r" in value:
            raise ValueError("the header {} has a line break in it".format(name))
        request.add_header(name, value)
    return request


def _proxies(node: Node, request: urllib.request.Request) -> Dict[str, str]:
    # Sorted, so that a lower-case name wins.
    settings = sorted(node.environment.items())
    found = {k.lower()[:-6]: v for k, v in settings if k.lower().endswith("_proxy") and v}
    host = urlsplit(request.full_url).hostname or ""
    direct = [each.strip().lstrip(".") for each in found.pop("no", "").split(",")]
    bypass = any(each in ("*", host) or (each and host.endswith("." + each)) for each in direct)
    return {} if bypass else found


def _tls(validate_certs: bool) -> Iterator[urllib.request.BaseHandler]:
    if not validate_certs:
        import ssl

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        yield urllib.request.HTTPSHandler(context=context)
