"""Finds out which MPI libraries a node's torch needs, whether or not it is installed yet."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from jetfleet.engine.host import Host, NodeError
from jetfleet.engine.replies import entry
from jetfleet.fleet.artifacts.fetcher import Fetcher
from jetfleet.fleet.artifacts.source import Source
from jetfleet.fleet.build.request import Platform
from jetfleet.fleet.openmpi import releases
from jetfleet.fleet.python.target import Target
from jetfleet.fleet.pytorch.build.releases import release_of
from jetfleet.fleet.pytorch.catalogue import YES
from jetfleet.fleet.pytorch.choice import choose
from jetfleet.fleet.pytorch.options import Method
from jetfleet.fleet.pytorch.prerequisites import links_of
from jetfleet.fleet.pytorch.requirements import find_torch
from jetfleet.fleet.pytorch.settings import TorchSettings
from jetfleet.node.model import MissingError
from jetfleet.node.python.env import PythonSpec
from jetfleet.node.python.installed import survey
from jetfleet.node.pytorch.libraries import read_links


@dataclass(frozen=True)
class TorchNeeds:
    """A torch's version and the MPI libraries that it links. None is unknown."""

    version: Version | None = None
    links: Sequence[str] | None = None

    def __str__(self) -> str:
        return f"torch {self.version}" if self.version else "this torch"


def read_torch_needs(
    host: Host, fetcher: Fetcher, settings: TorchSettings, platform: Platform, *, may_download: bool
) -> TorchNeeds:
    """Return what the node's torch needs. Without `may_download`, that may stay unknown."""
    if settings.method is Method.EXISTING:
        return _of_installed(host, settings.interpreter())
    if settings.method is Method.CONTAINER:
        return TorchNeeds()
    if settings.method is Method.BUILD:
        # It will link the MPI that is there.
        return TorchNeeds(release_of(settings.version, settings.tarball))
    if settings.method is Method.AUTO and not (settings.wheel or fetcher.folder or platform["l4t"]):
        return TorchNeeds()
    target = host.as_login.ask(survey, Target.parse, venv=settings.venv, with_packages=False)
    choice = choose(settings, target, fetcher.folder)
    if choice.row and choice.row.backends["mpi"] is YES and not settings.wheel:
        soname = (packaged := releases.packaged(platform)) and packaged.soname
        links = [soname, soname.replace("libmpi", "libmpi_cxx")] if soname else None
        return TorchNeeds(choice.version, links)
    return TorchNeeds(choice.version, _links_of_file(choice.source, fetcher, may_download))


def _of_installed(host: Host, python: PythonSpec) -> TorchNeeds:
    try:
        found = find_torch(host, python)
    except (NodeError, MissingError):
        # The role pytorch reports that there is no torch.
        return TorchNeeds()
    site = Path(str(found.torch_folder)).parent
    links = host.as_login.ask(read_links, entry("links", list[str]), site=site)
    return TorchNeeds(found.torch_version, _of_mpi(links))


def _links_of_file(source: Source, fetcher: Fetcher, may_download: bool) -> list[str] | None:
    sha256 = fetcher.known_hash(source)
    note = fetcher.cache.recall("torch-links", sha256) if sha256 else {}
    if not note:
        artifact = fetcher.fetch(source) if may_download else fetcher.at_hand(source)
        if artifact is None:
            return None
        note = {"links": links_of(artifact, fetcher.cache) or None}
        fetcher.cache.remember("torch-links", artifact.sha256, note)
    return _of_mpi(note["links"])


def _of_mpi(links: Sequence[str] | None) -> list[str] | None:
    """Return the libraries of MPI, or None if no links could be read at all."""
    return sorted({name for name in links if str(name).startswith("libmpi")}) if links else None
