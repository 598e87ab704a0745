"""Finds which parts of JetPack a board has, and installs others from NVIDIA's apt repository."""

import contextlib
import enum
import glob
import os
import re
from pathlib import Path
from typing import Iterator, List

from jetfleet.node import files
from jetfleet.node.apt import jetpack
from jetfleet.node.apt.apt_get import AptGet
from jetfleet.node.apt.simulation import Step
from jetfleet.node.jetson.probe import read_jetson
from jetfleet.node.lib.stored import StoredFormat
from jetfleet.node.model import Change, Result, TaskError, task
from jetfleet.node.runtime import Node, shell_line
from jetfleet.node.system.changes import apply_all


class Component(str, enum.Enum):
    CUDA = "cuda"
    CUDNN = "cudnn"
    TENSORRT = "tensorrt"
    OPENCV = "opencv"


# Files count and packages do not, so that a copy which the user built or unpacked is left alone.
_INSTALLED_FILES = {
    Component.CUDA: ("/usr/local/cuda*/bin/nvcc",),
    Component.CUDNN: ("/usr/include/cudnn.h", "/usr/include/cudnn_version.h"),
    Component.TENSORRT: ("/usr/include/NvInfer.h", "/usr/include/*-linux-gnu/NvInfer.h"),
    Component.OPENCV: ("/usr/include/opencv*/opencv2", "/usr/local/include/opencv*/opencv2"),
}
# Lists what is being installed, since an installation that is cut short leaves such files too.
_UNFINISHED_PATH = "/var/lib/jetfleet/installing.json"
_UNFINISHED = StoredFormat("the list of unfinished JetPack components", 1)
_FLAGS = ["--no-install-recommends"]


@task
def read_components(node: Node, *, components: List[Component], cuda_home: Path) -> Result:
    """Return those that are `missing`, and the `board`."""
    return {"missing": _missing(components, cuda_home), "board": read_jetson(str(cuda_home))}


@task
def install_components(
    node: Node, *, components: List[Component], cuda_home: Path
) -> Iterator[Change]:
    missing = _missing(components, cuda_home)
    if not missing:
        return
    board = read_jetson()
    release, l4t = board["jetpack"], board["l4t"]
    if not release:
        raise TaskError(
            "cannot install {}, since the board's JetPack is unknown".format(", ".join(missing)),
            hint="Upgrade jetfleet, or install NVIDIA's packages with an `apt` task.",
        )
    apt = AptGet(node, flags=_FLAGS)
    fetched: List[Step] = []

    def review(steps: List[Step]) -> None:
        jetpack.require_harmless(steps)
        jetpack.require_room(apt, steps)
        fetched[:] = steps
        apply_all(files.directory(node, os.path.dirname(_UNFINISHED_PATH), mode=0o755))
        _UNFINISHED.write(
            _UNFINISHED_PATH, {"components": sorted({*_unfinished(), *missing})}, 0o644
        )

    def apply() -> None:
        apt.refresh_once()
        apt.commit(["install", *jetpack.packages_for(apt, missing, release, l4t)], review=review)
        # NVIDIA's driver packages do not run it.
        node.run(["ldconfig"])
        _finish(missing)
        _delete_archives(fetched)

    by_hand = "apt-get update  # then apply again, for the command that installs them"
    if os.geteuid() != 0:
        with contextlib.suppress(TaskError):
            packages = jetpack.packages_for(apt, missing, release, l4t)
            by_hand = shell_line(["apt-get", "install", *_FLAGS, *packages])
    summary = "install {} of JetPack {}".format(", ".join(missing), release)
    yield Change(summary, apply, by_hand=by_hand)


def _missing(components: List[Component], cuda_home: Path) -> List[str]:
    unfinished = _unfinished()

    def is_there(component: Component) -> bool:
        if component is Component.CUDA and (cuda_home / "bin/nvcc").exists():
            return True
        paths = (path for pattern in _INSTALLED_FILES[component] for path in glob.glob(pattern))
        return any(map(os.path.exists, paths))

    wanted = (each for each in Component if each in components)
    return [each.value for each in wanted if each.value in unfinished or not is_there(each)]


def _unfinished() -> List[str]:
    return list((_UNFINISHED.read(_UNFINISHED_PATH) or {}).get("components", []))


def _finish(installed: List[str]) -> None:
    os.sync()
    rest = [name for name in _unfinished() if name not in installed]
    if rest:
        _UNFINISHED.write(_UNFINISHED_PATH, {"components": rest}, 0o644)
    else:
        os.unlink(_UNFINISHED_PATH)


def _delete_archives(steps: List[Step]) -> None:
    """Free the gigabytes of .deb files that apt-get keeps."""
    for step in steps:
        name = "{}_{}_*.deb".format(re.sub(":.*", "", step.name), step.new.replace(":", "%3a"))
        for path in glob.glob("/var/cache/apt/archives/" + name):
            os.unlink(path)
