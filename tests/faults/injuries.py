"""The faults. Each is a context manager: it strikes on entry, and is mended on exit."""

from __future__ import annotations

import contextlib
import time

from support.process import wait_until

_WRITTEN_TO = "/etc /home /opt /tmp /var/tmp"


def kill(node, processes):
    ids = " ".join(str(each.pid) for each in processes)
    node.run(f"kill -KILL {ids}", check=False)


def agents(node):
    found = [
        p for p in node.processes() if p.command.startswith("/usr/bin/python3 -IB -c import sys")
    ]
    # Until its `exec`, a command that an agent starts has the agent's command line.
    return [p for p in found if p.parent not in {each.pid for each in found}]


@contextlib.contextmanager
def kill_controller(controller, node, chance):
    controller.kill()
    yield


@contextlib.contextmanager
def kill_agent(controller, node, chance):
    found = []
    wait_until(lambda: found.extend(agents(node)) or found, "an agent runs", 120)
    # The newest is the one under sudo, where there are two.
    kill(node, found if chance.random() < 0.5 else found[-1:])
    yield


@contextlib.contextmanager
def cut_link(controller, node, chance):
    node.cut_link()
    yield
    node.restore_link()


@contextlib.contextmanager
def restart_node(controller, node, chance):
    """As a power cut looks from outside: nothing says goodbye. The disk's cache survives."""
    node.cut_link()
    node.stop_sshd()
    while running := node.processes():
        kill(node, running)
    node.run(f"swapoff {node.swap_path}; rm -rf /run/lock/* /run/sudo", check=False)
    time.sleep(chance.uniform(0, 3))
    node.run(f"if grep -q ^{node.swap_path} /etc/fstab; then swapon {node.swap_path}; fi")
    node.start_sshd()
    node.restore_link()
    yield


def cap_disk(node):
    """Move all that a run writes to, apart from the swap file, onto one small file system."""
    node.run(
        "mount -t tmpfs -o size=450M small /mnt && cd / && "
        f"for each in {_WRITTEN_TO}; do cp -a --parents $each /mnt && "
        "mount --bind /mnt$each $each || exit; done"
    )


@contextlib.contextmanager
def fill_disk(controller, node, chance):
    assert "No space left" in node.run("cat /dev/zero > /mnt/filler", check=False).stderr
    yield
    node.run("rm /mnt/filler")


ALL = (kill_controller, kill_agent, cut_link, restart_node, fill_disk)
