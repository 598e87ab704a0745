"""Blame, states and bad input, without nodes."""

import re
import shutil
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from jetfleet.cli import main
from jetfleet.engine.replies import parse_reply
from jetfleet.errors import JetfleetError
from jetfleet.fleet.launch.blame import first_failure
from jetfleet.fleet.launch.job import NodeJob, assemble
from jetfleet.fleet.launch.saved_log import saving_log
from jetfleet.fleet.launch.transfer import file_name
from jetfleet.masking import SECRETS
from jetfleet.node.launch import folder as layout
from jetfleet.node.launch import watch
from jetfleet.node.launch.command import argv_of, script_of
from jetfleet.node.launch.launchers import launcher_in, with_cluster
from jetfleet.node.lib.lines import LineSplitter
from jetfleet.node.python.env import PythonEnv
from jetfleet.node.runtime import Node

LOST_PEER = "RuntimeError: Connection closed by peer [198.51.100.12]:4711"
JOB = {
    "id": "0123456789abcdef",
    "name": "train-1",
    "mode": "torch",
    "command": ["train.py"],
    "nodes": ["a", "b"],
    "slots": [1, 1],
    "started": 1.8e9,
}


def node_job(node_rank, state, **fields):
    plain = {"stopped": False, "reason": None, "rc": 0, "seconds": 1, "restarted": False}
    plain |= {"secrets": [], "is_earlier": False, "full_disk": None}
    own = {"job": JOB | {"node_rank": node_rank}, "state": state, "ranks": [], "faults": []}
    return plain | own | fields


def failed(node_rank, output, ago, rc=1, by_launcher=False):
    fault = {"rank": None if by_launcher else node_rank, "rc": rc, "output": output, "ago": ago}
    return node_job(node_rank, "failed", rc=1, faults=[fault])


def stopped(node_rank, reason):
    return node_job(node_rank, "failed", rc=-15, stopped=True, reason=reason)


def job_of(*node_jobs):
    (job,) = assemble({"ab"[n]: [NodeJob.parse(each)] for n, each in enumerate(node_jobs)})
    return job


@pytest.mark.parametrize(
    ("node_jobs", "state", "blamed"),
    [
        ([node_job(0, "done"), node_job(1, "done")], "done", None),
        ([node_job(0, "done")], "unknown", None),
        ([node_job(0, "running"), failed(1, "x", 1)], "running", "b"),
        ([failed(0, "x", 5), failed(1, "x", 9)], "failed", "b"),
        ([failed(0, LOST_PEER, 9), failed(1, "ValueError", 5)], "failed", "b"),
        ([failed(0, "x", None, by_launcher=True), failed(1, "x", 5)], "failed", "b"),
        ([failed(0, LOST_PEER, 9), node_job(1, "lost", restarted=True)], "failed", "b"),
        ([stopped(0, "failure"), node_job(1, "lost")], "lost", "b"),
        ([stopped(0, "request"), failed(1, LOST_PEER, 1)], "stopped", None),
        ([stopped(0, "request"), failed(1, "ValueError", 60)], "failed", "b"),
    ],
)
def test_the_state_of_a_job_and_who_is_to_blame(node_jobs, state, blamed):
    job = job_of(*node_jobs)
    failure = first_failure(job)
    assert (job.state.value, failure and failure.host) == (state, blamed)


def test_death_by_a_signal_is_diagnosed():
    job = job_of(failed(0, "", 1, rc=-9))
    assert "lack of memory" in first_failure(job).problem.message
    assert job.by_host["a"].rc == 137


