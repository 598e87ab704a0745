"""`storage_device`, on loop devices."""

from __future__ import annotations

import contextlib
import os
import secrets
import subprocess

import pytest
from support import assets

from jetfleet.sim.spec import NodeSpec

M = 1 << 20
HOME = "/home/jetson"
FOLDERS = [
    *(f"{HOME}/{name}" for name in (".venvs", "jetfleet-work", ".cache/jetfleet")),
    *(f"{HOME}/.local/state/jetfleet/jobs", "/var/lib/docker", "/var/lib/containerd"),
]


class Board:
    """A node with a slot for a disk, /dev/nvme0n1."""

    def __init__(self, fleet, folder, cleanup):
        self.fleet, self.node, self._folder, self._cleanup = fleet, fleet[0], folder, cleanup
        # The kernel lists swap files by path, and all nodes share it.
        self.path = f"/mnt/ssd-{secrets.token_hex(4)}"
        self.variables = {"storage_device": "/dev/nvme0n1", "storage_path": self.path}

    def insert(self, size=96 * M):
        self.image = self._folder / secrets.token_hex(4)
        with self.image.open("wb") as file:
            file.truncate(size)
        attach = ["losetup", "--find", "--show", self.image]
        attached = subprocess.run(attach, capture_output=True, text=True, check=False)
        if attached.returncode:
            pytest.skip(f"needs a loop device: {attached.stderr}")
        device = attached.stdout.strip()
        self._cleanup.callback(subprocess.run, ["losetup", "--detach", device], check=True)
        self._cleanup.callback(self.unmount)
        number = os.stat(device).st_rdev
        self.node.run(
            f"rm -f /dev/nvme0n1; mknod /dev/nvme0n1 b {os.major(number)} {os.minor(number)}"
        )

    def unmount(self):
        """Leave the node as it is after a boot without the disk."""
        mounts = "awk '$1 == \"/dev/nvme0n1\" {print $2}' /proc/mounts | tac"
        self.node.run(f"swapoff {self.path}/swapfile; {mounts} | xargs -r -n1 umount")

    def jetfleet(self, command, *words, **variables):
        # Null stands for the default, where the simulator would name a file of its own.
        on_ssd = {"orin01": {"swap_path": None}}
        given = {"swap_size": "16M", **self.variables, **variables}
        return self.fleet.jetfleet(command, self.fleet.inventory(given, host_vars=on_ssd), *words)

    def apply(self, *flags, tags="storage", **variables):
        return self.jetfleet("apply", "--tags", tags, "--json", *flags, **variables)

    def is_on_ssd(self, path):
        return self.node.run(f"findmnt -no SOURCE -T {path}").stdout.startswith("/dev/nvme0n1")


@pytest.fixture
def board(make_fleet, tmp_path):
    fleet = make_fleet(NodeSpec(python=assets.python("3.6")))
    with contextlib.ExitStack() as cleanup:
        yield Board(fleet, tmp_path, cleanup)


def said(result):
    return " ".join(result.output.split())


def changes(result):
    assert result.rc == 0, result
    return result.json["hosts"]["orin01"]["changed"]


def test_a_blank_disk_is_formatted_and_takes_the_large_folders(board):
    board.insert()
    node = board.node
    node.run("mkdir -p .venvs/mine && echo kept > .venvs/mine/file", user="jetson")
    before = node.snapshot()
    preview = board.apply("--check", tags="storage,swap")
    assert changes(preview) and "format /dev/nvme0n1 (96M, blank) as ext4" in said(preview)
    assert node.snapshot() == before and not board.image.stat().st_blocks

    assert changes(board.apply(tags="storage,swap")) == 2
    assert all(map(board.is_on_ssd, FOLDERS))
    assert f"{board.path}/swapfile " in node.read("/proc/swaps")
    uuid = node.run("blkid -p -o value -s UUID /dev/nvme0n1").stdout.strip()
    assert f"UUID={uuid} {board.path} ext4 defaults,noatime,nofail," in node.read("/etc/fstab")
    writes = f"touch {board.path}/a .venvs/a jetfleet-work/a .cache/a .local/state/jetfleet/a"
    assert node.run(f"{writes} && cat .venvs/mine/file", user="jetson").stdout == "kept\n"
    assert changes(board.apply(tags="storage,swap")) == 0


@pytest.mark.slow(wheels=False)
@pytest.mark.parametrize(
    ("fill", "content"),
    [
        ("mkfs.ext4 -q -L thesis /dev/nvme0n1", "ext4 data labelled thesis"),
        ("mkswap /dev/nvme0n1", "swap data"),
        (
            r"printf '\125\252' | dd of=/dev/nvme0n1 bs=1 seek=510 conv=fsync",
            "a dos partition table",
        ),
        ("echo data | dd of=/dev/nvme0n1 bs=1M seek=50 conv=fsync", "data of an unknown kind"),
    ],
)
def test_a_disk_that_holds_anything_is_refused(board, fill, content):
    board.insert()
    board.node.run(fill)
    disk, system = board.image.read_bytes(), board.node.snapshot()
    for flags in (["--check"], []):
        result = board.apply(*flags)
        assert result.rc == 2 and f"left alone: it holds {content}" in said(result), result
    assert board.image.read_bytes() == disk and board.node.snapshot() == system

    board.node.run(said(result).partition("run `sudo ")[2].partition("`")[0])
    assert changes(board.apply()) == 1


