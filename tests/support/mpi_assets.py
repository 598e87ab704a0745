"""What the slow Open MPI test needs: CUDA's headers and a root with real torch.

Each is fetched on first use and kept. `python -m support.mpi_assets` fetches them all.
"""

from __future__ import annotations

import shutil
import tempfile
from functools import partial
from pathlib import Path

from jetfleet.sim import host, rootfs
from support import assets

# Debian's torch is the only one to be had that has the mpi backend. It brings Debian's Open MPI.
_SUITE = "trixie"
_PACKAGES = "python3-torch openmpi-bin gcc g++ make perl pkg-config autoconf automake libtool"
_PREPARE = f"""
export PATH={host.SYSTEM_PATH} DEBIAN_FRONTEND=noninteractive
apt-get update
apt-get install --yes --no-install-recommends -o Dpkg::Options::=--force-unsafe-io {_PACKAGES}
"""

_CUDA_PACKAGES = [
    f"cuda-{name}=12.6"
    for name in ("cudart-dev_linux-64", "cudart_linux-64", "driver-dev_linux-64", "nvml-dev")
] + ["cuda-crt-dev_linux-64=12.6"]


def root() -> Path:
    """For `make_fleet(root=...)`: a compiler, the distribution's Open MPI, and torch on it."""
    build = partial(rootfs.build, suite=_SUITE, prepare=_PREPARE)
    return host.build_once(host.cached("root-mpi", (rootfs.location().name, _PREPARE)), build)


def cuda() -> Path:
    """A toolkit's `include` and `lib64`, with the driver's stubs. It has no compiler."""
    return host.build_once(host.cached("cuda-headers", _CUDA_PACKAGES), _fetch_cuda)


def _fetch_cuda(folder: Path) -> None:
    conda = host.which("micromamba") or assets.unavailable("needs micromamba, for CUDA's headers")
    with tempfile.TemporaryDirectory() as scratch:
        prefix = Path(scratch, "cuda")
        channel = ["--override-channels", "--channel=conda-forge"]
        create = [conda, "create", "--yes", "--no-deps", f"--prefix={prefix}", *channel]
        host.run([*create, *_CUDA_PACKAGES], to="fetch CUDA's headers")
        (target,) = prefix.glob("targets/*")
        shutil.copytree(target / "include", folder / "include")
        shutil.copytree(target / "lib", folder / "lib64", symlinks=True)


if __name__ == "__main__":
    print(cuda(), root(), sep="\n")
