"""Folders that no task may remove. A path usually names one because a variable in it is empty."""

import contextlib
import os
import pwd
from pathlib import Path
from typing import Iterator, Optional, Tuple

from jetfleet.node.model import TaskError
from jetfleet.node.runtime import Word

_SYSTEM_FOLDERS = (
    *("/bin", "/boot", "/dev", "/etc", "/home", "/lib", "/media", "/mnt", "/opt", "/proc", "/run"),
    *("/sbin", "/srv", "/sys", "/tmp", "/usr/bin", "/usr/lib", "/usr/local", "/usr/sbin"),
    *("/usr/share", "/var/lib"),
)
# Debian's range for people. A service's home, such as /var/www, is an ordinary data folder.
_HUMAN_UIDS = range(1000, 60000)


def refuse_removal(path: Word, *, except_home_of: Optional[str] = None) -> None:
    """Raise TaskError if `path` is a system folder, a home folder, or a folder above one."""
    reason = (
        "is a system folder" if is_system_folder(path) else _relation_to_home(path, except_home_of)
    )
    if reason:
        raise TaskError(
            "refusing to remove {}, which {}".format(path, reason),
            hint="Is a variable in the path empty?",
        )


def is_system_folder(path: Word) -> bool:
    status = os.lstat(path)
    return any(_leads_to(status, folder) for folder in _SYSTEM_FOLDERS)


def _relation_to_home(path: Word, exception: Optional[str]) -> Optional[str]:
    status = os.lstat(path)
    for user, home in _homes(status.st_uid):
        if user != exception and _leads_to(status, home):
            relation = "is" if os.path.realpath(home) == os.path.realpath(path) else "holds"
            return "{} the home folder of {}".format(relation, user)
    return None


def _homes(owner: int) -> Iterator[Tuple[str, str]]:
    accounts = pwd.getpwall()
    # A directory service may not list its users, so those that matter most are also asked for.
    logins = {os.geteuid(), int(os.environ.get("SUDO_UID", 0))}
    for uid in {owner, *logins}:
        with contextlib.suppress(KeyError):
            accounts.append(pwd.getpwuid(uid))
    for account in accounts:
        is_person = account.pw_uid in _HUMAN_UIDS or account.pw_uid > 65535
        if is_person or account.pw_uid in logins:
            yield account.pw_name, account.pw_dir
    yield "the user who runs the task", os.path.expanduser("~")


def _leads_to(status: os.stat_result, folder: str) -> bool:
    """Return whether `status` is that of `folder`, or of a folder or link on the way to it."""
    if not os.path.isabs(folder) or not os.path.isdir(folder):
        return False
    ends = (Path(folder), Path(os.path.realpath(folder)))
    steps = {step for end in ends for step in (end, *end.parents)}
    return any(os.path.samestat(status, os.lstat(str(step))) for step in steps)