@pytest.mark.slow(wheels=False)
def test_without_the_disk_nothing_is_written_where_it_would_be_hidden(board):
    assert "the SSD /dev/nvme0n1 is missing" in said(board.apply())
    board.insert()
    node = board.node
    assert changes(board.apply())
    node.run("echo result > jetfleet-work/file", user="jetson")
    assert board.jetfleet("verify", "--only", "storage").rc == 0
    result = board.jetfleet("verify", "--only", "storage", storage_folders=["/data"])
    assert result.rc == 2 and "/data is not on the SSD" in said(result), result
    board.unmount()
    result = board.jetfleet("verify", "--only", "storage")
    assert result.rc == 2 and "the SSD is not mounted" in said(result), result
    assert node.run("touch jetfleet-work/other", user="jetson", check=False).rc != 0
    for command in (["apply", "--tags", "swap"], ["run", "--", "true"], ["jobs"]):
        result = board.jetfleet(*command)
        assert result.rc == 2 and "not mounted" in said(result), result
    assert changes(board.apply()) and node.read(f"{HOME}/jetfleet-work/file") == "result\n"

    # A blank disk takes the place of a dead one.
    board.unmount()
    board.insert()
    assert changes(board.apply()) and all(map(board.is_on_ssd, FOLDERS))
    assert node.read("/etc/fstab").count("UUID=") == 1
    node.run(f"touch jetfleet-work/other {board.path}/mine", user="jetson")


@pytest.mark.slow(wheels=False)
def test_a_folder_stays_if_it_is_in_use_linked_or_too_large(board):
    board.insert()
    node = board.node
    node.run(
        "mkdir jetfleet-work data own && ln -s own .venvs && touch jetfleet-work/a", user="jetson"
    )
    node.run("head -c 120M /dev/zero | tr '\\0' x > data/large", user="jetson")
    pid = node.run("cd jetfleet-work; sleep 600 >/dev/null 2>&1 & echo $!", user="jetson").stdout
    result = board.apply()
    assert f"while sleep (process {pid.strip()}) uses it" in said(result), result
    assert ".venvs stays where you have linked" in said(result)
    assert not board.is_on_ssd(f"{HOME}/jetfleet-work") and not board.is_on_ssd(f"{HOME}/own")

    node.run(f"kill {pid}")
    result = board.apply(storage_folders=["~/data"])
    assert result.rc == 2 and "does not fit on the SSD" in said(result), result
    assert node.run("stat -c %s data/large", user="jetson").stdout == f"{120 * M}\n"
    result = board.apply(storage_folders=["~/.cache"])
    assert result.rc == 2 and ".cache/jetfleet is mounted in it" in said(result), result
    node.run("truncate -s 1M data/large", user="jetson")
    assert changes(board.apply(storage_folders=["~/data"]))
    assert board.is_on_ssd(f"{HOME}/jetfleet-work/a") and board.is_on_ssd(f"{HOME}/data/large")


@pytest.mark.slow(wheels=False)
def test_a_disk_that_the_user_has_mounted_is_used_as_it_is(board):
    board.insert()
    node, board.variables = board.node, {"storage_path": board.path}
    node.run(f"mkfs.ext4 -q /dev/nvme0n1 && mkdir {board.path} && mount /dev/nvme0n1 {board.path}")
    assert "would be gone after a reboot" in said(board.apply())
    own_line = f"/dev/nvme0n1 {board.path} ext4 defaults 0 2\n"
    node.write("/etc/fstab", own_line)
    listed = board.apply("-e", "jetfleet_rootless=true")
    assert changes(listed) == 0 and "--tags storage` once with sudo" in said(listed)
    assert changes(board.apply()) and all(map(board.is_on_ssd, FOLDERS))
    assert node.read("/etc/fstab").startswith(own_line)


@pytest.mark.slow(wheels=False)
def test_nothing_moves_to_a_file_system_that_would_not_keep_it(board):
    node, board.variables = board.node, {"storage_path": board.path}
    node.run("mkdir .venvs && touch .venvs/file", user="jetson")
    node.run(f"mkdir {board.path} && mount -t tmpfs tmpfs {board.path}")
    node.write("/etc/fstab", f"tmpfs {board.path} tmpfs defaults 0 0\n")
    before = node.snapshot()
    for result in (board.apply(), board.jetfleet("verify", "--only", "storage")):
        assert result.rc == 2 and "is a tmpfs file system" in said(result), result
    assert node.snapshot() == before
