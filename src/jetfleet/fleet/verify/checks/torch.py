"""Checks torch as the login user's own programs get it."""

from __future__ import annotations

import re
import shlex
from dataclasses import replace

from packaging.version import Version

from jetfleet.fleet.common.diagnosis import diagnose, diagnose_failure
from jetfleet.fleet.common.signatures import NO_DISTRIBUTED, NO_GPU_ACCESS
from jetfleet.fleet.pytorch.proof import cannot_import, extension_problem
from jetfleet.fleet.verify.checks.packages import damage, packages
from jetfleet.fleet.verify.observed import FleetSurvey, NodeSurvey, Part
from jetfleet.fleet.verify.verdicts import (
    Verdict,
    Verdicts,
    applying,
    blocked,
    could_not_run,
    crashed,
    explained,
    failed,
    failed_with,
    last_lines,
    passed,
    running,
    skipped,
    warned,
)
from jetfleet.node.containers import catalogue

_NOT_IMPORTED = "--quick does not import torch"
_IMPORT_ERROR = "cannot import name 'init_process_group' from 'torch.distributed'"


def torch(node: NodeSurvey, fleet: FleetSurvey) -> Verdicts:
    python = node["python"]
    if python["error"]:
        fix = f"Point `torch_python` at a Python that has torch, or run:\n{applying('pytorch')}"
        yield failed(f"{python['path']} does not start", str(python["error"]), fix)
        return
    if python["note"] and python["torch"]:
        fix = "If that is the Python you mean, name it in `torch_python`."
        evidence = f"torch {python['torch']['version']}: {python['note']}"
        yield warned("torch comes from a Python that jetfleet did not set up", evidence, fix)
    yield from _indexes(python)
    yield from damage(node)
    yield from packages(node)
    build, wanted = python["torch"], node.settings.torch.version
    version = (node.torch or {}).get("version") or (build or {}).get("version")
    # Only its numbers, since some of NVIDIA's versions are not valid ones.
    if wanted and version and not wanted.admit(Version(re.split(r"\.?[^\d.]", version)[0])):
        evidence = f"it has torch {version}, and `torch_version` is {wanted}"
        fix = f"Correct `torch_version`, or run:\n{applying('pytorch')}"
        yield failed("torch is not the release that the inventory asks for", evidence, fix)
    if build is None:
        yield _unfit(node, "No module named 'torch'", f"{python['path']} finds no torch")
    elif build["cpu_only"] and node.settings.require_cuda:
        evidence = f"torch {build['version']} has torch.version.cuda = None"
        yield _unfit(node, "Torch not compiled with CUDA enabled", evidence)
    elif node.torch is None:
        yield from _fit_to_cuda(node, build)
        yield skipped(_NOT_IMPORTED) if fleet.quick else could_not_run(node.errors["torch"])
    elif problem := extension_problem(node.torch):
        yield failed_with(problem)
    elif node.torch["end"]:
        yield _failure(node, fleet, node.torch)
    else:
        yield from _noise(node.torch["output"])
        device = f"CUDA {node.torch['cuda']}" if node.torch.get("gpu") else "CPU only"
        yield passed(f"{node.torch['version']}, {device}")


def distributed(node: NodeSurvey, fleet: FleetSurvey) -> Verdicts:
    wanted = [each.value for each in node.settings.backends]
    if not wanted:
        yield skipped("`dist_backends` is empty")
        return
    build = node["python"].get("torch") or {}
    present = (node.torch or {}).get("backends")
    sends_over_mpi = node.settings.uses_mpi and (present is None or "mpi" in present)
    if sends_over_mpi and node.settings.require_cuda and _is_release(build, "2.1"):
        evidence = f"it has torch {build['version']}; the fault is fixed in 2.2"
        yield explained("No backend type associated with device type cuda", evidence)
    if present is None:
        unknown = blocked("torch does not import", ["torch"], [node])
        yield skipped(_NOT_IMPORTED) if fleet.quick else unknown
        return
    assert node.torch
    version = f"torch {node.torch['version']}"
    if not present:
        evidence = f"{version}: torch.distributed.is_available() is False"
        yield _unfit(node, _IMPORT_ERROR, evidence)
        return
    for name in (name for name in wanted if name not in present):
        yield failed(
            f"this torch was built without the {name.upper()} backend",
            f"{version} has {' and '.join(present)}\nA job would say: Distributed package doesn't "
            f"have {name.upper()} built in",
            "Backends are fixed when a wheel is built: change `dist_backends` or the wheel.",
        )
    yield passed(", ".join(present))


