"""A user's authorized_keys. Lines that are not about the given keys are kept byte for byte."""

import os
import pwd
from typing import Iterator, List, Optional, Sequence

from jetfleet.node import files
from jetfleet.node.model import Change, MissingError
from jetfleet.node.runtime import Node
from jetfleet.node.system import accounts, public_keys
from jetfleet.node.system.changes import appended, system_file
from jetfleet.node.system.public_keys import KeyLine


def parse_keys(text: str) -> List[KeyLine]:
    """Parse public keys. The ValueError never quotes the text, which may be a private key."""
    if "PRIVATE KEY-----" in text:
        raise ValueError("this is a private key; give the public one, from the .pub file")
    keys = []
    for number, line in enumerate(text.splitlines(), 1):
        key = public_keys.parse(line)
        if key and public_keys.is_whole(key):
            keys.append(key)
        elif public_keys.has_content(line):
            raise ValueError(
                "line {} is not a whole public key, such as `ssh-ed25519 AAAA...`".format(number)
            )
    if not keys:
        raise ValueError("it holds no public key")
    return keys


def default_path(account: pwd.struct_passwd) -> str:
    return os.path.join(account.pw_dir, ".ssh", "authorized_keys")


def with_keys(document: str, keys: Sequence[KeyLine], *, exclusive: bool = False) -> str:
    """Return the file with the keys added. One that is there gets its new options in place."""
    wanted = {key.data: key for key in keys}
    missing = dict(wanted)
    lines = list(files.split_lines(document))
    held = [public_keys.parse(line) for line in lines]
    kept = []
    for line, old in zip(lines, held):
        if old is None or old.data not in wanted:
            # What cannot be read may be a newer kind of key, and so is not exempt.
            if not (exclusive and public_keys.has_content(line)):
                kept.append(line)
            continue
        new = wanted[old.data]
        if old == new or (new in held and not exclusive):
            kept.append(line)
        elif new not in held and old.data in missing:
            kept.append("{}\n".format(new))
        missing.pop(old.data, None)
    document = "".join(kept)
    for key in missing.values():
        document = appended(document, str(key))
    return document


def without_keys(document: str, keys: Sequence[KeyLine]) -> str:
    unwanted = {key.data for key in keys}
    lines = ((line, public_keys.parse(line)) for line in files.split_lines(document))
    return "".join(line for line, key in lines if key is None or key.data not in unwanted)


def authorize(
    node: Node,
    account: pwd.struct_passwd,
    keys: Sequence[KeyLine],
    *,
    path: Optional[str] = None,
    exclusive: bool = False,
    manage_folder: bool = True,
) -> Iterator[Change]:
    """Yield the changes that let the keys log in, with the permissions that sshd demands."""
    path = path or default_path(account)
    folder = os.path.dirname(path)
    accounts.refuse_planted_links(folder, path)
    before = files.read(path)
    after = with_keys(before or "", keys, exclusive=exclusive)
    if manage_folder:
        yield from private_folder(node, account, folder, tighten=after != before)
    if after == before:
        yield from files.attributes(os.path.realpath(path), files.Attributes("go-w"))
    else:
        owner, group = account.pw_name, str(account.pw_gid)
        yield from system_file(node, path, after, mode=0o600, owner=owner, group=group)


def revoke(
    node: Node, account: pwd.struct_passwd, keys: Sequence[KeyLine], *, path: Optional[str] = None
) -> Iterator[Change]:
    path = path or default_path(account)
    accounts.refuse_planted_links(os.path.dirname(path), path)
    before = files.read(path)
    if before is not None:
        yield from system_file(node, path, without_keys(before, keys))


def private_folder(
    node: Node, account: pwd.struct_passwd, folder: str, *, tighten: bool = False
) -> Iterator[Change]:
    """Yield the changes that make a private folder such as ~/.ssh.

    One that exists gets a new owner only if it is in the user's home.
    """
    in_home = os.path.abspath(folder).startswith(account.pw_dir.rstrip("/") + "/")
    if in_home and not os.path.isdir(account.pw_dir):
        raise MissingError(
            "{}, the home folder of {}, does not exist".format(account.pw_dir, account.pw_name)
        )
    exists = os.path.isdir(folder)
    if not exists or (in_home and tighten):
        owner, group = account.pw_name, str(account.pw_gid)
        yield from files.directory(node, folder, mode=0o700, owner=owner, group=group)
    elif in_home:
        yield from files.directory(node, folder, mode="go-w")
