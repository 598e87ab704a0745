"""Brings the shared libraries that a wheel links to a node, and onto its loader path."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from jetfleet.engine.host import Host
from jetfleet.events import Changed
from jetfleet.fleet.artifacts.cache import Artifact
from jetfleet.fleet.artifacts.fetcher import Fetcher
from jetfleet.fleet.artifacts.source import Source
from jetfleet.fleet.python.files import is_from
from jetfleet.fleet.pytorch.catalogue import Library
from jetfleet.node.model import Result
from jetfleet.node.pytorch.libraries import install_libraries, read_libraries


class Libraries:
    """The plan for a node's libraries, or those of one `venv`. Creating it only reads the node."""

    def __init__(
        self, host: Host, fetcher: Fetcher, wanted: Sequence[Library], venv: Path | None = None
    ) -> None:
        self._host = host
        self._venv = venv
        self._system_wide = not (venv or host.rootless)
        self._fetcher = fetcher
        self._absent: list[Source] = []
        self._present: list[str] = []
        self._fetched: dict[str, Artifact] = {}
        self._registered = True
        # The folders that LD_LIBRARY_PATH must hold.
        self.search_path: list[str] = []
        # The files that the venv must load ahead of JetPack's.
        self.preloads: list[str] = []

        def read(state: Result) -> None:
            ours = [each.source for each in wanted if venv or each.soname not in state["elsewhere"]]
            folders = state["folders"]
            self._absent = [s for s in ours if not is_from(folders.get(s.name, {}), s, fetcher)]
            self._present = [folders[s.name].get("sha256") for s in ours if s not in self._absent]
            self._registered = bool(state["registered"])
            if venv:
                self.preloads = [f"{state['root']}/{e.source.name}/{e.soname}" for e in wanted]
            elif host.rootless:
                self.search_path = [f"{state['root']}/{source.name}" for source in ours]

        if wanted:
            host.as_login.ask(read_libraries, read, system_wide=self._system_wide, venv=venv)

    @property
    def hashes(self) -> list[str]:
        """Return the hashes of the archives that the node has once `install` is done."""
        return [*self._present, *(each.sha256 for each in self._fetched.values())]

    def on_path(self, host: Host) -> Host:
        """Return the host with the variables under which its torch finds these libraries."""
        own = {"LD_LIBRARY_PATH": ":".join(self.search_path)} if self.search_path else {}
        return replace(host, environment={**host.environment, **own})

    def missing(self) -> list[str]:
        return [source.wanted for source in self._absent if not self._fetcher.at_hand(source)]

    def fetch(self) -> None:
        self._fetched = {source.name: self._fetcher.fetch(source) for source in self._absent}

    def install(self) -> None:
        """Unpack the fetched archives. A dry run has fetched none, and lists the absent ones."""
        host = self._host.as_root if self._system_wide else self._host.as_login
        for source in self._absent:
            if source.name not in self._fetched:
                host.outcome.changes.append(Changed(f"unpack the libraries of {source.name}"))
        if self._fetched or not self._registered:
            host.call(
                install_libraries,
                system_wide=self._system_wide,
                venv=self._venv,
                archives={name: each.blob for name, each in self._fetched.items()},
                origins={source.name: str(source) for source in self._absent},
            )
