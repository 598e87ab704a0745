"""The Python that has torch: which one it is on this node, and how it is started."""

import os
from typing import Any, Dict, List, Mapping, Optional, Sequence, Tuple

from jetfleet.node.containers import catalogue, docker
from jetfleet.node.containers.container import Container
from jetfleet.node.jetson.probe import read_jetson
from jetfleet.node.lib import environment, sysfs
from jetfleet.node.lib.process import Completed
from jetfleet.node.model import MissingError, Result, TaskError, task
from jetfleet.node.python import child_scripts
from jetfleet.node.python.programs import run_program
from jetfleet.node.runtime import Node, describe_end

# What the inventory says: `python` (empty unless it is named), `venv` and `venv_is_named`; and
# an `image` (empty without one) with its `mounts` and `devices`. `is_bare` leaves out the packages
# on top of the image.
PythonSpec = Dict[str, Any]

# The block of the environment file that `apply` writes once a Python is set up.
ENVIRONMENT_BLOCK = "pytorch"
_LIST_SECONDS = 120


class PythonEnv:
    """One interpreter, on the node or in a `container`.

    If it is missing, `command` and all that starts it raise MissingError.
    """

    def __init__(
        self,
        node: Node,
        path: str,
        exists: bool = True,
        note: str = "",
        container: Optional[Container] = None,
    ) -> None:
        self._node = node
        self.path = path
        self.exists = exists
        # What to tell the user if this is neither `torch_python` nor the venv.
        self.note = note
        self.container = container
        # For messages.
        self.name = "{} in the image {}".format(path, container.name) if container else path

    @classmethod
    def resolve(cls, node: Node, spec: PythonSpec) -> "PythonEnv":
        """Choose `torch_python`, else the venv, else `python3` on a node that never had either.

        A relative path starts in the home folder, and a bare name is looked up on the user's PATH.
        With an image, it is the venv on top of it, else its `torch_python` or `python3`. A node
        that lacks the image raises MissingError.
        """
        if spec["image"]:
            container = _find_container(node, spec)
            on_top = container.site and container.venv + "/bin/python"
            return cls(node, on_top or spec["python"] or "python3", container=container)
        name, note = node.expand(spec["python"]), ""
        if not name:
            venv = _from_home(node.expand(spec["venv"]))
            if spec["venv_is_named"] or _was_provisioned(venv):
                name = os.path.join(venv, "bin/python")
            else:
                name = "python3"
                note = "there is no venv at {} and no `torch_python`".format(venv)
        path = _from_home(name) if "/" in name else _look_up(node, name)
        exists = os.path.isabs(path) and os.path.isfile(path) and os.access(path, os.X_OK)
        return cls(node, path, exists, note and "using {}, because {}".format(path, note))

    @property
    def inside(self) -> "PythonEnv":
        """This Python for a process that is in its container already."""
        return PythonEnv(self._node, self.path) if self.container else self

    def command(
        self,
        argv: Sequence[str] = (),
        env: Optional[Mapping[str, str]] = None,
        cwd: Optional[str] = None,
    ) -> List[str]:
        """Return the command line that runs this Python with `argv`.

        Start it under `environment.provisioned`, unless it is part of a job, which already is.
        """
        if not self.exists:
            raise MissingError(
                "there is no Python at {}".format(self.path),
                hint="Run `jetfleet apply --tags pytorch`, or point `torch_python` at a Python "
                "that has torch.",
            )
        variables = map("=".join, (env or {}).items())
        if self.container:
            start = self.container.command([self.path, *argv], cwd=cwd or "/", names=env or ())
            return ["env", *variables, *start]
        if not (env or cwd):
            return [self.path, *argv]
        in_folder = ["/bin/sh", "-c", 'cd "$0" && exec "$@"', cwd or "."]
        return ["env", *variables, *in_folder, self.path, *argv]

    def call(
        self,
        function: str,
        *arguments: Any,
        timeout: float,
        leave_no_trace: bool = True,
        isolated: bool = False,
    ) -> Tuple[Dict[str, Any], Completed]:
        """Run a function of `child_scripts`. Return what it reported, and how the process ended.

        An `isolated` Python gets neither the environment file nor the user's own packages.
        """
        env = {"PYTHONDONTWRITEBYTECODE": "1", "CUDA_CACHE_DISABLE": "1"} if leave_no_trace else {}
        command = (
            self.command(["-IB"]) if isolated else environment.provisioned(self.command(env=env))
        )
        return run_program(
            self._node, command, child_scripts, function, *arguments, timeout=timeout
        )

    def packages(self) -> Result:
        """Return its `packages` and `torch` build, with its `path`, `note` and `markers`.

        `image` has the `name` and `id` of the image that it is in, if any.
        """
        found, ended = self.call("list_packages", timeout=_LIST_SECONDS)
        if "packages" not in found:
            raise TaskError(
                "{} does not start: it {}".format(self.name, describe_end(ended)),
                hint="Repair it, run `jetfleet apply --tags pytorch`, or point `torch_python` at "
                "another Python.",
                evidence=ended.last_lines,
            )
        return {**found, "path": self.name, "note": self.note, "image": self.image}

    @property
    def image(self) -> Optional[Dict[str, str]]:
        keys = ("name", "id", "architecture", "top_layer")
        return {key: getattr(self.container, key) for key in keys} if self.container else None


@task
def list_packages(node: Node, *, python: PythonSpec) -> Result:
    return PythonEnv.resolve(node, python).packages()


def _find_container(node: Node, spec: PythonSpec) -> Container:
    name = catalogue.choose(spec["image"], read_jetson()["l4t"])
    image = docker.find_image(node, name)
    if not image:
        raise MissingError(
            "the node does not have the image {}".format(name),
            hint="Run `jetfleet apply --tags pytorch`.",
        )
    # One for each image, since what it holds was chosen to fit that.
    venv = "{}-{}".format(_from_home(node.expand(spec["venv"])), docker.short_id(image["Id"]))
    return Container(
        node, name, image, spec["mounts"], spec["devices"], venv=venv, is_bare=spec.get("is_bare")
    )


def _from_home(path: str) -> str:
    return os.path.join(os.path.expanduser("~"), path)


def _was_provisioned(venv: str) -> bool:
    """Return whether the venv, or any trace of a Python that `apply` set up, is on the node."""
    if any(os.path.lexists(os.path.join(venv, name)) for name in ("pyvenv.cfg", "bin/python")):
        return True
    settings = sysfs.text(_from_home(environment.ENVIRONMENT_FILE)) or ""
    return "jetfleet " + ENVIRONMENT_BLOCK in settings


def _look_up(node: Node, name: str) -> str:
    """Return the program's path on the user's PATH, or its name if it is not there."""
    command = environment.provisioned(["/bin/sh", "-c", 'echo; command -v "$0"', name])
    ended = node.run(command, check=False, timeout=30)
    return _from_home(ended.stdout.splitlines()[-1]) if ended.rc == 0 else name
