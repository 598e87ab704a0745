"""The `get_url` task."""

import hashlib
import os
import re
from email.utils import formatdate
from typing import Any, Callable, Dict, Iterator, Optional
from urllib.parse import unquote, urlsplit

from jetfleet.node import files
from jetfleet.node.lib import permissions
from jetfleet.node.lib.permissions import Attributes
from jetfleet.node.lib.text import decode
from jetfleet.node.model import Change, MissingError, Plan, Result, TaskError, task
from jetfleet.node.runtime import Node
from jetfleet.node.sync.safeguards import Safeguards
from jetfleet.node.system.changes import without_credentials
from jetfleet.node.system.download import NOT_MODIFIED, Download, may_share_headers
from jetfleet.node.values import Mode, TextValue

_ALGORITHMS = ("md5", "sha1", "sha224", "sha256", "sha384", "sha512")
_LARGEST_LIST = 16 << 20


class Checksum(TextValue):
    """`sha256:DIGITS`, or `sha256:URL` of a list of checksums. Empty for none."""

    def __init__(self, value: Any) -> None:
        super().__init__(value)
        self.algorithm, _, self.value = (part.strip() for part in self.text.partition(":"))
        if self.text and self.algorithm not in _ALGORITHMS:
            raise ValueError(
                "it must start with one of {}, and a colon".format(", ".join(_ALGORITHMS))
            )
        if self.text and "://" not in self.value:
            digits = 2 * hashlib.new(self.algorithm).digest_size
            if not re.fullmatch("[0-9a-fA-F]{%d}" % digits, self.value):
                raise ValueError("a {} is {} hexadecimal digits".format(self.algorithm, digits))


class _UnchangedError(Exception):
    pass


@task(aliases={"username": "url_username", "password": "url_password"})
def get_url(
    node: Node,
    *,
    url: str,
    dest: str,
    checksum: Optional[Checksum] = None,
    force: bool = False,
    mode: Optional[Mode] = None,
    owner: Optional[str] = None,
    group: Optional[str] = None,
    backup: bool = False,
    timeout: float = 10,
    headers: Optional[Dict[str, str]] = None,
    url_username: Optional[str] = None,
    url_password: str = "",
    validate_certs: bool = True,
    use_proxy: bool = True,
) -> Plan:
    """Download a file on the node.

    An existing file is kept if it matches `checksum`. Without `checksum` and `force`, it is kept if
    the server has nothing newer.
    """

    def request(address: str, **more: str) -> Download:
        is_same_host = address == url or may_share_headers(url, address)
        return Download(
            node,
            address,
            headers={**(headers or {}), **more} if is_same_host else None,
            login=(url_username, url_password) if url_username and is_same_host else None,
            timeout=timeout,
            validate_certs=validate_certs,
            use_proxy=use_proxy,
        )

    path, wanted = node.expand(dest), Attributes(mode, owner, group)
    if not os.path.isdir(os.path.dirname(path) or "."):
        raise MissingError("the folder {} does not exist".format(os.path.dirname(path)))
    wanted.ids()  # An unknown owner is refused before anything is downloaded.
    algorithm = checksum.algorithm if checksum and checksum.text else "sha1"
    expected = _expected(checksum, url, request) if checksum and checksum.text else None
    result: Result = {"url": without_credentials(url), "msg": "file already exists"}

    def is_verified() -> bool:
        return bool(
            expected and os.path.isfile(path) and files.digest_of(path, algorithm) == expected
        )

    if force or not is_verified():
        conditions = {}
        if os.path.isfile(path) and not (force or expected):
            conditions["If-Modified-Since"] = formatdate(os.path.getmtime(path), usegmt=True)
        with request(url, **conditions) as download:
            is_folder = os.path.isdir(path)
            path = os.path.join(path, download.file_name) if is_folder else path
            result.update(status_code=download.status)
            if download.status != NOT_MODIFIED and not (is_folder and is_verified()):
                safeguards = Safeguards(node, None, backup)
                yield _saving(download, path, wanted, algorithm, expected, safeguards, result)
    if os.path.exists(path):
        yield from files.attributes(os.path.realpath(path), wanted)
    return {**result, "dest": path, **permissions.describe(os.path.realpath(path))}


def _saving(
    download: Download,
    path: str,
    wanted: Attributes,
    algorithm: str,
    expected: Optional[str],
    safeguards: Safeguards,
    result: Result,
) -> Change:
    target = os.path.realpath(path)
    if os.path.exists(target) and not os.path.isfile(target):
        raise TaskError("{} exists and is not a regular file".format(path))

    def verified_chunks() -> Iterator[bytes]:
        digests = {name: hashlib.new(name) for name in (algorithm, "sha1")}
        for data in download.chunks():
            for digest in digests.values():
                digest.update(data)
            yield data
        actual = digests[algorithm].hexdigest()
        if expected and actual != expected:
            raise TaskError(
                "{} has the {} {}, not {}".format(download.shown, algorithm, actual, expected),
                hint="Nothing was written. If the file has changed on purpose, update `checksum`.",
            )
        result.update(checksum_src=digests["sha1"].hexdigest(), msg="OK")
        if os.path.exists(target) and files.digest_of(target, algorithm) == actual:
            raise _UnchangedError

    def save() -> None:
        try:
            with files.replacing(target, wanted, lambda new: safeguards(new, target)) as file:
                file.writelines(verified_chunks())
        except _UnchangedError:
            change.quiet = True
        result.update(("backup_file", each) for each in safeguards.backups)

    change = Change("download {} to {}".format(download.shown, path), save, once=True)
    return change


def _expected(checksum: Checksum, url: str, request: Callable[[str], Download]) -> str:
    if "://" not in checksum.value:
        return checksum.value.lower()
    with request(checksum.value) as download:
        listed = download.read(_LARGEST_LIST, "Check that it is a list of checksums.")
    name = os.path.basename(unquote(urlsplit(url).path))
    rows = re.findall(r"^([0-9a-fA-F]+)(?:[ \t]+\*?(.*?))?\r?$", decode(listed, "replace"), re.M)
    for digits, file in rows:
        if os.path.basename(file) == name or (not file and len(rows) == 1):
            return str(digits).lower()
    raise TaskError("{} has no checksum for {}".format(download.shown, name))
