"""Seeded power cuts during an `apply` and a `push`, and just after them.

Each seed installs a new release of everything, as an upgrade or on a wiped machine, and cuts the
power five times on the way. So each run but the first is the repair of a cut.
"""

import hashlib
import os
import random
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from pytorch import standins
from support.process import wait_until
from support.vm import PATIENCE

SEEDS = range(4)
HOME = "/home/jetson"
VENV = f"{HOME}/.venvs/jetfleet"
# A part of each task's name, in their order, and about how many boots its CPU time is worth.
TASKS = {
    "swap": 0.3,
    "Build PyTorch": 0,
    "Install PyTorch": 2,
    "hostfile": 0.5,
    "Make a folder": 0,
    "Unpack": 0.12,
    "Copy the archive": 0,
    "Install a build": 0.12,
    "Settings": 0.05,
    "Applied": 0,
    "Push": 0.4,
}
# The tasks during which the power goes. None is just after the end.
MOMENTS = [
    ["swap", "Install PyTorch", "Unpack", "Push", None],
    ["Install PyTorch", "hostfile", "Install a build", "Settings", None],
]
# What must be on the card, once the task has been reported.
TREES_OF_TASKS = {
    "Install PyTorch": ["venv", "/opt/jetfleet/lib/demo.tar.gz"],
    "Unpack": ["/opt/unpacked"],
    "Install a build": ["/opt/built"],
    "Push": [f"{HOME}/data"],
}

WIPE = f"""
swapoff /swapfile; sed -i /swapfile/d /etc/fstab
rm -rf /swapfile /opt/* /opt/.[!.]* {HOME}/.venvs {HOME}/.config {HOME}/.local {HOME}/data
rm -f {HOME}/.ssh/jetfleet* /etc/ld.so.conf.d/jetfleet*; ldconfig; sync
"""


class Release:
    """One release of all that is installed. `trees` has the files' hashes for each folder."""

    def __init__(self, fleet, number):
        self.number = number
        self.folder = folder = fleet.project / f"release-{number}"
        self.swap_size = (48 + 16 * (number % 2)) << 20
        rng = random.Random(number)
        files = {f"{n % 5}/{n}": rng.randbytes(rng.randrange(1, 40_000)) for n in range(60)}
        files |= {f"new-in-{number % 2}": b"new", "weights": rng.randbytes(1 << 20)}
        for name, content in files.items():
            (folder / "data" / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / "data" / name).write_bytes(content)
        standins.archive(folder / "data.tar.gz", files)
        modules = {f"demo/m{n}.py": f"# {rng.randbytes(5000).hex()}\n" for n in range(60)}
        modules["demo/__init__.py"] = f"release = {number}\n"
        standins.wheel(fleet.project / "wheels", f"demo-{number}-py3-none-any.whl", files=modules)
        # ldconfig lists only a real library, and nothing uses this one.
        unused = fleet[0].read_bytes("/usr/lib/aarch64-linux-gnu/libanl.so.1")
        library = {"libanl.so.1": unused + rng.randbytes(100_000)}
        self.variables = {
            "release": str(folder),
            "ansible_timeout": PATIENCE,
            "require_cuda": False,
            "swap_size": f"{self.swap_size >> 20}M",
            "swap_path": "/swapfile",
            "hostfile_slots": 1 + number % 2,
            # Real torch would take minutes for each cut. test_lab.py has one cut with it.
            "torch_wheel": str(standins.torch(folder, "torch-2.8.0-py3-none-any.whl", cuda=None)),
            "torch_libraries": [str(standins.archive(folder / "demo.tar.gz", library))],
            "torch_apt_packages": [],
            "torch_numpy": "any",
            "torch_probe_timeout": PATIENCE,
            "python_packages": [f"demo=={number}"],
        }
        contents = dict.fromkeys([f"{HOME}/data", "/opt/unpacked", "/opt/built"], files)
        contents["/opt/jetfleet/lib/demo.tar.gz"] = library
        contents["venv"] = {name: text.encode() for name, text in modules.items()}
        self.trees = {
            tree: {name: hashlib.sha256(data).hexdigest() for name, data in each.items()}
            for tree, each in contents.items()
        }


