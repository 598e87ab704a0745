"""Real projects' own pyproject.toml files, unedited, on a node without internet."""

import sys
import tarfile
from functools import partial

import pytest
from support import assets, extras

from jetfleet.fleet.python.requirements_file import read_requirements
from jetfleet.sim import host, rootfs, wheels
from jetfleet.sim.spec import Mount, NodeSpec

pytestmark = [pytest.mark.slow, pytest.mark.independent]

# What PyPI's OpenCV loads. A board would use JetPack's instead.
OPENCV_LIBRARIES = ("libgl1", "libglib2.0-0")


def download(release, python, torch, folder):
    """Unpack the release's source as `project`, and fetch the wheels of what it requires."""
    pip = [sys.executable, "-m", "pip", "download", "--no-deps", f"--dest={folder}"]
    host.run([*pip, f"--no-binary={release.partition('==')[0]}", release], to=f"fetch {release}")
    (source,) = folder.iterdir()
    with tarfile.open(source) as archive:
        archive.extractall(folder, filter="data")
    (unpacked,) = filter(lambda path: path.is_dir(), folder.iterdir())
    lines = read_requirements(unpacked.rename(folder / "project") / "pyproject.toml").lines
    wheels.download(
        [*(str(each.requirement) for each in lines), str(torch)], python, folder / "wheels"
    )
    # jetfleet must not need any other torch than the node's.
    (folder / "wheels" / torch.name).unlink()


@pytest.mark.parametrize(
    ("release", "module", "python", "torch"),
    [
        # PyPI has a torchvision for this torch, and none for the CPU build of 2.13.
        ("ultralytics==8.4.190", "ultralytics", "3.8", "1.11.0"),
        ("flwr==1.42.0", "flwr", "3.11", "2.13.0+cpu"),
        ("sentence-transformers==6.3.0", "sentence_transformers", "3.11", "2.13.0+cpu"),
    ],
)
def test_it_installs_keeps_the_nodes_torch_and_imports(make_fleet, release, module, python, torch):
    wheel = assets.wheel(f"torch-{torch}-*", slow=python == "3.8")
    folder = host.build_once(
        host.cached("test-project", (release, python)), partial(download, release, python, wheel)
    )
    libraries = host.build_once(
        host.cached("test-opencv-libraries", (rootfs.location().name, OPENCV_LIBRARIES)),
        partial(extras.unpack_programs, OPENCV_LIBRARIES),
    )
    mounts = [Mount(libraries, "/opt/extras"), Mount(folder / "project", "/opt/project")]
    fleet = make_fleet(NodeSpec(python=assets.python(python), mounts=mounts))
    fleet[0].run("echo /opt/extras/usr/lib/*-linux-gnu > /etc/ld.so.conf.d/extras.conf; ldconfig")
    fleet.environment["PIP_FIND_LINKS"] += f" {(folder / 'wheels').as_uri()}"
    variables = {"python_requirements": folder / "project/pyproject.toml", "torch_wheel": wheel}
    variables |= {"require_cuda": False, "torch_apt_packages": [], "torch_probe_timeout": 600}
    apply = partial(fleet.jetfleet, "apply", fleet.inventory(variables), "--tags", "pytorch")

    result = apply(timeout=1800)
    assert result.rc == 0, result
    code = f"import {module}, torch; print(torch.__version__)"
    command = f"PYTHONPATH=/opt/project:/opt/project/py ~/.venvs/jetfleet/bin/python -c '{code}'"
    shown = fleet[0].run(command, user="jetson", timeout=600).stdout
    assert shown.splitlines()[-1].startswith(torch)
    assert "Nothing to do" in apply().output
