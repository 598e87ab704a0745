"""The `ssh_config` task."""

import os
import re
from pathlib import Path
from typing import Any, Dict, List, Optional, Tuple

from jetfleet.node import files
from jetfleet.node.lib import editing
from jetfleet.node.lib.editing import Presence
from jetfleet.node.model import Plan, task
from jetfleet.node.runtime import Node
from jetfleet.node.system import accounts, authorized_keys
from jetfleet.node.system.accounts import AccountName
from jetfleet.node.system.changes import system_file
from jetfleet.node.values import TextValue

_SYSTEM_FILE = "/etc/ssh/ssh_config"
_LINE = re.compile(r"\s*(\w+)[\s=]+(.*?)\s*", re.DOTALL)


class Value(TextValue):
    """The value of one setting. True and false are `yes` and `no`."""

    def __init__(self, value: Any) -> None:
        super().__init__(value)
        self.text = {"True": "yes", "False": "no"}.get(self.text, self.text)
        if not self.text or re.search(r"[\r\n\0]", self.text):
            raise ValueError("a value in an ssh config is one line that is not empty")


@task
def ssh_config(
    node: Node,
    *,
    host: Value,
    state: Presence = Presence.PRESENT,
    user: Optional[AccountName] = None,
    group: Optional[str] = None,
    ssh_config_file: Optional[Path] = None,
    hostname: Optional[Value] = None,
    port: Optional[int] = None,
    identity_file: Optional[Path] = None,
    identities_only: Optional[bool] = None,
    remote_user: Optional[Value] = None,
    strict_host_key_checking: Optional[Value] = None,
    user_known_hosts_file: Optional[Value] = None,
    proxycommand: Optional[Value] = None,
    proxyjump: Optional[Value] = None,
    forward_agent: Optional[bool] = None,
) -> Plan:
    """Add, update or remove a `Host` entry in an ssh config.

    The file is `ssh_config_file`, or that of `user`, or else the system's. Settings that are not
    given stay as they are, and so does the rest of the file.
    """
    editing.refuse_together(user=user, ssh_config_file=ssh_config_file)
    editing.refuse_together(proxycommand=proxycommand, proxyjump=proxyjump)
    given = {
        "hostname": hostname,
        "port": port,
        "identityfile": identity_file and re.sub(r"^[^\"]* .*", r'"\g<0>"', str(identity_file)),
        "identitiesonly": identities_only,
        "user": remote_user,
        "stricthostkeychecking": strict_host_key_checking,
        "userknownhostsfile": user_known_hosts_file,
        "proxycommand": proxycommand,
        "proxyjump": proxyjump,
        "forwardagent": forward_agent,
    }
    settings = {keyword: Value(value).text for keyword, value in given.items() if value is not None}
    account = accounts.require_user(user.text) if user else None
    path = account.pw_dir + "/.ssh/config" if account else str(ssh_config_file or _SYSTEM_FILE)
    accounts.refuse_planted_links(os.path.dirname(path), path)

    lines = list(files.split_lines(files.read(path) or ""))
    entries = _entries(lines, host.text)
    result: Dict[str, Any] = {"hosts_added": [], "hosts_changed": [], "hosts_removed": []}
    if state is Presence.ABSENT:
        outcome = "hosts_removed"
        after = [line for at, line in enumerate(lines) if not any(at in each for each in entries)]
    elif entries:
        outcome, after = "hosts_changed", _updated(lines, entries[0], settings)
    else:
        outcome, after = (
            "hosts_added",
            editing.inserted(lines, len(lines), "Host {}\n".format(host)),
        )
        after = _updated(after, range(len(lines), len(after)), settings)
    if after == lines:
        return result
    if account:
        yield from authorized_keys.private_folder(node, account, os.path.dirname(path))
        group = group or str(account.pw_gid)
    # Every user's ssh has to read the system's files.
    mode = None if path.startswith("/etc/ssh/") else 0o600
    owner = account.pw_name if account else None
    yield from system_file(node, path, "".join(after), mode=mode, owner=owner, group=group)
    return {**result, outcome: [host.text]}


def _parsed(line: str) -> Tuple[str, str]:
    """Return a line's keyword, in lower case, and its value. Both are empty for a comment."""
    match = _LINE.fullmatch(line)
    return (match[1].lower(), match[2]) if match else ("", "")


def _entries(lines: List[str], host: str) -> List[range]:
    """Return the lines of each entry for `host`, from its `Host` line to its last setting."""
    found: List[range] = []
    inside = False
    for at, (keyword, value) in enumerate(map(_parsed, lines)):
        if keyword in ("host", "match"):
            inside = keyword == "host" and value.partition("#")[0].split() == host.split()
            found += [range(at, at + 1)] if inside else []
        elif keyword and inside:
            found[-1] = range(found[-1].start, at + 1)
    return found


def _updated(lines: List[str], entry: range, settings: Dict[str, str]) -> List[str]:
    """Return the lines with these settings in the entry. ssh uses the first of each keyword."""
    updated, end = list(lines), entry.stop
    for keyword, value in settings.items():
        places = [at for at in entry if _parsed(lines[at])[0] == keyword]
        if not places:
            updated = editing.inserted(updated, end, "    {} {}\n".format(keyword, value))
            end += 1
        elif _parsed(lines[places[0]])[1] != value:
            old = lines[places[0]]
            updated[places[0]] = (
                old[: old.lower().index(keyword) + len(keyword)] + " " + value + "\n"
            )
    return updated
