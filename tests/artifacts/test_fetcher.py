"""Downloads and the cache, against an HTTP server on loopback that can misbehave."""

from __future__ import annotations

import base64
import hashlib
import http.server
import ssl
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import certifi
import pytest

from jetfleet.cli import main
from jetfleet.errors import JetfleetError
from jetfleet.fleet.artifacts import checksums
from jetfleet.fleet.artifacts.cache import Cache
from jetfleet.fleet.artifacts.fetcher import Fetcher
from jetfleet.fleet.artifacts.source import Source
from jetfleet.fleet.openmpi.releases import UCX, pinned_source
from jetfleet.fleet.python.files import read_address
from jetfleet.fleet.python.indexes import Indexes
from jetfleet.fleet.python.requirements import Requirements
from jetfleet.fleet.pytorch import catalogue
from jetfleet.node.model import CancelledError

CONTENT = b"PK" + bytes(range(256)) * 4000
SHA256 = hashlib.sha256(CONTENT).hexdigest()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests.append((self.path, dict(self.headers)))
        time.sleep(server.delay)
        if self.path.startswith("/moved"):
            self.send_response(302)
            self.send_header("Location", "/torch.whl")
            return self.end_headers()
        if server.status != 200:
            return self.send_error(server.status)
        content = server.content
        tag = f'"{hashlib.sha256(content).hexdigest()}"'
        resumes = server.ranges and self.headers["If-Range"] == tag
        start = int(self.headers["Range"][6:-1]) if resumes else 0
        self.send_response(206 if resumes else 200)
        self.send_header("ETag", tag)
        self.send_header("Content-Length", str(len(content) - start))
        self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        self.end_headers()
        self.wfile.write(content[start:][: server.breaks_after])
        return None

    def log_message(self, *_):
        pass


class Server(http.server.ThreadingHTTPServer):
    content, status, ranges, breaks_after, delay = CONTENT, 200, True, None, 0.0

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.requests = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.source = Source.parse(f"{self.url}/torch.whl")

    def handle_error(self, *_):
        pass


