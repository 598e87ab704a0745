"""The venv that holds the packages on top of an image. Its Python runs only in that image."""

import re
from pathlib import Path
from typing import List

from jetfleet.node import files
from jetfleet.node.containers import docker, images
from jetfleet.node.containers.container import PTH_FILE
from jetfleet.node.jetson.probe import read_jetson
from jetfleet.node.lib import disk
from jetfleet.node.model import Change, Plan, Result, task
from jetfleet.node.python import candidate, installed, receipt
from jetfleet.node.python import venv as venvs
from jetfleet.node.python.board import module_versions
from jetfleet.node.python.env import PythonEnv, PythonSpec
from jetfleet.node.runtime import Node

# The image's folders are named one by one, since its Python may itself be a venv's.
_CREATE = """
import os, site, sys, venv
folders = [each for each in sys.path if each.endswith(("site-packages", "dist-packages"))]
venv.create(sys.argv[1], symlinks=True)
with open(sys.argv[2] + ".new", "w") as file:
    file.writelines("import site; site.addsitedir({!a})\\n".format(each) for each in folders)
os.rename(file.name, sys.argv[2])
"""


@task
def survey_image_venv(node: Node, *, python: PythonSpec, modules: List[str]) -> Result:
    """Return what `installed.survey` does, with the image's own packages in `python`.

    Also the `venv`, and the `versions` of those `modules` that the image has.
    """
    bare = PythonEnv.resolve(node, python)
    assert bare.container
    venv, found = Path(bare.container.venv), bare.packages()
    venvs.refuse_foreign_folder(venv)
    site = venvs.site_packages(venv, found)
    return {
        "board": read_jetson(),
        "python": found,
        "venv": venv,
        "versions": module_versions(bare, modules),
        **installed.read_packages(venv, site),
    }


@task
def make_image_venv(node: Node, *, python: PythonSpec, venv: Path, site: Path) -> Plan:
    """Create or repair the venv, and remove those of images that the node no longer has."""

    def create() -> None:
        # The receipt comes first, so that a half-created venv is recognised as ours.
        venv.mkdir(parents=True, exist_ok=True)
        receipt.write(venv, receipt.read(venv))
        arguments = ["-c", _CREATE, str(venv), str(site / PTH_FILE)]
        node.run(PythonEnv.resolve(node, python).command(arguments))
        disk.flush_tree(venv)

    yield from candidate.tidy(venv)
    if venvs.empty_file(venv) or not files.read(site / PTH_FILE):
        yield Change("create the venv {}".format(venv), create)
        for each in _without_image(node, venv):
            yield from files.absent(node, each)
    return {}


def _without_image(node: Node, venv: Path) -> List[Path]:
    present = {docker.short_id(image["Id"]) for image in images.all_images(node)}
    name = re.compile(re.escape(venv.name.rpartition("-")[0]) + "-([0-9a-f]{12})")
    ours = [path.parents[3] for path in venv.parent.glob("*/lib/*/site-packages/" + PTH_FILE)]
    found = [(path, name.fullmatch(path.name)) for path in ours]
    return [path for path, match in found if match and match.group(1) not in present]
