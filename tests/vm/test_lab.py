"""The README's four commands on two machines, and a restart after them.

The tests share the machines, and run in this order.
"""

import hashlib
import json
import re
import shlex
import time
import zipfile
from pathlib import Path

import pytest
from support import vm_image
from support.terminal import OnTerminal
from support.vm import PATIENCE, SLOWDOWN

from jetfleet.sim.spec import DEFAULT_PASSWORD

README = Path(__file__).parents[2] / "README.md"
INVENTORY = "inventories/lab.yaml"
ANSWERS = {
    "bootstrap": [("Trust them?", "y"), ("SSH password", DEFAULT_PASSWORD)],
    "apply": [("sudo password", DEFAULT_PASSWORD)],
}


def torch_wheel():
    return next(vm_image.WHEELS.glob("torch-*"))


@pytest.fixture(scope="module")
def lab(make_machines):
    return follow_readme(make_machines(2))


def follow_readme(fleet):
    """Type the four commands. The fleet's `shown` and `seconds` get an entry for each."""
    variables = {
        # Only the ssh config is the simulator's: it keeps the test away from the real ~/.ssh.
        "ansible_ssh_common_args": shlex.join(["-F", str(fleet.ssh_config)]),
        # There is no GPU, and no route to NVIDIA's wheels or to Debian.
        "require_cuda": False,
        "torch_wheel": str(torch_wheel()),
        "torch_apt_packages": [],
        "ansible_timeout": PATIENCE,
        "rendezvous_timeout": PATIENCE,
        "torch_probe_timeout": PATIENCE,
    }
    fleet.write("lab/inventories/group_vars/all.json", json.dumps(variables))
    block = re.search(r"^    jetfleet init .*\n(    .*\n){3}", README.read_text(), re.MULTILINE)[0]
    block = re.sub(r"'192\.168\.\S+'", ",".join(machine.address for machine in fleet), block)
    assert "192.168." not in block
    fleet.shown, fleet.seconds = {}, {}
    for line in block.splitlines():
        _, command, *words = shlex.split(line.removesuffix("&& cd lab"), comments=True)
        began, used = time.monotonic(), fleet[0].cpu_seconds()
        terminal = OnTerminal(fleet, command, *words, patience=PATIENCE)
        for question, answer in ANSWERS.get(command, ()):
            terminal.expect(question)
            terminal.type(answer + "\n")
        assert terminal.wait() == 0, terminal.shown
        fleet.shown[command] = re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", terminal.shown)
        spent = time.monotonic() - began, fleet[0].cpu_seconds() - used
        fleet.seconds[command] = "{:.0f} s ({:.0f} s of CPU for one machine)".format(*spent)
        print(fleet.shown[command][-3000:], fleet.seconds[command])
        if command == "init":
            fleet.project /= "lab"
    fleet.write("password.yaml", f"ansible_become_password: {DEFAULT_PASSWORD}\n")
    return fleet


def jetfleet(fleet, command, *words, rc=0):
    result = fleet.jetfleet(command, INVENTORY, "-e", "@password.yaml", "--json", *words)
    assert result.rc == rc, result
    return result.json


def changes(fleet, *words):
    return [host["changed"] for host in jetfleet(fleet, "apply", *words)["hosts"].values()]


def swap_areas(machine):
    rows = machine.run("swapon --noheadings --show=NAME,PRIO").stdout.splitlines()
    return {name: int(priority) for name, priority in map(str.split, rows)}


def test_the_four_commands_train_one_model(lab, capsys):
    assert list(lab.shown) == ["init", "bootstrap", "apply", "run"]
    with capsys.disabled():
        print(f"\nSeconds for each command: {lab.seconds}")
    assert [machine.run("uname -mn").stdout for machine in lab] == [
        "orin01 aarch64\n",
        "orin02 aarch64\n",
    ]
    report = " ".join(lab.shown["apply"].split())
    assert "2 ranks passed all_reduce, broadcast, send/recv and a DDP step over gloo" in report
    losses = [float(loss) for loss in re.findall(r"step .* loss (\S+)", lab.shown["run"])]
    assert losses[-1] < losses[0] / 3, lab.shown["run"]
    first, second = re.findall(r"rank \d ends with weights (\w+)", lab.shown["run"])
    assert first == second


def test_bootstrap_has_set_the_clocks_and_told_the_clones_apart(lab):
    for machine in lab:
        assert (
            abs(int(machine.run("date +%s").stdout) - time.time()) < 120 + (SLOWDOWN - 1) * PATIENCE
        )
    for path in ("/etc/machine-id", "/etc/ssh/ssh_host_ed25519_key.pub"):
        assert lab[0].read(path) != lab[1].read(path)


def test_zram_is_kept_and_does_not_count_as_swap_on_disk(lab):
    for machine in lab:
        areas = swap_areas(machine)
        assert areas.keys() == {"/dev/zram0", "/swapfile"}
        assert areas["/dev/zram0"] > areas["/swapfile"]
    (check,) = jetfleet(lab, "verify", "--only", "swap")["checks"]
    assert check["status"] == "pass" and re.search(r"1\.5G of zram", check["evidence"]), check


def test_all_is_there_after_a_reboot_of_one_and_a_power_cut_of_the_other(lab):
    before = [machine.read("/proc/sys/kernel/random/boot_id") for machine in lab]
    lab[1].cut_power()
    lab[1].switch_on()
    reboot = ["-m", "reboot", "-a", f"reboot_timeout={PATIENCE}"]
    jetfleet(lab, "exec", "-l", lab[0].name, "--become", *reboot)
    for machine, peer, boot_id in zip(lab, reversed(lab.nodes), before, strict=True):
        machine.wait_until_booted()
        assert machine.read("/proc/sys/kernel/random/boot_id") != boot_id
        assert swap_areas(machine).keys() == {"/dev/zram0", "/swapfile"}
        in_login = lab.ssh(machine, f"ssh {peer.name} hostname; command -v python nvcc")
        assert in_login.stdout.split() == [
            peer.name,
            f"{machine.home}/.venvs/jetfleet/bin/python",
            "/usr/local/cuda/bin/nvcc",
        ], in_login
    with zipfile.ZipFile(torch_wheel()) as wheel:
        names = [name for name in wheel.namelist() if re.fullmatch(r"torch/.*[^/]", name)]
        sums = "".join(f"{hashlib.md5(wheel.read(each)).hexdigest()}  {each}\n" for each in names)
    lab[1].run(f"cd {lab[1].home}/.venvs/*/lib/*/site-packages && md5sum -c --quiet", input=sums)
    assert lab.failed_checks(INVENTORY, "-e", "@password.yaml") == []
    assert changes(lab, "--skip-tags", "pytorch,rendezvous") == [0, 0]
