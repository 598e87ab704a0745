"""Reads which Open MPI a node has, and tries a new build."""

import re
from pathlib import Path

from jetfleet.node.lib import environment
from jetfleet.node.model import Result, TaskError, task
from jetfleet.node.runtime import Node, describe_end

CUDA_FLAG = "mca:mpi:base:param:mpi_built_with_cuda_support:value:"
_INFO_SECONDS = 120


@task
def has_cuda_headers(node: Node, *, cuda_home: Path) -> Result:
    return {"home": cuda_home, "found": (cuda_home / "include/cuda.h").exists()}


@task
def read_version_on_path(node: Node) -> Result:
    command = environment.provisioned(["mpirun", "--version"])
    said = node.run(command, check=False, timeout=_INFO_SECONDS).stdout
    found = re.search(r"\(Open ?(?:MPI|RTE)\) (\S+)", said)
    return {"version": found and found.group(1)}


@task
def has_program(node: Node, *, name: str) -> Result:
    """Return whether a login that runs a command, as mpirun's does, has `found` the program."""
    command = environment.provisioned(["sh", "-c", 'command -v "$0"', name])
    return {"found": node.run(command, check=False, timeout=_INFO_SECONDS).rc == 0}


@task
def try_out(node: Node, *, folder: Path) -> Result:
    """Run a build before it is moved into place. Return `cuda`: whether it reports CUDA support."""
    env = {"OPAL_PREFIX": str(folder), "LD_LIBRARY_PATH": str(folder / "lib")}
    command = [str(folder / "bin/ompi_info"), "--parsable", "--all"]
    ran = node.run(command, env=env, check=False, timeout=_INFO_SECONDS)
    if ran.rc != 0 or ran.timed_out:
        raise TaskError(
            "the new Open MPI does not run here, so it was not installed: ompi_info "
            + describe_end(ran),
            evidence=ran.last_lines,
            hint="If the node that built it has a library that this one lacks, name the package "
            "in `openmpi_apt_packages`.",
        )
    return {"cuda": CUDA_FLAG + "true" in ran.stdout}