@pytest.mark.parametrize(
    "told",
    [
        None,
        node_job(2, "done"),
        node_job(0, "sleeping"),
        node_job(0, "done", seconds=float("nan")),
        node_job(0, "done", ranks=[[0, "x"]]),
        node_job(0, "done", job=JOB | {"node_rank": 0, "name": "../x"}),
    ],
)
def test_nonsense_from_a_node_is_that_nodes_error(told):
    with pytest.raises(JetfleetError, match="reply to list_jobs cannot be used"):
        parse_reply(watch.list_jobs, NodeJob.parse, told)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("train.py  -x", "'/my venv/python' train.py  -x"),
        ("SEED=1 A='b c' D=$RANK python t.py", "SEED=1 A='b c' D=$RANK '/my venv/python' t.py"),
        ("SEED=1 -m pkg; echo", "SEED=1 '/my venv/python' -m pkg; echo"),
        ("date\nhostname", None),
        ("A=$(which python ) && B='x python y'", None),
        ("python3.8 t.py", None),
    ],
)
def test_a_shell_line_gets_the_provisioned_python_and_is_otherwise_unchanged(line, expected):
    node = Node(send=None, fetch=None, cancelled=threading.Event(), environment={"PATH": "/bin"})
    assert argv_of(node, [line], PythonEnv(node, "/my venv/python"))[-1] == (expected or line)


CLUSTER = {"WORLD_SIZE": "3", "NODE_RANK": "1", "MASTER_ADDR": "198.51.100.1", "MASTER_PORT": "7"}
FOR_ACCELERATE = (
    "--num_machines=3 --num_processes=3 --machine_rank=1 --main_process_ip=198.51.100.1 "
    "--main_process_port=7"
)
FOR_TORCHRUN = "--nnodes=3 --node_rank=1 --master_addr=198.51.100.1 --master_port=7"


@pytest.mark.parametrize(
    "words",
    [["SEED=1", "A=b c", "t.py", "B=2"], ["env", "SEED=1", "A=b c", "python", "t.py", "B=2"]],
)
def test_variables_may_come_first_among_several_words(words):
    argv = argv_of(None, words, PythonEnv(None, "/py"))
    assert argv == ["env", "SEED=1", "A=b c", "/py", "t.py", "B=2"]
    assert script_of(words) == script_of(["SEED=1 A='b c' t.py"]) == "t.py"


@pytest.mark.parametrize(
    ("line", "launcher", "options"),
    [
        ("accelerate launch@ --config_file a.yaml t.py", "accelerate launch", FOR_ACCELERATE),
        ("A=1 ~/v/bin/accelerate-launch@ t.py", "accelerate launch", FOR_ACCELERATE),
        ("python3 -u -m accelerate.commands.launch@ t.py", "accelerate launch", FOR_ACCELERATE),
        ("-m torch.distributed.run@ t.py", "torchrun", FOR_TORCHRUN),
        ("torchrun@ --nproc_per_node 2 t.py", "torchrun", FOR_TORCHRUN),
        ("torchrun --standalone t.py", "torchrun", ""),
        ("/opt/openmpi/bin/mpirun -n 2 t.py", "mpirun", ""),
        ("accelerate env", None, ""),
        ("t.py --like torchrun accelerate launch", None, ""),
    ],
)
def test_a_launcher_in_the_command_is_found_and_given_the_cluster(line, launcher, options):
    given, expected = line.replace("@", ""), line.replace("@", " " + options)
    line_form = (lambda text: [text], lambda text: [f"cd x && {text}; date"])
    for form in line_form if "~" in line else (*line_form, str.split):
        assert launcher_in(form(given)) == launcher
        assert with_cluster(form(given), CLUSTER) == form(expected)


@pytest.mark.parametrize("size", [1, 7, 4096])
def test_a_line_that_is_redrawn_is_one_line_however_it_arrives(size):
    bar = b"".join(b"\r%d%%" % n for n in range(101))
    data = b"a\r\n\n" + bar + b"\nb\n" + bar + b"\r"
    splitter = LineSplitter()
    lines = [x for at in range(0, len(data), size) for x in splitter.feed(data[at : at + size])]
    assert lines + splitter.finish() == [b"a", b"", b"100%", b"b", b"100%"]


def test_a_slow_progress_bar_is_shown_now_and_then(monkeypatch):
    splitter, shown = LineSplitter(), []
    for second in range(30):
        monkeypatch.setattr("time.monotonic", lambda now=second: now)
        shown += splitter.feed(b"step %d\r" % second) + splitter.progress()
    assert shown == [b"step 1", b"step 11", b"step 21"]


