"""Tasks that need neither root nor a node, run on this machine in a temporary folder."""

import base64
import getpass
import hashlib
import http.server
import os
import shutil
import subprocess
import threading

import pytest

from jetfleet.node.runtime import Node
from jetfleet.node.system.platform_facts import local_facts
from jetfleet.testing import converge as converge

SNAP = r"""#!/bin/sh -e
# Stands in for snap, which needs snapd and the store.
verb=$1 channel=latest/stable
for name; do case $name in --channel=*) channel=${name#*=} ;; esac; done
case $verb in
    list) echo Name Version Rev Tracking Publisher Notes; cat snaps ;;
    *) echo "$*" >> calls; sed -i "/^$name /d" snaps
       [ $verb = remove ] || echo "$name 1 1 $channel lab -" >> snaps ;;
esac
"""
CONFIG = "# mine\nHost a\n  # why\n  Port=22\n\n# about b\nHost b c\n\tUser me\nMatch all\n  User x"


@pytest.fixture
def snap_program(tmp_path, monkeypatch):
    (tmp_path / "snap").write_text(SNAP)
    (tmp_path / "snap").chmod(0o755)
    (tmp_path / "snaps").write_text("old 1 1 latest/stable lab -\nk8s 1 1 1.28/stable lab -\n")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")


def test_snap(snap_program, converge, tmp_path):
    assert converge("snap", name="old,new", state="present")["snaps_installed"] == ["new"]
    converge("snap", name="k8s", channel="1.28")
    converge("snap", name="k8s", channel="stable")
    converge("snap", name="k8s", channel="1.29/edge", classic=True)
    converge("snap", name=["old", "never"], state="absent")
    assert (tmp_path / "calls").read_text().splitlines() == [
        "install new",
        "refresh --classic --channel=1.29/edge k8s",
        "remove old",
    ]


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_make(converge, tmp_path):
    (tmp_path / "rules").write_text("first:\n\tfalse\nout:\n\techo '$(A)' > out\n")
    converge("make", chdir=tmp_path, file="rules", target="out", params={"A": "b; c"}, jobs=2)
    assert (tmp_path / "out").read_text() == "b; c\n"
    with pytest.raises(pytest.fail.Exception, match="make exited with 2"):
        converge("make", chdir=tmp_path, file="rules")


@pytest.mark.skipif(not shutil.which("getent"), reason="needs getent")
def test_getent_and_filtered_facts(converge):
    users = converge("getent", database="passwd")["ansible_facts"]["getent_passwd"]
    assert users["root"][1:3] == ["0", "0"]
    missing = converge("getent", database="group", key="--help", fail_key=False)
    assert missing["ansible_facts"] == {"getent_group": {"--help": None}}
    facts = converge("setup", filter="ansible_user_?id,*total_mb,kernel")["ansible_facts"]
    names = ("user_uid", "user_gid", "memtotal_mb", "swaptotal_mb", "kernel")
    assert set(facts) == {f"ansible_{name}" for name in names}


def test_a_list_of_checksums_may_be_saved_as_utf_16(converge, tmp_path):
    (tmp_path / "data").write_bytes(b"weights")
    (tmp_path / "sums").write_text(f"{hashlib.sha256(b'weights').hexdigest()}  data\r\n", "utf-16")
    url, checksum = f"file://{tmp_path}/data", f"sha256:file://{tmp_path}/sums"
    converge("get_url", url=url, dest=f"{tmp_path}/copy", checksum=checksum)
    assert (tmp_path / "copy").read_bytes() == b"weights"


def test_local_facts_are_json_ini_or_a_programs_output(tmp_path):
    texts = {"a": '{"n": 1}', "b": "[rack]\nRow = 2", "c": "#!/bin/sh\necho [3]", "d": "junk"}
    for name, text in texts.items():
        (tmp_path / f"{name}.fact").write_text(text)
    (tmp_path / "c.fact").chmod(0o755)
    node = Node(send=None, fetch=None, cancelled=threading.Event(), environment={})
    facts = local_facts(node, str(tmp_path))
    assert "cannot read" in facts.pop("d")
    assert facts == {"a": {"n": 1}, "b": {"rack": {"row": "2"}}, "c": [3]}


