"""Drives the choice of packages without a node. uv is real, and so are the files that it reads."""

from __future__ import annotations

import email
import subprocess
import tarfile
from dataclasses import dataclass, field
from pathlib import Path

from packaging.markers import default_environment
from pytorch import standins

from jetfleet.fleet.artifacts.cache import Cache
from jetfleet.fleet.artifacts.fetcher import Fetcher
from jetfleet.fleet.artifacts.source import Source
from jetfleet.fleet.python.board import BoardPackage, board_builds
from jetfleet.fleet.python.lockfile import Lock, read_lock
from jetfleet.fleet.python.origin import Resolved
from jetfleet.fleet.python.packages import Pin
from jetfleet.fleet.python.requirements_file import read_requirements
from jetfleet.fleet.python.selection import Packages
from jetfleet.fleet.python.target import Target
from jetfleet.fleet.python.wheel import Wheel

TORCH = "torch-2.5.0a0+nv24.8-py3-none-any.whl"

# A back end without requirements of its own, which compiles any .c file into a library.
BACK_END = """
import glob, os, subprocess, zipfile

def build_wheel(folder, config_settings=None, metadata_directory=None):
    metadata = open("PKG-INFO").read()
    name, version = (line.split()[1] for line in metadata.splitlines()[1:3])
    for source in glob.glob("*.c"):
        subprocess.check_call(["gcc", "-shared", "-fPIC", "-o", name + "/native.so", source])
    file, info = f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
    with zipfile.ZipFile(os.path.join(folder, file), "w") as wheel:
        for path in glob.glob(name + "/*.*"):
            wheel.writestr(path, open(path, "rb").read())
        wheel.writestr(info + "/METADATA", metadata)
        wheel.writestr(info + "/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr(info + "/RECORD", "".join(each + ",,\\n" for each in wheel.namelist()))
    return file
"""


def project_files(name, version, requires=(), files=None) -> dict[str, bytes]:
    metadata = f"Metadata-Version: 2.2\nName: {name}\nVersion: {version}\n"
    texts = {
        "PKG-INFO": metadata + "".join(f"Requires-Dist: {line}\n" for line in requires),
        "pyproject.toml": f"[project]\nname = {name!r}\nversion = {version!r}\n"
        f"dependencies = {list(requires)}\n"
        "[build-system]\nrequires = []\nbuild-backend = 'back_end'\nbackend-path = ['.']\n",
        "back_end.py": BACK_END,
        f"{name}/__init__.py": f"__version__ = {version!r}\n",
        **(files or {}),
    }
    return {path: text.encode() for path, text in texts.items()}


def sdist(folder: Path, name: str, version: str, requires=(), files=None) -> Path:
    members = project_files(name, version, requires, files)
    folder.mkdir(parents=True, exist_ok=True)
    top = f"{name}-{version}"
    return standins.archive(folder / f"{top}.tar.gz", {f"{top}/{p}": t for p, t in members.items()})


def project(folder: Path, name: str, version: str, requires=(), files=None) -> Path:
    for path, content in project_files(name, version, requires, files).items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
    return folder


def commit(folder: Path) -> str:
    git = "git -c user.name=t -c user.email=t@example.org"
    script = f"git init -qb main; git add -A; {git} commit -qm next; git rev-parse HEAD"
    return subprocess.check_output(["sh", "-ec", script], cwd=folder, text=True).strip()


def target(python: str, glibc: int) -> Target:
    markers = {"python_full_version": f"{python}.9", "python_version": python}
    markers |= {"platform_machine": "aarch64", "platform_release": "5.15.148-tegra"}
    abi = "cp" + python.replace(".", "") + "m" * (python == "3.6")
    return Target({**default_environment(), **markers}, abi, glibc)


JP4, JP6 = target("3.6", 27), target("3.10", 35)


class _Host:
    find_file = Path

    def progress(self, *_):
        pass

    def raise_if_interrupted(self):
        pass


@dataclass
class Bench:
    folder: Path
    index: Path
    receipts: dict = field(default_factory=dict)
    pins: dict = field(default_factory=dict)
    platform: dict = field(default_factory=lambda: {"l4t": "36.4.0", "cuda": "12.6"})

    def publish(self, name: str, *requires: str, tag: str = "py3-none-any", **options) -> Path:
        return standins.wheel(self.index, f"{name}-{tag}.whl", requires=requires, **options)

    def packages(self, text: str, node: Target = JP6, cache="cache", **modules: str) -> Packages:
        (self.folder / "requirements.txt").write_text(text)
        wanted = read_requirements(self.folder / "requirements.txt").for_node(node.markers)
        torch = self.folder / TORCH
        if not torch.exists():
            standins.wheel(self.folder, TORCH)
        fetcher = Fetcher(_Host(), cache=Cache(self.folder / cache))
        board, path = board_builds(modules, BoardPackage), self.folder / "pylock.lab.toml"
        return Packages(
            *(fetcher, node, wanted, {"pip": {"version": "25", "requires": []}} | self.receipts),
            lock_path=path,
            lock=read_lock(path),
            own=["torch"],
            pins={"torch": Pin(Source(str(torch), TORCH))} | self.pins,
            board=board,
            unlisted=board.keys(),
            read_platform=self.platform.copy,
        )

    def changes(self, text: str, *args, **options) -> dict[str, str]:
        changes = self.packages(text, *args, **options).selection.changes
        return {each.name: each.release for each in changes if each.name != "torch"}

    def compile(self, packages: Packages, package: Resolved) -> tuple[Wheel, str]:
        """Stand in for a node's build, with a wheel that has the source's metadata."""
        with tarfile.open(packages.file(package).path) as archive:
            (name,) = (each for each in archive.getnames() if each.endswith("/PKG-INFO"))
            metadata = email.message_from_binary_file(archive.extractfile(name))
        file = f"{metadata['Name']}-{metadata['Version']}-py3-none-any.whl"
        requires = metadata.get_all("Requires-Dist", [])
        path = standins.wheel(self.folder / "built", file, requires=requires)
        return Wheel.read(packages.fetcher.cache.local(path)), ""

    def install(self, text: str, **options) -> None:
        to_install = self.packages(text, **options).gather(self.compile)
        for name, wheel in to_install.wheels.items():
            details = {"sha256": wheel.artifact.sha256, "requires": wheel.requires}
            self.receipts[name] = to_install.about[name] | details

    def lock(self, text: str, *nodes: Target, upgrade=()) -> Lock:
        found = [
            self.packages(text, node).locked(lambda n: n not in upgrade) for node in nodes or [JP6]
        ]
        lock = Lock(self.folder / "pylock.lab.toml", found)
        lock.write()
        return lock
