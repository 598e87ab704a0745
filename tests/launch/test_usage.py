"""The sums of a job's usage and the times of its log, on made-up sensors and a made-up clock."""

import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from top import sensor_files

from jetfleet.node.launch import clean_up, log_times, usage
from jetfleet.node.launch import folder as layout
from jetfleet.node.lib.process_tree import own_process

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="nodes run Linux")

CURRENT = "/sys/class/hwmon/hwmon1/curr1_input"
ALERT = "/sys/class/thermal/cooling_device0/cur_state"
HEAT = "/sys/class/thermal/thermal_zone0/temp"


@pytest.fixture
def job(tmp_path, monkeypatch):
    (tmp_path / "id").mkdir()
    job = SimpleNamespace(folder=str(tmp_path), metadata={"id": "id"}, token="none", now=1000)
    job.supervisor, job.log_path = own_process(), str(tmp_path / "log")
    for clock in ("time.time", "time.monotonic"):
        monkeypatch.setattr(clock, lambda: job.now)
    monkeypatch.setattr(usage, "_cpu_seconds", lambda: 0)
    monkeypatch.setattr(layout, "find", lambda *_: job)
    return job


def test_the_totals_follow_the_sensors_and_go_on_after_a_power_cut(job, tmp_path):
    def set_sensors(files):
        for path, value in files.items():
            (tmp_path / path[1:]).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path[1:]).write_text(str(value))

    def sample(sampler, seconds, files):
        job.now += seconds
        set_sensors(files)
        sampler.sample()

    sampler = usage.Sampler(job, str(tmp_path))
    sample(sampler, 0, {**sensor_files.ORIN_NANO_6, CURRENT: 1000, sensor_files.OVER_CURRENT: 7})
    sample(sampler, 2, {})
    sample(sampler, 1, {CURRENT: 3000, ALERT: 1, HEAT: 99000, sensor_files.OVER_CURRENT: 9})
    with open(tmp_path / "id/usage.jsonl", "a") as file:
        file.write('{"format": 1, "joules": 5')
    job.now += 300
    sampler = usage.Sampler(job, str(tmp_path))
    sample(sampler, 0, {ALERT: 0, HEAT: 40000, sensor_files.OVER_CURRENT: 0})
    sample(sampler, 1, {})
    totals = usage.summary(job)
    assert totals["joules"] == 2 * 5 + (5 + 15) / 2 + 15
    assert totals["peak_temperature_c"] == 99
    assert (totals["throttled_seconds"], totals["over_current_events"]) == (1, 2)
    assert len(usage.read_usage(None, name="a", job_id="id", offset=0)["samples"]) == 5


def test_each_part_of_a_log_has_the_second_in_which_it_was_written(job):
    def marks(start, end):
        found = log_times.read_log_times(None, name="a", job_id="id", start=start, end=end)
        return [tuple(each) for each in found["marks"]]

    def second(data, mode="ab"):
        with open(job.log_path, mode) as log:
            log.write(data)
        os.utime(job.log_path, (job.now, job.now))
        job.now += 1
        times.mark()

    assert marks(0, 5) == [(5, None)], "as for a job of an earlier release"
    times = log_times.LogTimes(job)
    for data in (b"one\n", b"", b"two\n", b"three\n"):
        second(data)
    assert marks(0, 14) == [(4, 1000), (8, 1002), (14, 1003)]
    assert marks(4, 10) == [(8, 1002), (10, 1003)]
    second(b"new\n", "wb")
    assert marks(0, 4) == [(4, 1004)]


def test_a_job_of_the_first_release_has_no_usage_and_can_be_pruned(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    shutil.copytree(Path(__file__).with_name("format-1"), layout.jobs_dir())
    old = layout.find("old")
    assert set(usage.summary(old).values()) == {None}
    assert clean_up.remove_job(None, name="old", job_id=old.metadata["id"], check=False) == {
        "is_busy": False
    }
    assert not os.path.exists(old.folder)
