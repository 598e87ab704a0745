"""Checks that mpirun, the loader and torch all use one Open MPI, and that it is the right one."""

from __future__ import annotations

import shlex

from jetfleet.fleet.common.diagnosis import diagnose
from jetfleet.fleet.verify.observed import FleetSurvey, NodeSurvey, Part
from jetfleet.fleet.verify.verdicts import (
    Verdict,
    Verdicts,
    applying,
    explained,
    failed,
    last_lines,
    majority,
    passed,
    skipped,
)

_SYSTEM = "/usr"


def mpi(node: NodeSurvey, fleet: FleetSurvey) -> Verdicts:
    """Report the first fault. It is only a warning unless mpi is in `dist_backends`."""
    found, matters = node["mpi"], node.settings.uses_mpi
    installs, first = found["installs"], found["first"]
    with_cuda = [prefix for prefix, install in installs.items() if install["cuda"]]
    built = found["own"] or next(iter(with_cuda), None)
    if not installs and not node.settings.mpi.needs_open_mpi:
        yield skipped("mpi is not in `dist_backends`")
    elif not installs:
        evidence = f"the mpirun under {first} is of another kind" if first else "there is no mpirun"
        yield failed("Open MPI is not installed", evidence, applying("openmpi"))
    elif first not in installs:
        evidence = f"mpirun is in {built or next(iter(installs))}/bin, which is not on PATH"
        yield explained("bash: orted: command not found", evidence, matters=matters)
    elif built and first != built and (first == _SYSTEM or first not in with_cuda):
        yield failed(
            f"the Open MPI in {built} is shadowed by the one in {first}, which is first on PATH",
            "\n".join(f"{prefix}: {_described(installs[prefix])}" for prefix in (first, built)),
            _put_first(built, found),
            matters=matters,
        )
    elif error := installs[first]["error"]:
        known = diagnose(error)
        cause = known.cause if known else f"the Open MPI in {first} does not start"
        yield failed(cause, error, applying("openmpi"), matters=matters)
    elif wrong := _wrong_library(node, found):
        yield wrong
    elif matters and node.settings.require_cuda and first not in with_cuda:
        yield failed(
            f"the Open MPI in {first} is not CUDA-aware, so it refuses GPU tensors",
            "ompi_info says mpi_built_with_cuda_support:value:false\nA job would say: CUDA tensor "
            "detected and the MPI used doesn't have CUDA-aware MPI support",
            f"Build one that is, with `openmpi_install: build`:\n{applying('openmpi')}",
        )
    else:
        yield from _compare_with_peers(node, fleet)
        yield passed(f"{_described(installs[first])}, in {first}")


def _wrong_library(node: NodeSurvey, found: Part) -> Verdict | None:
    first, installs = found["first"], found["installs"]
    by_torch = (node.torch or {}).get("libmpi")
    library = found["library"] or {}
    path = by_torch or library.get("path")
    if library and not path:
        return failed(
            f"the loader cannot load {library['soname']}",
            last_lines(library["output"]),
            _put_first(first, found),
            matters=node.settings.uses_mpi,
        )
    owners = [prefix for prefix in installs if str(path).startswith(f"{prefix}/")]
    owner = max(owners, key=len, default=None)
    if path is None or owner == first:
        return None
    kind = f" ({_described(installs[owner])})" if owner else ""
    return failed(
        f"programs load another libmpi than that of the Open MPI in {first}, whose folder is not "
        "first for the loader",
        f"{'torch loads' if by_torch else 'the loader takes'} {path}{kind}",
        _put_first(first, found),
        matters=node.settings.uses_mpi,
    )


def _compare_with_peers(node: NodeSurvey, fleet: FleetSurvey) -> Verdicts:
    versions = {each.name: version for each in fleet.cluster(node) if (version := _version(each))}
    if node.name in versions and [versions[node.name]] != majority(versions.values()):
        others = sorted(set(versions.values()) - {versions[node.name]})
        yield failed(
            "the cluster has different releases of Open MPI, and those cannot work together",
            f"it has {versions[node.name]}; its peers have {' and '.join(others)}",
            f"Give all the same one, with `openmpi_install: build`:\n{applying('openmpi')}",
            matters=node.settings.uses_mpi,
        )


def _version(node: NodeSurvey) -> str | None:
    found = node.get("mpi")
    version: str | None = found.get("installs", {}).get(found.get("first"), {}).get("version")
    return version


def _described(install: Part) -> str:
    return f"Open MPI {install['version']}, {'' if install['cuda'] else 'not '}CUDA-aware"


def _put_first(prefix: str, found: Part) -> str:
    if prefix == found["own"]:
        return (
            f"Take the other one out of PATH and LD_LIBRARY_PATH in ~/.bashrc, and put {prefix} "
            f"first:\n{applying('openmpi')}"
        )
    folder = shlex.quote(prefix)
    return (
        "Put this at the top of ~/.bashrc on the node, where `ssh NODE COMMAND` reads it too:\n"
        f"export PATH={folder}/bin:$PATH LD_LIBRARY_PATH={folder}/lib"
        "${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
    )
