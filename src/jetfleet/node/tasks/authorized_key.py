"""The `authorized_key` task."""

from pathlib import Path
from typing import Any, List, Optional

from jetfleet.node.lib.editing import Presence
from jetfleet.node.lib.text import decode
from jetfleet.node.model import Plan, TaskError, task
from jetfleet.node.runtime import Node
from jetfleet.node.system import accounts, authorized_keys, public_keys
from jetfleet.node.system.accounts import AccountName
from jetfleet.node.system.changes import without_credentials
from jetfleet.node.system.public_keys import KeyLine
from jetfleet.node.values import TextValue


class Keys(TextValue):
    """Public keys, one on each line, or a URL that serves them."""

    def __init__(self, value: Any) -> None:
        super().__init__(value)
        self.is_url = self.text.startswith(("http://", "https://", "file://"))
        self.keys = [] if self.is_url else authorized_keys.parse_keys(self.text)


@task
def authorized_key(
    node: Node,
    *,
    user: AccountName,
    key: Keys,
    state: Presence = Presence.PRESENT,
    path: Optional[Path] = None,
    comment: Optional[str] = None,
    key_options: Optional[str] = None,
    exclusive: bool = False,
    manage_dir: bool = True,
) -> Plan:
    """Add or remove keys in a user's authorized_keys. `exclusive` removes every other key."""
    account = accounts.require_user(str(user))
    file = str(path or authorized_keys.default_path(account))
    keys = _download(node, str(key)) if key.is_url else key.keys
    keys = [_amended(each, key_options, comment) for each in keys]
    if state is Presence.PRESENT:
        yield from authorized_keys.authorize(
            node, account, keys, path=file, exclusive=exclusive, manage_folder=manage_dir
        )
    elif exclusive:
        raise TaskError("`exclusive` needs `state: present`")
    else:
        yield from authorized_keys.revoke(node, account, keys, path=file)
    return {"user": user, "key": without_credentials(str(key)), "keyfile": file, "state": state}


def _download(node: Node, url: str) -> List[KeyLine]:
    # Late, because urllib and ssl are slow to import.
    from jetfleet.node.system.download import fetch_keys

    try:
        return authorized_keys.parse_keys(decode(fetch_keys(node, url), "replace"))
    except ValueError as error:
        raise TaskError("{}: {}".format(without_credentials(url), error)) from None


def _amended(key: KeyLine, options: Optional[str], comment: Optional[str]) -> KeyLine:
    amended = key._replace(
        prefix=key.prefix if options is None else options.strip(),
        comment=key.comment if comment is None else comment.strip(),
    )
    if "\n" in str(amended) or public_keys.parse(str(amended)) != amended:
        raise TaskError(
            "`key_options` and `comment` do not make a valid line of authorized_keys",
            hint='Each is one line. Options are joined by commas, as in no-pty,from="10.0.0.*".',
        )
    return amended
