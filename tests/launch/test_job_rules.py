"""Job files, variables, and the rules by which a job ends, without nodes."""

import threading

import pytest

from jetfleet.cli import main
from jetfleet.errors import Findings
from jetfleet.fleet.launch.job_file import load_job_file
from jetfleet.node.agent.running_jobs import spare
from jetfleet.node.launch import heartbeat
from jetfleet.node.launch.policy import AttemptRules, Ending, Failed, JobStatus
from jetfleet.node.lib import occupancy
from jetfleet.node.model import Change, TaskError
from jetfleet.node.runtime import Node

PART = "parts:\n  a:\n    hosts: all\n    command: x\n"


@pytest.fixture
def refused(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JETFLEET_STATE_DIR", str(tmp_path / "state"))
    monkeypatch.setattr("jetfleet.remote.pool.ConnectionPool.get", lambda *_: pytest.fail("it did"))
    (tmp_path / "lab.ini").write_text("orin01\norin02\n")

    def run(*words, text=PART):
        (tmp_path / "job.yaml").write_text(text)
        assert main(["run", "lab.ini", *words]) == 1
        return " ".join(capsys.readouterr().err.split())

    return run


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        ("", 1, "no `parts`"),
        ("- a\n", 1, "must be a mapping"),
        ("parts:\n  a: x\n", 2, "must be a mapping"),
        ("parts:\n  a b: {}\n", 2, "cannot be the name"),
        ("parts:\n  a: {hosts: all}\n", 2, "no `command`"),
        ('parts:\n  a: {hosts: all, command: "tr \\0 x"}\n', 2, "null character"),
        (PART + "end_with: a\n", 5, "Did you mean 'ends_with'"),
        (PART + "ends_with: b\n", 5, "no part 'b'"),
        (PART + "restarts: -1\n", 5, "from 0 to 1000"),
        (PART + "    command: y\n", 5, "already set on line 4"),
        (PART + "    ready_port: 80\n", 5, "from 1024"),
        (PART + "    after: a\n", 5, "a after a"),
        (PART + "    after: [b]\n", 5, "no part 'b'"),
        (PART + "    launcher: slurm\n", 5, "torchrun or mpirun"),
        (PART + "    nproc_per_node: 2\n", 5, "goes with `launcher`"),
        (PART + "    env: {RANK: 1}\n", 5, "RANK cannot be set"),
        (PART + "    env: {A: [1]}\n", 5, "expected text"),
        (PART + "    env: {A: '{{ absent }}'}\n", 5, "absent"),
        (PART + "  A: {hosts: all, command: x}\n", 5, "would share JETFLEET_ADDRESSES_A"),
        (PART + "  b: {hosts: orin3, command: x}\n", 5, "no host or group matches"),
        (PART + "  b: {hosts: 'all:!all', command: x}\n", 5, "no host of the part b"),
        (PART + "  b: {hosts: all, command: torchrun x, launcher: torch}\n", 5, "leave out"),
    ],
)
def test_a_bad_job_file_is_refused_with_its_line(refused, text, line, said):
    message = refused("--file", "job.yaml", text=text)
    assert f"job.yaml:{line}" in message and said in message


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--file absent.yaml", "absent.yaml"),
        ("--file job.yaml -- x", "does not go with a command"),
        ("--file job.yaml --torch", "its own `launcher`"),
        ("--env NOT_SET_HERE -- x", "not set on this machine"),
        ("--env A-B=1 -- x", "only letters"),
        ("--env MASTER_PORT=1 -- x", "rendezvous_port"),
        ("--restarts many -- x", "number of restarts"),
        ("--launcher-args=--tee=3 -- x", "no torchrun or mpirun"),
        ("--torch --launcher-args=--nnodes=3 -- x", "sets --nnodes itself"),
        ("--mpi --launcher-args=HF_TOKEN=hf_planted123 -- x", "Give it with --env"),
    ],
)
def test_bad_options_reach_no_node(refused, words, said):
    message = refused(*words.split())
    assert said in message and "hf_planted123" not in message


def test_a_command_keeps_its_words_as_they_were_typed(tmp_path):
    text = "parts:\n  a: {hosts: [x, y], command: [t.py, 0.10, 007, '{{.Id}}', a b]}\n"
    (tmp_path / "job.yaml").write_text(text, encoding="utf-16")
    (part,) = load_job_file(tmp_path / "job.yaml", Findings()).parts
    assert (part.hosts, part.command) == ("x,y", ("t.py", "0.10", "007", "{{.Id}}", "a b"))