def test_an_archive_with_a_pipe_is_refused_unless_that_is_excluded(stage, tmp_path):
    subprocess.run(
        "mkfifo pipe && touch a && tar cf t.tar pipe a && mkdir out", shell=True, check=True
    )
    task = f"- unarchive: src=t.tar dest={tmp_path}/out"
    assert "is a device or a pipe" in stage.tasks(task, hosts="localhost").output
    assert not os.listdir("out")
    assert stage.tasks(f"{task} exclude=pipe", hosts="localhost").rc == 0
    assert os.listdir("out") == ["a"]


def test_ssh_config_changes_only_its_entry(converge, tmp_path):
    path = tmp_path / "config"
    path.write_text(CONFIG)
    converge("ssh_config", ssh_config_file=path, host="a", port=2, forward_agent=True)
    assert path.read_text() == CONFIG.replace("Port=22\n", "Port 2\n    forwardagent yes\n")
    converge("ssh_config", ssh_config_file=path, host="b", state="absent")
    converge("ssh_config", ssh_config_file=path, host="a", state="absent")
    converge("ssh_config", ssh_config_file=path, host="d", identity_file="/my keys/d")
    assert path.read_text() == (
        "# mine\n\n# about b\nHost b c\n\tUser me\nMatch all\n  User x\n"
        'Host d\n    identityfile "/my keys/d"\n'
    )
    shown = subprocess.run(["ssh", "-F", path, "-G", "d"], capture_output=True, check=True).stdout
    assert b"identityfile /my keys/d\n" in shown


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_git_keeps_commits_that_were_made_on_a_detached_head(converge, tmp_path_factory):
    origin = tmp_path_factory.mktemp("origin")
    copy = tmp_path_factory.mktemp("work") / "copy"

    def git(folder, *words):
        identity = ["-c", "user.name=lab", "-c", "user.email=lab@localhost"]
        return subprocess.check_output(["git", "-C", folder, *identity, *words], text=True).strip()

    git(origin, "init", "-q")
    for ref in ("refs/tags/v1", "refs/pull/1/head"):
        git(origin, "commit", "--allow-empty", "-m", ref)
        git(origin, "update-ref", ref, "HEAD")
    git(origin, "reset", "--hard", "v1")
    # No ref of the copy holds a pull request's commit, and yet it is not the user's.
    converge("git", repo=str(origin), dest=copy, version="refs/pull/1/head")
    converge("git", repo=str(origin), dest=copy, version="v1")

    git(copy, "commit", "--allow-empty", "-m", "my experiment")
    with pytest.raises(pytest.fail.Exception, match=r"unpushed commits\n\w+ my experiment"):
        converge("git", repo=str(origin), dest=copy, version="v1")
    converge("git", repo=str(origin), dest=copy, version="v1", force=True)
    assert git(copy, "rev-parse", "HEAD") == git(origin, "rev-parse", "v1")

    # In a submodule, HEAD is nearly always detached.
    git(copy, "-c", "protocol.file.allow=always", "submodule", "add", origin, "my part")
    git(copy, "commit", "-m", "add a submodule")
    git(copy, "tag", "v2")
    git(copy, "push", "origin", "v2")
    git(copy / "my part", "checkout", "--detach")
    git(copy / "my part", "commit", "--allow-empty", "-m", "my patch")
    with pytest.raises(pytest.fail.Exception, match=r"my part has unpushed commits\n\w+ my patch"):
        converge("git", repo=str(origin), dest=copy, version="v2")
    converge("git", repo=str(origin), dest=copy, version="v2", force=True)
    assert git(copy / "my part", "rev-parse", "HEAD") == git(origin, "rev-parse", "v1")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_keys_are_fetched_with_the_login_in_their_url(converge, tmp_path, encoding):
    key = "ssh-ed25519 " + base64.b64encode(b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + bytes(32)).decode()

    class Keys(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            is_known = self.headers["Authorization"] == "Basic bGFiOnRva2Vu"
            self.send_response(200 if is_known else 401)
            self.end_headers()
            self.wfile.write(key.encode(encoding))

    with http.server.HTTPServer(("127.0.0.1", 0), Keys) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://lab:token@127.0.0.1:{server.server_port}/lab.keys"
        path = tmp_path / "authorized_keys"
        converge("authorized_key", user=getpass.getuser(), key=url, path=path, manage_dir=False)
        server.shutdown()
    assert path.read_text() == key + "\n"
