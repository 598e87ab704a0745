"""SSH key pairs, made on the node so that the private half never travels."""

import enum
import os
from pathlib import Path
from typing import NamedTuple, Optional

from jetfleet.node.lib import disk, scratch
from jetfleet.node.lib.permissions import Attributes
from jetfleet.node.model import Change
from jetfleet.node.runtime import Node, shell_line
from jetfleet.node.system import public_keys
from jetfleet.node.system.changes import checked, require_program
from jetfleet.node.system.public_keys import KeyLine


class KeyType(str, enum.Enum):
    RSA = "rsa"
    ECDSA = "ecdsa"
    ED25519 = "ed25519"


class Fingerprint(NamedTuple):
    bits: int
    digest: str
    type: str
    line: str


def generating(
    node: Node,
    path: str,
    *,
    key_type: KeyType,
    comment: str,
    bits: Optional[int] = None,
    owner: Optional[str] = None,
    group: Optional[str] = None,
) -> Change:
    """Return a change that makes `path` and `path.pub`, without a passphrase.

    An old pair stays if that fails.
    """
    summary = "{} the key {}".format("replace" if os.path.exists(path) else "make", path)
    size = ["-b", str(bits)] if bits and key_type is not KeyType.ED25519 else []
    options = ["-q", "-t", key_type.value, *size, "-N", "", "-C", comment]
    wanted = Attributes(owner=owner, group=group)

    def apply() -> None:
        uid, gid = wanted.ids()
        with scratch.folder_beside(path) as folder:
            made = os.path.join(folder, "key")
            _keygen(node, summary, *options, "-f", made)
            for ending in ("", ".pub"):
                with open(made + ending, "rb") as file:
                    os.fchown(file.fileno(), uid, gid)
                    os.fsync(file.fileno())
                os.replace(made + ending, path + ending)
        disk.flush_folder_of(path)

    by_hand = [shell_line(["ssh-keygen", *options, "-f", path])]
    by_hand += wanted.by_hand(path) + wanted.by_hand(path + ".pub")
    return Change(summary, apply, by_hand=" && ".join(by_hand))


def public_half(node: Node, path: str) -> Optional[KeyLine]:
    """Return the public key of a private key file; None if it is no key or has a passphrase."""
    require_program(node, "ssh-keygen", "openssh-client")
    # Through a pipe, since ssh-keygen refuses a file whose mode is too open.
    argv = ["ssh-keygen", "-y", "-P", "", "-f", "/dev/stdin"]
    return public_keys.parse(node.run(argv, check=False, stdin=Path(path).read_bytes()).stdout)


def fingerprint(node: Node, key: KeyLine) -> Fingerprint:
    data = str(key).encode("utf-8", "surrogateescape")
    words = _keygen(node, "read a public key", "-l", "-f", "-", stdin=data).split()
    return Fingerprint(int(words[0]), words[1], words[-1].strip("()").lower(), " ".join(words))


def _keygen(node: Node, summary: str, *words: str, stdin: Optional[bytes] = None) -> str:
    require_program(node, "ssh-keygen", "openssh-client")
    return checked(node, summary, ["ssh-keygen", *words], stdin=stdin).stdout
