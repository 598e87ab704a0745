"""Waits until what was written is on the disk, since boards are switched off at the wall.

A power cut can keep a new file's name and lose its content. So flush the content before the rename
or the record that says it is complete, and flush the folder after the rename.
"""

import errno
import os
from typing import Union

# Each fsync waits for the card, so for more paths one flush of the file system is faster.
_FEW = 8


def flush(*paths: str) -> None:
    """Flush files, or the names in folders."""
    if len(paths) > _FEW:
        for path in {os.stat(path).st_dev: path for path in paths}.values():
            flush_tree(os.path.dirname(path) if os.path.isfile(path) else path)
        return
    for path in paths:
        try:
            descriptor = os.open(path, os.O_RDONLY)
        except PermissionError:
            os.sync()
            return
        try:
            os.fsync(descriptor)
        except OSError as error:
            # Some network file systems cannot flush a folder.
            if error.errno != errno.EINVAL:
                raise OSError(error.errno, error.strerror, path) from None
        finally:
            os.close(descriptor)


def flush_folder_of(path: str) -> None:
    flush(os.path.dirname(path) or ".")


def flush_tree(folder: Union[str, "os.PathLike[str]"]) -> None:
    """Flush all that is in a folder, with the rest of its file system."""
    try:
        import ctypes

        syncfs = ctypes.CDLL(None, use_errno=True).syncfs
        descriptor = os.open(folder, os.O_RDONLY)
    except (ImportError, AttributeError, PermissionError):  # macOS has no syncfs.
        os.sync()
        return
    try:
        if syncfs(descriptor) != 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), os.fspath(folder))
    finally:
        os.close(descriptor)
