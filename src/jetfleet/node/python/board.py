"""Finds the Python modules that came with JetPack, or were compiled on the board."""

import glob
import os
import re
import sys
from pathlib import Path
from typing import Dict, List

from jetfleet.node.apt import packages
from jetfleet.node.jetson.probe import read_jetson
from jetfleet.node.model import Result, task
from jetfleet.node.python.env import PythonEnv
from jetfleet.node.runtime import Node

_IMPORT_SECONDS = 120


@task
def find_board_modules(node: Node, *, python: Path, modules: List[str]) -> Result:
    """Return the `versions` of those modules that `python` sees. It need not exist yet."""
    path = str(python) if os.access(str(python), os.X_OK) else sys.executable
    return {"versions": board_modules(node, path, modules)}


def board_modules(node: Node, python: str, modules: List[str]) -> Dict[str, str]:
    is_board = modules and read_jetson()["l4t"]
    return module_versions(PythonEnv(node, python), modules) if is_board else {}


def module_versions(python: PythonEnv, modules: List[str]) -> Dict[str, str]:
    """Return the release of each of these modules that a board or an image has outside any venv."""
    is_on_node, versions = not python.container, {}

    def call(function: str, *arguments: object) -> Dict[str, str]:
        return python.call(function, *arguments, timeout=_IMPORT_SECONDS, isolated=is_on_node)[0]

    for module, folder in (call("find_outside_venv", modules) if modules else {}).items():
        # An import takes a second, and fails beside the wrong NumPy.
        is_from_apt = is_on_node and folder.startswith("/usr/lib/")
        text = _version_from_apt(module, folder) if is_from_apt else ""
        if not (text or (is_on_node and _is_pypis_opencv(module, folder))):
            text = call("read_version", module, folder).get("version", "")
        release = re.match(r"(?:\d+:)?(\d+\.\d+(?:\.\d+)?)", text)
        if release:
            versions[module] = release.group(1)
    return versions


def _version_from_apt(module: str, folder: str) -> str:
    is_ubuntus = folder == "/usr/lib/python3/dist-packages"
    opencv = "python3-opencv" if is_ubuntus else "libopencv-python"
    name = opencv if module == "cv2" else "python3-libnvinfer"
    return packages.installed_versions([name]).get(name, "")


def _is_pypis_opencv(module: str, folder: str) -> bool:
    return module == "cv2" and bool(glob.glob(glob.escape(folder) + "/opencv*python*.libs"))
