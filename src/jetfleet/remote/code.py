"""Packs the modules of `jetfleet.node` in the form that `node/agent/loader.py` reads.

An agent gets its core when it starts, and the rest with the first request that needs it.
"""

from __future__ import annotations

import functools
import itertools
import marshal
import re
import sys
import threading
import zlib
from importlib.machinery import SourceFileLoader
from importlib.util import MAGIC_NUMBER
from pathlib import Path

import jetfleet.node

_PACKAGE = jetfleet.node.__name__
_FOLDER = Path(jetfleet.node.__file__).parent
# Matches a module's name and any names imported from it, which may be modules themselves.
# A name in backticks is prose.
_MENTION = re.compile(r"(?<!`)(jetfleet\.node(?:\.\w+)*)(?: import (\([^)]*\)|.*))?")

# Every node's thread wants the same modules at the same moment.
_packing = threading.Lock()


class AgentCode:
    """Tracks which modules one agent has been sent."""

    def __init__(self, python_version: tuple[int, int]) -> None:
        # Compiling takes a third of an agent's start-up. The node checks the bytecode's version.
        self._with_bytecode = python_version == sys.version_info[:2]
        self._sent: set[str] = set()

    def bootstrap(self) -> bytes:
        """Return the loader and the core modules, which the `python -c` line reads and runs."""
        core = self.missing_for(f"{_PACKAGE}.agent.server")
        loader = f"{_source(f'{_PACKAGE}.agent.loader')}\nstart({len(core)})\n".encode()
        return b"".join([b"%d\n" % len(loader), loader, *core])

    def missing_for(self, text: str) -> list[bytes]:
        """Return the unsent modules that `text`, a module's name or a task's source, needs."""
        with _packing:
            names = needed_by(text) - self._sent
            self._sent |= names
            return [_packed(name, self._with_bytecode) for name in sorted(names)]


@functools.cache
def needed_by(text: str) -> frozenset[str]:
    """Return the modules that `text` mentions, those that they mention, and so on."""
    found: set[str] = set()
    pending = list(_mentioned(text))
    while pending:
        if (name := pending.pop()) not in found:
            found.add(name)
            pending += _mentioned(_source(name))
    return frozenset(found)


@functools.cache
def _mentioned(text: str) -> frozenset[str]:
    names: set[str] = set()
    for module, imported in _MENTION.findall(text):
        names.update(itertools.accumulate(module.split("."), "{}.{}".format))
        names.update(f"{module}.{name}" for name in re.findall(r"\w+", imported))
    return frozenset(filter(_path, names))


@functools.cache
def _path(name: str) -> Path | None:
    if not name.startswith(_PACKAGE):
        return None
    stem = "/".join([str(_FOLDER), *name.split(".")[2:]])
    return next(filter(Path.is_file, map(Path, (f"{stem}.py", f"{stem}/__init__.py"))), None)


@functools.cache
def _source(name: str) -> str:
    return Path(str(_path(name))).read_text("utf-8")


@functools.cache
def _packed(name: str, with_bytecode: bool) -> bytes:
    path = str(_path(name))
    bytecode = {}
    if with_bytecode:
        code = SourceFileLoader(name, path).get_code(name)
        bytecode[MAGIC_NUMBER] = zlib.compress(marshal.dumps(code), 1)
    source = zlib.compress(_source(name).encode(), 1)
    # Version 2 of the format is one that every Python 3 reads.
    return marshal.dumps((name, path.endswith("__init__.py"), source, bytecode), 2)
