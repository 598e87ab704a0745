"""A project's requirements on nodes without internet: compiled once, locked, and verified."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

import pytest
from python import bench
from pytorch import standins, tiny_torch, tripwires
from support import assets
from support.apt_repository import AptRepository, Deb
from support.fleet import SimFleet

from jetfleet.sim.spec import NodeSpec

VENV = "/home/jetson/.venvs/jetfleet"
JETPACK_CV2 = {"/usr/lib/python3/dist-packages/cv2/__init__.py": "__version__ = '4.8.0'\n"}


@dataclass
class Lab:
    fleet: SimFleet
    index: Path
    inventory: Path
    env: dict[str, str]

    @classmethod
    def make(cls, fleet: SimFleet, torch: str = "torch-2.8.0-py3-none-any.whl", **variables) -> Lab:
        index = fleet.home / "index"
        standins.wheel(index, "numpy-1.26.4-py3-none-any.whl")
        wheel = standins.torch(fleet.project, torch)
        own = {"torch_wheel": wheel.name, "require_cuda": False}
        inventory = fleet.inventory(own | {"python_requirements": "requirements.txt"} | variables)
        links = f"{fleet.environment['PIP_FIND_LINKS']} {fleet.serve(index)}/"
        return cls(fleet, index, inventory, {"PIP_FIND_LINKS": links})

    def require(self, *lines: str) -> None:
        (self.fleet.project / "requirements.txt").write_text("\r\n".join(lines), "utf-16")

    def jetfleet(self, command: str, *options: str, rc: int = 0, **env: str):
        own = {"apply": ["--tags", "pytorch"], "verify": ["--quick", "--only", "torch"]}
        words = [command, self.inventory, *own.get(command, ()), *options]
        result = self.fleet.jetfleet(*words, env=self.env | env)
        print(result.output)
        assert result.rc == rc, result
        return " ".join(result.output.split())

    def python(self, node: int, code: str) -> str:
        command = f"{VENV}/bin/python -c '{code}'"
        return self.fleet[node].run(command, user="jetson").stdout.strip()


def test_a_node_added_later_gets_the_locked_versions_and_the_boards_builds(make_fleet):
    lab = Lab.make(make_fleet(*[NodeSpec(files=JETPACK_CV2)] * 2))
    standins.wheel(lab.index, "yolo-1-py3-none-any.whl", requires=["torch", "opencv-python>=4.6"])
    standins.wheel(lab.index, "opencv_python-4.12-py3-none-any.whl", files={"cv2.py": ""})
    lab.require("yolo")
    assert "Wrote pylock.inventory-1.toml" in lab.jetfleet("lock", "-l", "orin01")

    standins.wheel(lab.index, "yolo-2-py3-none-any.whl")
    elsewhere = {"JETFLEET_CACHE_DIR": str(lab.fleet.home / "other")}
    lab.jetfleet("apply", **elsewhere)
    show = "import cv2, yolo; print(cv2.__version__, yolo.__version__)"
    assert [lab.python(node, show) for node in (0, 1)] == ["4.8.0 1"] * 2

    lab.fleet[1].run(f"cd {VENV}/lib/*/site-packages; sed -i 's/^Version: 1/&.1/' yolo-*/METADATA")
    lab.fleet[1].run(f"cd {VENV}/lib/*/site-packages; echo >> yolo-1.dist-info/RECORD")
    said = lab.jetfleet("verify", rc=2)
    assert "yolo 1 is locked, and 1.1 is installed" in said and "orin02" in said


def test_verify_reports_what_the_lock_has_dropped_and_apply_would_uninstall(make_fleet):
    lab = Lab.make(make_fleet(NodeSpec(files=JETPACK_CV2)))
    for name in ("dropped", "shared"):
        standins.wheel(lab.index, f"{name}-1-py3-none-any.whl")
    lab.require("opencv-python", "dropped", "shared")
    lab.jetfleet("apply")
    lab.fleet[0].run(
        f"cd {VENV}/lib/*/site-packages; mkdir own-1.dist-info; cd own-1.dist-info; "
        "printf 'Name: own\\nVersion: 1\\nRequires-Dist: shared\\n' > METADATA; "
        "echo own-1.dist-info/METADATA,, > RECORD",
        user="jetson",
    )
    lab.require("opencv-python")
    lab.jetfleet("lock")
    said = lab.jetfleet("verify", rc=2)
    assert set(re.findall(r"(\S+ \S+) is no longer locked", said)) == {"dropped 1"}
    assert " uninstall dropped 1 " in lab.jetfleet("apply")
    lab.jetfleet("verify")


@pytest.mark.slow(wheels=False)
def test_a_node_that_is_upgraded_in_place_has_its_sources_compiled_again(make_fleet):
    lab = Lab.make(make_fleet(1))
    archive = bench.sdist(lab.index, "tool", "1")
    bench.project(lab.fleet.project / "checkout", "own", "1")
    sha256 = hashlib.sha256(archive.read_bytes()).hexdigest()
    lab.require(f"tool==1 --hash=sha256:{sha256}", "./checkout")
    lab.jetfleet("lock")
    lab.jetfleet("apply")
    assert "is up to date" in lab.jetfleet("lock")
    assert "0 changed" in lab.jetfleet("apply")
    lab.fleet[0].run(r"sed -Ei 's/(REVISION: [0-9]+)\.[0-9]+/\1.9/' /etc/nv_tegra_release")
    said = lab.jetfleet("apply")
    assert "build tool" in said and "install own 1, tool 1" in said
    assert "0 changed" in lab.jetfleet("apply")


@pytest.mark.slow(wheels=False)
def test_a_lock_through_a_projects_life(make_fleet):
    lab = Lab.make(make_fleet(1))
    node, fleet = lab.fleet[0], lab.fleet
    for number in range(100):
        standins.wheel(lab.index, f"p{number}-1-py3-none-any.whl")
    repository = bench.project(fleet.home / "repository", "tool", "1.0")
    bench.commit(repository)
    bench.project(fleet.project / "own", "own", "1")
    lines = [*(f"p{n}" for n in range(100)), f"tool @ git+{repository.as_uri()}@main", "-e ./own"]
    lab.require(*lines)
    lab.jetfleet("apply")
    assert "0 changed" in lab.jetfleet("apply")
    standins.wheel(lab.index, "p0-2-py3-none-any.whl")
    lab.jetfleet("lock")
    assert "is up to date" in lab.jetfleet("lock")
    lab.jetfleet("verify")

    tripwires.lay(node)
    empty = {"JETFLEET_CACHE_DIR": str(fleet.home / "empty"), **tripwires.NO_PIP}
    assert "0 changed" in lab.jetfleet("apply", **empty)
    assert tripwires.tripped(node) == [] and not list(fleet.home.glob("empty/*/notes/resolution"))

    standins.wheel(lab.index, "small-1-py3-none-any.whl")
    lab.require(*lines, "small")
    before = node.snapshot()
    assert "it lacks the requirement small" in lab.jetfleet("apply", rc=2)
    assert "is out of date" in lab.jetfleet("verify", rc=2) and node.snapshot() == before
    assert "add small 1" in lab.jetfleet("lock")
    received = tripwires.received_bytes(node)
    assert " install small 1 ok " in lab.jetfleet("apply")
    # The agent's code is nearly all of that. pip's wheel alone would be 1.8 MB.
    assert tripwires.received_bytes(node) - received < 700_000

    second = bench.commit(bench.project(repository, "tool", "1.0", files={"tool/new.py": ""}))
    bench.project(fleet.project / "own", "own", "1", files={"own/new.py": ""})
    lab.require(*lines)
    said = lab.jetfleet("lock", "--upgrade", "tool")
    assert f"-> 1.0 ({second[:8]})" in said and "p0" not in said
    assert "uninstall small 1" in lab.jetfleet("apply")
    assert lab.python(0, "import own.new, tool.new, p0; print(p0.__version__)") == "1"
    assert "p0 1 -> 2" in lab.jetfleet("lock", "--upgrade")
    assert "the lock has no p0o" in lab.jetfleet("lock", "--upgrade", "p0o", rc=1)


@pytest.mark.slow(wheels=False)
def test_a_missing_header_is_named_and_then_one_node_compiles_for_all(make_fleet):
    nodes = [NodeSpec(python=assets.python("3.6"), board="nano-4.6")] * 2
    lab = Lab.make(make_fleet(*nodes, root=assets.compiler_root()))
    native = {"a.c": "#include <portaudio.h>\nint answer = ANSWER;"}
    archive = bench.sdist(lab.index, "sound", "1", ["helper"], native)
    standins.wheel(lab.index, "helper-1-py3-none-any.whl")
    sha256 = hashlib.sha256(archive.read_bytes()).hexdigest()
    lab.require(f"sound==1 --hash=sha256:{sha256}")
    assert "lacks the header portaudio.h, of portaudio19-dev" in lab.jetfleet("apply", rc=2)

    header = {"/usr/include/portaudio.h": b"#define ANSWER 42\n"}
    AptRepository(lab.fleet).publish(Deb("portaudio19-dev", files=header))
    lab.jetfleet("apply", "-e", "python_apt_packages=portaudio19-dev")
    show = (
        'import ctypes, helper, sound; library = ctypes.CDLL(sound.__path__[0] + "/native.so"); '
        'print(ctypes.c_int.in_dll(library, "answer").value)'
    )
    assert [lab.python(node, show) for node in (0, 1)] == ["42", "42"]
    built = [n.run("ls ~jetson/.cache/jetfleet/builds", check=False).stdout for n in lab.fleet]
    assert sorted(map(bool, built)) == [False, True]

    lab.fleet[1].run(f"rm -r {VENV}")
    assert "build sound" not in lab.jetfleet("apply", "-l", "orin02", "-e", "jetfleet_offline=true")
    assert lab.python(1, show) == "42"


@pytest.mark.slow(wheels=False)
def test_torchvision_and_torchaudio_are_compiled_for_the_nodes_torch_and_for_another(make_fleet):
    fleet = make_fleet(NodeSpec(python=assets.python("3.8")), root=assets.compiler_root())
    mirror = fleet.home / "mirror"
    mirror.mkdir()
    lab = Lab.make(fleet, "torch-1.11.0+nv1-py3-none-any.whl", download_mirror=fleet.serve(mirror))
    AptRepository(fleet).publish(*(Deb(f"lib{name}-dev") for name in ("openblas", "jpeg", "png")))
    tiny_torch.write_tools(lab.index)
    for name in ("torchvision-0.19.0", "pillow-10"):
        standins.wheel(lab.index, f"{name}-py3-none-any.whl")
    standins.wheel(lab.index, "detector-1-py3-none-any.whl", requires=["torchvision"])
    for release in ("0.12.0", "0.13.0"):
        tiny_torch.write_vision(mirror, f"vision-{release}.tar.gz")
    for release in ("0.11.0", "0.12.0"):
        tiny_torch.write_audio(mirror, f"audio-{release}.tar.gz")
    lab.require("detector", "torchaudio")
    show = "import torchaudio as a, torchvision as v; print(a.built_for, v.version.built_for)"
    lab.jetfleet("apply")
    assert lab.python(0, show) == "1.11.0+nv1 1.11.0+nv1"
    lab.jetfleet("lock")
    assert "0 changed" in lab.jetfleet("apply")

    newer = standins.torch(fleet.project, "torch-1.12.0+nv2-py3-none-any.whl").name
    assert "its own torch 1.11.0+nv1" in lab.jetfleet("apply", "-e", f"torch_wheel={newer}", rc=2)
    lab.jetfleet("lock", "-e", f"torch_wheel={newer}")
    assert "torchvision 0.13.0" in lab.jetfleet("apply", "-e", f"torch_wheel={newer}")
    assert lab.python(0, show) == "1.12.0+nv2 1.12.0+nv2"
