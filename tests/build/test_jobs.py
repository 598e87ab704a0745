"""Detached jobs, as real processes of this machine."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.process import wait_until

from jetfleet.node.jobs import control, logout, record
from jetfleet.node.jobs.record import State
from jetfleet.node.model import TaskError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="jobs read Linux's /proc")


@pytest.fixture
def start(tmp_path):
    def start(line, name="job", **options):
        env = {"PATH": os.defpath, "PASSWORD": "hunter2"}
        folder = str(tmp_path / name)
        return control.start(folder, ["sh", "-c", line], env=env, cwd=str(tmp_path), **options)

    yield start
    for job in filter(None, map(record.read, tmp_path.iterdir())):
        control.stop(job, grace=0)


def ended(job):
    wait_until(lambda: record.read(job.folder).state is not State.RUNNING, "the job's end", 60)
    return record.read(job.folder)


def edit_record(job, **changes):
    path = Path(job.folder, record.RECORD)
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


def test_a_job_keeps_its_log_its_end_and_the_callers_metadata(start, tmp_path):
    good = ended(start("echo one; echo two >&2; echo ${#PASSWORD}", "a", metadata={"rank": 3}))
    assert (good.state, good.rc, good.metadata) == (State.DONE, 0, {"rank": 3})
    assert good.read_log() == b"one\ntwo\n7\n"
    assert (good.read_log(4, 3), good.read_log(-2), good.read_log(99)) == (b"two", b"7\n", b"")
    assert not any(b"hunter2" in file.read_bytes() for file in Path(good.folder).iterdir())

    bad = ended(start("exit 3", "b"))
    assert (bad.state, bad.rc, bad.stopped) == (State.FAILED, 3, False)
    absent = ended(control.start(str(tmp_path / "c"), ["no-such-program"], env={}))
    assert absent.rc == 127 and b"no-such-program" in absent.read_log()
    assert [record.read(str(tmp_path / name)) for name in "abc"] == [good, bad, absent]
    assert ended(start("echo again", "a")).read_log() == b"again\n"


def test_of_two_starts_at_once_only_one_runs(start):
    with ThreadPoolExecutor() as pool:
        attempts = [pool.submit(start, "sleep 600") for _ in range(2)]
    (refusal,) = [each.exception() for each in attempts if each.exception()]
    assert "running" in str(refusal)


def test_stop_ends_daemons_and_what_ignores_sigterm_but_no_other_job(start, tmp_path):
    other = start("sleep 600", "other")
    job = start(
        "(env -i setsid sh -c 'echo $$ > daemon; exec /bin/sleep 600' &); "
        "trap '' TERM; touch deaf; sleep 600"
    )
    daemon = tmp_path / "daemon"
    wait_until(lambda: (tmp_path / "deaf").exists() and daemon.exists(), "its start", 60)
    wait_until(daemon.read_text, "its daemon", 60)
    members = control.remaining(job)
    assert int(daemon.read_text()) in {each.pid for each in members}

    stopped = control.stop(job, grace=0.2)
    assert (stopped.state, stopped.rc, stopped.stopped) == (State.FAILED, -signal.SIGKILL, True)
    assert not any(each.is_alive() for each in (*members, job.supervisor))
    assert record.read(other.folder).state is State.RUNNING


def test_a_signal_to_the_group_is_recorded(start):
    job = start("exec sleep 600")
    os.killpg(job.supervisor.pid, signal.SIGTERM)
    assert ended(job).rc == -signal.SIGTERM


def test_a_job_whose_supervisor_was_killed_is_lost_and_can_still_be_stopped(start):
    job = start("exec sleep 600")
    job.supervisor.send(signal.SIGKILL)
    lost = ended(job)
    assert lost.state is State.LOST and len(control.remaining(lost)) == 1
    control.stop(lost)
    assert not control.remaining(lost)


def test_a_stranger_with_the_supervisors_id_is_neither_the_job_nor_ended(start):
    job = ended(start("true"))
    Path(job.folder, record.EXIT).unlink()
    with subprocess.Popen(["sleep", "600"], start_new_session=True) as stranger:
        try:
            started = int(Path(f"/proc/{stranger.pid}/stat").read_text().split()[21])
            for changes in (
                {"keeper": [stranger.pid, started - 1]},
                {"keeper": [stranger.pid, started], "boot_id": "an earlier boot"},
            ):
                edit_record(job, **changes)
                assert control.stop(record.read(job.folder), grace=0).state is State.LOST
                assert stranger.poll() is None
        finally:
            stranger.kill()


def test_a_newer_format_is_refused(start):
    job = ended(start("true"))
    edit_record(job, format=2)
    with pytest.raises(TaskError, match="has format 2"):
        record.read(job.folder)
    edit_record(job, format=1)


@pytest.mark.parametrize(
    ("settings", "killed"),
    [
        ("as 0\nas 0\nb false\n", []),
        ("as 0\nas 0\nb true\n", ["ada", "bob"]),
        ('as 1 "ada"\nas 0\nb true\n', ["bob", "root"]),
        ('as 0\nas 1 "bob"\nb false\n', ["bob"]),
        ('as 1 "bob"\nas 2 "ada" "bob"\nb true\n', ["ada"]),
    ],
)
def test_whose_processes_logind_ends_at_logout(settings, killed):
    assert [user for user in ("ada", "bob", "root") if logout.kills(user, settings)] == killed
