"""Reads a wheel file's metadata, name and tags."""

from __future__ import annotations

import re
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from email.parser import BytesParser
from pathlib import Path

from packaging.tags import Tag, parse_tag
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from jetfleet.errors import JetfleetError
from jetfleet.fleet.artifacts.cache import Artifact
from jetfleet.fleet.python.closure import Distribution


@dataclass(frozen=True)
class Wheel(Distribution):
    """A wheel file. It is `cpu_only` if it is a torch that was built without CUDA."""

    artifact: Artifact
    tags: frozenset[Tag]
    unpacked_size: int
    cpu_only: bool

    @classmethod
    def read(cls, artifact: Artifact) -> Wheel:
        try:
            with zipfile.ZipFile(artifact.path) as archive:
                return cls._read(artifact, archive)
        except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, ValueError) as error:
            raise JetfleetError(
                f"{artifact.path} is not a valid wheel",
                evidence=str(error),
                hint="Its download may have broken off; fetch it again.",
            ) from None

    @classmethod
    def _read(cls, artifact: Artifact, archive: zipfile.ZipFile) -> Wheel:
        names = archive.namelist()
        found = [name for name in names if re.fullmatch(r"[^/]+\.dist-info/METADATA", name)]
        if len(found) != 1:
            raise ValueError("it must hold exactly one .dist-info folder")
        metadata, build = (
            BytesParser().parsebytes(archive.read(name), headersonly=True)
            for name in (found[0], found[0].replace("/METADATA", "/WHEEL"))
        )
        version_file = archive.read("torch/version.py") if "torch/version.py" in names else b""
        own_tags = frozenset(tag for line in build.get_all("Tag", []) for tag in parse_tag(line))
        return cls(
            name=canonicalize_name(metadata.get("Name", ""), validate=True),
            version=Version(metadata.get("Version", "")),
            requires=tuple(metadata.get_all("Requires-Dist", [])),
            artifact=artifact,
            tags=tags_in_name(artifact.path.name) or own_tags,
            unpacked_size=sum(entry.file_size for entry in archive.infolist()),
            cpu_only=bool(re.search(rb"^cuda\b[^=\n]*= None", version_file, re.MULTILINE)),
        )

    @property
    def file_name(self) -> str:
        """A file name that pip accepts, which the name in NVIDIA's address often is not."""
        fields = ("interpreter", "abi", "platform")
        tags = [".".join(sorted({getattr(tag, field) for tag in self.tags})) for field in fields]
        return "-".join([self.name.replace("-", "_"), str(self.version), *tags]) + ".whl"


def tags_in_name(file_name: str) -> frozenset[Tag]:
    """Return the tags in a wheel's file name, if it has any. Its version need not be valid."""
    match = re.fullmatch(r"[^-]+-[^-]+(?:-\d[^-]*)?-([\w.]+-[\w.]+-[\w.]+)\.whl", file_name)
    return parse_tag(match[1]) if match else frozenset()


def version_in_name(file_name: str) -> Version | None:
    try:
        return parse_wheel_filename(file_name)[1]
    except (InvalidWheelFilename, InvalidVersion):
        return None


def is_built_on_board(tags: Iterable[Tag]) -> bool:
    """Return whether a wheel links the system's libraries. A manylinux one brings its own."""
    return any(tag.platform == "linux_aarch64" for tag in tags)


def write_stub(distribution: Distribution, folder: Path) -> Path:
    """Write a wheel with only a name, a version and requirements, as resolving needs no more."""
    stem = f"{distribution.name.replace('-', '_')}-{distribution.version}"
    requirements = "".join(f"Requires-Dist: {line}\n" for line in distribution.requires)
    extras = sorted(set(re.findall(r"""\bextra *== *["']([\w.-]+)""", requirements)))
    path = folder / f"{stem}-py3-none-any.whl"
    files = {
        "METADATA": f"Metadata-Version: 2.1\nName: {distribution.name}\n"
        + f"Version: {distribution.version}\n"
        + "".join(f"Provides-Extra: {extra}\n" for extra in extras)
        + requirements,
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "".join(f"{stem}.dist-info/{name},,\n" for name in ("METADATA", "WHEEL")),
    }
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in files.items():
            # A ZipInfo has a fixed time, so the file is always the same.
            archive.writestr(zipfile.ZipInfo(f"{stem}.dist-info/{name}"), text)
    return path
