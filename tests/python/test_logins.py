"""A password in an address is sent to its server, and shows nowhere on the controller."""

import base64
import contextlib
import http.server
import os
import secrets
import socket
import subprocess
import threading
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from python.bench import commit, project, sdist


class Handler(http.server.SimpleHTTPRequestHandler):
    """Serves files to one login, and notes the command lines that hold its token meanwhile."""

    def do_GET(self):
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with contextlib.suppress(OSError):
                if self.server.token.encode() in (line := path.read_bytes()):
                    self.server.shown.add(line)
        wanted = base64.b64encode(self.server.login.encode()).decode()
        if self.headers["Authorization"] == f"Basic {wanted}":
            # A proxy is asked for the whole address.
            self.path = urlsplit(self.path).path
            return super().do_GET()
        self.send_response(401)
        self.send_header("WWW-Authenticate", 'Basic realm="lab"')
        return self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def server(bench, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.delenv("PIP_NO_INDEX")
    bench.index = bench.folder / "served/simple/a"
    handler = partial(Handler, directory=bench.folder / "served")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.token, server.shown = secrets.token_hex(12), set()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("written", "sent", "form"),
    [
        ("me:{}%40%20%24x", "me:{}@ $x", "tool @ git+{}/tool/.git@main"),
        ("{}", "{}:", "git+{}/tool/.git"),
    ],
)
def test_a_login_is_on_no_command_line_and_in_no_file(bench, server, written, sent, form):
    repository = project(bench.folder / "served/tool", "tool", "1.0", ["a"])
    commit(repository)
    subprocess.run(["git", "update-server-info"], cwd=repository, check=True)
    bench.publish("a-1")
    server.login = sent.format(server.token)
    url = f"http://{written.format(server.token)}@127.0.0.1:{server.server_port}"
    text = f"--index-url {url}/simple\n{form.format(url)}\n"

    lock = bench.lock(text)
    packages = bench.packages(text)
    packages.fetch()
    assert {each.name for each in packages.selection.changes} == {"a", "tool", "torch"}
    assert server.shown == set()
    for path in (lock.path, *filter(Path.is_file, (bench.folder / "cache").rglob("*"))):
        assert server.token.encode() not in path.read_bytes(), path


@pytest.mark.parametrize("file", ["a-1-py3-none-any.whl", "a-1.tar.gz"])
@pytest.mark.parametrize("by_proxy", [False, True])
def test_a_named_address_is_fetched_with_netrc_and_pips_proxy(
    bench, server, monkeypatch, file, by_proxy
):
    bench.publish("a-1")
    sdist(bench.index, "a", "1")
    server.login, url = f"me:{server.token}", f"http://127.0.0.1:{server.server_port}"
    (bench.folder / "netrc").write_text(f"machine 127.0.0.1 login me password {server.token}")
    monkeypatch.setenv("NETRC", str(bench.folder / "netrc"))
    with socket.socket() as deaf:
        if by_proxy:
            for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
                monkeypatch.delenv(name)
            monkeypatch.setenv("PIP_PROXY", url)
            deaf.bind(("127.0.0.1", 0))
            url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        text = f"--no-index\na @ {url}/simple/a/{file}"
        bench.install(text)

    assert bench.changes(text) == {}
    bench.receipts.clear()
    packages = bench.packages(text)
    replace(packages, fetcher=replace(packages.fetcher, offline=True)).fetch()
    for path in filter(Path.is_file, (bench.folder / "cache").rglob("*")):
        assert server.token.encode() not in path.read_bytes(), path
