"""Replaces the host keys in two steps, so that the controller can record the new ones first."""

import os
import re
import signal
from typing import Iterator, List

from jetfleet.node import files
from jetfleet.node.cluster import identity
from jetfleet.node.lib import disk, sysfs
from jetfleet.node.model import Change, Plan, TaskError, task
from jetfleet.node.runtime import Node
from jetfleet.node.system import key_pairs, services
from jetfleet.node.system.changes import apply_all
from jetfleet.node.system.key_pairs import KeyType

_STAGE = identity.SSH_FOLDER + "/jetfleet-new"
_NAME = "ssh_host_{}_key"
# JetPack 4 makes one, which no current client accepts and no current ssh-keygen can renew.
_OBSOLETE = os.path.join(identity.SSH_FOLDER, _NAME.format("dsa"))
_PID_FILE = "/run/sshd.pid"


@task
def stage_host_keys(node: Node, *, name: str) -> Plan:
    """Make new keys beside the ones in use. Returns their public halves as `keys`."""
    in_use = {os.path.basename(path) for path in identity.host_keys()}
    types = [each for each in KeyType if _NAME.format(each.value) in in_use]
    staged: List[str] = []

    def apply() -> None:
        # A reload with a broken configuration would end sshd.
        checked = node.run([node.which("sshd") or "sshd", "-t"], check=False)
        if checked.rc != 0:
            raise TaskError(
                "sshd would not start again, so its keys are left as they are",
                evidence=checked.last_lines,
                hint="Correct /etc/ssh/sshd_config until `sudo sshd -t` is silent.",
            )
        apply_all(files.absent(node, _STAGE))
        os.mkdir(_STAGE, 0o700)
        for each in types:
            path = os.path.join(_STAGE, _NAME.format(each.value))
            key_pairs.generating(node, path, key_type=each, comment="root@" + name).apply()
        staged.extend(identity.keys_in(_STAGE).values())

    by_hand = "rm /etc/ssh/ssh_host_* && ssh-keygen -A && systemctl reload ssh"
    yield Change(
        "make new host keys", apply, once=True, by_hand=by_hand + "  # then: jetfleet trust"
    )
    return {"keys": staged}


@task
def use_staged_host_keys(node: Node) -> Iterator[Change]:
    """Move the staged keys into place and reload sshd, which keeps its open connections."""

    def apply() -> None:
        for path in identity.keys_in(_STAGE):
            # The public half last: a key counts as cloned until that has changed.
            for ending in ("", ".pub"):
                target = os.path.join(identity.SSH_FOLDER, os.path.basename(path) + ending)
                if os.path.exists(path + ending):
                    os.replace(path + ending, target)
        for path in (_STAGE, _OBSOLETE, _OBSOLETE + ".pub"):
            apply_all(files.absent(node, path))
        # The controller is about to forget the old keys.
        disk.flush(identity.SSH_FOLDER)
        _reload_sshd(node)

    yield Change("put them to use, and reload sshd", apply, once=True)


def _reload_sshd(node: Node) -> None:
    if services.systemd_runs():
        for unit in ("ssh", "sshd"):
            if node.run(["systemctl", "reload", unit], check=False).rc == 0:
                return
    # An sshd that is started for each connection has no pid file, and needs no reload.
    pid = sysfs.number(_PID_FILE)
    if pid and pid > 1 and re.match(r"sshd", sysfs.text("/proc/{}/comm".format(pid)) or ""):
        os.kill(pid, signal.SIGHUP)
