"""Checks that torch works for the login user, with everything that the inventory asks for."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from jetfleet.engine.host import Host
from jetfleet.errors import Problem
from jetfleet.fleet.common.diagnosis import UNKNOWN, diagnose, diagnose_failure
from jetfleet.fleet.common.signatures import FOR_OTHER_TORCH, NO_CUDA_LIBRARY, OTHER_EXTENSION
from jetfleet.fleet.containers.provide import choose_image
from jetfleet.fleet.pytorch.options import Method
from jetfleet.fleet.pytorch.settings import ProbeSettings
from jetfleet.node.lib.text import head
from jetfleet.node.model import MissingError, Result
from jetfleet.node.python.env import PythonSpec
from jetfleet.node.pytorch.exercise import probe_torch


def probe(host: Host, settings: ProbeSettings, python: PythonSpec | None = None) -> Result:
    """Import torch on the node, and return what it says of itself. Raise if it does not work.

    `python` is one to try in place of the inventory's.
    """

    def report(found: Result) -> Result:
        is_ours = settings.method not in (Method.EXISTING, Method.CONTAINER)
        try:
            host.note(judge(found, settings.backends, must_be_in_venv=is_ours))
        except MissingError as error:
            if settings.image and not (python or found["timed_out"] or cannot_import(found)):
                name, advice = choose_image(host, settings.image)
                error.message = f"in the image {name}, {error.message}"
                # The advice about wheels does not apply.
                is_about_wheels = re.search("torch_(wheel|install|libraries)", error.hint)
                error.hint = advice if is_about_wheels else f"{error.hint}\n{advice}"
            raise
        if found["output"]:
            noise = explain_noise(found["output"])
            host.warn(noise.message, noise.hint)
        return {key: found.get(key) for key in ("version", "cuda", "gpu", "backends")}

    return host.as_login.ask(
        probe_torch,
        report,
        python=python or settings.interpreter(),
        use_cuda=settings.require_cuda,
        imports=[name.text for name in settings.imports],
        timeout=settings.timeout,
        leave_no_trace=host.check,
    )


def judge(found: Mapping[str, Any], backends: Sequence[str], *, must_be_in_venv: bool) -> str:
    """Return a line that describes the probed torch, or raise MissingError for its fault.

    A dry run does not fail on a MissingError if an earlier change, left undone, might cure it.
    """
    output, version = str(found.get("output") or ""), found.get("version")
    evidence = "\n".join(output.splitlines()[-12:])
    if version and must_be_in_venv and not found.get("beside_python"):
        raise MissingError(
            f"the venv imports torch {version} from {found.get('file')}, not its own",
            hint="Take that folder out of PYTHONPATH.",
        )
    if problem := extension_problem(found):
        raise MissingError(problem.message, hint=problem.hint, evidence=problem.evidence)
    if end := found.get("end"):
        raise _failure(found, str(end), output, evidence)
    present = [str(name) for name in found.get("backends") or ()]
    if backends and not present:
        raise MissingError(
            f"torch {version} was built without torch.distributed",
            hint="Name a wheel that was built with USE_DISTRIBUTED=1, or leave `torch_wheel` unset "
            "with `torch_install: auto`. Nodes that work alone can set `dist_backends: []`.",
        )
    if missing := [name for name in backends if name not in present]:
        has = " and ".join(present)
        raise MissingError(
            f"torch {version} has no {' or '.join(missing)} backend; it has {has}",
            hint=f"Set `dist_backends: [{present[0]}]`, name another wheel in `torch_wheel`, "
            "or compile one with `torch_install: build`.",
        )
    device = "CPU only (require_cuda is false)"
    if found.get("gpu"):
        device = f"CUDA {found.get('cuda')} on {found['gpu']}"
    return f"torch {version}, {device}, backends: {', '.join(present) or 'none'}"


def extension_problem(found: Mapping[str, Any]) -> Problem | None:
    """Return the problem of an installed package whose compiled code fails with this torch."""
    if not (extension := found.get("extension")):
        return None
    name, error = f"{extension['name']} {extension['version']}".strip(), str(extension["error"])
    evidence = f"{head(error, 800)}\n{name} is in {extension['folder']}"
    known = diagnose(error)
    # An extension that lacks a CUDA library was built for a torch with another CUDA.
    if known and (
        known.id == FOR_OTHER_TORCH or (known.id == NO_CUDA_LIBRARY and "libcudart" in error)
    ):
        message = f"{name} was built for another torch than {found['version']}"
        return Problem(message, OTHER_EXTENSION, evidence)
    message = f"{name} does not work with torch {found['version']}"
    if known:
        return Problem(f"{message}: {known.cause}", known.fix, evidence)
    return Problem(message, f"{UNKNOWN} Repair the package, or uninstall it.", evidence)


def cannot_import(found: Mapping[str, Any]) -> bool:
    """Return whether the probe failed because a name in `torch_imports` does not exist."""
    is_absent = re.search(r"(?m)^(ModuleNotFound|Import|Attribute)Error", str(found["output"]))
    return bool(is_absent) and found.get("importing") not in (None, "torch")


def explain_noise(output: str) -> Problem:
    """Return a warning for the output of a probe that passed."""
    if diagnosis := diagnose(output):
        return Problem(f"torch works, but {diagnosis.cause}", diagnosis.fix)
    return Problem(f"torch works, but prints: {head(' '.join(output.split()), 400)}")


def _failure(found: Mapping[str, Any], end: str, output: str, evidence: str) -> MissingError:
    step = str(found.get("step") or "starting Python")
    if found.get("timed_out"):
        return MissingError(
            f"{step} did not finish in time",
            hint="Look for a busy or swapping node with `top`, or raise `torch_probe_timeout`.",
            evidence=evidence,
        )
    if diagnosis := diagnose_failure(output, end):
        return MissingError(
            f"{step} failed: {diagnosis.cause}", hint=diagnosis.fix, evidence=evidence
        )
    hint = f"{UNKNOWN} Try the same in the node's Python to see all of it."
    if cannot_import(found):
        hint = "Correct `torch_imports`, add to `python_packages`, or choose another release."
    return MissingError(f"{step} failed: Python {end}", hint=hint, evidence=evidence)