class User:
    """Presses Ctrl-C once `patience` bytes have arrived."""

    def __init__(self, patience=None):
        self.patience, self.seen = patience, (0, 0)

    def find_file(self, name):
        return Path(name)

    def progress(self, text, done=0, total=0):
        self.seen = (done, total)

    def raise_if_interrupted(self):
        if self.patience and self.seen[0] >= self.patience:
            raise CancelledError


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("JETFLEET_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def failure(fetcher, source):
    with pytest.raises(JetfleetError) as caught:
        fetcher.fetch(source)
    problem = caught.value.problem
    return f"{problem.message}\n{problem.evidence}\n{problem.hint}"


def test_threads_and_another_process_share_one_download(server):
    server.delay = 0.5
    code = (
        "import sys, unittest.mock as mock; from jetfleet.fleet.artifacts import fetcher, source; "
        "print(fetcher.Fetcher(mock.Mock()).fetch(source.Source.parse(sys.argv[1])).sha256)"
    )
    command = [sys.executable, "-c", code, server.source.location]
    with ThreadPoolExecutor(7) as pool:
        other = pool.submit(subprocess.check_output, command, text=True, timeout=60)
        found = list(pool.map(lambda _: Fetcher(User()).fetch(server.source), range(6)))
    assert {each.sha256 for each in found} == {other.result().strip()} == {SHA256}
    assert found[0].path.read_bytes() == CONTENT
    assert len(server.requests) == 1


def test_hosts_that_waited_for_a_failed_download_do_not_each_try_again(server):
    server.status, server.delay = 404, 0.5
    with ThreadPoolExecutor(4) as pool:
        texts = list(pool.map(lambda _: failure(Fetcher(User()), server.source), range(4)))
    assert all("404" in text and "`wheelhouse` folder as torch.whl" in text for text in texts)
    assert len(server.requests) == 1


def test_a_connection_that_keeps_breaking_is_resumed(server):
    server.breaks_after, user = 200_000, User()
    assert Fetcher(user).fetch(server.source).sha256 == SHA256
    assert [headers.get("Range") for _, headers in server.requests[:2]] == [None, "bytes=200000-"]
    assert user.seen == (len(CONTENT), len(CONTENT))


def test_a_server_that_breaks_off_and_cannot_resume_is_given_up(server):
    server.breaks_after, server.ranges = 1000, False
    assert "closed after 1000 of" in failure(Fetcher(User()), server.source)


@pytest.mark.parametrize("later", [CONTENT, b"PK" + CONTENT[::-1]], ids=["same", "replaced"])
def test_an_interrupted_download_goes_on_only_with_the_same_file(server, later):
    with pytest.raises(CancelledError):
        Fetcher(User(patience=1)).fetch(server.source)
    server.content = later
    assert Fetcher(User()).fetch(server.source).path.read_bytes() == later
    assert "Range" in server.requests[1][1]


def test_a_corrupt_entry_is_fetched_again_and_held_to_its_first_hash(server):
    path = Fetcher(User()).fetch(server.source).path
    path.write_bytes(b"rot")
    assert Fetcher(User()).fetch(server.source).path.read_bytes() == CONTENT
    path.unlink()
    server.content = b"PK another"
    text = failure(Fetcher(User()), server.source)
    assert "another checksum than at its first download" in text
    assert "run `jetfleet cache prune torch.whl`" in text
    assert main(["cache", "prune", "torch.whl"]) == 0
    assert Fetcher(User()).fetch(server.source).path.read_bytes() == b"PK another"


def test_a_pinned_checksum_is_enforced(server):
    wrong = Source.parse(f"{server.url}/torch.whl#sha256={'0' * 64}")
    assert f"found  {SHA256}" in failure(Fetcher(User()), wrong)
    assert not list(Cache().root.glob("files/*"))
    assert Fetcher(User()).fetch(Source.parse(f"{server.url}/torch.whl#sha256={SHA256}"))


def test_a_login_page_is_not_taken_for_the_file(server):
    server.content = b"<html>Welcome to the campus network"
    assert "perhaps a login page" in failure(Fetcher(User()), server.source)
    server.content = CONTENT
    assert Fetcher(User()).fetch(server.source).sha256 == SHA256


def test_credentials_are_sent_but_not_shown_stored_or_redirected(server):
    source = Source.parse(server.url.replace("//", "//me:s3cr%40t@") + "/moved.whl?token=s3cr")
    server.status = 403
    assert "s3cr" not in failure(Fetcher(User()), source) + repr(source)
    sent = [headers.get("Authorization") for _, headers in server.requests]
    assert sent == ["Basic " + base64.b64encode(b"me:s3cr@t").decode(), None]
    server.status = 200
    Fetcher(User()).fetch(source)
    assert not any(b"s3cr" in file.read_bytes() for file in Cache().root.rglob("*.json"))


def test_netrc_is_not_offered_and_a_dead_address_shows_no_token(server, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password s3cr")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    Fetcher(User()).fetch(Source.parse(f"{server.url}/moved.whl"))
    assert [headers.get("Authorization") for _, headers in server.requests] == [None, None]
    with Server() as closed:
        source = Source.parse(f"{closed.url}/a.whl?token=s3cr")
    said = failure(Fetcher(User()), source)
    assert "Connection refused" in said and "s3cr" not in said


def test_a_proxy_is_the_environments_or_pips(server, monkeypatch):
    monkeypatch.delenv("no_proxy")
    monkeypatch.delenv("NO_PROXY", raising=False)
    with Server() as closed:
        first, second = (Source.parse(f"{closed.url}/{name}.whl") for name in "ab")
    monkeypatch.setenv("http_proxy", server.url)
    Fetcher(User()).fetch(first)
    monkeypatch.setenv("http_proxy", closed.url)
    Fetcher(User(), options=pip_options(second, proxy=server.url)).fetch(second)
    assert [path for path, _ in server.requests] == [first.location, second.location]


def test_no_proxy_outranks_pips_proxy(server, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Server() as closed:
        options = pip_options(server.source, proxy=closed.url)
    assert Fetcher(User(), options=options).fetch(server.source).sha256 == SHA256


def pip_options(source, **settings):
    options = {name.replace("_", "-"): [value] for name, value in settings.items()}
    return Indexes(Requirements(options=options)).download_options(source.location)


def test_a_certificate_is_checked_by_the_systems_authorities_or_pips(server, tmp_path, monkeypatch):
    key, cert = tmp_path / "key.pem", tmp_path / "cert.pem"
    request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=lab"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert]
    subprocess.run(["openssl", *request.split(), *names], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(cert, key)
    with Server() as secure:
        secure.socket = context.wrap_socket(secure.socket, server_side=True)
        threading.Thread(target=secure.serve_forever, args=(0.01,), daemon=True).start()
        url = f"https://127.0.0.1:{secure.server_port}"
        a, b, c, d = (Source.parse(f"{url}/{name}.whl") for name in "abcd")
        assert "CERTIFICATE_VERIFY_FAILED" in failure(Fetcher(User()), a)
        assert Fetcher(User(), options=pip_options(a, cert=str(cert))).fetch(a)
        assert Fetcher(User(), options=pip_options(b, trusted_host="127.0.0.1")).fetch(b)
        monkeypatch.setenv("SSL_CERT_FILE", str(cert))
        assert Fetcher(User()).fetch(c).sha256 == SHA256
        # pip's own authorities add to the system's.
        assert Fetcher(User(), options=pip_options(d, cert=certifi.where())).fetch(d)
        secure.shutdown()


def test_an_included_requirements_file_is_fetched_as_pip_would(server, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("machine lab.invalid login ada password open-sesame\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("PIP_PROXY", server.url)
    server.content, url = b"numpy\n", "http://lab.invalid/base.txt"
    with pytest.raises(ValueError, match="not in the cache"):
        read_address(Fetcher(User(), offline=True), url)
    for fetcher in (Fetcher(User()), Fetcher(User()), Fetcher(User(), offline=True)):
        assert read_address(fetcher, url).read_bytes() == b"numpy\n"
    ((asked_for, headers),) = server.requests
    assert asked_for == url
    assert headers["Authorization"] == f"Basic {base64.b64encode(b'ada:open-sesame').decode()}"


def test_offline_uses_the_cache_or_the_folder_and_never_the_network(server, tmp_path):
    assert "`jetfleet_offline` is set" in failure(Fetcher(User(), offline=True), server.source)
    (tmp_path / "torch.whl").write_bytes(CONTENT)
    assert Fetcher(User(), tmp_path, offline=True).fetch(server.source).sha256 == SHA256
    assert not server.requests
    Fetcher(User()).fetch(server.source)
    assert Fetcher(User(), offline=True).fetch(server.source).sha256 == SHA256
    assert len(server.requests) == 1


def test_a_mirror_replaces_only_our_own_addresses(server):
    fetcher = Fetcher(User(), mirror=f"{server.url}/lab/")
    fetcher.fetch(Source.built_in(f"{server.url}/opaque.whl", "torch-2.0+nv.whl"))
    fetcher.fetch(server.source)
    assert [path for path, _ in server.requests] == ["/lab/torch-2.0%2Bnv.whl", "/torch.whl"]


def test_a_local_file_that_changed_gets_a_new_hash(server, tmp_path):
    path = tmp_path / "torch.whl"
    for content in (b"one", b"other"):
        path.write_bytes(content)
        found = Fetcher(User()).fetch(Source.parse(str(path)))
        assert found.sha256 == hashlib.sha256(content).hexdigest()


def test_a_cache_of_a_newer_format_is_refused(tmp_path):
    (tmp_path / "format").write_text("2\n")
    with pytest.raises(JetfleetError, match="has format '2'"):
        Cache(tmp_path)


@pytest.mark.parametrize(
    "text",
    ["", "ftp://host/a.whl", "https://me:pa/ss@host/a.whl", "https://host/", "a.whl#sha256=12"],
)
def test_a_bad_source_is_refused_without_showing_a_password(text):
    with pytest.raises(ValueError) as caught:
        Source.parse(text)
    assert "pa/ss" not in str(caught.value)


def test_an_address_that_is_added_is_really_fetched_and_then_serves_that_address(server, tmp_path):
    (tmp_path / "torch.whl").write_bytes(b"PK earlier")
    assert main(["cache", "add", str(tmp_path / "torch.whl")]) == 0
    assert main(["cache", "add", server.source.location]) == 0
    server.status = 404
    assert Fetcher(User()).fetch(server.source).sha256 == SHA256
    elsewhere = f"{server.url}/dead/torch.whl"
    assert "cache add FILE --for URL" in failure(Fetcher(User()), Source.parse(elsewhere))
    assert Fetcher(User()).fetch(Source.parse(f"{elsewhere}#sha256={SHA256}")).sha256 == SHA256
    assert main(["cache", "add", f"{server.url}/other.whl"]) == 1


def test_an_added_namesake_does_not_replace_a_wheel_named_by_its_address(server, tmp_path):
    (tmp_path / "torch.whl").write_bytes(b"PK another project's")
    assert main(["cache", "add", str(tmp_path / "torch.whl")]) == 0
    assert Fetcher(User()).fetch(server.source).sha256 == SHA256


def test_a_file_can_be_added_for_a_dead_address(server, tmp_path):
    (tmp_path / "copy").write_bytes(CONTENT)
    assert main(["cache", "add", str(tmp_path / "copy"), "--for", server.source.location]) == 0
    assert Fetcher(User(), offline=True).fetch(server.source).sha256 == SHA256


def test_a_built_in_download_must_have_its_published_checksum(server, tmp_path):
    source = pinned_source(None)
    server.content = b"\x1f\x8b tampered"
    assert "that its publisher gives" in failure(Fetcher(User(), mirror=server.url), source)
    (tmp_path / source.name).write_bytes(server.content)
    assert "that its publisher gives" in failure(Fetcher(User(), tmp_path, offline=True), source)


def test_the_addresses_of_a_file_are_tried_in_turn(server):
    with Server() as other:
        threading.Thread(target=other.serve_forever, args=(0.01,), daemon=True).start()
        first, second = server.source.location, other.source.location
        source = Source(first, "torch.whl", SHA256, is_built_in=True, fallbacks=(second,))
        server.status, other.status = 404, 403
        said = failure(Fetcher(User()), source)
        assert "404" in said and f"{second}: could not download torch.whl" in said
        server.status, server.content, other.status = 200, b"PK replaced", 200
        assert Fetcher(User()).fetch(source).sha256 == SHA256
        other.shutdown()


def test_a_catalogue_address_that_the_user_names_keeps_its_checksum():
    row = next(row for row in catalogue.ROWS if row.source.name.startswith("torch-2.8.0"))
    named = catalogue.with_known_details(Source.parse(row.source.location))
    assert named.sha256.startswith("62a1beee9f2f1470")


def test_every_published_checksum_belongs_to_a_download():
    wheels = ((row.source, row.torchvision, row.torchaudio) for row in catalogue.ROWS)
    sources = [UCX, *(each for row in wheels for each in row if each)]
    sources += [*(each.source for each in catalogue.LIBRARIES.values()), pinned_source(None)]
    assert {each.name for each in sources if each.sha256} == checksums.SHA256.keys()