class Trials:
    def __init__(self, fleet):
        self.fleet, self.machine = fleet, fleet[0]
        shutil.copytree(Path(__file__).with_name("project"), fleet.project, dirs_exist_ok=True)
        self.boot_seconds = self.machine.cpu_seconds()
        self.machine.admit_controller()
        standins.wheel(fleet.project / "wheels", "numpy-2.99-py3-none-any.whl")
        fleet.environment["PIP_FIND_LINKS"] += " " + (fleet.project / "wheels").as_uri()
        self.output = fleet.project / "output"
        self.releases = []

    def next_release(self):
        self.releases.append(Release(self.fleet, len(self.releases)))
        self.inventory = self.fleet.inventory(self.releases[-1].variables)

    def _start(self):
        jetfleet = [sys.executable, "-m", "jetfleet"]
        apply = ["apply", self.inventory, "site.yaml", "--accept-new", "-v"]
        push = ["push", self.inventory, self.releases[-1].folder / "data", "data"]
        commands = (shlex.join(map(str, jetfleet + words)) for words in (apply, push))
        line = " && echo '  ok  Applied' && ".join(commands) + " && echo '  ok  Push'"
        with self.output.open("w") as output:
            return self.fleet.popen("sh", "-c", line, stdout=output, stderr=subprocess.STDOUT)

    def reported(self):
        """Return those of TASKS that the latest run has finished."""
        lines = re.findall(r"^  (?:ok|changed|skipped) .*", self.output.read_text(), re.MULTILINE)
        return [task for task in TASKS if any(task in line for line in lines)]

    def _wait(self, process, condition):
        wait_until(lambda: process.poll() is not None or condition(), "its moment", PATIENCE, 0.1)
        assert not process.returncode, self.output.read_text()

    def finish(self):
        self._wait(self._start(), lambda: False)

    def cut(self, moment, fraction):
        """Cut the power that far into the task, or at its end. Return the tasks that had ended."""
        if moment is None:
            self.finish()
            time.sleep(7 * fraction)
            process = None
        else:
            process, earlier = self._start(), list(TASKS)[: list(TASKS).index(moment)]
            self._wait(process, lambda: set(earlier) <= set(self.reported()))
            assert process.poll() is None, f"{moment} was missed:\n{self.output.read_text()}"
            cpu_seconds = self.machine.cpu_seconds
            until = cpu_seconds() + TASKS[moment] * self.boot_seconds * fraction
            self._wait(process, lambda: cpu_seconds() > until or moment in self.reported())
        ended = self.reported()
        self.machine.cut_power()
        if process and process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        self.machine.switch_on()
        self.machine.wait_until_booted()
        return ended

    def read_trees(self):
        trees = self.releases[-1].trees
        folders = {tree: tree for tree in trees} | {"venv": f"{VENV}/lib/python3.11/site-packages"}
        listing = "find -H {} -type f ! -name '*.pyc' -exec sha256sum {{}} + || true"
        rows = self.machine.run(listing.format(shlex.join(folders.values()))).stdout.splitlines()
        return {
            tree: {row[67 + len(top) :]: row[:64] for row in rows if row[66:].startswith(top + "/")}
            for tree, top in folders.items()
        }

    def incomplete(self, found):
        """Return the trees that are not as the newest release has them."""
        wanted = self.releases[-1].trees
        return [tree for tree in wanted if not wanted[tree].items() <= found[tree].items()]

    def torn(self, found):
        """Return the files whose content is that of no release."""
        return [
            f"{tree}/{name}"
            for tree, files in found.items()
            for name, digest in files.items()
            if (known := {each.trees[tree].get(name) for each in self.releases} - {None})
            and digest not in known
        ]

    def has_swap(self):
        sizes = self.machine.run("swapon --show=NAME,SIZE --bytes --raw").stdout
        return f"/swapfile {self.releases[-1].swap_size - 4096}\n" in sizes


@pytest.fixture(scope="module")
def trials(make_machines):
    return Trials(make_machines(1, lean=True))


def check_after_cut(trials, moment, ended, is_upgrade):
    found = trials.read_trees()
    incomplete = trials.incomplete(found)
    failed = trials.fleet.failed_checks(trials.inventory, "--quick", "--only=cuda,torch,swap,hosts")
    is_ready = not failed
    causes = [each["id"] for each in failed]
    print(f"Cut in {moment}, after {ended[-1:]}: incomplete {incomplete}, verify fails {causes}")
    assert trials.torn(found) == []
    for task, trees in TREES_OF_TASKS.items():
        if task in ended:
            assert not set(trees) & set(incomplete)
    if is_upgrade or is_ready:
        # The venv is the old one or the new one, and no mixture.
        venvs = [release.trees["venv"].items() for release in trials.releases[-2:]]
        assert any(each <= found["venv"].items() for each in venvs)
    if is_ready:
        assert "/swapfile" in trials.machine.read("/proc/swaps")
    assert is_ready or moment is not None, failed


@pytest.mark.parametrize("seed", SEEDS)
def test_five_power_cuts_lose_nothing(trials, seed):
    rng, is_upgrade = random.Random(seed), seed // 2 % 2 == 1
    if not is_upgrade:
        trials.machine.run(WIPE)
    elif not trials.releases:
        trials.next_release()
        trials.finish()
    trials.next_release()

    for moment in MOMENTS[seed % 2]:
        ended = trials.cut(moment, rng.uniform(0.3, 1))
        check_after_cut(trials, moment, ended, is_upgrade)

    # The handler ran, also if a cut came between the change and it.
    assert trials.machine.read("/opt/loaded.conf") == str(trials.releases[-1].folder)
    assert trials.has_swap()
    trials.finish()
    again = trials.output.read_text()
    assert "Nothing to do" in again and "Nothing to copy" in again, again
