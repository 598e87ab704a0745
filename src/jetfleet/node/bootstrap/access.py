"""The login user's key, and sudo without a password."""

import os
import pwd
import re
from typing import Iterator

from jetfleet.node import files
from jetfleet.node.model import Change, Result, TaskError, task
from jetfleet.node.runtime import Node, shell_line
from jetfleet.node.system import authorized_keys, public_keys

_SUDOERS = "/etc/sudoers.d"


@task
def install_key(node: Node, *, key: str) -> Iterator[Change]:
    account = pwd.getpwuid(os.getuid())
    (wanted,) = authorized_keys.parse_keys(key)
    lines = (files.read(authorized_keys.default_path(account)) or "").splitlines()
    # A line that is there stays as it is: its options may restrict the key on purpose.
    held = [old for old in map(public_keys.parse, lines) if old and old.data == wanted.data]
    return authorized_keys.authorize(node, account, held[:1] or [wanted])


@task
def try_sudo(node: Node) -> Result:
    """Return as `free` whether sudo works without a password, ignoring a cached one."""
    return {"free": node.run(["sudo", "-k", "-n", "/bin/sh", "-c", ":"], check=False).rc == 0}


@task
def allow_sudo(node: Node, *, user: str) -> Iterator[Change]:
    if not re.fullmatch(r"\w[\w.@-]*", user, re.ASCII):
        raise TaskError("{!r} cannot go into a sudoers file".format(user))
    # sudo ignores a file with a dot in its name, and takes a name in capitals for an alias.
    path = "{}/90-jetfleet-{}".format(_SUDOERS, user.replace(".", "_"))
    rule = '"{}" ALL=(ALL:ALL) NOPASSWD: ALL'.format(user)
    for change in files.content(node, path, rule + "\n", mode=0o440, validate="visudo -cf %s"):
        change.by_hand = "{} | {}".format(
            shell_line(["echo", rule]), shell_line(["EDITOR=tee", "visudo", "-f", path])
        )
        yield change
