"""One apply on three fresh nodes, with or without a fault, and what it leaves on them."""

from __future__ import annotations

import hashlib
import os
import re
import stat
import subprocess
import threading
import time
from pathlib import Path

from pytorch import standins
from support import assets
from support.process import wait_until

from jetfleet.sim import access
from jetfleet.sim.spec import NodeSpec

_HERE = Path(__file__).parent
_WATCHED = ("etc", "home", "opt", "root", "tmp", "usr/local", "var/lib/jetfleet", "var/tmp")
# `incoming` has the relay's partial copies, which stay so that a later transfer can resume.
_INCIDENTAL = ("__pycache__", ".sudo_as_admin_successful", "python", "machine-id", "incoming")
# A board's id differs between fleets, as its keys do.
_KEY_MATERIAL = re.compile(rb'AAAA[\w+/=]+|(?<=KEY-----\n)[^-]+|(?<="board": ")[0-9a-f]{16}')
# So does the inventory's folder, which a venv's record names.
_FLEET_FOLDER = re.compile(rb"(?<=test-fleets/)[0-9a-f]{8}")
_LAST_TASK = "Hold on until the fault has come"


def make_inputs(folder: Path) -> Path:
    """What all trials share, so that their results can be compared."""
    (folder / "weights").write_bytes(os.urandom(1 << 20) * 24)
    for name in ("key", "own"):
        access.make_key(folder / name)
    standins.wheel(folder / "wheelhouse", "numpy-1.26.4-py3-none-any.whl")
    standins.torch(folder, "torch-2.2.0-py3-none-any.whl")
    return folder


class Trial:
    def __init__(self, make_fleet, inputs: Path, *, with_torch: bool) -> None:
        self.fleet = make_fleet(NodeSpec(python=assets.python("3.6")), 2)
        self._with_torch = with_torch
        key = (inputs / "own.pub").read_text().strip()
        self.own_lines = {
            "/etc/fstab": "tmpfs /scratch tmpfs noauto 0 0",
            "/etc/sudoers": "Defaults:jetson !lecture",
            "/etc/hosts": "192.0.2.9 camera",
            "/home/jetson/.ssh/authorized_keys": key,
            "/home/jetson/.ssh/known_hosts": f"camera {key}",
        }
        for node in self.fleet:
            lines = [f"echo '{line}' >> {path}" for path, line in self.own_lines.items()]
            owned = "chown jetson: /home/jetson/.ssh/*; mkdir /scratch"
            node.run("; ".join([*lines, owned]))
        self._inventory = self.fleet.inventory(
            {
                "inputs": inputs,
                "require_cuda": False,
                "torch_wheel": next(inputs.glob("torch-*")),
                "wheelhouse": inputs / "wheelhouse",
            }
        )
        plays = (_HERE.parents[1] / "playbooks/site.yaml", _HERE / "workload.yaml")
        text = "".join(f"- import_playbook: {path}\n" for path in plays)
        self._playbook = self.fleet.write("both.yaml", text)
        self.lines: list[tuple[float, str]] = []

    def start(self, attempt: str) -> subprocess.Popen:
        """Its output collects in `lines`, each with the time that it came."""
        skipped = "rendezvous" if self._with_torch else "rendezvous,pytorch"
        self._controller = self.fleet.start_jetfleet(
            *("apply", self._inventory, self._playbook, "--skip-tags", skipped),
            *("-e", f"attempt={attempt}"),
            stderr=subprocess.STDOUT,
        )
        self.lines = []
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        return self._controller

    def wait_for_task(self, number: int) -> None:
        """Until that many tasks have been reported."""
        wait_until(
            lambda: len(self.task_times()) >= number or not self._reader.is_alive(), "then", 600
        )
        assert self._controller.poll() is None, self.output

    def task_times(self) -> list[float]:
        """When the first play began, and when each task before the last one ended."""
        tasks = [
            when
            for when, line in self.lines
            if re.match(r"  (ok|changed) ", line) and _LAST_TASK not in line
        ]
        return [when for when, _ in self.lines[:1]] + tasks

    def finish(self) -> int:
        for node in self.fleet:
            node.run("touch /run/fault-is-over")
        code = self._controller.wait(600)
        self._reader.join()
        return code

    @property
    def output(self) -> str:
        return "".join(line for _, line in self.lines)

    def state(self, node) -> dict[str, tuple]:
        """Path -> mode, owner and content, without what is random by design: keys, swap's name."""
        root = Path(f"/proc/{node.pid}/root")
        paths = [each for each in root.iterdir() if each.is_file()]
        for top in _WATCHED:
            for folder, folders, files in os.walk(root / top):
                folders[:] = [name for name in folders if name not in _INCIDENTAL]
                paths += [Path(folder, name) for name in folders + files]
        found = {}
        for path in paths:
            name = f"/{path.relative_to(root)}".replace(node.swap_path, "/SWAP")
            if path.name not in _INCIDENTAL and (entry := _describe(path, node.swap_path)):
                found[name] = entry
        return found

    def _read(self) -> None:
        for line in self._controller.stdout:
            self.lines.append((time.monotonic(), line))


def _describe(path: Path, swap_path: str) -> tuple | None:
    try:
        status = path.lstat()
        content = os.readlink(path) if stat.S_ISLNK(status.st_mode) else ""
        data = path.read_bytes() if stat.S_ISREG(status.st_mode) else b""
    except FileNotFoundError:
        return None  # An agent that has not yet noticed the fault was renaming it.
    if b"SWAPSPACE2" in data[: 1 << 16]:
        content = f"swap of {len(data)} bytes"
    elif len(data) > 4096:
        content = hashlib.sha256(data).hexdigest()
    elif data:
        data = _FLEET_FOLDER.sub(b"FLEET", data)
        content = _KEY_MATERIAL.sub(b"KEY", data).replace(swap_path.encode(), b"/SWAP")
    return stat.filemode(status.st_mode), status.st_uid, status.st_gid, content
