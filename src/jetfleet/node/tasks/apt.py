"""The `apt` task."""

import enum
import os
import re
from typing import Any, Iterator, List, Optional

from jetfleet.node.apt import lists, packages
from jetfleet.node.apt.apt_get import KEEP_CONFIGURATION, LOCK_SECONDS, AptGet
from jetfleet.node.apt.dpkg import Requirement
from jetfleet.node.lib import scratch
from jetfleet.node.lib.arguments import to_bool
from jetfleet.node.model import Change, Plan, TaskError, task
from jetfleet.node.runtime import Node
from jetfleet.node.system.commands import streams_of
from jetfleet.node.values import TextValue


class State(str, enum.Enum):
    PRESENT = "present"
    LATEST = "latest"
    ABSENT = "absent"


class Upgrade(TextValue):
    """`safe` (or true) removes no package, `full` and `dist` may, and false upgrades nothing."""

    def __init__(self, value: Any) -> None:
        super().__init__(value)
        self.full = self.text in ("full", "dist")
        try:
            self.wanted = self.full or self.text == "safe" or to_bool(self.text)
        except ValueError:
            raise ValueError(
                "'{}' is not one of: safe, full, dist, yes, no".format(self.text)
            ) from None


@task(
    aliases={
        "pkg": "name",
        "package": "name",
        "update-cache": "update_cache",
        "install-recommends": "install_recommends",
        "allow_downgrades": "allow_downgrade",
        "allow-downgrade": "allow_downgrade",
    }
)
def apt(
    node: Node,
    *,
    name: Optional[List[Requirement]] = None,
    state: State = State.PRESENT,
    deb: Optional[str] = None,
    upgrade: Optional[Upgrade] = None,
    update_cache: Optional[bool] = None,
    cache_valid_time: int = 0,
    autoremove: bool = False,
    autoclean: bool = False,
    purge: bool = False,
    install_recommends: Optional[bool] = None,
    allow_downgrade: bool = False,
    allow_change_held_packages: bool = False,
    force: bool = False,
    force_apt_get: bool = True,
    dpkg_options: Optional[List[str]] = None,
    lock_timeout: int = LOCK_SECONDS,
) -> Plan:
    """Install, upgrade or remove Debian packages; `nvidia-l4t-*` ones change only when named.

    Lists that are missing or over a day old are refreshed before anything is downloaded.
    It always runs apt-get, and never aptitude, whatever `force_apt_get` says.
    """
    names = name or []
    everything = [str(each) for each in names] == ["*"] and state is State.LATEST
    upgrading = upgrade is not None and upgrade.wanted
    if sum(map(bool, (names, deb, upgrading))) > 1:
        raise TaskError("only one of `name`, `deb` and `upgrade` can be used in a task")
    if not everything and any(each.name == "*" for each in names):
        raise TaskError("the name '*' must stand alone, with `state: latest`")
    if deb and state is not State.PRESENT:
        raise TaskError("`deb` needs `state: present`")
    flags = {
        "--allow-downgrades": allow_downgrade or force,
        "--allow-change-held-packages": allow_change_held_packages or force,
        "--allow-unauthenticated": force,
        "--install-recommends": install_recommends is True,
        "--no-install-recommends": install_recommends is False,
    }
    apt_get = AptGet(
        node,
        flags=[flag for flag, wanted in flags.items() if wanted],
        dpkg_options=KEEP_CONFIGURATION if dpkg_options is None else dpkg_options,
        lock_seconds=lock_timeout,
    )

    refreshed_before = lists.refreshed_at()
    refreshing = cache_valid_time > 0 if update_cache is None else update_cache
    if refreshing and lists.older_than(cache_valid_time):
        yield _refresh(apt_get, alone=not (names or deb or upgrading or autoremove or autoclean))
    if upgrading or everything:
        yield from packages.upgrade(apt_get, full=bool(upgrade and upgrade.full))
    elif deb:
        yield from _install_file(apt_get, deb)
    elif state is State.ABSENT:
        yield from packages.remove(apt_get, names, purge=purge)
    else:
        yield from packages.install(apt_get, names)
        if state is State.LATEST:
            yield from packages.update(apt_get, names)
    if autoremove:
        keep = [] if everything or state is State.ABSENT else names
        yield from packages.remove_unused(apt_get, purge=purge, keep=keep)
    if autoclean and re.search(r"^Del ", apt_get.ask("apt-get", "-s", "autoclean"), re.MULTILINE):
        yield Change(
            "delete downloaded packages that are obsolete",
            lambda: apt_get.run(["autoclean"]),
            by_hand="apt-get autoclean",
        )
    return {
        "cache_updated": lists.refreshed_at() != refreshed_before,
        "cache_update_time": int(lists.refreshed_at()),
        **streams_of(apt_get.stdout, apt_get.stderr),
    }


def _refresh(apt_get: AptGet, *, alone: bool) -> Change:
    """Refresh the lists. That is a change only if it is the whole task and brings news."""

    def apply() -> None:
        before = lists.fingerprint()
        apt_get.refresh()
        change.quiet = not alone or lists.fingerprint() == before

    change = Change(
        "refresh the package lists",
        apply,
        once=True,
        unpredictable=True,
        quiet=not alone,
        by_hand="apt-get update",
    )
    return change


def _install_file(apt_get: AptGet, deb: str) -> Iterator[Change]:
    if "://" not in deb:
        yield from packages.install_file(apt_get, os.path.expanduser(deb))
        return
    with scratch.folder("download") as folder:
        os.chmod(folder, 0o755)
        path = os.path.join(folder, "download.deb")
        apt_get.download(deb, path)
        for change in packages.install_file(apt_get, path):
            # Planning again would download it again, and apt-get has said that it succeeded.
            change.once, change.by_hand = True, ""
            yield change
