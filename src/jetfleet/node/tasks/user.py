"""The `user` task."""

import enum
import os
import pwd
from pathlib import Path
from typing import List, Optional

from jetfleet.node import files
from jetfleet.node.lib import protected
from jetfleet.node.lib.editing import Presence
from jetfleet.node.model import Plan, Result, task
from jetfleet.node.runtime import Node
from jetfleet.node.system import accounts, authorized_keys, key_pairs, passwords, public_keys, users
from jetfleet.node.system.accounts import AccountName
from jetfleet.node.system.changes import running
from jetfleet.node.system.key_pairs import KeyType
from jetfleet.node.system.passwords import PasswordHash


class UpdatePassword(str, enum.Enum):
    ALWAYS = "always"
    ON_CREATE = "on_create"


@task(aliases={"user": "name", "createhome": "create_home"})
def user(
    node: Node,
    *,
    name: AccountName,
    state: Presence = Presence.PRESENT,
    uid: Optional[int] = None,
    group: Optional[str] = None,
    groups: Optional[List[str]] = None,
    append: bool = False,
    comment: Optional[str] = None,
    shell: Optional[Path] = None,
    home: Optional[Path] = None,
    create_home: bool = True,
    move_home: bool = False,
    system: bool = False,
    password: Optional[PasswordHash] = None,
    update_password: UpdatePassword = UpdatePassword.ALWAYS,
    password_lock: Optional[bool] = None,
    generate_ssh_key: bool = False,
    ssh_key_type: KeyType = KeyType.RSA,
    ssh_key_bits: Optional[int] = None,
    ssh_key_file: Optional[Path] = None,
    ssh_key_comment: Optional[str] = None,
    remove: bool = False,
    force: bool = False,
) -> Plan:
    """Add, change or remove a user.

    Without `append`, the user is removed from all groups that `groups` does not list. `password` is
    a hash. A locked password stays locked until the hash changes or `password_lock` is false.
    `force` removes a user who is logged in, or replaces a generated key.
    """
    login = name.text
    before = accounts.find_user(login)
    result: Result = {"name": login, "state": state}
    if state is Presence.ABSENT:
        if before:
            if remove and _userdel_removes_home(before, force):
                protected.refuse_removal(before.pw_dir, except_home_of=login)
            flags = [flag for flag, wanted in (("--remove", remove), ("--force", force)) if wanted]
            summary = "remove the user " + login + (" and " + before.pw_dir if remove else "")
            yield running(node, summary, ["userdel", *flags, login])
            result.update(remove=remove, force=force)
        return result

    # Unknown groups are refused before anything is changed.
    gid = accounts.require_group(group).gr_gid if group else None
    joined = [accounts.require_group(each.strip()).gr_name for each in groups or () if each.strip()]
    fields = users.Fields(
        uid, gid, comment, str(home) if home else None, str(shell) if shell else None
    )
    if before is None:
        yield from users.add(node, login, fields, system=system, create_home=create_home)
        result.update(system=system, create_home=create_home)
    else:
        yield from users.modify(node, before, fields, move_home=move_home)
        result.update(append=append, move_home=move_home)
    if groups is not None:
        yield from users.member_of(node, login, joined, append=append)
        result["groups"] = ",".join(groups)
    if password is not None:
        result["password"] = "NOT_LOGGING_PASSWORD"
    if before and update_password is UpdatePassword.ON_CREATE:
        password = None
    yield from passwords.password(node, login, password, password_lock, is_new=before is None)

    account = accounts.find_user(login)
    if account is None:
        return result
    if create_home:
        yield from users.create_home_folder(node, account)
    if generate_ssh_key:
        path = os.path.join(account.pw_dir, ssh_key_file or ".ssh/id_" + ssh_key_type.value)
        key = _key(node, account, path, ssh_key_type, ssh_key_bits, ssh_key_comment, force)
        result.update((yield from key))
    return {
        **result,
        "uid": account.pw_uid,
        "group": account.pw_gid,
        "comment": account.pw_gecos,
        "home": account.pw_dir,
        "shell": account.pw_shell,
    }


def _userdel_removes_home(account: pwd.struct_passwd, force: bool) -> bool:
    home = account.pw_dir
    return os.path.isdir(home) and (force or os.stat(home).st_uid == account.pw_uid)


def _key(
    node: Node,
    account: pwd.struct_passwd,
    path: str,
    key_type: KeyType,
    bits: Optional[int],
    comment: Optional[str],
    force: bool,
) -> Plan:
    folder = os.path.dirname(path)
    accounts.refuse_planted_links(folder, path, path + ".pub")
    if force or not (os.path.lexists(path) or os.path.lexists(path + ".pub")):
        yield from authorized_keys.private_folder(node, account, folder)
        change = key_pairs.generating(
            node,
            path,
            key_type=key_type,
            bits=bits,
            comment=comment or "{}@{}".format(account.pw_name, os.uname().nodename),
            owner=account.pw_name,
            group=str(account.pw_gid),
        )
        change.once = force
        yield change
    key = public_keys.parse(files.read(path + ".pub") or "")
    if key is None and os.path.exists(path):
        key = key_pairs.public_half(node, path)
    if key is None:
        return {"ssh_key_file": path}
    fingerprint = key_pairs.fingerprint(node, key).line
    return {"ssh_key_file": path, "ssh_public_key": str(key), "ssh_fingerprint": fingerprint}
