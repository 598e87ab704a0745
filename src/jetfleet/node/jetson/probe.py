"""Reads what a board is from its files. It starts no process and needs no root."""

import json
import os
import re
from typing import Any, Dict, Mapping, Optional

from jetfleet.node.jetson.modules import COMPUTE_CAPABILITY, module_of, soc_of
from jetfleet.node.jetson.releases import JetPack, jetpack_of
from jetfleet.node.lib import sysfs
from jetfleet.node.model import task
from jetfleet.node.runtime import Node

DEFAULT_CUDA_HOME = "/usr/local/cuda"

# Every file that is read. For each fact, the first file that gives an answer counts.
_RELEASE = "/etc/nv_tegra_release"
_PACKAGES = "/var/lib/dpkg/status"
_MODEL = "/sys/firmware/devicetree/base/model"
_COMPATIBLE = "/sys/firmware/devicetree/base/compatible"
_MEMORY = "/proc/meminfo"
_CUDNN = ("/usr/include/cudnn_version.h", "/usr/include/cudnn.h")
_IN_CUDA_HOME = ("version.json", "version.txt")
_CUDA_LIBRARY_FOLDERS = ("lib64", "targets/aarch64-linux/lib", "targets/sbsa-linux/lib")

_L4T_PACKAGE = re.compile(r"^Package: nvidia-l4t-core\n(?:.+\n)*", re.MULTILINE)
# Three numbers, because the link libcudart.so.11.0 serves every CUDA 11.
_CUDA_RUNTIME = re.compile(r"/libcudart\.so\.(\d+\.\d+)\.\d+$")


@task
def read_board(node: Node, *, cuda_home: str = DEFAULT_CUDA_HOME) -> Dict[str, Any]:
    """Return what `read_jetson` finds."""
    return read_jetson(cuda_home)


def read_jetson(cuda_home: str = DEFAULT_CUDA_HOME) -> Dict[str, Any]:
    """Return the board's facts, None where unknown. A non-Jetson has only CUDA's and ram_mb."""
    cuda_home = os.path.expanduser(cuda_home)
    return interpret(capture(cuda_home), cuda_home)


def is_jetson(board: Mapping[str, Any]) -> bool:
    return bool(board.get("l4t") or board.get("soc"))


def capture(cuda_home: str = DEFAULT_CUDA_HOME, root: str = "") -> Dict[str, str]:
    """Return path -> text for all that `interpret` needs. `root` is laid out like a board's /."""
    in_cuda_home = [os.path.join(cuda_home, name) for name in _IN_CUDA_HOME]
    paths = [_RELEASE, _MODEL, _COMPATIBLE, _MEMORY, *_CUDNN, *in_cuda_home]
    texts = {path: _read(root + path) for path in paths}
    if not _l4t(texts) and soc_of(texts[_COMPATIBLE].split("\0")):
        # Megabytes long, so it is read only for the few images that lack the release file.
        texts[_PACKAGES] = "".join(_L4T_PACKAGE.findall(_read(root + _PACKAGES)))
    captured = {path: text for path, text in texts.items() if text}
    for name in _CUDA_LIBRARY_FOLDERS:
        found = sysfs.entries(root + os.path.join(cuda_home, name), "libcudart.*")
        # Without the toolkit there is no version file, and only the runtime's name tells.
        captured.update((path[len(root) :], "") for path in found if _CUDA_RUNTIME.search(path))
    return captured


def interpret(texts: Mapping[str, str], cuda_home: str = DEFAULT_CUDA_HOME) -> Dict[str, Any]:
    compatible = texts.get(_COMPATIBLE, "").split("\0")
    l4t, soc = _l4t(texts), soc_of(compatible)
    jetpack = jetpack_of(l4t) if l4t else JetPack(None, False)
    model = texts.get(_MODEL, "").strip("\0 \n") if l4t or soc else ""
    memory = _first(r"^MemTotal: +(\d+) kB", texts.get(_MEMORY, ""))
    return {
        "l4t": l4t,
        "jetpack": jetpack.version,
        "jetpack_exact": jetpack.exact,
        "module": module_of(compatible, model),
        "model": model or None,
        "soc": soc,
        "compute_capability": COMPUTE_CAPABILITY.get(soc or ""),
        "cuda": _cuda(texts, cuda_home),
        "cudnn": _cudnn(texts),
        "ram_mb": int(memory) // 1024 if memory else None,
    }


def _l4t(texts: Mapping[str, str]) -> Optional[str]:
    release = re.search(r"R(\d+) \(\w+\), REVISION: (\d+)(?:\.(\d+))?", texts.get(_RELEASE, ""))
    if release:
        return ".".join(release.groups("0"))
    package = texts.get(_PACKAGES, "")
    return _first(r"^Version: (\d+\.\d+\.\d+)", package) if " ok installed" in package else None


def _cuda(texts: Mapping[str, str], cuda_home: str) -> Optional[str]:
    """Return CUDA's major and minor version. The toolkit, nvcc and runtime differ in the third."""
    as_json, as_text = (texts.get(os.path.join(cuda_home, name), "") for name in _IN_CUDA_HOME)
    try:
        toolkit = str(json.loads(as_json)["cuda"]["version"])
    except (ValueError, LookupError, TypeError):
        toolkit = ""
    runtimes = [version for path in sorted(texts) for version in _CUDA_RUNTIME.findall(path)]
    return _first(r"(\d+\.\d+)", " ".join([toolkit, as_text, *runtimes]))


def _cudnn(texts: Mapping[str, str]) -> Optional[str]:
    for path in _CUDNN:
        macros = dict(re.findall(r"^#define +CUDNN_(\w+)\s+(\d+)", texts.get(path, ""), re.M))
        if {"MAJOR", "MINOR", "PATCHLEVEL"} <= set(macros):
            return "{MAJOR}.{MINOR}.{PATCHLEVEL}".format(**macros)
    return None


def _first(pattern: str, text: str) -> Optional[str]:
    match = re.search(pattern, text, re.MULTILINE)
    return match.group(1) if match else None


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return file.read().decode("utf-8", "replace")
    except OSError as error:
        sysfs.raise_if_strict(error, path)
        return ""
