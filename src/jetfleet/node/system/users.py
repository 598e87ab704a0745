"""Adds and changes a user's account, with the tools of shadow-utils."""

import grp
import os
import pwd
import re
from typing import Iterator, List, NamedTuple, Optional, Sequence

from jetfleet.node import files
from jetfleet.node.model import Change
from jetfleet.node.runtime import Node
from jetfleet.node.system import accounts
from jetfleet.node.system.changes import running


class Fields(NamedTuple):
    """A line of /etc/passwd, by the names of useradd's and usermod's options. None is "any"."""

    uid: Optional[int]
    gid: Optional[int]
    comment: Optional[str]
    home: Optional[str]
    shell: Optional[str]

    def options(self) -> List[str]:
        pairs = zip(("-u", "-g", "-c", "-d", "-s"), self)
        return [word for flag, value in pairs if value is not None for word in (flag, str(value))]


def add(
    node: Node, name: str, fields: Fields, *, system: bool, create_home: bool
) -> Iterator[Change]:
    options = [*fields.options(), "--create-home" if create_home else "--no-create-home"]
    if fields.gid is None and accounts.find_group(name):
        options.append("--no-user-group")
    if system:
        options.append("--system")
    if create_home and fields.home:
        # Ubuntu 18.04's useradd makes no parents.
        yield from files.directory(node, os.path.dirname(fields.home))
    yield running(node, "add the user {}".format(name), ["useradd", *options, name])


def modify(
    node: Node, account: pwd.struct_passwd, fields: Fields, *, move_home: bool
) -> Iterator[Change]:
    home = os.path.normpath(account.pw_dir)
    current = (account.pw_uid, account.pw_gid, account.pw_gecos, home, account.pw_shell)
    differing = {
        label: new
        for label, old, new in zip(fields._fields, current, fields)
        if new not in (None, old)
    }
    if differing:
        options = Fields._make(map(differing.get, fields._fields)).options()
        options += ["--move-home"] if move_home and "home" in differing else []
        summary = "change the {} of the user {}".format(" and ".join(differing), account.pw_name)
        yield running(node, summary, ["usermod", *options, account.pw_name])


def member_of(node: Node, name: str, groups: Sequence[str], *, append: bool) -> Iterator[Change]:
    """Yield the change that adds the user to groups and, unless `append`, removes the others.

    The primary group stays.
    """
    current = [group.gr_name for group in grp.getgrall() if name in group.gr_mem]
    for group in dict.fromkeys(groups):
        if group not in current:
            yield accounts.joining(node, name, group)
    for group in () if append else current:
        if group not in groups:
            yield accounts.leaving(node, name, group)


def create_home_folder(node: Node, account: pwd.struct_passwd) -> Iterator[Change]:
    """Yield the change that makes a missing home folder from /etc/skel, as useradd would."""
    if os.path.lexists(account.pw_dir):
        return
    summary = "create the home folder {}".format(account.pw_dir)
    yield running(node, summary, ["mkhomedir_helper", account.pw_name])
    mode = re.search(r"^HOME_MODE\s+([0-7]+)", files.read("/etc/login.defs") or "", re.MULTILINE)
    if mode and os.path.isdir(account.pw_dir):
        yield from files.attributes(account.pw_dir, files.Attributes(mode.group(1)))
