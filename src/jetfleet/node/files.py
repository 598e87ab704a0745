"""Building blocks for tasks: each yields the changes that bring one path to a wanted state.

Public: `read`, `content`, `block`, `directory`, `symlink` and `absent`.
"""

import contextlib
import os
import shlex
import stat
from typing import IO, Callable, ContextManager, Iterator, List, Optional, Tuple, Union

from jetfleet.node.lib import atomic, disk, protected, scratch
from jetfleet.node.lib.permissions import UMASK
from jetfleet.node.lib.permissions import Attributes as Attributes
from jetfleet.node.lib.permissions import ModeLike as ModeLike
from jetfleet.node.lib.permissions import attributes as attributes
from jetfleet.node.model import Change, Diff, TaskError
from jetfleet.node.runtime import Node, Word, shell_line
from jetfleet.node.values import Blob, format_size

_MAX_DIFF_SIZE = 100 << 10
_WRITE_AHEAD = 8 << 20


def read(path: Word) -> Optional[str]:
    """Return a file's text, or None if it is absent. Bytes that are not UTF-8 survive a rewrite."""
    try:
        with open(path, "rb") as file:
            return file.read().decode("utf-8", "surrogateescape")
    except (FileNotFoundError, NotADirectoryError):
        return None


def read_or_empty(path: Word) -> str:
    """Return a file's text, which is empty if it cannot be read for any reason."""
    try:
        return read(path) or ""
    except OSError:
        return ""


def content(
    node: Node,
    path: Word,
    text: Union[str, bytes, Blob],
    *,
    mode: ModeLike = None,
    owner: Optional[str] = None,
    group: Optional[str] = None,
    validate: Optional[str] = None,
    follow: bool = True,
) -> Iterator[Change]:
    """Yield the changes that make the file hold exactly `text`.

    A link stays a link, or without `follow` is replaced. `validate` is a command with `%s` for the
    new file, which must accept it first.
    """
    replaces_link = not follow and os.path.islink(path)
    target = os.fspath(path) if replaces_link else os.path.realpath(path)
    wanted = Attributes(mode, owner, group)
    data = text.encode("utf-8", "surrogateescape") if isinstance(text, str) else text
    current = None if replaces_link else _status(target)
    if current and not stat.S_ISREG(current.st_mode):
        raise TaskError("{} exists and is not a regular file".format(path))
    if current and _holds(target, current, data):
        yield from attributes(target, wanted)
        return

    def run_validator(candidate: str) -> None:
        node.run([word.replace("%s", candidate) for word in shlex.split(validate or "")])

    def write() -> None:
        with replacing(target, wanted, run_validator if validate else None) as file:
            if isinstance(data, Blob):
                receive_into(node, data, file)
            else:
                file.write(data)

    if validate and "%s" not in validate:
        raise TaskError("`validate` must hold %s, where the file's name goes")
    summary = "{} {}".format("update" if current else "create", path)
    yield Change(summary, write, diff=_diff(os.fspath(path), current, data))


def replacing(
    path: str, wanted: Attributes, validate: Optional[Callable[[str], object]]
) -> ContextManager[IO[bytes]]:
    """Like `atomic.replacing`, keeping the old owner, group and mode unless others are `wanted`."""
    current = None if os.path.islink(path) else _status(path)
    uid, gid = wanted.ids()
    if current and (os.geteuid() == 0 or current.st_gid in os.getgroups()):
        gid = current.st_gid if gid == -1 else gid
    if current and os.geteuid() == 0:
        uid = current.st_uid if uid == -1 else uid
    bits = wanted.mode_for(stat.S_IMODE(current.st_mode) if current else 0o666 & ~UMASK)
    return atomic.replacing(path, mode=bits, uid=uid, gid=gid, validate=validate)


def block(
    node: Node,
    path: Word,
    text: str,
    *,
    name: str = "jetfleet",
    at_top: bool = False,
    mode: ModeLike = None,
) -> Iterator[Change]:
    """Yield the changes that put `text` between `# BEGIN name` and `# END name` in a file.

    Other lines are kept. Empty text removes the block. `at_top` keeps it first in the file.
    """
    before = read(path)
    if before is not None or text:
        after = with_block(before or "", text, name=name, at_top=at_top, path=os.fspath(path))
        yield from content(node, path, after, mode=mode)


def with_block(
    document: str, text: str, *, path: str, name: str = "jetfleet", at_top: bool = False
) -> str:
    begin, end = "# BEGIN " + name, "# END " + name
    kept, position = without_block(document, begin, end, path)
    if not text:
        return "".join(kept)
    position = 0 if at_top else len(kept) if position is None else position
    head = "".join(kept[:position])
    head += "\n" if head and not head.endswith("\n") else ""
    return "{}{}\n{}\n{}\n{}".format(head, begin, text.rstrip("\n"), end, "".join(kept[position:]))


def without_block(
    document: str, begin: str, end: str, path: str
) -> Tuple[List[str], Optional[int]]:
    """Return the lines outside a block's markers, and the index at which the block was."""
    kept: List[str] = []
    position, inside = None, False
    for line in split_lines(document):
        if line.rstrip() == (end if inside else begin):
            inside = not inside
            position = len(kept) if position is None else position
        elif line.rstrip() in (begin, end):
            inside = True
            break
        elif not inside:
            kept.append(line)
    if inside:
        # Guessing where the block ends could delete the user's own lines.
        raise TaskError(
            "in {}, the lines '{}' and '{}' do not pair up".format(path, begin, end),
            hint="Put the missing line back, or delete what is left of the block.",
        )
    return kept, position


