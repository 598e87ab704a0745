"""Checks the board's JetPack release, GPU, power mode and temperature."""

from __future__ import annotations

import re

from jetfleet.errors import JetfleetError
from jetfleet.fleet.jetson.cuda import how_to_add, how_to_install, needs_toolkit
from jetfleet.fleet.jetson.jetpack import describe, require
from jetfleet.fleet.verify.observed import FleetSurvey, NodeSurvey, Part
from jetfleet.fleet.verify.verdicts import (
    Verdicts,
    applying,
    could_not_run,
    crashed,
    failed,
    failed_with,
    last_lines,
    passed,
    skipped,
    warned,
)
from jetfleet.node.jetson.power import PowerMode, find
from jetfleet.node.jetson.probe import is_jetson

# The Nano's GPU is throttled from 97 C and the Orin's from 99 C, and a job adds to an idle reading.
_HOT = 85.0
_COOLING = "Check that its fan turns and that air can reach it."
# The driver's halves in the kernel and in user space. Other packages have releases of their own.
_DRIVER_PACKAGES = ("core", "cuda", "3d-core", "kernel", "kernel-oot-modules")
_CARRIER = (
    "On a carrier board that is not NVIDIA's, ask its maker first: NVIDIA's kernel and bootloader "
    "packages can leave it unable to boot."
)


def jetpack(node: NodeSurvey, fleet: FleetSurvey) -> Verdicts:
    try:
        require(dict(node["board"]), node.settings.jetpack.version)
    except JetfleetError as error:
        yield failed_with(error.problem)
    yield from _l4t_packages(node["l4t_packages"])
    yield passed(describe({**node["board"], "ram_mb": None}))


def _l4t_packages(packages: Part) -> Verdicts:
    unfinished = [
        f"{name} {each['version']} is {each['state']}"
        for name, each in packages.items()
        if each["state"] != "installed"
    ]
    releases = {
        name: found[1]
        for name in (f"nvidia-l4t-{part}" for part in _DRIVER_PACKAGES)
        if name in packages
        # As in 36.4.3-20250107174145, or for a kernel 5.15.148-tegra-36.4.3-20250107174145.
        if (found := re.search(r"(\d+\.\d+\.\d+)-\d{14}", packages[name]["version"]))
    }
    if unfinished:
        yield failed(
            "an upgrade of L4T's packages has not finished, and apt resumes it at every install",
            "\n".join(unfinished),
            f"/var/log/apt/term.log on the node says why it stopped. {_CARRIER}",
        )
    elif len(set(releases.values())) > 1:
        yield warned(
            "the kernel and the GPU's libraries come from different releases of L4T",
            "\n".join(f"{name} is of {release}" for name, release in releases.items()),
            f"Flash the board again, or bring these packages to one release. {_CARRIER}",
        )


def cuda(node: NodeSurvey, fleet: FleetSurvey) -> Verdicts:
    if not node.settings.require_cuda:
        yield skipped("`require_cuda` is false")
        return
    toolkit = node["cuda"]
    board = toolkit["board"]
    is_needed = needs_toolkit(board, in_image=bool(node.settings.image))
    if is_needed and not (toolkit["compiler"] or toolkit["runtime"]):
        fix = f"{how_to_install(dict(toolkit))} Without a GPU, set `require_cuda: false`."
        yield failed(f"there is no CUDA toolkit in {toolkit['home']}", "", fix)
    elif is_needed and is_jetson(board) and not toolkit["cudnn"]:
        yield warned(
            "cuDNN is missing, and the PyTorch wheels for JetPack 4 to 6 need it",
            "there is neither /usr/include/cudnn_version.h nor libcudnn.so",
            how_to_add("cudnn"),
        )
    # If our own kernel failed, one that torch ran still proves that the GPU works.
    gpu = node["gpu"]["name"] if not node["gpu"]["end"] else (node.torch or {}).get("gpu")
    if gpu:
        yield passed(f"CUDA {board['cuda'] or 'of unknown release'}; a kernel ran on {gpu}")
    else:
        yield from _why_no_kernel_ran(node)


def _why_no_kernel_ran(node: NodeSurvey) -> Verdicts:
    gpu, groups = node["gpu"], node["cuda"]
    step = gpu.get("step", "starting Python")
    has_driver = step.startswith("cu")
    if groups["missing"]:
        said = f"{step}: {last_lines(gpu['output']) or gpu['end']}"
        yield failed(
            f"the login user is not in {' and '.join(groups['missing'])}, so the GPU works only "
            "for root",
            said if has_driver else "those groups own the GPU's device files",
            applying("cuda"),
        )
    if not (groups["missing"] and has_driver):
        fix = "Look for nvgpu in `sudo dmesg`."
        yield crashed(step, gpu["output"], gpu["end"], fix)


def power(node: NodeSurvey, fleet: FleetSurvey) -> Verdicts:
    found, wanted = node["power"], node.settings.power.mode
    mode, modes = found["mode"], found["modes"]
    is_asked = bool(wanted or node.settings.power.pin_clocks) and is_jetson(node["board"])
    if not modes:
        reason = "it has no /etc/nvpmodel.conf that lists power modes"
        yield could_not_run(reason) if is_asked else skipped(reason)
        return
    if wanted:
        chosen = find([PowerMode(*each) for each in enumerate(modes)], wanted)
        evidence = f"the mode is {mode or 'unknown'}; the board has {', '.join(modes)}"
        if chosen is None:
            fix = "Set `power_mode` to one of the board's modes, or to max."
            yield failed(f"the board has no power mode '{wanted}'", evidence, fix)
        elif chosen.name == found.get("next_mode"):
            cause = f"the power mode {chosen.name} waits for a reboot"
            yield failed(cause, evidence, "jetfleet exec --become -m reboot")
        elif chosen.name != mode:
            yield failed(f"the power mode is not {chosen.name}", evidence, applying("power"))
    if node.settings.power.pin_clocks and found["clocks_pinned"] is None:
        yield could_not_run("the kernel shows no frequency limits for the CPU or the GPU")
    elif node.settings.power.pin_clocks and not found["clocks_pinned"]:
        evidence = "the lowest frequency of the CPU or the GPU is below its highest"
        yield failed("the clocks are not pinned (`power_pin_clocks`)", evidence, applying("power"))
    faster = f" (the fastest is {found['fastest']})" if found["fastest"] not in (mode, None) else ""
    clocks = {True: ", clocks pinned", False: ", clocks not pinned"}.get(found["clocks_pinned"], "")
    if mode:
        yield passed(f"{mode}{faster}{clocks}")
    elif not wanted:
        yield skipped("`power_mode` is not set, and its mode is not in its table")


def thermal(node: NodeSurvey, fleet: FleetSurvey) -> Verdicts:
    sensors = node["sensors"]
    degrees, events = sensors["temperature_c"], sensors["over_current_events"]
    reading = "no temperature" if degrees is None else f"{degrees:.0f} C"
    if sensors["throttling"]:
        evidence = f"{reading}; active: {', '.join(sensors['throttling'])}"
        yield warned("heat is slowing the clocks down", evidence, _COOLING)
    elif degrees is not None and degrees >= _HOT:
        yield warned("the board is hot before the job has begun", reading, _COOLING)
    if events:
        yield warned(
            "the board has been throttled for drawing too much current",
            f"{events} over-current events since it started",
            "Choose a lower `power_mode`, or a stronger power supply.",
        )
    yield skipped("it has no temperature sensor") if degrees is None else passed(reading)
