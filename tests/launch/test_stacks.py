"""Reading the stacks of real processes, in a job on this machine."""

import os
import signal
import sys
from pathlib import Path

import pytest
from support import assets
from support.process import wait_until

from jetfleet.node.jobs import control
from jetfleet.node.launch import folder as layout
from jetfleet.node.launch import stacks

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="nodes run Linux")

# Each blocks in a system call that any signal handler would cut short. PyDLL keeps the GIL.
STUCK = """\
import ctypes, os, sys, threading
def wärte(pause=getattr(ctypes, sys.argv[1])(None).pause):
    print("waiting", threading.active_count(), getattr(sys, "theirs", None), flush=True)
    print("pause returned", pause(), flush=True)
wärte()
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.setattr(stacks, "_ANSWER_SECONDS", 0.3)
    monkeypatch.setattr(stacks, "_TRIES", 200)
    jobs = []

    def start(source, *words, python=sys.executable, **variables):
        (tmp_path / "main.py").write_text(source)
        own = str(tmp_path / "job" / "id")
        stacks.install(own)
        env = {"RANK": "3", **variables, **stacks.hook_variables(own, variables)}
        job = control.start(
            os.path.dirname(own),
            [str(python), "main.py", *words],
            env=env,
            cwd=str(tmp_path),
            metadata={"id": "id"},
        )
        jobs.append(job)
        wait_until(lambda: job.read_log().endswith(b"\n"), "it has printed")
        return job

    yield start
    for job in jobs:
        control.stop(job, grace=0)


def assert_is_read_undisturbed(start, library, **options):
    job = start(STUCK, library, **options)
    statuses = [Path(f"/proc/{each.pid}/status") for each in control.remaining(job)]
    wait_until(lambda: all("(sleeping)" in each.read_text() for each in statuses), "it pauses")
    for _ in range(2):
        (process,) = stacks.collect(job)
        (frames,) = process["threads"]
        assert [(f["file"], f["line"], f["function"]) for f in frames] == [
            ("main.py", 5, "<module>"),
            ("main.py", 4, "wärte"),
        ]
        assert (process["rank"], frames[0]["source"]) == (3, "wärte()")
    assert job.read_log() == b"waiting 1 None\n" and control.remaining(job)
    return process


@pytest.mark.parametrize("library", ["CDLL", "PyDLL"])
def test_a_process_in_c_code_is_read_and_not_woken(start, library):
    assert assert_is_read_undisturbed(start, library)["holds_gil"] or library == "CDLL"


@pytest.mark.parametrize("library", ["CDLL", "PyDLL"])
def test_python_3_6(simulator, start, library):
    assert_is_read_undisturbed(start, library, python=assets.python("3.6") / "bin/python3.6")


def test_the_users_own_sitecustomize_still_runs(start, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/sitecustomize.py").write_text("import sys; sys.theirs = 'ran'")
    assert start(STUCK, "CDLL", PYTHONPATH="lib").read_log() == b"waiting 1 ran\n"


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["A=1 PYTHONPATH=src a.py"], ["A=1 PYTHONPATH='/my job/python:'src a.py"]),
        (["PYTHONPATH=src", "a.py"], ["PYTHONPATH=/my job/python:src", "a.py"]),
        (["echo PYTHONPATH=src"], ["echo PYTHONPATH=src"]),
        (["a.py", "PYTHONPATH=src"], ["a.py", "PYTHONPATH=src"]),
    ],
)
def test_a_command_that_sets_pythonpath_keeps_the_hook(words, expected):
    assert stacks.keeping_hook("/my job", words) == expected


def test_threads_and_forked_children_follow_the_main_thread(start):
    job = start(
        "import os, threading, time\n"
        "def load(): print('ready', flush=True); time.sleep(999)\n"
        "def beat(): time.sleep(999)\n"
        "threading.Thread(target=beat).start()\n"
        "os.wait() if os.fork() else load()\n"
    )
    innermost = [[t[-1]["function"] for t in p["threads"]] for p in stacks.collect(job)]
    assert innermost == [["<module>", "beat"], ["load"]]


def test_a_file_that_took_the_pipes_number_is_not_written_to(start, tmp_path):
    job = start(
        "import os, time\n"
        "os.closerange(3, 99)\n"
        "files = [open('data', 'a') for _ in range(9)]\n"
        "print('ready', flush=True); time.sleep(999)\n"
    )
    assert stacks.collect(job) == [] and (tmp_path / "data").read_text() == ""


def test_a_suspended_process_is_named_and_stays_suspended(start):
    job = start(STUCK, "CDLL")
    (process,) = control.remaining(job)
    process.send(signal.SIGSTOP)
    wait_until(lambda: stacks.collect(job)[0]["error"] == "the process is suspended", "it stops")
    stacks.collect(job)
    assert "State:\tT" in Path(f"/proc/{process.pid}/status").read_text()
    process.send(signal.SIGCONT)
    wait_until(lambda: stacks.collect(job)[0]["threads"], "it is read once it goes on")


def test_saved_stacks_are_kept_and_read_like_a_traceback(start):
    job = start(STUCK, "CDLL")
    assert '  File "main.py", line 5, in <module>\n    wärte()\n' in stacks.save(job)
    assert layout.read(job, "stacks.json")["processes"][0]["rank"] == 3


@pytest.mark.slow
def test_a_busy_process_survives_thousands_of_requests(start):
    job = start(
        "import threading\n"
        "def down(n): return sum(down(n - 1) for _ in 'a') if n else 0\n"
        "def spin():\n"
        "    while True: down(20)\n"
        "threading.Thread(target=spin).start()\n"
        "print('ready', flush=True); spin()\n"
    )
    for _ in range(2000):
        assert len(stacks.collect(job)[0]["threads"]) == 2
