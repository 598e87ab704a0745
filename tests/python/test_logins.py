"""A password in an address is sent to its server, and shows nowhere on the controller."""

import base64
import contextlib
import http.server
import os
import secrets
import subprocess
import threading
from functools import partial
from pathlib import Path

import pytest
from python.bench import commit, project


class Handler(http.server.SimpleHTTPRequestHandler):
    """Serves files to one login, and notes the command lines that hold its token meanwhile."""

    def do_GET(self):
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with contextlib.suppress(OSError):
                if self.server.token.encode() in (line := path.read_bytes()):
                    self.server.shown.add(line)
        wanted = base64.b64encode(self.server.login.encode()).decode()
        if self.headers["Authorization"] == f"Basic {wanted}":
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
