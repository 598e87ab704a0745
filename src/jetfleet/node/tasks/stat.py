"""The `stat` task."""

import enum
import os
import re
import stat as bits
from pathlib import Path
from typing import List

from jetfleet.node import files
from jetfleet.node.lib import permissions
from jetfleet.node.model import Result, task
from jetfleet.node.runtime import Node

_KINDS = ("dir", "chr", "blk", "reg", "fifo", "lnk", "sock")
_MODE_BITS = ("rusr", "wusr", "xusr", "rgrp", "wgrp", "xgrp", "roth", "woth", "xoth")
_FIELDS = ("uid", "gid", "size", "dev", "nlink", "atime", "mtime", "ctime", "blocks")
# By lsattr's letters.
_ATTRIBUTES = {
    "a": "append",
    "A": "noatime",
    "c": "compressed",
    "C": "nocow",
    "d": "nodump",
    "D": "dirsync",
    "e": "extents",
    "i": "immutable",
    "I": "indexed",
    "S": "synchronous",
}


class Algorithm(str, enum.Enum):
    MD5 = "md5"
    SHA1 = "sha1"
    SHA224 = "sha224"
    SHA256 = "sha256"
    SHA384 = "sha384"
    SHA512 = "sha512"


@task(aliases={"dest": "path", "name": "path", "checksum": "checksum_algorithm"})
def stat(
    node: Node,
    *,
    path: Path,
    follow: bool = False,
    get_checksum: bool = True,
    checksum_algorithm: Algorithm = Algorithm.SHA1,
    get_md5: bool = False,
    get_mime: bool = True,
    get_attributes: bool = True,
) -> Result:
    """Describe what is at a path, as `stat.exists`, `stat.isdir`, `stat.mode` and so on."""
    try:
        status = os.stat(path, follow_symlinks=follow)
    except (FileNotFoundError, NotADirectoryError):
        return {"stat": {"exists": False}}
    found = {"exists": True, "path": str(path), **_describe(status)}
    for key, access in (("readable", os.R_OK), ("writeable", os.W_OK), ("executable", os.X_OK)):
        found[key] = os.access(path, access)
    if found["islnk"]:
        found.update(lnk_source=os.path.realpath(path), lnk_target=os.readlink(path))
    if found["isreg"] and found["readable"]:
        if get_checksum:
            found["checksum"] = files.digest_of(path, checksum_algorithm.value)
        if get_md5:
            found["md5"] = files.digest_of(path, "md5")
    if get_mime:
        found.update(_mime(node, path))
    if get_attributes:
        found.update(_attributes(node, path))
    return {"stat": found}


def _mime(node: Node, path: Path) -> Result:
    output = _ask(node, ["file", "--brief", "--mime-type", "--mime-encoding"], path)
    match = re.fullmatch(r"(\S+); charset=(\S+)", output)
    return dict(zip(("mimetype", "charset"), match.groups() if match else ("unknown", "unknown")))


def _attributes(node: Node, path: Path) -> Result:
    flags = _ask(node, ["lsattr", "-d"], path).partition(" ")[0].replace("-", "")
    names = [_ATTRIBUTES[flag] for flag in flags if flag in _ATTRIBUTES]
    return {"attr_flags": flags, "attributes": names}


def _ask(node: Node, command: List[str], path: Path) -> str:
    """Return what a program says of the path. As in Ansible, the node need not have it."""
    if not node.which(command[0]):
        return ""
    completed = node.run([*command, "--", path], check=False)
    return completed.stdout.strip() if completed.rc == 0 else ""


def _describe(status: os.stat_result) -> Result:
    mode = status.st_mode
    names = zip(("pw_name", "gr_name"), permissions.names_of(status))
    return {
        **{field: getattr(status, "st_" + field) for field in _FIELDS},
        **{"is" + kind: getattr(bits, "S_IS" + kind.upper())(mode) for kind in _KINDS},
        **{bit: bool(mode & getattr(bits, "S_I" + bit.upper())) for bit in _MODE_BITS},
        **{key: name for key, name in names if name},
        "mode": "{:04o}".format(bits.S_IMODE(mode)),
        "isuid": bool(mode & bits.S_ISUID),
        "isgid": bool(mode & bits.S_ISGID),
        "inode": status.st_ino,
        "block_size": status.st_blksize,
        "device_type": status.st_rdev,
    }
