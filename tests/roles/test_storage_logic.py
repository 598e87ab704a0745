"""What the storage role decides about a folder, without a node or a disk."""

import getpass
import os
import stat
import subprocess
import threading
from types import SimpleNamespace

import pytest

from jetfleet.node.model import TaskError
from jetfleet.node.runtime import Node
from jetfleet.node.storage import device, folders, in_use, tasks
from jetfleet.node.system import mounts, services
from jetfleet.node.system.changes import apply_all


@pytest.fixture
def node():
    return Node(send=lambda *_: None, fetch=None, cancelled=threading.Event(), environment={})


@pytest.mark.parametrize(
    ("shared", "cwd", "is_used"),
    [
        ("my home/data", "/", True),
        ("my home/data/sets", "/", True),
        ("my home", "inside/data", True),
        ("my home", "inside", False),
        ("my home/data2", "inside", False),
    ],
)
def test_a_folder_is_in_use_where_a_container_has_it_by_another_path(
    tmp_path, shared, cwd, is_used
):
    for name in ("my home/data/sets", "my home/data2", "inside"):
        (tmp_path / name).mkdir(parents=True)
    script = 'mount --bind "$0" inside && cd "$1" && echo && read line'
    argv = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, shared, cwd]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(argv, cwd=tmp_path, **pipes) as container:
        if not container.stdout.readline():
            pytest.skip("needs a mount namespace")
        user = in_use.user_of(f"{tmp_path}/my home/data")
    assert user == (f"sh (process {container.pid})" if is_used else None)


def test_a_new_folder_in_one_that_has_moved_stays_open(tmp_path, node, monkeypatch):
    disk, moved = f"{tmp_path}/ssd", f"{tmp_path}/local"
    os.mkdir(moved)
    # A link stands in for the bind mount.
    os.makedirs(folders.store_of(disk) + str(tmp_path))
    os.symlink(moved, folders.store_of(disk) + moved)
    ssd = mounts.Entry("/dev/nvme0n1", disk, "ext4")
    monkeypatch.setattr(mounts, "mounted_at", {disk: ssd}.get)
    monkeypatch.setattr(node, "run", lambda argv, **_: pytest.fail(f"ran {argv}"))
    monkeypatch.setattr(mounts, "in_fstab", lambda _, entry: pytest.fail(f"listed {entry}"))
    folder = folders.Folder(f"{moved}/state/jobs", disk, getpass.getuser(), 0o700)
    apply_all(folder.moved(node))
    assert folder.is_settled and stat.S_IMODE(os.stat(folder.path).st_mode) == 0o700


def test_the_folders_in_one_that_is_in_use_wait_for_it(tmp_path, node, monkeypatch):
    chosen = [
        folders.Folder(f"{tmp_path}/{name}", f"{tmp_path}/ssd", getpass.getuser(), 0o755)
        for name in ("cache", "cache/jetfleet", "work")
    ]
    monkeypatch.setattr(tasks, "_folders", lambda *_: chosen)
    monkeypatch.setattr(device, "mounted", lambda *_: ())
    monkeypatch.setattr(services, "systemd_runs", lambda: False)
    (tmp_path / "cache").mkdir()
    with (tmp_path / "cache/file").open("w"):
        plan = tasks.set_up_storage(node, device=None, path=f"{tmp_path}/ssd", user="", folders=[])
        assert [change.summary for change in plan] == [f"keep {tmp_path}/work on the SSD"]


def with_lsblk(listing):
    return SimpleNamespace(run=lambda *_, **__: SimpleNamespace(stdout=listing))


@pytest.mark.parametrize(("mounted_at", "is_system"), [("/", True), ("/data", False), ("", False)])
def test_nobody_is_told_to_format_the_disk_that_the_board_runs_from(mounted_at, is_system):
    node = with_lsblk(f"nvme0n1 477G\n|-nvme0n1p1 475G ext4 {mounted_at}\n`-nvme0n1p2 128M\n")
    with pytest.raises(TaskError, match="is not blank") as refused:
        device._require_blank(node, "/dev/nvme0n1", {"PTTYPE": "gpt"})
    assert ("the running system" in refused.value.message) == is_system
    assert ("mkfs" in refused.value.hint) != is_system


def test_a_formatting_that_was_cut_short_goes_on_only_on_the_same_disk(tmp_path, monkeypatch):
    disk, marker = tmp_path / "sda", tmp_path / "formatting"
    disk.write_bytes(b"data without a signature")
    (tmp_path / "by-id").mkdir()
    (tmp_path / "by-id/serial-1").symlink_to(disk)
    monkeypatch.setattr(device, "_BY_ID", f"{tmp_path}/by-id")
    monkeypatch.setattr(device, "_FORMATTING", str(marker))
    marker.write_text(device._identity(str(disk)))
    device._require_blank(with_lsblk(""), str(disk), {})

    (tmp_path / "by-id/serial-1").rename(tmp_path / "by-id/serial-2")
    with pytest.raises(TaskError, match="data of an unknown kind"):
        device._require_blank(with_lsblk(""), str(disk), {})
