"""The node's users and groups."""

import grp
import os
import pwd
from typing import Optional

from jetfleet.node.model import Change, MissingError, TaskError
from jetfleet.node.runtime import Node
from jetfleet.node.system.changes import running
from jetfleet.node.values import PatternValue


class AccountName(PatternValue):
    """The name of a user or of a group."""

    pattern = r"[^\s\0:,/+~-][^\s\0:,/]*"
    error = "{!r} is not the name of a user or a group"
    is_ascii = False


def find_user(name: str) -> Optional[pwd.struct_passwd]:
    try:
        return pwd.getpwnam(name)
    except KeyError:
        return None


def find_group(name: str) -> Optional[grp.struct_group]:
    try:
        return grp.getgrnam(name)
    except KeyError:
        return None


def require_user(name: str) -> pwd.struct_passwd:
    account = find_user(name)
    if account is None:
        raise MissingError(
            "there is no user called '{}' on the node".format(name), hint="A `user` task adds one."
        )
    return account


def require_group(name: str) -> grp.struct_group:
    """Look a group up by its name or number, and raise if it does not exist."""
    try:
        return find_group(name) or grp.getgrgid(int(name))
    except (KeyError, ValueError, OverflowError):
        raise MissingError(
            "there is no group called '{}' on the node".format(name),
            hint="A `group` task adds one.",
        ) from None


def joining(node: Node, user: str, group: str) -> Change:
    # Unlike usermod, gpasswd also takes a user from a directory service.
    summary = "add {} to the group {}".format(user, group)
    return running(node, summary, ["gpasswd", "--add", user, group])


def leaving(node: Node, user: str, group: str) -> Change:
    summary = "take {} out of the group {}".format(user, group)
    return running(node, summary, ["gpasswd", "--delete", user, group])


def refuse_planted_links(*paths: str) -> None:
    """Raise if a user's link leads to another's file, which root must not write or hand over."""
    for path in filter(os.path.islink, paths):
        maker = os.lstat(path).st_uid
        if maker in (0, os.geteuid()):
            continue
        if not os.path.exists(path) or os.stat(path).st_uid != maker:
            raise TaskError(
                "{} is a link to {}, which is not its owner's".format(path, os.readlink(path)),
                hint="Remove the link, or make it as root if it is meant.",
            )
