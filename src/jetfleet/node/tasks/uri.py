"""The `uri` task."""

import contextlib
import enum
import json
import os
from pathlib import Path
from typing import Any, Dict, List, Optional, Tuple
from urllib.parse import urlencode

from jetfleet.node.lib.process import MAX_KEPT_OUTPUT
from jetfleet.node.model import Change, Plan, Result, TaskError, task
from jetfleet.node.runtime import Node
from jetfleet.node.system.changes import without_credentials
from jetfleet.node.system.download import Download


class BodyFormat(str, enum.Enum):
    RAW = "raw"
    JSON = "json"
    FORM = "form-urlencoded"


class Redirects(str, enum.Enum):
    SAFE = "safe"
    ALL = "all"
    NONE = "none"


@task(aliases={"user": "url_username", "password": "url_password"}, one_shot=True)
def uri(
    node: Node,
    *,
    url: str,
    method: str = "GET",
    body: Any = None,
    body_format: BodyFormat = BodyFormat.RAW,
    headers: Optional[Dict[str, str]] = None,
    status_code: Optional[List[int]] = None,
    return_content: bool = False,
    follow_redirects: Redirects = Redirects.SAFE,
    url_username: Optional[str] = None,
    url_password: str = "",
    force_basic_auth: bool = False,
    timeout: float = 30,
    validate_certs: bool = True,
    use_proxy: bool = True,
    creates: Optional[Path] = None,
    removes: Optional[Path] = None,
) -> Plan:
    """Send an HTTP request from the node. It fails unless the status is in `status_code` (200).

    It registers `status`, the answer's headers, `json` if the answer is JSON, and `content` with
    `return_content`. A login is always sent as Basic. To save a file, use `get_url`.
    """
    if (creates and os.path.exists(creates)) or (removes and not os.path.exists(removes)):
        return {"stdout": "skipped, because of `creates` or `removes`"}
    method = method.upper()
    data, content_type = _encoded(body, body_format)
    is_safe = follow_redirects is Redirects.SAFE and method in ("GET", "HEAD")
    result: Result = {}

    def send() -> None:
        # As in Ansible, a request is never reported as a change.
        request.quiet = True
        try:
            with Download(
                node,
                url,
                method=method,
                body=data,
                headers={**content_type, **(headers or {})},
                login=(url_username, url_password) if url_username else None,
                timeout=timeout,
                validate_certs=validate_certs,
                use_proxy=use_proxy,
                follow_redirects=is_safe or follow_redirects is Redirects.ALL,
                any_status=True,
            ) as answer:
                result.update(_described(answer, return_content))
        except TaskError as error:
            # An `until` that waits for a server to start reads these.
            result.update(
                status=-1, redirected=False, url=without_credentials(url), msg=error.message
            )
            result.update({"content": ""} if return_content else {})
            if -1 not in (status_code or ()):
                raise TaskError(error.message, hint=error.hint, result=result) from None
        if result["status"] not in (status_code or [200]):
            wanted = " or ".join(map(str, status_code or [200]))
            message = "{} answered {}, not {}".format(answer.shown, result["status"], wanted)
            raise TaskError(message, result={**result, "msg": message})

    request = Change("send a {} request".format(method), send, once=True, unpredictable=True)
    yield request
    return result


def _encoded(body: Any, kind: BodyFormat) -> Tuple[Optional[bytes], Dict[str, str]]:
    """Return the request's body, and the header that says what it is."""
    header = {"Content-Type": "application/json"} if kind is BodyFormat.JSON else {}
    if kind is BodyFormat.FORM:
        header = {"Content-Type": "application/x-www-form-urlencoded"}
    if body is None or isinstance(body, str):
        return (None if body is None else body.encode()), header
    if kind is BodyFormat.JSON:
        return json.dumps(body).encode(), header
    if kind is BodyFormat.FORM:
        with contextlib.suppress(TypeError, ValueError):
            pairs = body.items() if isinstance(body, dict) else body
            given = [(name, value) for name, value in pairs if value is not None]
            return urlencode(given, doseq=True).encode(), header
    raise TaskError(
        "`body` cannot be sent as {}".format(kind.value), hint="Give text, or set `body_format`."
    )


def _described(answer: Download, with_content: bool) -> Result:
    headers = answer.headers
    result: Result = {
        name.lower().replace("-", "_"): ", ".join(headers.get_all(name))
        for name in headers
        # These would be taken for the task's own outcome.
        if name.lower().replace("-", "_") not in ("ansible_facts", "changed", "failed", "skipped")
    }
    result.update(status=answer.status, url=answer.final_url, redirected=answer.was_redirected)
    is_json = headers.get_content_subtype().rpartition("+")[2] == "json"
    if is_json or with_content:
        data = answer.read(MAX_KEPT_OUTPUT, "Save it with `get_url`.")
        try:
            text = data.decode(headers.get_content_charset("utf-8"), "replace")
        except LookupError:
            text = data.decode("utf-8", "replace")
        result.update({"content": text} if with_content else {})
        with contextlib.suppress(ValueError):
            result.update({"json": json.loads(text)} if is_json else {})
    return result
