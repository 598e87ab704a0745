"""Two nodes whose torch has the real Accelerate, Transformers and Lightning beside it."""

import zipfile

from support import assets

from jetfleet.sim import host, rootfs, wheels
from jetfleet.sim.spec import Mount, NodeSpec

VARIABLES = {"torch_python": assets.TORCH_PYTHON, "require_cuda": False}
# These would bring a second torch along, so their other dependencies are listed.
NEEDING_TORCH = ["accelerate==1.16.0", "lightning==2.6.6", "torchmetrics==1.9.0"]
OTHERS = ["transformers==5.27.1", "lightning-utilities", "psutil"]


def unpack(folder):
    wheels.download(NEEDING_TORCH, rootfs.PYTHON_VERSION, folder, "--no-deps")
    wheels.download(OTHERS, rootfs.PYTHON_VERSION, folder)
    for file in list(folder.glob("*.whl")):
        with zipfile.ZipFile(file) as archive:
            archive.extractall(folder)
        file.unlink()


def fleet_with_libraries(make_fleet):
    packages = host.build_once(host.cached("test-recipes", (NEEDING_TORCH, OTHERS)), unpack)
    spec = NodeSpec(mounts=[assets.torch_mount(), Mount(packages, "/opt/recipes")])
    fleet = make_fleet(spec, spec)
    for node in fleet:
        script = "mkdir -p .config/jetfleet; echo export PYTHONPATH=/opt/recipes >"
        node.run(f"cd; {script} .config/jetfleet/env.sh", user=node.user)
    return fleet
