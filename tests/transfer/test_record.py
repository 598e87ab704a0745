"""What `push`, `pull` and `run --push` replace, keep and remove, between two local folders."""

import os
import time
from pathlib import Path

import pytest
from transfer.loopback import Loopback
from transfer.test_sync import make, seen

from jetfleet.engine import sync
from jetfleet.engine.sync import IncompleteError, Options
from jetfleet.errors import InputError, JetfleetError
from jetfleet.fleet.launch.source import CopyOptions, source_tree
from jetfleet.fleet.launch.transfer import push_to
from jetfleet.node.sync.record import Origin

pytestmark = pytest.mark.usefixtures("no_waiting_for_writers")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(make(tmp_path / "home", {})))
    monkeypatch.setenv("JETFLEET_STATE_DIR", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"


def write(folder, files, age=0):
    """Write files whose time lies `age` seconds back."""
    time.sleep(0.01)
    for name in files:
        if Path(folder, name).is_symlink():
            Path(folder, name).unlink()
    make(Path(folder), files)
    for name in files if age else ():
        os.utime(Path(folder, name), (time.time() - age,) * 2, follow_symlinks=False)
    return Path(folder).absolute()


def contents(folder):
    return {
        name: text.decode() for name, (mode, text) in seen(Path(folder)).items() if mode[0] == "-"
    }


def push(source="src", dest="dest", node=None, check=False, **options):
    host = (node or Loopback()).host(check=check)
    for_job = options.pop("for_job", False)
    tree = source_tree(source, CopyOptions(**options), for_job=for_job)
    return push_to(host, tree, os.path.abspath(dest))


def pull(source="src", dest="dest", force=False, **options):
    host = Loopback().host()
    tree = sync.remote_tree(host, source, Options(make_way=False, **options))
    return sync.pull(host, tree._replace(origin=Origin("node", source, force=force)), dest)


def outcome(copy, **options):
    try:
        return copy(**options)
    except IncompleteError as error:
        return error.transfer


@pytest.fixture(params=[push, pull])
def copy(request):
    return lambda **options: outcome(request.param, **options)


def test_the_ordinary_loop_needs_no_flag(copy):
    write("src", {"a": "1", "link": "->a", "was_file": ""})
    copy()
    os.utime("dest/a")
    os.unlink("src/was_file")
    write("src", {"a": "an older version", "link": "->b", "was_file/x": ""}, age=999)
    assert not copy().kept
    assert seen(Path("dest")) == seen(Path("src"))
    assert not copy().steps


@pytest.mark.parametrize("edit", ["same", "a longer text"])
def test_what_changed_at_the_destination_is_kept_until_forced(copy, edit):
    write("src", {"ckpt": "init", "latest": "->a", "code": "1"}, age=100)
    copy()
    # A board without a battery may have any time.
    write("dest", {"ckpt": edit, "latest": "->b"}, age=9999)
    write("src", {"code": "2"})
    assert copy().kept == {"ckpt": "changed", "latest": "changed"}
    os.utime("src/ckpt")
    assert copy().kept["ckpt"] == "changed"
    write("src", {"ckpt": "anew"})
    assert copy().kept["ckpt"] == "conflict"
    assert contents("dest") == {"ckpt": edit, "code": "2"}
    assert copy(force=True).written == ["ckpt"]
    assert seen(Path("dest")) == seen(Path("src"))


def test_a_file_that_was_made_at_the_destination_is_kept(copy):
    write("src", {"a": ""})
    copy()
    write("dest", {"ckpt/last.pt": "a week of training"})
    write("src", {"ckpt/last.pt": "a local trial"})
    assert copy().kept == {"ckpt/last.pt": "conflict"}


def test_without_a_record_the_times_decide(copy):
    write("src", {"same": "1", "edited": "1", "trained": "1"}, age=100)
    sync.push(Loopback().host(), sync.local_tree(Path("src"), Options()), "dest")
    write("src", {"edited": "2"})
    write("dest", {"trained": "2"})
    done = copy()
    assert (done.written, done.kept) == (["edited"], {"trained": "newer"})
    write("dest", {"same": "2"}, age=9999)
    assert copy().kept["same"] == "changed"


def test_a_job_folder_from_before_the_record_keeps_its_results():
    write("src", {"ckpt": "1", "config": "1"}, age=100)
    sync.push(Loopback().host(), sync.local_tree(Path("src"), Options()), "dest")
    write("dest", {"ckpt": "a week of training"})
    write("src", {"ckpt": "a local trial", "config": "2"})
    done = outcome(push, for_job=True)
    assert (done.written, done.kept) == (["config"], {"ckpt": "conflict"})


def test_delete_spares_a_copied_file_that_has_changed(copy):
    write("src", {"a": "", "b": "", "d/c": ""}, age=100)
    copy()
    write("dest", {"d/c": "mine"})
    os.system("rm -r src/b src/d")
    assert copy(delete=True).kept == {"d/c": "changed"}
    assert contents("dest") == {"a": "", "d/c": "mine"}
    assert copy(delete=True, force=True).removed == ["d/c", "d"]


def test_a_push_fails_only_if_something_new_was_not_delivered():
    write("src", {"ckpt": "1", "train.py": "1"}, age=100)
    push(for_job=True)
    write("dest", {"ckpt": "2"})
    assert push().kept == push(for_job=True).kept == {"ckpt": "changed"}
    write("src", {"ckpt": "fetched on the way"}, age=50)
    assert push(for_job=True).kept == {"ckpt": "newer"}
    with pytest.raises(IncompleteError, match="on the node: ckpt"):
        push()
    write("dest", {"train.py": "2"})
    with pytest.raises(IncompleteError, match=r"on the node: train\.py"):
        push(for_job=True)


def test_another_controllers_later_push_is_kept(monkeypatch):
    write("src", {"a": "mine", "b": "mine"}, age=100)
    push()
    with monkeypatch.context() as other:
        other.setenv("JETFLEET_STATE_DIR", "/elsewhere")
        write("theirs", {"a": "theirs", "b": "theirs"}, age=50)
        assert push("theirs").written == ["a", "b"]
    write("src", {"b": "mine again"})
    done = outcome(push)
    assert (done.written, done.kept) == (["b"], {"a": "newer"})
    assert push(for_job=True).written == ["a"]


def test_pushes_into_parts_of_a_folder_share_one_record():
    write("src", {"lib/a": "1"})
    push()
    for text, source, dest in (("2", "src/lib", "dest/lib"), ("3", "src/lib/a", "dest/lib/a")):
        write("src", {"lib/a": text})
        push(source, dest)
    write("src", {"lib/a": "4"})
    assert push().written == ["lib/a"]


def test_a_job_folder_loses_only_what_was_pushed_for_a_job():
    write("src", dict.fromkeys(["train.py", "old/x.py", "out/.keep", "state", "big/x"], "a"))
    push(for_job=True)
    write("dest", {"out/model": "made", "state": "made", "brought_home": "made"})
    push(str(write("data", {"set": "data"})), "dest/data")
    write("src", {"brought_home": "made"})
    push(for_job=True)
    other = write("other", {"train.py": "b", ".gitignore": "big/"})
    os.utime(other / "train.py", ns=(0, os.stat("src/train.py").st_mtime_ns))

    before = seen(Path.cwd())
    planned = push("other", for_job=True, check=True)
    assert seen(Path.cwd()) == before
    assert push("other", for_job=True) == planned

    made = dict.fromkeys(["out/model", "state", "brought_home"], "made")
    assert contents("dest") == contents("other") | made | {"data/set": "data", "big/x": "a"}
    assert not os.path.exists("dest/old")


def test_a_job_folder_from_before_the_record_is_taken_over():
    write("src", {"a.py": "", "lib/b.py": ""}, age=100)
    sync.push(Loopback().host(), sync.local_tree(Path("src"), Options()), "dest")
    host = Loopback().host()
    push_to(host, source_tree("src", CopyOptions(), for_job=True), os.path.abspath("dest"))
    assert not host.outcome.changes
    os.system("rm -r src/lib")
    assert push(for_job=True).removed == ["lib/b.py", "lib"]
    push(for_job=True, node=(node := Loopback()))
    assert "receive_files" not in node.calls


def test_a_file_that_is_written_during_the_copy_is_kept():
    write("src", {"a": "1"}, age=100)
    push()
    write("src", {"a": "22"})
    node = Loopback()
    node.before["receive_files"] = lambda: write("dest", {"a": "just trained"})
    with pytest.raises(IncompleteError, match="a changed at the destination during the copy"):
        push(node=node)
    assert contents("dest") == {"a": "just trained"}


def test_a_lost_connection_leaves_a_true_record():
    write("src", {"a": os.urandom(400_000), "b": os.urandom(900_000)})
    node = Loopback()
    node.lose_at = 1_000_000
    assert push(node=node).written == ["a", "b"]
    write("src", {"a": "", "b": ""}, age=999)
    assert push().written == ["a", "b"]


@pytest.mark.parametrize("damage", ["", "[]", '{"format": 1, "files": {"a": 7}, "since": "x"}'])
def test_a_damaged_record_counts_as_none(home, damage):
    write("src", {"a": "1"}, age=100)
    push()
    (record,) = home.glob(".local/state/jetfleet/copies/*")
    record.write_text(damage)
    write("src", {"a": "2"})
    assert push().written == ["a"]


def test_a_link_that_leads_out_is_refused_or_followed():
    write("hub", {"blobs/1": "weights", "snap/model": "->../blobs/1", "snap/same": "->model"})
    with pytest.raises(InputError, match=r"model -> \.\./blobs/1") as refusal:
        push("hub/snap")
    assert "--follow-links" in refusal.value.problem.hint
    assert not os.path.exists("dest")
    push("hub/snap", follow_links=True)
    assert contents("dest") == {"model": "weights", "same": "weights"}


def test_no_copy_locks_the_user_out(home):
    key, other = "ssh-ed25519 AAAAmine me\n", "ssh-ed25519 AAAAother\n"
    write(home, {".ssh/authorized_keys": key}, age=100)
    write("src", {".ssh/authorized_keys": key + other, ".ssh/config": ""})
    os.system("chmod -R 777 src")
    mirror = sync.local_tree(Path("src"), Options())
    sync.push(Loopback().host(), mirror, str(home))
    push("src/.ssh", home / ".ssh")
    modes = [oct(each.stat().st_mode)[-3:] for each in (home, home / ".ssh", *home.glob(".ssh/*"))]
    assert modes == ["755", "700", "700", "700"]
    assert not sync.push(Loopback().host(), mirror, str(home)).steps

    write("src", {".ssh/authorized_keys": other})
    with pytest.raises(JetfleetError, match="lacks its keys"):
        push(dest=home, force=True)
    write("linked", {".ssh": "->elsewhere"})
    with pytest.raises(JetfleetError, match="cannot log in"):
        sync.push(
            Loopback().host(), sync.local_tree(Path("linked"), Options(delete=True)), str(home)
        )
    assert (home / ".ssh/authorized_keys").read_text() == key + other