def test_a_saved_log_only_grows(tmp_path):
    def saved(log):
        with saving_log(tmp_path / "a.log", 0o600) as take:
            take(log)
        return re.sub(rb"\n\[jetfleet.*\n", b"|", (tmp_path / "a.log").read_bytes())

    logs = [b"", b"1\n2", b"1\n2\n3\n", b"", b"4\n", b"4\n", b"4\n5\n", b"6\n7\n8\n9\n10\n"]
    assert [saved(log).split() for log in logs][-1] == b"1 2 3 |4 5 |6 7 8 9 10".split()


def test_a_job_that_the_first_release_recorded_is_read_stopped_and_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    shutil.copytree(Path(__file__).with_name("format-1"), layout.jobs_dir())
    (job,) = assemble({"a": map(NodeJob.parse, watch.list_jobs(None)["jobs"])})
    assert job.description.command == ("HF_TOKEN=******** printenv HF_TOKEN; exit 3",)
    assert first_failure(job).problem.message == "rank 0 exited with 3"

    layout.set_aside("old")
    which, sent = {"name": "old", "job_id": job.description.id}, []
    node = SimpleNamespace(emit=lambda _, data: sent.append(data))
    watch.watch_job(node, **which, offset=0, limit=99, last_read="", wait=False)
    assert SECRETS.mask(b"".join(sent).decode()) == "********\n"
    stopped = watch.stop_job(node, **which, reason="request", grace=0)
    assert (stopped["ended"], NodeJob.parse(stopped["job"]).rc) == (0, 3)


def test_each_host_gets_one_file_name_of_its_own():
    names = [file_name(host) for host in ("orin01", "..", ".", "a/b", "a%2Fb", "../up")]
    assert names[0] == "orin01" and len(set(names)) == len(names)
    assert not any("/" in name or name in (".", "..") for name in names)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("run lab.ini", "no command to run"),
        ("run lab.ini train.py", "put `--` before the command"),
        ("run lab.ini --torch --mpi -- x", "not allowed with"),
        ("run lab.ini --torch -- torchrun x.py", "leave out torchrun"),
        ("run lab.ini --torch -- A=1 accelerate launch x.py", "leave out accelerate launch"),
        ("run lab.ini --mpi -- python -m torch.distributed.run x.py", "leave out torchrun"),
        ("run lab.ini -- A=1 B=2", "no command to run"),
        ("run lab.ini -e SEED=1 -- train.py", "-- SEED=1 train.py"),
        ("exec lab.ini -e SEED=1 -- date", "-- SEED=1 date"),
        ("run lab.ini -- --detach x.py", "options go before `--`"),
        ("run lab.ini --name ../x -- x", "not a job's name"),
        ("run lab.ini --push absent -- x", "no folder 'absent'"),
        ("run lab.ini --nproc-per-node 2 -- x", "goes with --torch or --mpi"),
        ("run lab.ini --torch --nproc-per-node 0 -- x", "from 1 to 4096"),
        ("run lab.ini --torch -- x", "belong to 2 clusters"),
        ("run lab.ini -e rendezvous_timeout=soon -- x", "rendezvous_timeout"),
        ("logs lab.ini x --tail few", "not a number of lines"),
        ("stop lab.ini *", "not a job's name"),
        ("push lab.ini absent there", "does not exist"),
        ("pull lab.ini there lab.ini", "is not a folder"),
    ],
)
def test_bad_usage_reaches_no_node(words, said, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JETFLEET_STATE_DIR", str(tmp_path / "state"))
    monkeypatch.setattr("jetfleet.remote.pool.ConnectionPool.get", lambda *_: pytest.fail("it did"))
    (tmp_path / "lab.ini").write_text("a cluster_name=old\nb cluster_name=new\n")
    assert main(words.split()) == 1
    assert said in capsys.readouterr().err
