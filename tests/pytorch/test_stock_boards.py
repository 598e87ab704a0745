"""The default variables on JetPack 4.6, 5.1.2 and 6.2: the catalogue's own path, in one fleet."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path

import pytest
from pytorch import standins, tripwires
from support import assets
from support.apt_repository import AptRepository, Deb
from support.fleet import SimFleet
from support.process import Result

from jetfleet.fleet.pytorch.catalogue import LIBRARIES
from jetfleet.sim.plan import PYTHON_PREFIX
from jetfleet.sim.spec import NodeSpec

BOARDS = {
    "nano": ("nano-4.6", "3.6"),
    "jp5": ("orin-nano-5.1.2", "3.8"),
    "jp6": ("orin-nano-6.2", "3.10"),
}
VENV = "/home/jetson/.venvs/jetfleet"
SYSTEM = ("libopenblas.so.0", "libmpi_cxx.so.40")
NEEDS_NEW_CUSOLVER = "ctypes.CDLL('libcusolver.so.11').present"


@dataclass
class Lab:
    fleet: SimFleet
    inventory: Path
    mirror: Path
    index: Path
    dry_run: Result | None = None
    untouched_by_dry_run: bool = False
    first: Result | None = None

    def apply(self, *options: str) -> Result:
        links = f"{self.fleet.environment['PIP_FIND_LINKS']} {self.index.as_uri()}"
        command = ["apply", self.inventory, "--skip-tags", "rendezvous", *options]
        return self.fleet.jetfleet(*command, env={"PIP_FIND_LINKS": links})

    def freeze(self, name: str) -> dict[str, str]:
        folders = self.fleet[name].run(f"ls {VENV}/lib/python3.*/site-packages").stdout
        return dict(re.findall(r"^(\w+)-(.+)\.dist-info$", folders, re.MULTILINE))


def publish_wheels(mirror: Path, index: Path) -> None:
    standins.torch(
        mirror,
        "torch-1.10.0-cp36-cp36m-linux_aarch64.whl",
        ['dataclasses; python_version < "3.7"', "typing-extensions"],
        backends=["gloo", "mpi"],
        libraries=SYSTEM,
        on_import="import dataclasses",
    )
    standins.torch(
        mirror,
        "torch-1.11.0-cp38-cp38-linux_aarch64.whl",
        ["typing-extensions"],
        backends=["gloo", "mpi"],
        libraries=SYSTEM,
    )
    standins.torch(
        mirror,
        "torch-2.8.0-cp310-cp310-linux_aarch64.whl",
        ['triton; platform_machine == "x86_64"'],
        libraries=[*SYSTEM, "libcudss.so.0", "libcusparseLt.so.0"],
        on_inverse=NEEDS_NEW_CUSOLVER,
    )
    standins.wheel(mirror, "torchvision-0.23.0-cp310-cp310-linux_aarch64.whl", requires=["pillow"])
    for library in LIBRARIES.values():
        standins.library_archive(mirror / library.source.name, library.soname)
    for name in (
        "numpy-1.19.4-cp36-cp36m-manylinux2014_aarch64.whl",
        "numpy-1.19.5-cp36-cp36m-manylinux2014_aarch64.whl",
        "numpy-1.24.4-cp38-cp38-manylinux_2_17_aarch64.whl",
        "numpy-1.26.4-cp310-cp310-manylinux_2_28_aarch64.whl",
        "numpy-1.26.5-cp310-cp310-manylinux_2_39_aarch64.whl",
        "numpy-2.2.6-cp310-cp310-manylinux_2_17_aarch64.whl",
        "torchvision-0.24.0-cp310-cp310-manylinux_2_28_aarch64.whl",
        "pillow-11.0-py3-none-any.whl",
    ):
        standins.wheel(index, name)
    standins.wheel(index, "detector-1.0-py3-none-any.whl", requires=["torch>=2", "torchvision"])


def publish_packages(fleet: SimFleet) -> None:
    blas, mpi = ({f"/usr/lib/{name}": standins.shared_library(name)} for name in SYSTEM)
    # As on Ubuntu 18.04 and 20.04, most of distutils comes only with a package.
    for name in ("nano", "jp5"):
        fleet[name].run(f"cd {PYTHON_PREFIX}/lib/python3.*/distutils && mv cmd.py cmd.absent")
    restore = f"#!/bin/sh\ncd {PYTHON_PREFIX}/lib/python3.*/distutils && mv cmd.absent cmd.py\n"
    # JetPack's own cuSOLVER, which lacks a symbol that the wheel needs.
    fleet["jp6"].write(
        "/usr/lib/libcusolver.so.11", standins.shared_library("libcusolver.so.11", "old")
    )
    fleet["jp6"].run("ldconfig")
    AptRepository(fleet).publish(
        Deb("libopenblas-dev", files=blas),
        Deb("libopenmpi-dev", files=mpi),
        Deb("libomp-dev"),
        Deb("openmpi-bin"),
        Deb("python3-distutils", scripts={"postinst": restore}),
    )


@pytest.fixture(scope="module")
def lab(make_module_fleet) -> Lab:
    fleet = make_module_fleet(
        *(
            NodeSpec(name=name, board=board, python=assets.python(python), machine="aarch64")
            for name, (board, python) in BOARDS.items()
        )
    )
    mirror, index = fleet.home / "mirror", fleet.home / "index"
    publish_wheels(mirror, index)
    standins.pin_checksums(fleet, mirror)
    publish_packages(fleet)
    lab = Lab(fleet, fleet.inventory({"download_mirror": fleet.serve(mirror)}), mirror, index)
    before = [node.snapshot() for node in fleet]
    lab.dry_run = lab.apply("--check", "--diff")
    unchanged = [node.snapshot() for node in fleet] == before
    lab.untouched_by_dry_run = unchanged and not list(fleet.cache_dir.glob("artifacts/files/*"))
    lab.first = lab.apply()
    assert lab.first.rc == 0, lab.first
    return lab


def test_a_plain_prune_keeps_what_the_nodes_have_installed(lab):
    for folder in lab.fleet.cache_dir.glob("artifacts/files/*"):
        os.utime(folder, (0, 0))
    assert lab.fleet.jetfleet("cache", "prune", "--json").json["files"] == []


def test_a_dry_run_on_fresh_boards_tells_and_neither_changes_nor_downloads(lab):
    assert lab.dry_run.rc == 0, lab.dry_run
    assert lab.untouched_by_dry_run
    for text in ("torch-1.11.0-cp38", "libcudss", "libopenmpi-dev", "no-binary = torch"):
        assert text in lab.dry_run.output


@pytest.mark.parametrize(
    ("name", "torch", "numpy"),
    [("nano", "1.10.0", "1.19.4"), ("jp5", "1.11.0", "1.24.4"), ("jp6", "2.8.0", "1.26.4")],
)
def test_each_board_gets_its_own_torch_and_numpy(lab, name, torch, numpy):
    show = "-c 'import torch, numpy; print(torch.__version__, numpy.__version__)'"
    node = lab.fleet[name]
    assert node.run(f"{VENV}/bin/python {show}", user=node.user).stdout == f"{torch} {numpy}\n"
    assert lab.fleet.ssh(node, f"python {show}").stdout == f"{torch} {numpy}\n"
    assert f"torch {torch}, CUDA 12.6 on Stand-in GPU" in lab.first.output
    assert node.run("find /home /opt/jetfleet /tmp -name '*.whl'", check=False).stdout == ""


def test_only_the_venv_gets_the_newer_cusolver_whatever_the_loader_path_says(lab):
    node, code = lab.fleet["jp6"], f"import ctypes; {NEEDS_NEW_CUSOLVER}"
    in_venv = f'LD_LIBRARY_PATH=/usr/lib {VENV}/bin/python -c "import torch; {code}"'
    assert node.run(in_venv, user=node.user, check=False).rc == 0
    assert "undefined symbol" in node.run(f'python3 -c "{code}"', check=False).stderr


def test_markers_are_read_for_the_node_and_pip_fits_its_python(lab):
    assert lab.freeze("nano")["dataclasses"] == "0.8"
    assert lab.freeze("nano")["pip"] == "21.3.1"
    assert "dataclasses" not in lab.freeze("jp5")
    assert lab.freeze("jp6").keys() == {"torch", "numpy", "pip"}


def test_distutils_is_installed_only_where_pip_needs_it(lab):
    has = [node.run("dpkg -s python3-distutils", check=False).rc == 0 for node in lab.fleet]
    assert has == [True, True, False]


def test_mixed_generations_are_warned_of_once_and_before_any_change(lab):
    output = lab.first.output
    assert output.count("different versions of torch") == 1
    assert output.index("cluster_name: torch_1_10_0") < output.index("  changed  ")


def test_a_second_apply_changes_nothing_and_needs_no_cache_pip_or_apt(lab):
    for node in lab.fleet:
        tripwires.lay(node)
    elsewhere = lab.fleet.home / "empty-cache"
    result = lab.fleet.jetfleet(
        *("apply", lab.inventory, "--skip-tags=rendezvous", "--json"),
        env={"JETFLEET_CACHE_DIR": str(elsewhere), **tripwires.NO_PIP},
    )
    assert result.rc == 0, result
    assert [host["changed"] for host in result.json["hosts"].values()] == [0, 0, 0]
    assert [tripwires.tripped(node) for node in lab.fleet] == [[], [], []]
    assert not list(elsewhere.glob("artifacts/files/*"))


def test_lost_libraries_come_back_and_torchvision_is_the_publishers(lab):
    node = lab.fleet["jp6"]
    node.run("rm /opt/jetfleet/lib/libcudss*/*.so.0.7.1 /etc/ld.so.conf.d/jetfleet*; ldconfig")
    node.run(f"rm {VENV}/lib/jetfleet/libcusolver*/*.7.1")
    result = lab.apply("-l", "jp6", "--tags", "pytorch", "-e", "python_packages=detector")
    assert result.rc == 0, result
    assert lab.freeze("jp6")["torchvision"] == "0.23.0"
    assert lab.freeze("jp6")["pillow"] == "11.0"


def test_the_oldest_pip_also_keeps_torch_and_pypis_torchvision_is_never_taken(lab):
    node, name = lab.fleet["nano"], "torch-1.10.0-cp36-cp36m-linux_aarch64.whl"
    node.write(f"/srv/{name}", (lab.mirror / name).read_bytes())
    swap = f"{VENV}/bin/pip install --no-index -f /srv --no-deps --force-reinstall torch"
    assert "Cannot install torch" in node.run(swap, user=node.user, check=False).stderr
    standins.wheel(lab.index, "torchvision-0.11.1-cp36-cp36m-manylinux2014_aarch64.whl")
    result = lab.apply("-l", "nano", "--tags", "pytorch", "-e", "python_packages=torchvision")
    assert result.rc == 2, result
    assert "could not download vision-0.11.1.tar.gz" in result.output
    assert "torchvision" not in lab.freeze("nano")


def test_a_backend_that_no_wheel_has_is_refused_with_the_alternative(lab):
    result = lab.apply("-l", "jp5", "-e", "dist_backends=nccl")
    assert result.rc == 2, result
    assert "no torch in the catalogue for JetPack 5.1.2 has a working nccl" in result.output
    assert "dist_backends: [mpi]" in result.output
    assert "Install PyTorch" not in result.output
