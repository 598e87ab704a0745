"""What a node keeps and removes around the end of a job, from records written by hand."""

import errno
import os
import subprocess
import threading
from pathlib import Path

import pytest

from jetfleet.node.jobs import processes, record
from jetfleet.node.launch import (
    at_boot,
    clean_up,
    resume,
    separate_folder,
    usage,
    watch,
    written,
)
from jetfleet.node.launch import folder as layout
from jetfleet.node.runtime import Node
from jetfleet.node.sync.record import NODE_FOLDER, Origin, Record

CRONTAB = '#!/bin/sh\n[ "$1" = - ] && exec cat > ~/crontab\ncat ~/crontab\n'


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    for name in ("bin", "code"):
        (tmp_path / name).mkdir()
    (tmp_path / "bin/crontab").write_text(CRONTAB)
    (tmp_path / "bin/crontab").chmod(0o755)
    (tmp_path / "crontab").write_text("@daily backup\n")
    return tmp_path


def job_record(name, *, attempts=1, restarts=0, is_lost=False, cwd="code", shared=None):
    folder, home = Path(layout.jobs_dir(), name), Path.home()
    own = folder / f"{name}id"
    own.mkdir(parents=True)
    metadata = {"name": name, "id": own.name, "node_rank": 0, "source": "laptop"}
    metadata |= {"policy": {"restarts": restarts}, "parts": [{"mode": "plain"}]}
    values = {"argv": [], "keeper": [1 << 22, 0], "token": os.urandom(8).hex(), "started": 1}
    values["boot_id"] = "earlier" if is_lost else processes.boot_id()
    record.FORMAT.write(folder / record.RECORD, values | {"metadata": layout.FORMAT.mark(metadata)})
    if not is_lost:
        record.FORMAT.write(folder / record.EXIT, {"rc": 0, "seconds": 5})
    plan = {"cwd": str(home / cwd), "shared_cwd": shared and str(home / shared), "helper": "h"}
    layout.FORMAT.write(own / layout.PLAN, plan)
    progress = {"attempts": [None] * attempts, "starts": attempts, "has_begun": True}
    layout.FORMAT.write(own / layout.PROGRESS, progress)
    private = {"parts": {"main": {"env": {"A": "planted1"}}}, "secrets": ["planted1"], "login": {}}
    layout.FORMAT.write(own / layout.COMMAND, private)
    written.note_start(str(own), plan["cwd"])
    if restarts:
        assert at_boot.add(own.name, plan)
    return layout.find(name)


def is_tidy(job):
    has_secret = Path(layout.own_folder(job), layout.COMMAND).exists()
    return not has_secret and job.metadata["id"] not in (Path.home() / "crontab").read_text()


def copy_folder():
    node = Node(send=None, fetch=None, cancelled=threading.Event(), environment={})
    separate_folder.copy_folder(node, shared=Path("code"), separate=Path("code@1"), source="laptop")


def test_a_checkpoint_that_is_sent_after_the_job_survives_a_later_stop_or_prune(home):
    job, checkpoint = job_record("a", restarts=1), home / "code/last.pt"

    def send():
        checkpoint.write_text("step 5")
        os.utime(checkpoint, (7, 7))

    send()
    copies = {"files": {"last.pt": {"here": written.stamp_of(checkpoint)}}}
    layout.FORMAT.write(Path(layout.own_folder(job), "copies.json"), copies)
    clean_up.after(job)
    assert not checkpoint.exists()
    send()
    clean_up.after(job)
    assert checkpoint.read_text() == "step 5"


def test_a_reboot_in_the_last_attempt_leaves_no_crontab_line_or_secret(home):
    job = job_record("a", restarts=1, attempts=2, is_lost=True)
    resume.resume("a", "aid")
    assert is_tidy(job) and (home / "crontab").read_text() == "@daily backup\n"


def test_the_next_job_tidies_up_after_lost_ones_that_cannot_resume():
    plain = job_record("a", is_lost=True)
    used_up = job_record("b", restarts=1, attempts=2, is_lost=True)
    resumable = job_record("c", restarts=1, is_lost=True)
    clean_up.after(job_record("d"))
    assert list(map(is_tidy, (plain, used_up, resumable))) == [True, True, False]


@pytest.mark.parametrize("is_lost", [True, False])
def test_a_jobs_duration_by_which_it_is_pruned_includes_the_time_before_a_reboot(is_lost):
    job = job_record("a", attempts=1 if is_lost else 2, is_lost=is_lost)
    Path(usage._path(job)).write_text(usage.FORMAT.dump({"seconds": 900_000}, indent=None))
    assert watch.describe(job)["seconds"] == 900_000


def test_saving_over_pushed_weights_spares_the_other_job_and_only_the_bulk_is_linked(
    home, monkeypatch
):
    monkeypatch.setattr(separate_folder, "_LEAST_LINKED", 10)
    monkeypatch.setattr(separate_folder, "_MOST_COPIED", 100)
    pushed = Record(NODE_FOLDER, str(home / "code"), Origin("laptop", "code", for_job=True))
    for name, size in (("weights", 50), ("data", 80)):
        (home / "code" / name).write_text("x" * size)
        pushed.put(str(home / "code" / name), 0, "")
    pushed.save()
    copy_folder()
    (home / "code@1/weights").write_text("tuned")
    assert (home / "code/weights").read_text() == "x" * 50
    assert (home / "code@1/data").samefile(home / "code/data")


def test_a_copy_stays_while_the_job_has_left_a_process_in_it(home):
    (home / "code/serve.py").write_text("")
    copy_folder()
    job = job_record("a", cwd="code@1", shared="code")
    env = {**os.environ, processes.TOKEN_VARIABLE: job.token}
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": home / "code@1"}
    with subprocess.Popen(["sh", "-c", "echo; cat > out"], env=env, **options) as left:
        left.stdout.readline()
        clean_up.after(job)
        assert (home / "code@1/serve.py").exists()
        left.communicate(b"late")
    clean_up.after(job)
    assert (home / "code/out").read_text() == "late" and not (home / "code@1").exists()


def test_results_reach_a_folder_that_is_on_another_disk(home, monkeypatch):
    copy_folder()
    job, replace = job_record("a", cwd="code@1", shared="code"), os.replace

    def within_a_disk(source, target, **options):
        if ("@" in str(source)) != ("@" in str(target)):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        replace(source, target, **options)

    monkeypatch.setattr(os, "replace", within_a_disk)
    (home / "code@1/model").write_text("trained")
    clean_up.after(job)
    assert (home / "code/model").read_text() == "trained" and not (home / "code@1").exists()


def test_pruning_names_the_folder_of_replaced_results_and_keeps_it(home):
    copy_folder()
    job_record("a", cwd="code@1", shared="code")
    (home / "code/model").write_text("earlier")
    (home / "code@1/model").write_text("later!!!")
    node = Node(send=None, fetch=None, cancelled=threading.Event(), environment={})
    assert clean_up.remove_job(node, name="a", job_id="aid", check=False) == {"is_busy": False}
    assert node.warnings == ["~/code@1-replaced stays: it has results that a wrote or replaced"]
    assert (home / "code@1-replaced/model").read_text() == "earlier" and not layout.find("a")