def verdict(own, other, *, silent=0, quiet=(0, 0), failed=(), **policy):
    """Judge as node 0 of two. `own` and `other` map each part to its state."""
    parts = [{"mode": "plain"} for _ in {*own, *other}]
    rules = AttemptRules({"policy": policy, "parts": parts, "node_rank": 0})
    seen = JobStatus({0: own, 1: other}, {1: silent}, dict(enumerate(quiet)), list(failed))
    ending = rules.judge(1, seen)
    return ending and (ending.cause, ending.node, ending.is_final)


BUSY, DONE, FAILED = {"a": "ready"}, {"a": "done"}, {"a": "failed"}


def test_when_an_attempt_ends_and_whether_it_is_the_last():
    assert verdict(BUSY, BUSY, silent=20) is None
    assert verdict(BUSY, BUSY, silent=50) == ("lost", 1, True)
    assert verdict(BUSY, DONE, silent=50) is None
    assert verdict(DONE, BUSY) == ("finished", 0, True)
    # It stays, as it would have to take part in a restart.
    assert verdict(DONE, BUSY, restarts=1) is None
    assert verdict(FAILED, BUSY, failed=[Failed("a", 0)], restarts=1) == ("failure", 0, False)


def test_a_rank_that_only_lost_its_peer_waits_for_the_cause():
    assert verdict(FAILED, BUSY, failed=[Failed("a", 1, lost_a_peer=True)]) is None
    assert verdict(FAILED, BUSY, failed=[Failed("a", 6, True)], silent=6) == ("lost", 1, True)


def test_a_job_stalls_only_if_all_its_nodes_are_quiet():
    assert verdict(BUSY, BUSY, quiet=(99, 1), stall_timeout=9) is None
    assert verdict(BUSY, BUSY, quiet=(99, 10), stall_timeout=9) == ("stall", 0, True)


def test_the_part_that_a_job_ends_with_decides():
    head, crash = {"head": "ready"}, [Failed("a", 11)]
    assert verdict(FAILED, {"head": "done"}, failed=crash, ends_with="head")[0] == "finished"
    assert verdict(FAILED, head, failed=crash, ends_with="head")[0] == "failure"
    assert verdict(FAILED, head, failed=crash, ends_with="head", keep_going=True) is None


def test_a_peers_ending_of_an_earlier_attempt_is_not_adopted():
    rules = AttemptRules({"policy": {"restarts": 3}, "parts": [{"mode": "torch"}], "node_rank": 0})
    assert rules.adopted(2, [Ending(1, "failure", 1, False)]) is None
    assert rules.adopted(2, [Ending(1, "request", 1, True)]).cause == "request"


def test_a_message_of_another_job_is_not_believed():
    assert heartbeat.verified("key", heartbeat.signed("key", [1])) == [1]
    with pytest.raises(ValueError, match="not from this job"):
        heartbeat.verified("key", heartbeat.signed("other", [1]))


@pytest.mark.parametrize(
    ("task", "values", "summary", "disturbs"),
    [
        ("prepare_packages", {"venv": "/v"}, "install x", True),
        ("prepare_packages", {"venv": "/v2"}, "install x", False),
        ("discard_packages", {"venv": "/v"}, "discard the candidate", False),
        ("put_file", {"dest": "/w/code/a.py"}, "create it", True),
        ("file", {"path": "/w"}, "set the mode", False),
        ("file", {"path": "/w"}, "remove the folder /w", True),
        ("receive_files", {"root": "/w", "steps": [["file", "code/a"]]}, "copy", True),
        ("receive_files", {"root": "/w", "steps": [["file", "other/a"]]}, "copy", False),
        ("apt", {}, "install htop", False),
        ("apt", {}, "upgrade libcudnn8", True),
        ("start_reboot", {}, "reboot", True),
    ],
)
def test_which_changes_disturb_a_job(monkeypatch, task, values, summary, disturbs):
    job = occupancy.Notice("running", "train-1", "1", "alice@laptop", folders=["/w/code", "/v"])
    monkeypatch.setattr(occupancy, "notices", lambda: [job])
    monkeypatch.setattr(occupancy, "post", lambda _: None)
    node = Node(send=None, fetch=None, cancelled=threading.Event(), environment={})
    change = Change(summary, None, quiet=task in ("prepare_packages", "discard_packages"))
    spare(node, task, values, change, force=True, check=False)
    assert bool(node.warnings) == disturbs
    if disturbs:
        with pytest.raises(TaskError, match="train-1 of alice@laptop"):
            spare(node, task, values, change, force=False, check=False)