def split_lines(text: str) -> Iterator[str]:
    """Split text into lines with their ends. Unlike in `str.splitlines`, a form feed ends none."""
    *lines, last = text.split("\n")
    for line in lines:
        yield line + "\n"
    if last:
        yield last


def directory(
    node: Node,
    path: Word,
    *,
    mode: ModeLike = None,
    owner: Optional[str] = None,
    group: Optional[str] = None,
) -> Iterator[Change]:
    """Yield the changes that make a folder. New parents get the same mode and owner."""
    wanted = Attributes(mode, owner, group)
    if os.path.isdir(path):
        yield from attributes(os.path.realpath(path), wanted)
        return
    if os.path.lexists(path):
        raise TaskError("{} exists and is not a folder".format(path))
    wanted.ids()  # An unknown owner is refused before anything is made.

    def create(folder: str) -> None:
        if not os.path.isdir(os.path.dirname(folder)):
            create(os.path.dirname(folder))
        os.mkdir(folder)
        for change in attributes(folder, wanted):
            change.apply()

    yield Change(
        "create the folder {}".format(path),
        lambda: create(os.path.abspath(path)),
        by_hand=" && ".join([shell_line(["mkdir", "-p", "--", path]), *wanted.by_hand(path)]),
    )


def symlink(node: Node, path: Word, target: Word, *, force: bool = False) -> Iterator[Change]:
    """Yield the changes that make `path` a symbolic link to `target`.

    Only another link is replaced, or with `force` also a file or an empty folder.
    """
    if os.path.islink(path):
        if os.readlink(path) == os.fspath(target):
            return
    elif os.path.lexists(path) and not force:
        raise TaskError("{} exists and is not a link".format(path))
    elif os.path.isdir(path):
        if os.listdir(path):
            raise TaskError("{} is a folder that is not empty".format(path))
        yield Change("remove the empty folder {}".format(path), lambda: os.rmdir(path))

    def link() -> None:
        replace_with_link(os.symlink, os.fspath(target), os.fspath(path))
        disk.flush_folder_of(os.fspath(path))

    yield Change(
        "link {} to {}".format(path, target),
        link,
        by_hand=shell_line(["ln", "-sfT", "--", target, path]),
    )


def replace_with_link(make: Callable[[str, str], None], target: str, path: str) -> None:
    """Replace a path by a link in one step, using `os.symlink` or `os.link`."""
    temporary = scratch.unique_name_beside(path)
    try:
        make(target, temporary)
        os.replace(temporary, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        if os.path.lexists(temporary):
            os.unlink(temporary)


def absent(node: Node, path: Word) -> Iterator[Change]:
    """Yield the change that removes `path`: a folder with all it holds, a link without its target.

    A home folder, a system folder and those above them are refused.
    """
    if not os.path.lexists(path):
        return
    if os.path.isdir(path):
        protected.refuse_removal(path)
    if os.path.islink(path) or not os.path.isdir(path):
        by_hand = shell_line(["rm", "--", path])
        yield Change("remove {}".format(path), lambda: os.unlink(path), by_hand=by_hand)
        return
    import shutil

    by_hand = shell_line(["rm", "-r", "--", path])
    yield Change("remove the folder {}".format(path), lambda: shutil.rmtree(path), by_hand=by_hand)


def sha256_of(path: Word) -> str:
    return digest_of(path, "sha256")


def digest_of(path: Word, algorithm: str) -> str:
    import hashlib

    digest = hashlib.new(algorithm)
    with open(path, "rb") as file:
        for chunk in iter(lambda: file.read(1 << 20), b""):
            digest.update(chunk)
    return digest.hexdigest()


def receive_into(node: Node, blob: Blob, file: IO[bytes]) -> None:
    """Write a file from the controller, and fail unless it has the promised hash."""
    import hashlib

    digest = hashlib.sha256()
    written = 0
    for chunk in node.receive(blob):
        digest.update(chunk)
        file.write(chunk)
        written += len(chunk)
        if written % _WRITE_AHEAD < len(chunk):
            _start_writing_out(file)
    if digest.hexdigest() != blob.sha256:
        raise TaskError(
            "a file from the controller arrived with another checksum",
            hint="It changed while it was being sent. Run again.",
        )


def _start_writing_out(file: IO[bytes]) -> None:
    """Have the kernel start writing to disk, so that this overlaps with the transfer."""
    with contextlib.suppress(OSError, AttributeError):
        start = max(0, file.tell() - _WRITE_AHEAD)
        os.posix_fadvise(file.fileno(), start, _WRITE_AHEAD, os.POSIX_FADV_DONTNEED)


def _status(path: str) -> Optional[os.stat_result]:
    try:
        return os.stat(path)
    except FileNotFoundError:
        return None


def _holds(path: str, current: os.stat_result, data: Union[bytes, Blob]) -> bool:
    if isinstance(data, Blob):
        if data.inline is None:
            return current.st_size == data.size and sha256_of(path) == data.sha256
        data = data.inline
    with open(path, "rb") as file:
        return current.st_size == len(data) and file.read() == data


def _diff(path: str, current: Optional[os.stat_result], data: Union[bytes, Blob]) -> Diff:
    def shown(size: int, known: Optional[bytes]) -> str:
        if known is None or size > _MAX_DIFF_SIZE or b"\0" in known:
            return "({} of data)\n".format(format_size(size))
        return known.decode("utf-8", "replace")

    before = ""
    if current:
        with open(path, "rb") as file:
            before = shown(current.st_size, file.read(_MAX_DIFF_SIZE))
    after = shown(data.size, data.inline) if isinstance(data, Blob) else shown(len(data), data)
    return Diff(path, before, after)
