"""The CUDA toolkit on a node, and its login user's access to the GPU."""

import grp
import os
import pwd
from pathlib import Path
from typing import Iterator, List

from jetfleet.node import files
from jetfleet.node.jetson.probe import read_jetson
from jetfleet.node.lib import environment
from jetfleet.node.model import Change, Result, task
from jetfleet.node.runtime import Node
from jetfleet.node.system import accounts

# video owns /dev/nvmap, and render /dev/dri/renderD*, which JetPack 6 needs too.
GPU_GROUPS = ("video", "render")

_LOADER_SETTINGS = Path("/etc/ld.so.conf.d")


@task
def read_toolkit(node: Node, *, home: Path) -> Result:
    """Return what is installed in `home`, and which other toolkits the node has."""
    board = read_jetson(str(home))
    others = [path.parents[1] for path in Path("/usr/local").glob("cuda*/bin/nvcc")]
    return {
        "board": board,
        "home": home,
        "compiler": os.access(home / "bin/nvcc", os.X_OK),
        "runtime": _has(home, "lib64/libcudart.so*", "targets/*/lib/libcudart.so*"),
        "cudnn": bool(board["cudnn"]) or _has(Path("/usr/lib"), "*-linux-gnu/libcudnn.so*"),
        "elsewhere": sorted(path for path in others if path != home),
    }


@task
def put_on_path(node: Node, *, home: Path, installed: bool) -> Iterator[Change]:
    if not installed:
        yield from environment.section(node, "cuda")
        return
    # A relative folder on PATH would follow the user from folder to folder.
    home = home.absolute()
    prepend = {"PATH": [str(home / "bin")]}
    libraries = home / "lib64"
    # LD_LIBRARY_PATH would also outrank the libraries that a wheel brings, so it is a last resort.
    if libraries.is_dir() and os.path.realpath(libraries) not in _loader_folders():
        prepend["LD_LIBRARY_PATH"] = [str(libraries)]
    yield from environment.section(
        node, "cuda", variables={"CUDA_HOME": str(home)}, prepend=prepend
    )


@task
def read_gpu_groups(node: Node) -> Result:
    """Return the GPU groups that this user is `missing`, and `stale` ones joined since login."""
    if os.geteuid() == 0:
        return {"missing": [], "stale": []}
    missing = _missing_groups(pwd.getpwuid(os.geteuid()).pw_name)
    held = {os.getegid(), *os.getgroups()}
    lacking = [group.gr_name for group in _gpu_groups() if group.gr_gid not in held]
    return {"missing": missing, "stale": [name for name in lacking if name not in missing]}


@task
def join_gpu_groups(node: Node, *, user: str) -> Iterator[Change]:
    for group in _missing_groups(user):
        yield accounts.joining(node, user, group)


def _gpu_groups() -> Iterator[grp.struct_group]:
    return filter(None, map(accounts.find_group, GPU_GROUPS))


def _missing_groups(user: str) -> List[str]:
    joined = os.getgrouplist(user, pwd.getpwnam(user).pw_gid)
    return [group.gr_name for group in _gpu_groups() if group.gr_gid not in joined]


def _has(folder: Path, *patterns: str) -> bool:
    return any(path.exists() for pattern in patterns for path in folder.glob(pattern))


def _loader_folders() -> List[str]:
    lines = "\n".join(map(files.read_or_empty, _LOADER_SETTINGS.glob("*.conf"))).splitlines()
    return [os.path.realpath(line.strip()) for line in lines if line.startswith("/")]
