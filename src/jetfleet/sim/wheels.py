"""Download wheels for the nodes' Python, which need not be the controller's."""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from packaging.markers import default_environment

from jetfleet.errors import JetfleetError
from jetfleet.fleet.artifacts.source import without_secrets
from jetfleet.fleet.python.target import Target
from jetfleet.sim import host

# The "+cpu" matters: PyPI's build for x86-64 brings gigabytes of CUDA libraries.
CPU_TORCH = "torch==2.13.0+cpu"
_CPU_INDEX = "https://download.pytorch.org/whl/cpu"

# Wheels for glibc 2.28 run on every simulated node.
_GLIBC_MINOR = 28

# --python-version and --platform choose files, but pip would still read markers for the
# controller, so torch on Python 3.6 would lose dataclasses.
_PIP_WITH_MARKERS = """
import sys
sys.path[:] = filter(None, sys.path)  # The working folder may hold anything called pip.
import json, runpy
from pip._vendor.packaging import markers

environment = json.loads(sys.argv.pop(1))
markers.default_environment = lambda: dict(environment)
runpy.run_module("pip", run_name="__main__", alter_sys=True)
"""


def download(
    requirements: Sequence[str], python: str, into: Path, *options: str, machine: str = ""
) -> None:
    """Download the requirements and their dependencies, with the user's own pip settings."""
    # pip takes "3.6" for 3.6.0, which wheels that need 3.6.2 would refuse.
    versions = {"python_version": python, "python_full_version": f"{python}.99"}
    markers = {key: str(value) for key, value in default_environment().items()} | versions
    markers["platform_machine"] = machine or markers["platform_machine"]
    abi = "cp" + python.replace(".", "") + ("m" if python in ("3.6", "3.7") else "")
    command = [
        *(sys.executable, "-c", _PIP_WITH_MARKERS, json.dumps(markers), "download", "--quiet"),
        *("--no-input", "--disable-pip-version-check", "--only-binary=:all:", f"--dest={into}"),
        *("--implementation=cp", f"--python-version={python}.99", f"--abi={abi}"),
        *(f"--platform={each}" for each in Target(markers, abi, _GLIBC_MINOR).platforms),
        *options,
        *requirements,
    ]
    ended = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if ended.returncode:
        raise JetfleetError(
            f"could not download {' '.join(requirements)} for Python {python}",
            hint="Check the network and pip's settings (pip config list).",
            evidence=without_secrets(ended.stderr).strip(),
        )


def cpu_torch(python: str) -> Path:
    """Return a real CPU-only PyTorch wheel, downloading it on first use."""

    def fetch(folder: Path) -> None:
        print("Fetching PyTorch's CPU build (once; 190 MB)", file=sys.stderr)
        try:
            download([CPU_TORCH], python, folder, "--no-deps")
        except JetfleetError:
            download([CPU_TORCH], python, folder, "--no-deps", f"--index-url={_CPU_INDEX}")

    return next(host.build_once(host.cached("torch", (CPU_TORCH, python)), fetch).glob("*.whl"))
