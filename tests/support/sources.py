"""Upstream source archives, as Debian keeps them. Each is fetched on first use and kept."""

from __future__ import annotations

import shutil
import tarfile
import tempfile
from functools import partial
from pathlib import Path

from jetfleet.sim import host, rootfs
from support import assets

# Name -> the Debian suite that has this release's source, and the source package.
_SOURCES = {
    "openmpi-4.1": ("bookworm", "openmpi"),
    "openmpi-5.0": ("trixie", "openmpi"),
    "ucx": ("bookworm", "ucx"),
    "torchvision-0.14": ("bookworm", "pytorch-vision"),
    "torchaudio-2.6": ("trixie", "pytorch-audio"),
}


def archive(name: str) -> Path:
    recipe = _SOURCES[name]
    folder = host.build_once(host.cached(f"source-{name}", recipe), partial(_download, *recipe))
    (found,) = folder.iterdir()
    return found


def _download(suite: str, package: str, folder: Path) -> None:
    if not (host.which("apt-get") and rootfs.mirror()):
        assets.unavailable("needs apt and a Debian mirror, to fetch sources")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / "lists/partial").mkdir(parents=True)
        (scratch / "sources.list").write_text(f"deb-src {rootfs.mirror()[0]} {suite} main\n")
        settings = {
            "Dir::Etc::SourceList": scratch / "sources.list",
            "Dir::Etc::SourceParts": "-",
            "Dir::State::Lists": scratch / "lists",
            "Dir::Cache": scratch,
        }
        apt = ["apt-get", *(f"-o{key}={value}" for key, value in settings.items())]
        host.run([*apt, "update"], to=f"list Debian {suite}'s sources")
        fetch = [*apt, "source", "--download-only", "--tar-only", package]
        host.run(fetch, cwd=scratch, to=f"fetch {package}")
        (archive,) = scratch.glob("*.orig.tar.?z")
        if package == "ucx":
            _restore_debian_folder(archive, folder / "ucx-1.13.1.tar")
        else:
            shutil.move(archive, folder)


def _restore_debian_folder(archive: Path, restored: Path) -> None:
    """Debian renames UCX's own debian/, without which its autogen.sh fails."""
    with tarfile.open(archive) as source, tarfile.open(restored, "w") as target:
        for member in source:
            content = source.extractfile(member) if member.isfile() else None
            member.name = member.name.replace("/debian.upstream", "/debian")
            target.addfile(member, content)
