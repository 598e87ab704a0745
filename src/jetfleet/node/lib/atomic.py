"""Replaces a file in one step, so that a crash or a power cut leaves the old one or the new one."""

import contextlib
import errno
import os
import resource
import threading
from typing import IO, Callable, Iterator, List, Optional, Tuple

from jetfleet.node.lib import disk, scratch

_GROUP_BYTES = 64 << 20
# Each waiting file holds a descriptor, and a controller receives from many nodes at once.
_DESCRIPTORS = threading.Semaphore(min(1024, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 3))


@contextlib.contextmanager
def replacing(
    path: str,
    *,
    mode: int,
    uid: int = -1,
    gid: int = -1,
    validate: Optional[Callable[[str], object]] = None,
    durable: bool = True,
) -> Iterator[IO[bytes]]:
    """Yield a private file that takes the place of `path` if the block and `validate` succeed.

    Unless it is `durable`, a power cut may leave it empty.
    """
    with _draft(path) as file:
        with file:
            yield file
            finish(file, path, mode=mode, uid=uid, gid=gid)
            if durable:
                os.fsync(file.fileno())
        if validate:
            validate(file.name)
        os.replace(file.name, path)
        if durable:
            disk.flush_folder_of(path)


def create_new(path: str, data: bytes, mode: int = 0o666) -> None:
    """Create a file, or raise FileExistsError, even for a dangling link.

    A failed write leaves no part of the file.
    """
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        disk.flush_folder_of(path)
    except BaseException:
        os.unlink(path)
        raise


class Group:
    """Replaces many files. A flush for each would be too slow for thousands on an SD card.

    The new files wait under temporary names, are flushed together, and are then renamed. The caller
    ends with `commit`, and flushes the folders.
    """

    def __init__(self) -> None:
        self._waiting: List[Tuple[str, Callable[[str], None]]] = []
        self._size = 0
        self._cleanup = contextlib.ExitStack()

    @contextlib.contextmanager
    def draft(self, path: str) -> Iterator[IO[bytes]]:
        """Yield a private file for `path`, which is discarded unless the block calls `keep`."""
        if self._waiting and os.path.lexists(scratch.name_beside(path)):
            # Long names can share a temporary one, and another would not be found after a crash.
            self.commit()
        count = len(self._waiting)
        with contextlib.ExitStack() as cleanup:
            with cleanup.enter_context(_draft(path)) as file:
                yield file
            if len(self._waiting) == count:
                return
            self._cleanup.push(cleanup.pop_all())
        if self._size < _GROUP_BYTES and _DESCRIPTORS.acquire(blocking=False):
            self._cleanup.callback(_DESCRIPTORS.release)
        else:
            self.commit()

    def keep(self, file: IO[bytes], rename: Callable[[str], None]) -> None:
        """Have `rename` called with the draft's name once its content is on the disk."""
        file.flush()
        self._size += file.tell()
        self._waiting.append((file.name, rename))

    def commit(self) -> None:
        waiting, self._waiting, self._size = self._waiting, [], 0
        with self._cleanup:
            disk.flush(*(name for name, _ in waiting))
            for name, rename in waiting:
                rename(name)


@contextlib.contextmanager
def _draft(path: str) -> Iterator[IO[bytes]]:
    """Yield a private file beside `path`, which is removed unless the block renames it."""
    with contextlib.ExitStack() as cleanup:
        try:
            file = cleanup.enter_context(scratch.file_beside(path))
        except OSError as error:
            subject = (os.path.dirname(path) or ".") if error.errno == errno.ENOENT else path
            raise OSError(error.errno, error.strerror, subject) from None
        try:
            yield file
        except OSError as error:
            error.filename = error.filename or path
            raise


def finish(file: IO[bytes], path: str, *, mode: int, uid: int, gid: int) -> None:
    """Give a fully written draft the permissions that it will have at `path`."""
    file.flush()
    _copy_extended_attributes(path, file.fileno())
    # In this order, because a change of owner clears the setuid bit.
    os.fchown(file.fileno(), uid, gid)
    os.fchmod(file.fileno(), mode)


def _copy_extended_attributes(path: str, descriptor: int) -> None:
    """Keep access control lists. macOS, where the controller may run this, lacks the calls."""
    with contextlib.suppress(OSError, AttributeError):
        for name in os.listxattr(path):
            if name != "security.capability":
                os.setxattr(descriptor, name, os.getxattr(path, name))
