"""What is mounted now, and the entries of fstab that say what will be after a boot."""

import os
import stat
from typing import Iterator, List, NamedTuple, Optional

from jetfleet.node import files
from jetfleet.node.model import Change, TaskError
from jetfleet.node.runtime import Node
from jetfleet.node.swap import fstab
from jetfleet.node.system.changes import appended, apply_all, running, system_file

_TAGS = ("UUID", "LABEL", "PARTUUID", "PARTLABEL")
_RESTRICTIONS = (("ro", "rw"), ("nosuid", "suid"), ("nodev", "dev"), ("noexec", "exec"))
# With these, mount reports success for a disk that is not there, or leaves the work for later.
_ONLY_FOR_BOOT = ("nofail", "bg")


class Entry(NamedTuple):
    source: str
    path: str
    fstype: str
    options: str = "defaults"
    dump: str = "0"
    passno: str = "0"

    @property
    def is_bind(self) -> bool:
        return bool({"bind", "rbind"} & set(self.options.split(",")))

    @property
    def is_share(self) -> bool:
        return self.fstype.startswith(("nfs", "cifs"))

    def is_for(self, path: str, source: Optional[str]) -> bool:
        """Return whether the entry is for the same mount point, or for swap the same source."""
        if os.path.normpath(self.path) != path:
            return False
        return path.startswith("/") or source in (None, self.source)


def entries(text: str) -> List[Entry]:
    return [_normal(Entry(*row[:6])) for row in fstab.rows(text) if len(row) >= 3]


def live_entries() -> List[Entry]:
    return entries(files.read("/proc/self/mounts") or "")


def fstab_entry(path: str) -> Optional[Entry]:
    return next((each for each in entries(fstab.read()) if each.is_for(path, None)), None)


def in_fstab(node: Node, entry: Entry) -> Iterator[Change]:
    for change in system_file(node, fstab.PATH, with_entry(fstab.read(), entry)):
        change.summary = "add {} to {}".format(entry.path, fstab.PATH)
        yield change


def with_entry(document: str, wanted: Entry) -> str:
    """Return fstab with `wanted` as the first line for its mount point."""
    line = " ".join(map(fstab.escaped, wanted))
    kept, placed = [], False
    for old in files.split_lines(document):
        found = entries(old)
        if not found or not found[0].is_for(wanted.path, wanted.source):
            kept.append(old)
        elif not placed:
            kept.append(old if found[0] == _normal(wanted) else line + "\n")
            placed = True
    return "".join(kept) if placed else appended(document, line)


def without_entry(document: str, path: str, source: Optional[str]) -> str:
    lines = files.split_lines(document)
    return "".join(old for old in lines if not any(e.is_for(path, source) for e in entries(old)))


def mounted_at(path: str) -> Optional[Entry]:
    """Return the topmost mount, if the path is a mount point."""
    if not path.startswith("/"):
        return None
    table = live_entries()
    # Resolving the path would hang on a share whose server is gone.
    found = [entry for entry in table if entry.path == path]
    if not found:
        real = os.path.realpath(path)
        found = [entry for entry in table if entry.path == real]
    return found[-1] if found else None


def mounted(node: Node, wanted: Entry, recorded: Optional[Entry]) -> Iterator[Change]:
    """Yield the changes that mount `wanted`.

    Options are compared with `recorded`, fstab's old entry, because the kernel rewrites many of
    them.
    """
    live = mounted_at(wanted.path)
    if live and not _has_source(live, wanted, recorded):
        yield from unmounted(node, wanted.path)
        live = None
    if live is None:
        yield from _mount(node, wanted)
    elif (recorded and recorded.options != wanted.options) or _lacks_options(live, wanted):
        yield remounting(node, wanted.path, wanted)


def unmounted(node: Node, path: str) -> Iterator[Change]:
    if os.path.normpath(path) == "/":
        # umount would make it read-only instead.
        raise TaskError("refusing to unmount /", hint="Is a variable in the path empty?")
    if mounted_at(path):
        hint = "`fuser -vm {}` shows what is using it.".format(path)
        yield running(node, "unmount " + path, ["umount", path], hint=hint, interruptible=True)


def remounting(node: Node, path: str, entry: Optional[Entry]) -> Change:
    """Return a change that remounts with the entry's options, or else with the present ones."""
    options = "remount," + entry.options if entry else "remount"
    # Given a source too, mount does not add the options of fstab's old line.
    argv = ["mount", "-o", options, "--", *([entry.source] if entry and entry.source else []), path]
    change = running(node, "remount " + path, argv, interruptible=True)
    in_place = change.apply

    def apply() -> None:
        try:
            in_place()
        except TaskError:
            # NFS takes hardly any new option in place.
            if not (entry and entry.is_share) or path == "/":
                raise
            apply_all(unmounted(node, path))
            apply_all(_mount(node, entry))

    change.apply = apply
    return change


def _mount(node: Node, wanted: Entry) -> Iterator[Change]:
    options = [each for each in wanted.options.split(",") if each not in _ONLY_FOR_BOOT]
    argv = ["mount", "-t", wanted.fstype, "-o", ",".join(options) or "defaults"]
    change = running(
        node,
        "mount {} on {}".format(wanted.source, wanted.path),
        [*argv, "--", wanted.source, wanted.path],
        hint="The node needs the package nfs-common, or cifs-utils." if wanted.is_share else "",
        interruptible=True,
    )
    if not os.path.lexists(wanted.path):
        yield from files.directory(node, wanted.path)
    yield change


def _has_source(live: Entry, wanted: Entry, recorded: Optional[Entry]) -> bool:
    """Return False only if the source certainly differs, since the cure is to unmount."""
    if live.fstype == "autofs":
        return True
    if wanted.is_bind:
        return os.path.samefile(wanted.source, wanted.path)
    devices = (device_number(live.source), device_number(wanted.source))
    if all(devices):
        return devices[0] == devices[1]
    if "tmpfs" in (live.fstype, wanted.fstype) and live.fstype != wanted.fstype:
        return False
    if recorded is None or (live.source, live.fstype) == (wanted.source, wanted.fstype):
        return True
    return (recorded.source, recorded.fstype) == (wanted.source, wanted.fstype)


def device_number(source: str) -> int:
    """Return the path's device number, or 0 if it is not a block device."""
    tag, _, value = source.partition("=")
    if tag in _TAGS:
        source = "/dev/disk/by-{}/{}".format(tag.lower(), value.strip('"'))
    try:
        status = os.stat(source)
    except OSError:
        return 0
    return status.st_rdev if stat.S_ISBLK(status.st_mode) else 0


def _lacks_options(live: Entry, wanted: Entry) -> bool:
    """Return whether a named flag is missing, among those that all file systems report alike."""
    for on, off in () if live.fstype == "autofs" else _RESTRICTIONS:
        named = [each for each in wanted.options.split(",") if each in (on, off)]
        if named and (named[-1] == on) != (on in live.options.split(",")):
            return True
    return False


def _normal(entry: Entry) -> Entry:
    return entry._replace(path=os.path.normpath(entry.path))
