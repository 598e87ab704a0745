"""Real torchvision and torchaudio, compiled against a real torch on one node of two.

The sources are the releases that Debian keeps, so they are near torch's own and not the same.
"""

from functools import partial

import pytest
from support import assets, sources

from jetfleet.sim import host, rootfs, wheels
from jetfleet.sim.spec import NodeSpec

pytestmark = [pytest.mark.slow, pytest.mark.independent]

ADD_TOOLS = f"""
export PATH={host.SYSTEM_PATH} DEBIAN_FRONTEND=noninteractive
apt-get update
apt-get install --yes --no-install-recommends g++ make python3-dev
"""
BUILD_TOOLS = ["setuptools<80", "wheel", "ninja", "cmake<4", "pillow", "requests", "packaging"]
# Optimising takes most of a build's time. CMake ignores CFLAGS where it has flags of its own.
QUICK_COMPILER = """#!/bin/sh
exec g++ "$@" -O0 -g0 -w
"""
# Each prints a result that only a compiled operator can give.
OPERATORS = {
    "torchvision": (
        "boxes = torch.tensor([[0., 0, 9, 9], [1, 1, 9, 9], [20, 20, 30, 30]]);"
        "print(torch.ops.torchvision.nms(boxes, torch.tensor([.9, .8, .7]), .5).tolist())",
        "[0, 2]",
    ),
    "torchaudio": (
        "signal, a, b = torch.ones(1, 1, 3), torch.tensor([[1., -.5]]), torch.tensor([[.5, 0]]);"
        "print(torch.ops.torchaudio._lfilter(signal, a, b).flatten().tolist())",
        "[0.5, 0.75, 0.875]",
    ),
}


@pytest.mark.parametrize(
    ("source", "torch", "python"),
    [
        ("torchvision-0.14", "1.11", "3.8"),
        ("torchaudio-2.6", "2.13", "3.11"),
    ],
)
def test_one_node_compiles_it_and_both_compute_with_it(make_fleet, source, torch, python):
    package = source.partition("-")[0]
    folder = host.cached("root-python-dev", (rootfs.location().name, ADD_TOOLS))
    root = host.build_once(folder, partial(rootfs.build, prepare=ADD_TOOLS))
    fleet = make_fleet(*[NodeSpec(python=assets.python(python))] * 2, root=root)
    for node in fleet:
        node.write("/usr/local/bin/c++", QUICK_COMPILER, mode=0o755)
    variables = {
        "require_cuda": False,
        "torch_wheel": str(assets.wheel(f"torch-{torch}.*", slow=torch == "1.11")),
        "torch_apt_packages": [],
        "torch_probe_timeout": 600,
        f"{package}_tarball": str(sources.archive(source)),
        "python_build_env": {"CXX": "/usr/local/bin/c++"},
        "build_jobs": 1,
    }
    apply = partial(fleet.jetfleet, "apply", fleet.inventory(variables), "--tags", "pytorch")
    download = partial(wheels.download, BUILD_TOOLS, python)
    tools = host.build_once(host.cached("test-build-tools", (python, BUILD_TOOLS)), download)
    fleet.environment["PIP_FIND_LINKS"] += f" {tools.as_uri()}"

    first = apply(timeout=2 * 3600)
    print(first.stdout)
    assert first.rc == 0, first
    assert [node.exists(f"{node.home}/.cache/jetfleet/builds") for node in fleet] == [True, False]
    code, result = OPERATORS[package]
    for node in fleet:
        shown = fleet.ssh(node, f"python -c 'import torch, {package}; {code}'", timeout=600)
        assert shown.stdout.strip() == result, shown

    again = apply("--json", timeout=1800)
    assert [counts["changed"] for counts in again.json["hosts"].values()] == [0, 0]