def _unfit(node: NodeSurvey, error: str, evidence: str) -> Verdict:
    """Return the verdict on a torch that lacks something. The cure for an image is another."""
    verdict = explained(error, evidence)
    if image := node["python"].get("image"):
        return replace(verdict, fix=catalogue.advice(image["name"], node.get("board").get("l4t")))
    return verdict


def _failure(node: NodeSurvey, fleet: FleetSurvey, probe: Part) -> Verdict:
    step, output = probe.get("step") or "starting Python", probe["output"]
    if probe["timed_out"]:
        return failed(
            f"{step} did not finish within {node.settings.torch.timeout:g} s",
            last_lines(output),
            "Look for a busy or swapping node with `jetfleet top`, or raise `torch_probe_timeout`.",
        )
    known = diagnose_failure(output, probe["end"])
    if known and "cuda" in node.failed and known.id == NO_GPU_ACCESS:
        return skipped("it imports, but the GPU cannot be used: see cuda")
    lacks_distributed = probe.get("backends") == [] and known and known.id == NO_DISTRIBUTED
    if lacks_distributed and node.settings.backends and "distributed" in fleet.ids:
        return blocked(f"{step} needs torch.distributed: see distributed", ["distributed"], [node])
    python = shlex.quote(node["python"]["path"])
    name = probe.get("importing") or "torch"
    command = running(f'{python} -c "import {name.partition(".")[0]}"')
    verdict = crashed(step, output, probe["end"], f"To see all of it:\n{command}")
    if known or not cannot_import(probe):
        return verdict
    alpha = re.match(r"([\d.]+?)\.?(?:a|b|rc|dev)\d", probe["version"])
    if not (alpha and name.startswith("torch.")):
        fix = "Correct `torch_imports`, add to `python_packages` or choose another release, and run"
        return replace(
            verdict, cause=f"{name} cannot be imported", fix=f"{fix}:\n{applying('pytorch')}"
        )
    return replace(
        verdict,
        cause=f"torch {probe['version']} lacks {name}: it is an alpha build, cut before the final "
        f"{alpha[1]}, and need not have that release's names",
        fix=f"Use a final build of {alpha[1]} or later (`torch_version`, `torch_wheel` or "
        "`torch_install: build`), or do without that name.",
    )


def _noise(output: str) -> Verdicts:
    if known := diagnose(output):
        yield warned(known.cause, last_lines(output), known.fix)
    elif output:
        fix = "If that is expected, nothing needs to be done."
        yield warned("torch works, but prints something", last_lines(output), fix)


def _fit_to_cuda(node: NodeSurvey, build: Part) -> Verdicts:
    """Warn of a torch for a newer CUDA. It may work, with NVIDIA's cuda-compat packages."""
    built_for, installed = build["cuda"], node.get("board").get("cuda")
    if not (node.settings.require_cuda and built_for and installed):
        return
    if int(built_for.split(".")[0]) > int(installed.split(".")[0]):
        evidence = f"torch {build['version']} is for CUDA {built_for}; the node has {installed}"
        yield explained("The NVIDIA driver on your system is too old", evidence, matters=False)


def _indexes(python: Part) -> Verdicts:
    for host, source in python["indexes"].items():
        error = python["unknown_indexes"].get(host)
        evidence = f"{source} names {host}" + (f": {error}" if error else "")
        if known := diagnose(host):
            yield warned(known.cause, evidence, f"In {source}: {known.fix}")
        elif error:
            fix = f"Correct the index in {source}. For a fleet without DNS, set `jetfleet_offline`."
            yield warned(f"pip's index {host} does not resolve", evidence, fix)


def _is_release(build: Part, release: str) -> bool:
    return str(build.get("version")).startswith(f"{release}.")
