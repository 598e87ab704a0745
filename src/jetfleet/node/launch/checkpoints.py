"""Before a restart, gives a part's other nodes the files that its rank 0 has written.

So every rank can load a checkpoint that only rank 0 saves. A file that the receiving node has
written itself is kept. The copies are taken back when the job ends, because they would be stale.
"""

import contextlib
import hashlib
import os
import shutil
import socket
import socketserver
import threading
from typing import IO, Any, Dict, Iterator, Sequence, cast

from jetfleet.node.jobs.record import Job
from jetfleet.node.launch import folder as layout
from jetfleet.node.launch import written
from jetfleet.node.launch.heartbeat import signed, verified
from jetfleet.node.lib import atomic

# For each copy: the node that it came from, and its stamps there and here.
_COPIES = "copies.json"
# Holds the files that copies have taken the place of.
_REPLACED = "replaced"
_CHUNK = 1 << 20
_LONGEST_LINE = 64 << 20
_TIMEOUT_SECONDS = 60


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True


@contextlib.contextmanager
def offering(job: Job, cwd: str, port: int, key: str) -> Iterator[None]:
    """Serve what the job has written on this node, to those who have the job's key."""
    copies = _copies(job)
    files = written.since_start(job, cwd)
    files = {p: stamp for p, stamp in files.items() if stamp != copies.get(p, {}).get("here")}

    class Handler(socketserver.StreamRequestHandler):
        timeout = _TIMEOUT_SECONDS

        def handle(self) -> None:
            with contextlib.suppress(OSError, ValueError), self.request.makefile("rwb") as stream:
                verified(key, stream.readline(1000))
                _write_message(stream, key, files)
                for path in filter(files.__contains__, _read_message(stream, key)):
                    _send(stream, key, os.path.join(cwd, path))

    with _Server(("", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


def fetch(job: Job, cwd: str, source: int, endpoint: Sequence[Any], key: str) -> int:
    """Bring the copies from one node up to date. Return how many files it sent.

    Raises OSError or ValueError.
    """
    copies, found = _copies(job), written.at_start(job)

    def is_wanted(path: str, stamp: written.Stamp) -> bool:
        here, copy = written.stamp_of(os.path.join(cwd, path)), copies.get(path)
        if copy and here == copy["here"]:
            return bool(copy["source"] == source and copy["there"] != stamp)
        return here == found.get(path) or here is None

    connection = socket.create_connection((endpoint[0], endpoint[1]), _TIMEOUT_SECONDS)
    with connection, cast(IO[bytes], connection.makefile("rwb")) as stream:
        _write_message(stream, key, "list")
        offered = _read_message(stream, key)
        wanted = [path for path, stamp in offered.items() if is_wanted(path, stamp)]
        _write_message(stream, key, wanted)
        try:
            earlier = {path for path, copy in copies.items() if copy["source"] == source}
            for path in earlier - offered.keys():
                _take_back(job, cwd, path, copies.pop(path))
            for path in wanted:
                target = os.path.join(cwd, path)
                if os.path.lexists(target) and path not in copies:
                    kept = _replaced(job, path)
                    os.makedirs(os.path.dirname(kept), exist_ok=True)
                    shutil.copy2(target, kept, follow_symlinks=False)
                _receive(stream, key, target, offered[path][1])
                here = written.stamp_of(target)
                copies[path] = {"source": source, "there": offered[path], "here": here}
        finally:
            layout.FORMAT.write(os.path.join(layout.own_folder(job), _COPIES), {"files": copies})
    return len(wanted)


def take_back(job: Job, cwd: str) -> None:
    """Remove the copies that the job has left unchanged, and put back what they replaced."""
    for path, copy in _copies(job).items():
        _take_back(job, cwd, path, copy)
    # A file that is sent here later, such as by `push --from`, has the same size and date.
    with contextlib.suppress(FileNotFoundError):
        os.unlink(os.path.join(layout.own_folder(job), _COPIES))


def _take_back(job: Job, cwd: str, path: str, copy: Dict[str, Any]) -> None:
    target = os.path.join(cwd, path)
    if written.stamp_of(target) == copy["here"]:
        os.unlink(target)
        if os.path.lexists(_replaced(job, path)):
            shutil.move(_replaced(job, path), target)
        # An empty checkpoint-500/ would pass for the newest checkpoint.
        with contextlib.suppress(OSError):
            while os.path.dirname(path):
                path = os.path.dirname(path)
                os.rmdir(os.path.join(cwd, path))


def _copies(job: Job) -> Dict[str, Any]:
    return dict(layout.read(job, _COPIES).get("files", {}))


def _replaced(job: Job, path: str) -> str:
    return os.path.join(layout.own_folder(job), _REPLACED, path)


def _send(stream: IO[bytes], key: str, path: str) -> None:
    if os.path.islink(path):
        _write_message(stream, key, {"link": os.readlink(path)})
        return
    with open(path, "rb") as file:
        status = os.fstat(file.fileno())
        _write_message(stream, key, {"size": status.st_size, "mode": status.st_mode & 0o777})
        _write_message(stream, key, _copy(file, stream, status.st_size))


def _receive(stream: IO[bytes], key: str, path: str, mtime_ns: int) -> None:
    header = _read_message(stream, key)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    if "link" in header:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
        os.symlink(header["link"], path)
    else:
        with atomic.replacing(path, mode=header["mode"]) as file:
            if _copy(stream, file, header["size"]) != _read_message(stream, key):
                raise ValueError("{} was damaged on its way".format(path))
    # Scripts pick the newest checkpoint by its date.
    os.utime(path, ns=(mtime_ns, mtime_ns), follow_symlinks=False)


def _copy(source: IO[bytes], target: IO[bytes], size: int) -> str:
    """Copy exactly `size` bytes, and return their hash."""
    digest = hashlib.sha256()
    while size:
        data = source.read(min(size, _CHUNK))
        if not data:
            raise ValueError("a file ended early")
        digest.update(data)
        target.write(data)
        size -= len(data)
    return digest.hexdigest()


def _write_message(stream: IO[bytes], key: str, value: Any) -> None:
    stream.write(signed(key, value))
    stream.flush()


def _read_message(stream: IO[bytes], key: str) -> Any:
    line = stream.readline(_LONGEST_LINE)
    if not line:
        raise ValueError("the connection was closed")
    return verified(key, line)
