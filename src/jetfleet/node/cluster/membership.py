"""The login user's files that say who is in the cluster."""

import os
import re
from pathlib import Path
from typing import Callable, Dict, Iterator

from jetfleet.node import files
from jetfleet.node.cluster import identity
from jetfleet.node.cluster.key import KEY_COMMENT, read_key
from jetfleet.node.cluster.survey import survey_network
from jetfleet.node.lib import environment, network
from jetfleet.node.lib.stored import Document, NewerFormatError, StoredFormat
from jetfleet.node.model import Change, Result, task
from jetfleet.node.runtime import Node

RECORD_FILE = "~/{}/cluster.json".format(environment.CONFIG_DIR)
KNOWN_HOSTS_FILE = "~/.ssh/known_hosts"

_OUR_LINE = re.compile(
    r"(\S+ )?ssh-ed25519 \S+ {}\S+|# the key of \S+ is not known yet|".format(KEY_COMMENT)
)


def record_format(newer_error: Callable[..., Exception] = NewerFormatError) -> StoredFormat:
    return StoredFormat(RECORD_FILE, 2, {1: _add_boards}, newer_error)


def _add_boards(document: Document) -> Document:
    """Format 1 had no board ids. A node fills in its own when it next takes part."""
    unknown: Document = {"board": None, "other_addresses": []}
    return {**document, "members": [{**each, **unknown} for each in document["members"]]}


@task
def read_record(node: Node) -> Result:
    return {"text": files.read(os.path.expanduser(RECORD_FILE))}


@task
def read_membership(node: Node, *, name: str) -> Result:
    """Return what shows which board this is, and which cluster it belongs to."""
    key = read_key()
    return {
        "record": read_record(node)["text"],
        "public_key": key.public_key if key else None,
        "key_is_named": bool(key and key.was_made_for(name)),
        "hostname": os.uname().nodename,
        "serial_number": identity.serial_number(),
        "macs": {interface.name: interface.mac for interface in network.interfaces()},
        "network": survey_network(node),
    }


@task
def write_membership(
    node: Node,
    *,
    hostfile_path: Path,
    hostfile: str,
    authorized_keys: str,
    known_hosts: str,
    ssh_config: str,
    variables: Dict[str, str],
    record: str,
) -> Iterator[Change]:
    yield from _whole_file(node, os.path.join("~", hostfile_path), hostfile)
    yield from _authorize(node, authorized_keys)
    yield from _ssh_block(node, KNOWN_HOSTS_FILE, known_hosts)
    # ssh takes the first value of an option, so a `Host *` of the user's must come after ours.
    yield from _ssh_block(node, "~/.ssh/config", ssh_config, at_top=True)
    yield from environment.section(node, "hostfile", variables=variables)
    for change in _whole_file(node, RECORD_FILE, record):
        change.diff = None  # It would repeat the files above.
        yield change


def _whole_file(node: Node, path: str, text: str) -> Iterator[Change]:
    path = os.path.expanduser(path)
    yield from files.directory(node, os.path.dirname(path))
    yield from files.content(node, path, text)


def _authorize(node: Node, keys: str) -> Iterator[Change]:
    path = os.path.expanduser("~/.ssh/authorized_keys")
    text = with_cluster_keys(files.read(path) or "", keys, path)
    return files.content(node, path, text, mode=_ssh_mode(path))


def with_cluster_keys(document: str, keys: str, path: str) -> str:
    """Put `keys` in the block. Lines there that jetfleet did not write move to just after it."""
    begin, end = "# BEGIN jetfleet", "# END jetfleet"
    is_inside, own_lines = False, []
    for line in map(str.strip, files.split_lines(document)):
        if line in (begin, end):
            is_inside = line == begin
        elif is_inside and not _OUR_LINE.fullmatch(line):
            own_lines.append(line + "\n")
    updated = files.with_block(document, keys, name="jetfleet", at_top=False, path=path)
    return updated.replace("\n" + end + "\n", "\n" + end + "\n" + "".join(own_lines), 1)


def _ssh_block(node: Node, path: str, text: str, at_top: bool = False) -> Iterator[Change]:
    path = os.path.expanduser(path)
    return files.block(node, path, text, at_top=at_top, mode=_ssh_mode(path))


def _ssh_mode(path: str) -> str:
    # OpenSSH refuses these files if others may write to them.
    return "go-w" if os.path.exists(path) else "0600"
