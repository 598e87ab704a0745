"""Checks the optional features: JetPack's parts, apt, an SSD, a time source and models."""

from __future__ import annotations

from jetfleet.fleet.artifacts.apt.sources import ALLOW_IT, refused
from jetfleet.fleet.verify.observed import FleetSurvey, NodeSurvey
from jetfleet.fleet.verify.verdicts import (
    Verdicts,
    applying,
    failed,
    first_of,
    passed,
    skipped,
    warned,
)
from jetfleet.node.jetson.probe import is_jetson
from jetfleet.node.values import format_size

_LITTLE_ROOM = 2 << 30
_SHOWN = 8


def components(node: NodeSurvey, fleet: FleetSurvey) -> Verdicts:
    found = node["components"]
    if not is_jetson(found["board"]):
        yield skipped("not a Jetson")
    elif found["missing"]:
        cause = "parts of JetPack that `jetpack_components` names are missing"
        yield failed(cause, f"missing: {', '.join(found['missing'])}", applying("jetpack"))
    yield passed(", ".join(each.value for each in node.settings.components.components))


def apt(node: NodeSurvey, fleet: FleetSurvey) -> Verdicts:
    urls = node["apt"]["urls"]
    if others := refused(urls, node.settings.apt.allowed_sources):
        cause = "the controller does not fetch from some of the node's package sources"
        yield warned(cause, "\n".join(others), ALLOW_IT)
    elif not urls:
        fix = "Name a repository in /etc/apt/sources.list, or with an `apt_repository` task."
        yield warned("the node's apt has no http or https source", "", fix)
    yield passed("the controller may fetch from each of the node's sources")


def storage(node: NodeSurvey, fleet: FleetSurvey) -> Verdicts:
    found, path = node["storage"], node.settings.storage.mount_point
    room = f"{format_size(found['free'])} free at {path}"
    if found["problem"]:
        yield failed(found["problem"], "", found["hint"])
    elif found["pending"]:
        yield failed(
            "the SSD is not fully set up", "\n".join(found["pending"]), applying("storage")
        )
    elif found["free"] < min(_LITTLE_ROOM, found["size"] // 5):
        yield warned("the SSD is nearly full", room, "Delete what is no longer needed.")
    yield passed(room)


def time(node: NodeSurvey, fleet: FleetSurvey) -> Verdicts:
    found, source, fix = node["time"], str(node.settings.time.source), applying("time")
    if found["source"] != source:
        was = f"it is set up for {found['source']}" if found["source"] else ""
        yield failed(f"the node is not set up for `time_source: {source}`", was, fix)
    elif not found["runs"]:
        yield failed("chrony does not run", "", fix)
    elif found["address"] and found["offset"] is None:
        cause = f"chrony gets no usable time from {found['address']}"
        advice = "Check that it is up, with UDP port 123 open. After a boot, wait a minute."
        yield warned(cause, "", f"{advice} Then:\n{fix}")
    elif found["resumes"] is False:
        yield warned("the clock would start anew after a reboot", "", fix)
    if found["address"]:
        yield passed(f"follows {found['address']}")
    else:
        yield passed("serves the time")


def models(node: NodeSurvey, fleet: FleetSurvey) -> Verdicts:
    found = node["models"]
    if problem := found["lock"]:
        yield failed(problem.message, problem.evidence, problem.hint)
    elif found["faults"]:
        evidence = first_of([f"{name}: {why}" for name, why in found["faults"].items()], _SHOWN)
        yield failed("a model of `hf_models` is not in its cache", evidence, applying("models"))
    else:
        for name, commit in found["commits"].items():
            theirs = (each.get("models").get("commits", {}) for each in fleet.nodes.values())
            if any(each.get(name, commit) != commit for each in theirs):
                cause = f"the nodes have different commits of {name}"
                yield failed(cause, f"it has {commit}", applying("models"))
    yield passed(", ".join(found["commits"]))
