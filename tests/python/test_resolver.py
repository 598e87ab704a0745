"""Which packages a node gets. These also hold uv to the wordings that `failures` reads."""

import hashlib
import http.server
import tarfile
import threading

import pytest
from packaging.specifiers import SpecifierSet
from packaging.version import Version
from python.bench import JP4, JP6, commit, project, sdist

from jetfleet.errors import JetfleetError
from jetfleet.fleet.artifacts.source import Source
from jetfleet.fleet.python import uv
from jetfleet.fleet.python.closure import Distribution
from jetfleet.fleet.python.origin import Kind, Origin, Resolved
from jetfleet.fleet.python.packages import Pin


class Absent(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(404)

    def do_HEAD(self):
        self.send_error(404)


def refusal(bench, text, **options):
    with pytest.raises(JetfleetError) as caught:
        bench.changes(text, **options)
    return caught.value.problem


def test_markers_tags_and_extras_are_the_nodes(bench):
    bench.publish("app-1", 'old; python_version < "3.7"', 'more; extra == "x"')
    bench.publish("app-2", 'more; extra == "x"', headers="Requires-Python: >=3.8\n")
    for name in ("old-1", "more-1", "tegra-1", "fast-1"):
        bench.publish(name)
    bench.publish("fast-2", tag="cp310-cp310-manylinux_2_28_aarch64")
    bench.publish("fast-3", tag="cp310-cp310-manylinux_2_39_aarch64")
    bench.publish("fast-4", tag="cp310-cp310-manylinux_2_17_x86_64")
    text = 'App[x]\nfast\ntegra; "tegra" in platform_release\nnone; sys_platform == "win32"\n'
    assert bench.changes(text, JP6) == {"app": "2", "more": "1", "fast": "2", "tegra": "1"}
    assert bench.changes(text, JP4) == dict.fromkeys(["app", "old", "more", "fast", "tegra"], "1")


def test_the_boards_builds_meet_every_spelling_of_their_release(bench):
    for name in ("torch-2.9.0", "opencv_python-4.12.0.88", "numpy-1.26.4", "numpy-2.2.0"):
        bench.publish(name)
    bench.publish("yolo-1", "torch>=2.5.0", "opencv-python>=4.8.0.76", "tensorrt-cu12")
    bench.publish("yolo-2", "torch>=2.6")
    bench.publish("exact-1", "torch==2.5.0+cu124", "opencv-python-headless==4.8.0.74")
    assert bench.changes("yolo\nexact\ntorch==2.5.0", cv2="4.8.0", tensorrt="10.3.0") == {
        "yolo": "1",
        "exact": "1",
        "numpy": "1.26.4",
        "tensorrt-cu12": "10.3.0",
        "opencv-python": "4.8.0",
        "opencv-python-headless": "4.8.0",
    }


@pytest.mark.parametrize(
    ("name", "version", "met", "unmet"),
    [
        ("torch", "2.8.0", "!=2.7.0 >2.7 >=2.8 ==2.8.0+cu126", "!=2.8.0 !=2.8.* >2.8.0 >2.8"),
        ("torch", "2.5.0a0+nv24.8", ">=2.5.0 !=2.5.1 >2.4", "!=2.5.0 >=1.9,!=2.5 >2.5.0"),
        ("tensorrt", "10.3.0", "==10.3.0.26", "!=10.3.0 >10.3.0"),
        ("opencv-python", "4.8.0", ">4.8.0.74 !=4.8.0.74", ">4.8.1 !=4.8.*"),
    ],
)
def test_a_boards_build_does_not_meet_a_bound_against_its_release(name, version, met, unmet):
    build = Distribution(name, Version(version), (), is_board_build=True)
    bounds = f"{met} {unmet}".split()
    assert [each for each in bounds if build.version_for(SpecifierSet(each))] == met.split()


@pytest.mark.parametrize(
    ("text", "message", "line"),
    [
        ("torch!=2.5.0", "this line asks for torch!=2.5.0, but the node has its own torch", 1),
        ("later", "later needs torch>2.5.0, but the node has its own torch 2.5.0a0", None),
        ("#\ntorch>=2.6", "this line asks for torch>=2.6, but the node has its own torch 2.5", 2),
        ("opencv-python>=4.9", "asks for opencv-python>=4.9, but the node has its own opencv", 1),
        ("top", "greedy needs torch>=2.6, but the node has its own torch 2.5.0a0", None),
        ("#\n\nabsent>1", "found no absent>1 for Python 3.10 on aarch64", 3),
        ("numpy>=2\nopencv-python", "the Python packages conflict", None),
        (f"numpy==1 --hash=sha256:{'0' * 64}", "has one of the hashes that were asked for", 1),
    ],
)
def test_what_cannot_be_met_says_who_asked(bench, text, message, line):
    bench.publish("top-1", "greedy")
    bench.publish("later-1", "torch>2.5.0")
    bench.publish("greedy-1", "torch>=2.6")
    bench.publish("numpy-1")
    bench.publish("numpy-2")
    problem = refusal(bench, text, cv2="4.8.0")
    assert message in problem.message
    assert (problem.location and problem.location.line) == line
    assert line or "requirements.txt:1 asks for" in problem.evidence


@pytest.mark.parametrize("algorithm", ["sha256", "sha384", "sha512"])
def test_a_hash_chooses_the_file(bench, algorithm):
    content = bench.publish("a-1").read_bytes()
    bench.publish("a-1", tag="cp310-cp310-linux_aarch64")
    digest = hashlib.new(algorithm, content).hexdigest()
    text, wrong = (f"a==1 --hash={algorithm}:{each}" for each in (digest.upper(), digest[::-1]))
    bench.install(text)
    assert bench.receipts["a"]["sha256"] == hashlib.sha256(content).hexdigest()
    assert bench.changes(text, cache="another computer") == {}
    assert "has one of the hashes" in refusal(bench, wrong).message
    bench.lock(text)
    assert bench.changes(text) == {}
    assert "has none of the hashes" in refusal(bench, wrong).evidence
    bench.receipts.clear()
    assert bench.changes(text) == {"a": "1"}


@pytest.mark.parametrize("algorithm", ["md5", "sha512"])
def test_a_hash_after_an_address_is_checked(bench, algorithm):
    for path in (bench.publish("a-1"), sdist(bench.folder, "b", "1")):
        digest = hashlib.new(algorithm, path.read_bytes()).hexdigest()
        assert bench.changes(f"{path.as_uri()}#{algorithm}={digest}") == {path.name[0]: "1"}
        assert "one of the hashes" in refusal(bench, f"{path}#{algorithm}={digest[::-1]}").message


def test_a_missing_folder_of_links_is_passed_over_as_in_pip(bench):
    bench.publish("a-1")
    assert bench.changes("--find-links wheels\na") == {"a": "1"}
    assert "wheels, which --find-links names" in refusal(bench, "-f wheels\nb").evidence


def test_pre_releases_are_taken_where_the_file_says_so(bench):
    for name in ("a-1", "a-2rc1", "b-1", "b-2rc1"):
        bench.publish(name)
    assert bench.changes("--all-releases a\na\nb") == {"a": "2rc1", "b": "1"}
    assert bench.changes("--pre\n--only-final a\na\nb", cache="new") == {"a": "1", "b": "2rc1"}


def test_what_is_installed_stays_unless_it_is_in_the_way(bench, monkeypatch):
    bench.publish("a-1")
    bench.install("a")
    for name, *requires in (["a-2"], ["b-1", "a"], ["c-1", "a>=2"]):
        bench.publish(name, *requires)
    assert bench.changes("a\nb") == {"b": "1"}
    assert bench.changes("a\nc") == {"a": "2", "c": "1"}
    monkeypatch.setattr(uv, "run_program", None)
    assert bench.changes("a", cache="empty") == {}
    assert bench.packages("").selection.needed == {"torch", "pip"}


def test_an_older_wheel_is_taken_rather_than_hours_of_compiling(bench):
    bench.publish("native-1", tag="cp310-cp310-manylinux_2_17_aarch64")
    bench.publish("pure-1")
    for name in ("native", "pure"):
        sdist(bench.index, name, "2")
    assert bench.changes("native\npure") == {"native": "1", "pure": "2"}
    assert bench.changes("native>1") == {"native": "2"}


def test_a_lock_holds_versions_and_commits_until_it_is_upgraded(bench):
    repository = project(bench.folder / "repository", "tool", "1.0", ["b"])
    first, text = commit(repository), f"a\ntool @ git+{repository.as_uri()}@main\n./mine"
    project(bench.folder / "mine", "own", "0.1")
    for name in ("a-1", "b-1"):
        bench.publish(name)
    written = bench.lock(text, JP4, JP6).text()
    for name in ("a-2", "b-2"):
        bench.publish(name)
    second = commit(project(repository, "tool", "1.0", ["b"], {"tool/new.py": ""}))

    locked = {"a": "1", "b": "1", "tool": f"1.0 ({first[:8]})", "own": ""}
    assert bench.changes(text, cache="another computer") == locked
    assert bench.lock(text, JP4, JP6).text() == written
    bench.lock(text, upgrade=["b", "tool"])
    assert bench.changes(text) == locked | {"b": "2", "tool": f"1.0 ({second[:8]})"}


@pytest.mark.parametrize("ref", ["", "@main"])
@pytest.mark.parametrize("text", ["clip @ {}", "{}", "./app", "./app\nclip @ {}"])
def test_only_an_upgrade_moves_an_installed_or_a_locked_commit(bench, text, ref):
    def locked(**options):
        packages = bench.lock(text.format(url), **options).environments[0].packages
        return next(each.origin.commit for each in packages if each.name == "clip")

    repository = project(bench.folder / "CLIP-main", "clip", "1.0")
    first, url = commit(repository), f"git+{repository.as_uri()}{ref}"
    project(bench.folder / "app", "app", "1", [f"clip @ {url}"])
    bench.install(text.format(url))
    second = commit(project(repository, "clip", "1.1"))
    assert locked() == first
    bench.receipts.clear()
    assert locked() == first
    assert locked(upgrade=["clip"]) == second


def test_an_outgrown_lock_says_how(bench):
    bench.publish("a-1")
    bench.publish("opencv_python-4.12")
    bench.lock("a\nopencv-python")
    assert bench.changes("# The same.\nOpenCV_Python\nA\n") == {"a": "1", "opencv-python": "4.12"}
    for text, options, fault in (
        ("a\nb\nopencv-python", {}, "it lacks the requirement b"),
        ("a", {}, "the requirement opencv-python, which is gone"),
        ("a\nopencv-python", {"node": JP4}, "it has nothing for Python 3.6"),
        ("a\nopencv-python", {"cv2": "4.8.0"}, "this node has 4.8.0"),
    ):
        problem = refusal(bench, text, **options)
        assert problem.message == "the lock is out of date" and fault in problem.evidence
    bench.publish("a-1", "swapped")
    assert "a-1-py3-none-any.whl has changed" in refusal(bench, "a\nopencv-python").evidence


def test_a_folder_is_sent_without_its_secrets(bench):
    secrets = {".env": "A=1", "lab.yaml": "all: {vars: {ansible_password: hunter2hunter2}}"}
    folder = project(bench.folder / "own", "own", "1", files=secrets)
    (folder / "requirements.txt").write_text("-i https://me:t0ken@host/simple\nsix\n", "utf-16")
    archive = bench.packages("").file(Resolved("own", None, Origin(Kind.FOLDER, str(folder))))
    with tarfile.open(archive.path) as packed:
        names = {name.removeprefix("source/") for name in packed.getnames()}
        sent = packed.extractfile("source/requirements.txt").read()
    assert sent == b"-i https://host/simple\nsix\n"
    assert "own/__init__.py" in names and names.isdisjoint(secrets)


def list_in_catalogue(bench, name):
    wheel = bench.publish(name)
    bench.pins[name.partition("-")[0]] = Pin(Source(str(wheel), wheel.name))


@pytest.mark.parametrize("line", ["git+{}@main", "./vision"])
@pytest.mark.parametrize("is_locked", [False, True])
def test_a_source_without_a_name_replaces_the_catalogues(bench, monkeypatch, line, is_locked):
    list_in_catalogue(bench, "torchvision-0.20.0")
    folder = project(bench.folder / "vision", "torchvision", "0.20.1", ["torch"])
    commit(folder)
    text = line.format(folder.as_uri()) + " --config-settings=a=1"
    if is_locked:
        bench.lock(text)
        monkeypatch.setattr(uv, "run_program", None)
    bench.install(text, cache="first")
    assert bench.receipts["torchvision"]["version"] == "0.20.1"
    monkeypatch.setattr(uv, "run_program", None)
    assert bench.changes(text, cache="empty") == {}
    assert bench.packages(text).config_settings("torchvision") == ["a=1"]


@pytest.mark.parametrize("line", ["git+{}", "-e ./yolo-fork", "-e .", "./torch", "./app"])
def test_a_fork_replaces_the_release_of_the_same_version(bench, line):
    bench.publish("yolo-1.0")
    bench.install("yolo")
    fork = project(bench.folder / "yolo-fork", "yolo", "1.0")
    commit(fork)
    for folder in (bench.folder, bench.folder / "torch"):
        project(folder, "yolo", "1.0", files={".gitignore": "/cache"})
    project(bench.folder / "app", "app", "1", [f"yolo @ git+{fork.as_uri()}"])
    assert "yolo" in bench.changes(line.format(fork.as_uri()))


def test_a_folder_may_change_its_projects_name(bench):
    project(bench.folder / "own", "old", "1")
    bench.install("./own")
    project(bench.folder / "own", "new", "1")
    assert bench.changes("./own").keys() == {"new"}


def test_a_name_that_only_the_build_tells_replaces_the_guess(bench, monkeypatch):
    list_in_catalogue(bench, "torchvision-0.20.0")
    system = "[build-system]\nrequires = ['torch']\nbuild-backend = 'back_end'\n"
    folder = project(bench.folder / "vision", "torchvision", "1", files={"pyproject.toml": system})
    (folder / "PKG-INFO").rename(folder / "torchvision/PKG-INFO")
    commit(folder)
    text = f"git+{folder.as_uri()}"
    lock = bench.lock(text)
    with pytest.raises(JetfleetError, match="is the source of torchvision, not of vision"):
        bench.install(text)
    lock.path.unlink()
    bench.install(text)
    assert bench.receipts["torchvision"]["origin"] == text and "vision" not in bench.receipts
    bench.lock(text)
    monkeypatch.setattr(uv, "run_program", None)
    assert bench.changes(text) == {}


@pytest.mark.parametrize("where", ["on disk", "gone", "out of reach"])
def test_the_nodes_torch_meets_a_dependencys_address(bench, monkeypatch, where):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    other = bench.publish("torch-2.3.0")
    bench.publish("lib-1", "torch")
    bench.publish("lib-2", "torch>=2.6")
    if where == "gone":
        other.unlink()
    with http.server.HTTPServer(("127.0.0.1", 0), Absent) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        remote = f"http://127.0.0.1:{server.server_port}/{other.name}"
        torch = f"torch @ {remote if where == 'out of reach' else other.as_uri()}"
        for name, requirement in (("app", torch), ("tool", torch), ("greedy", "torch>=2.6")):
            project(bench.folder / name, name, "1", [requirement])
        bench.publish("listed-1", torch)
        try:
            assert "greedy needs torch>=2.6" in refusal(bench, "./app\n./greedy").message
            bench.install("./app\n./tool")
            assert bench.changes("./app\n./tool\nlib\nlisted") == {"lib": "1", "listed": "1"}
        finally:
            server.shutdown()
    assert bench.receipts["torch"]["version"] == "2.5.0a0+nv24.8"


def test_the_catalogues_builds_meet_several_addresses_that_are_gone(bench):
    list_in_catalogue(bench, "torchvision-0.20.0")
    gone = [
        f"{n} @ {bench.folder.as_uri()}/{n}-1-py3-none-any.whl" for n in ("torch", "torchvision")
    ]
    project(bench.folder / "app", "app", "1", gone)
    project(bench.folder / "other", "other", "1")
    assert bench.changes("./other\n./app") == {"app": "", "other": "", "torchvision": "0.20.0"}


def test_the_users_wheel_meets_a_dependencys_address(bench):
    wheel = bench.publish("a-1")
    project(bench.folder / "app", "app", "1", [f"a @ {wheel.as_uri()}"])
    assert bench.changes(f"./app\n{wheel}").keys() == {"a", "app"}


@pytest.mark.parametrize("upgrade", [{"l4t": "36.4.3"}, {"cuda": "12.8"}])
@pytest.mark.parametrize("is_locked", [False, True])
def test_a_compiled_package_is_replaced_when_l4t_or_cuda_changes(bench, upgrade, is_locked):
    sdist(bench.index, "compiled", "1")
    bench.publish("ready-1")
    text = "compiled\nready"
    if is_locked:
        bench.lock(text)
    bench.install(text)
    assert bench.changes(text) == {}
    bench.platform |= upgrade
    assert bench.changes(text) == {"compiled": "1"}
    del bench.receipts["compiled"]["l4t"], bench.receipts["compiled"]["cuda"]
    assert bench.changes(text) == {}
