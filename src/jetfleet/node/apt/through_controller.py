"""Has apt get its files from the controller, by taking the place of its http and https methods.

A method is the program that apt starts for a URL's scheme, and talks to over pipes. apt still
checks the signatures of the lists and the hashes of the files, and no network port is opened.
"""

import contextlib
import os
import re
import socket
import sys
import threading
from typing import Dict, Iterator, List, Optional, Tuple

from jetfleet.node import files
from jetfleet.node.apt import lists
from jetfleet.node.lib import scratch
from jetfleet.node.model import CancelledError, TaskError
from jetfleet.node.runtime import Node

# The program only passes bytes between apt and the agent.
_PROGRAM = """#!{python} -IS
import os, select, signal, socket
signal.signal(signal.SIGINT, signal.SIG_DFL)
agent = socket.socket(socket.AF_UNIX)
agent.connect({socket!r})
while True:
    source = select.select([0, agent.fileno()], [], [])[0][0]
    data = os.read(source, 4096)
    if not data:
        break
    os.write(1 if source else agent.fileno(), data)
"""
_HASHES = (("MD5Sum", "md5"), ("SHA1", "sha1"), ("SHA256", "sha256"), ("SHA512", "sha512"))
# The order in which apt tries the forms of a list.
_ENDINGS = (".xz", ".bz2", ".lzma", ".gz", ".lz4", ".zst", "")

LIST_FORMAT = "$(FILENAME) $(BASE_URI) $(METAKEY)"


class Method:
    """Answers apt's requests. `failures` holds the reason for each file that it could not get."""

    def __init__(self, node: Node) -> None:
        self.failures: List[TaskError] = []
        self._node = node
        self._one_file = threading.Lock()

    @contextlib.contextmanager
    def serving(self) -> Iterator[List[str]]:
        """Yield the options that make apt-get use this method."""
        # Not in /tmp, which may forbid programs.
        folder_name = scratch.folder_beside("/var/lib/apt/method")
        with folder_name as folder, socket.socket(socket.AF_UNIX) as listener:
            program, address = folder + "/method", folder + "/socket"
            with open(program, "w") as file:
                file.write(_PROGRAM.format(python=sys.executable, socket=address))
            os.chmod(program, 0o700)
            listener.bind(address)
            listener.listen()
            threading.Thread(target=self._accept, args=(listener,), daemon=True).start()
            try:
                yield [
                    "-oDir::Bin::Methods::http=" + program,
                    "-oDir::Bin::Methods::https=" + program,
                    # Patches to a list would be of no use to a node that lacks the list.
                    "-oAcquire::PDiffs=false",
                ]
            finally:
                listener.shutdown(socket.SHUT_RDWR)

    def _accept(self, listener: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while True:
                connection = listener.accept()[0]
                threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        def send(code: str, fields: Dict[str, str]) -> None:
            lines = ("{}: {}\n".format(key, " ".join(text.split())) for key, text in fields.items())
            connection.sendall("{}\n{}\n".format(code, "".join(lines)).encode("utf-8", "replace"))

        with contextlib.suppress(OSError, CancelledError), connection:
            send("100 Capabilities", {"Single-Instance": "true", "Send-URI-Encoded": "true"})
            asked: Dict[str, str] = {}
            for line in connection.makefile(encoding="utf-8", errors="replace"):
                key, _, value = line.rstrip("\n").partition(": ")
                asked[key] = value
                if not key:
                    if "600 URI Acquire" in asked:
                        send("200 URI Start", {"URI": asked["URI"]})
                        send(*self._answer(asked))
                    asked = {}

    def _answer(self, asked: Dict[str, str]) -> Tuple[str, Dict[str, str]]:
        url, path = asked["URI"], asked["Filename"]
        try:
            with self._one_file:
                blob = self._node.download(url, asked.get("Expected-SHA256"))
                with files.replacing(path, files.Attributes(0o644), None) as file:
                    files.receive_into(self._node, blob, file)
            if url.endswith("Release"):
                # An apt that goes online later asks only for a file that is newer than this.
                date = lists.published(path)
                os.utime(path, (date, date))
        except (TaskError, OSError) as error:
            failure = error if isinstance(error, TaskError) else TaskError(str(error))
            self.failures.append(failure)
            return "400 URI Failure", {"URI": url, "Message": failure.message}
        # `receive_into` has checked the file against `blob.sha256`.
        hashes = {"SHA256-Hash": blob.sha256, "Checksum-FileSize-Hash": str(blob.size)}
        for name, algorithm in () if "Expected-SHA256" in asked else _HASHES:
            hashes[name + "-Hash"] = files.digest_of(path, algorithm)
        return "201 URI Done", {"URI": url, "Filename": path, "Size": str(blob.size), **hashes}


def cache_lists(node: Node, index_targets: str) -> None:
    """Have the controller keep the lists that apt did not ask for because the node has them.

    Other nodes need them offline. `index_targets` is apt's table of them, in `LIST_FORMAT`.
    """
    for path, base, key in re.findall(r"^(\S+) (https?://\S+) (\S+)$", index_targets, re.MULTILINE):
        release = _release_of(path, key)
        listed = re.findall(r"^ ([0-9a-f]{64}) +\d+ (\S+)$", release or "", re.MULTILINE)
        hashes = {name: sha256 for sha256, name in listed}
        for name in (key + ending for ending in _ENDINGS if key + ending in hashes):
            with contextlib.suppress(TaskError):
                node.download(base + name, hashes[name])
                break


def _release_of(path: str, key: str) -> Optional[str]:
    """Return the Release file that names a list. The names of both start with the source's URL."""
    start = path.rpartition(key.replace("_", "%5f").replace("/", "_"))[0]
    return files.read(start + "InRelease") or files.read(start + "Release")
