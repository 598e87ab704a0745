"""Picks the packages of one JetPack release.

NVIDIA's repository holds several releases at once, and apt would take the newest, which can bring
a new kernel and bootloader along. Its meta-packages have versions such as 6.2+b77 or 5.1.2-b104.
"""

import functools
import re
import shutil
from fnmatch import fnmatchcase
from typing import Dict, Iterable, List, Sequence

from jetfleet.node.apt.apt_get import AptGet
from jetfleet.node.apt.dpkg import Database, compare_versions
from jetfleet.node.apt.simulation import L4T_PREFIX, Step
from jetfleet.node.model import TaskError
from jetfleet.node.values import format_size

Record = Dict[str, str]

_META_VERSION = re.compile(r"(\d+(?:\.\d+)+)[-+]b\d+")
# One without alternatives: its name, and its version if that must be exact.
_DEPENDENCY = re.compile(r"(?:^|,) *([^\s,|:]+)(?::\w+)?(?: \((?:= ([^)]+)|[^)]+)\))? *(?=,|$)")
_BOOT_PACKAGE = re.compile(r"nvidia-l4t-.*(kernel|bootloader|initrd|firmware)|linux-image-")
# TensorRT's libraries link to it, and none of its packages says so.
_DLA_COMPILER = "nvidia-l4t-dla-compiler"
_DISK_MARGIN = 256 << 20
_BY_VERSION = functools.cmp_to_key(compare_versions)


def packages_for(apt: AptGet, components: Sequence[str], release: str, l4t: str) -> List[str]:
    """Return `name=version` for the components' meta-packages, and for what they pin in turn.

    An L4T package that they add gets the board's release, `l4t`.
    """
    # The name varies: nvidia-cudnn8, nvidia-cudnn8-runtime, nvidia-cudnn9-dev, nvidia-cudnn.
    patterns = {each: r"nvidia-{}\d*(-runtime|-dev)?".format(each) for each in components}
    wanted = "|".join([*patterns.values(), *([_DLA_COMPILER] if "tensorrt" in components else [])])
    known = apt.ask("apt-cache", "pkgnames", "nvidia-").split()
    records = _records(apt, (name for name in known if re.fullmatch(wanted, name)))
    chosen: List[Record] = []
    for component, pattern in patterns.items():
        offered = [each for each in records if re.fullmatch(pattern, each["Package"])]
        fitting = [each for each in offered if _release_of(each) == release]
        if not fitting:
            raise _not_offered(apt, component, release, l4t, offered)
        newest = max((each["Version"] for each in fitting), key=_BY_VERSION)
        chosen += [each for each in fitting if each["Version"] == newest]
    installed = {package.name for package in Database().packages if package.has_files}
    if _DLA_COMPILER not in installed:
        chosen += [each for each in records if each["Version"].startswith(l4t + "-")][:1]

    versions = {each["Package"]: each["Version"] for each in chosen}
    while chosen:
        patterns = {}
        for name, exact in _DEPENDENCY.findall(",".join(e.get("Depends", "") for e in chosen)):
            is_l4t = name.startswith(L4T_PREFIX)
            if name not in versions and (name not in installed if is_l4t else exact):
                patterns[name] = exact or l4t + "-*"
        chosen = [
            each
            for each in _records(apt, patterns)
            if fnmatchcase(each["Version"], patterns[each["Package"]])
        ]
        versions.update((each["Package"], each["Version"]) for each in chosen)
    return ["{}={}".format(*pair) for pair in sorted(versions.items())]


def require_harmless(steps: List[Step]) -> None:
    """Refuse to remove anything, or to add what the board boots from."""
    harm = [step for step in steps if not step.new or _BOOT_PACKAGE.match(step.name)]
    if harm:
        raise TaskError(
            "refusing, because apt would also {}{}".format(
                harm[0], " and {} more".format(len(harm) - 1) if harm[1:] else ""
            ),
            evidence="\n".join("would {}".format(step) for step in harm),
            hint="Take that part out of `jetpack_components`, or install it with an `apt` task if "
            "you mean this.",
        )


def require_room(apt: AptGet, steps: List[Step]) -> None:
    """Refuse what would fill the disk. apt checks only that the downloads fit."""
    new = {step.name: step.new for step in steps if not step.old}
    records = {
        each["Package"]: each
        for each in _records(apt, new)
        if new.get(each["Package"]) == each["Version"]
    }
    needed = sum(
        int(each.get("Size", 0)) + (int(each.get("Installed-Size", 0)) << 10)
        for each in records.values()
    )
    free = shutil.disk_usage("/usr").free
    if needed and needed + _DISK_MARGIN > free:
        raise TaskError(
            "these packages need {} while they are installed, and the root disk has {} free".format(
                format_size(needed + _DISK_MARGIN), format_size(free)
            ),
            hint="Free some space, or name fewer `jetpack_components` at a time.",
        )


def _records(apt: AptGet, names: Iterable[str]) -> List[Record]:
    """Return every version of the packages that apt's lists have."""
    # With dpkg, since it is an error if nothing matches.
    either = "|".join(re.sub(r"([+.])", r"[\1]", name) for name in names)
    shown = apt.ask("apt-cache", "show", "^(dpkg|{})$".format(either)) if either else ""
    found = (dict(re.findall(r"^(\S+): (.*)", part, re.MULTILINE)) for part in shown.split("\n\n"))
    return [each for each in found if "Version" in each and each["Package"] != "dpkg"]


def _release_of(record: Record) -> str:
    # Ubuntu has an nvidia-cuda-dev and an nvidia-cudnn of its own, for other GPUs.
    match = _META_VERSION.fullmatch(record["Version"])
    return match.group(1) if match else ""


def _not_offered(
    apt: AptGet, component: str, release: str, l4t: str, offered: List[Record]
) -> TaskError:
    others = sorted(set(map(_release_of, offered)) - {""}, key=_BY_VERSION)
    return apt.with_cause(
        TaskError(
            "the node's package sources do not have {} for JetPack {}{}".format(
                component, release, ", only for " + ", ".join(others) if others else ""
            ),
            hint="/etc/apt/sources.list.d/nvidia-l4t-apt-source.list must name NVIDIA's `common` "
            "repository and that of the board's chip, each at r{}. Some images leave those lines "
            "commented out.".format(l4t.rpartition(".")[0]),
        )
    )
