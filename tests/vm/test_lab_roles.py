"""An SSD and a time source on two machines without a route out, through power cuts.

The tests share the machines, and run in this order.
"""

import hashlib
import shutil
import subprocess
import time

import pytest
from support import vm_image
from support.process import wait_until
from support.vm import PATIENCE

SSD = "/dev/nvme1n1"
# It stands in for Docker by keeping its folder in use.
DOCKER = """\
[Service]
ExecStart=sh -c 'mkdir -p /var/lib/docker; cd /var/lib/docker; touch image; exec sleep infinity'
[Install]
WantedBy=multi-user.target
"""


def publish(folder):
    """Make a repository of Debian's own packages."""
    shutil.copytree(vm_image.DEBS, folder)
    with open(folder / "Packages", "wb") as index:
        for package in folder.glob("*.deb"):
            data = package.read_bytes()
            index.write(subprocess.check_output(["dpkg-deb", "--field", package]))
            index.write(f"Filename: ./{package.name}\nSize: {len(data)}\n".encode())
            index.write(f"SHA256: {hashlib.sha256(data).hexdigest()}\n\n".encode())
    return folder


@pytest.fixture(scope="module")
def lab(make_machines):
    fleet = make_machines(2, ssd_size="8G")
    url = fleet.serve(publish(fleet.home / "debs"))
    for machine in fleet:
        machine.write("/etc/apt/sources.list", f"deb [trusted=yes] {url} ./\n")
        machine.admit_controller()
    fleet[1].write("/etc/systemd/system/docker.service", DOCKER)
    fleet[1].run(
        "systemctl enable --now docker && install -m 600 /dev/null /swapfile && "
        "fallocate -l 16M /swapfile && mkswap /swapfile && swapon /swapfile && "
        "echo /swapfile none swap sw 0 0 >> /etc/fstab"
    )
    fleet[1].run("mkdir jetfleet-work && echo kept > jetfleet-work/result", user="jetson")
    variables = {
        "ansible_timeout": PATIENCE,
        "apt_through_controller": True,
        "apt_allowed_sources": [url],
        "time_source": "controller",
    }
    with_ssd = {"orin02": {"swap_path": None, "storage_device": SSD}}
    fleet.wanted = fleet.inventory(variables, host_vars=with_ssd)
    return fleet


def apply(fleet, tags, *flags):
    result = fleet.jetfleet("apply", fleet.wanted, "--accept-new", "--json", "--tags", tags, *flags)
    assert result.rc == 0, result
    return [host["changed"] for host in result.json["hosts"].values()]


def problems(fleet, ids, *flags):
    checks = fleet.jetfleet("verify", fleet.wanted, "--only", ids, "--json", *flags).json["checks"]
    return [f"{each['id']}: {each['cause']}" for each in checks if each["cause"]]


def clock(machine):
    return int(machine.run("date +%s").stdout)


def wait_until_in_step(server, follower):
    def are_in_step():
        return clock(server) - 1 <= clock(follower) <= clock(server) + 1

    wait_until(are_in_step, "the clocks agree", PATIENCE, 10)


def swap_files(machine):
    return set(machine.run("swapon --noheadings --show=NAME").stdout.split()) - {"/dev/zram0"}


def test_one_apply_sets_the_clocks_and_moves_to_the_ssd(lab):
    began, board = time.time(), lab[1]
    assert all(clock(machine) < began - 86400 for machine in lab)
    assert apply(lab, "time,storage,swap") == [2, 3]
    assert began < clock(lab[0]) < time.time() + 1
    wait_until_in_step(*lab)
    assert swap_files(board) == {"/mnt/ssd/swapfile"} and not board.exists("/swapfile")
    board.run("test -e /mnt/ssd/jetfleet/folders/var/lib/docker/image")
    board.run("systemctl is-active docker")
    assert problems(lab, "apt,storage,time") == []


def test_after_a_power_cut_the_clocks_agree_and_the_ssd_is_back(lab):
    server, board = lab
    cut_at = clock(server)
    for machine in lab:
        machine.cut_power()
    lab.boot()
    assert cut_at - 60 < clock(server) < time.time()
    wait_until_in_step(server, board)
    assert swap_files(board) == {"/mnt/ssd/swapfile"}
    assert board.read(f"{board.home}/jetfleet-work/result") == "kept\n"
    board.run("systemctl is-active docker")

    began = time.time()
    assert apply(lab, "time,storage,swap") == [1, 0]
    assert began < clock(server)
    wait_until_in_step(server, board)


def test_a_board_boots_without_its_ssd(lab):
    for machine in lab:
        machine.cut_power()
    board = lab[1]
    board.disks.clear()
    board.switch_on()
    board.wait_until_booted()
    assert board.run("systemctl is-active docker", check=False).rc != 0
    assert board.run("touch jetfleet-work/lost", user="jetson", check=False).rc != 0
    assert problems(lab, "storage", "-l", board.name) == [f"storage: the SSD {SSD} is missing"]
