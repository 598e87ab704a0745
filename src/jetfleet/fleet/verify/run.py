"""One `verify`, from the inventory to the report."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable
from functools import partial
from pathlib import Path

from jetfleet.engine.run import Run
from jetfleet.engine.runner import HostRunner
from jetfleet.errors import InputError, Location, suggest
from jetfleet.fleet.common.output_file import refuse_same_file, write_file
from jetfleet.fleet.verify import gather, peers, state
from jetfleet.fleet.verify.checks import CHECKS
from jetfleet.fleet.verify.gather import ask_nodes
from jetfleet.fleet.verify.inventory import clusters_outside_limit, outside_addresses, read_nodes
from jetfleet.fleet.verify.judge import compare, folded, judge
from jetfleet.fleet.verify.observed import FleetSurvey
from jetfleet.fleet.verify.results import Check, Report
from jetfleet.masking import SECRETS


def verify(
    run: Run,
    *,
    quick: bool = False,
    strict: bool = False,
    only: Iterable[str] | None = None,
    save: Path | None = None,
    against: Path | None = None,
) -> Report:
    """Run the checks.

    Raises InputError before any node is asked. What is wrong with a node is in the report.
    """
    ids = _chosen(only, with_drift=against is not None)
    saved = state.load(against) if against else None
    refuse_same_file(against=against, save=save)
    earlier = state.read_earlier(save) if save else {}
    nodes = read_nodes(run)
    if not nodes:
        raise InputError("there is no node to verify", location=Location(str(run.inventory.path)))
    if only is None:
        ids = [id_ for id_ in ids if any(node.wants(id_) for node in nodes.values())]
    fleet = FleetSurvey(nodes, ids, quick, clusters_outside_limit(run))
    _gather(HostRunner(run), fleet, state.PARTS if save or against else ())
    if "hosts" in ids:
        fleet.outside_addresses.update(outside_addresses(run, fleet))
    judged = judge(fleet, ids)
    if saved is not None:
        compare(judged, fleet, saved, [name for name in saved if name not in run.inventory])
    if save and fleet.reached:
        kept = {name: traits for name, traits in earlier.items() if name in run.inventory}
        write_file(save, state.dump(fleet, kept))
    checks = tuple(_masked(each) for each in folded(judged, fleet, str(run.inventory.path)))
    unreachable = tuple(name for name, node in nodes.items() if node.is_unreachable)
    left_out = tuple(dict.fromkeys(name for each in nodes.values() for name in fleet.absent(each)))
    measured = {name: node.measurements for name, node in nodes.items()}
    return Report(tuple(nodes), checks, unreachable, left_out, measured, strict)


def _chosen(only: Iterable[str] | None, *, with_drift: bool) -> list[str]:
    asked = list(CHECKS if only is None else only)
    listing = f"The checks are: {', '.join(CHECKS)}."
    if unknown := [id_ for id_ in asked or [""] if id_ not in CHECKS]:
        hint = suggest(unknown[0], CHECKS, listing)
        raise InputError(
            f"there is no check '{unknown[0]}'", hint=hint, location=Location("--only")
        )
    return [id_ for id_ in CHECKS if id_ in asked or (with_drift and id_ == "drift")]


def _gather(runner: HostRunner, fleet: FleetSurvey, more_parts: Collection[str]) -> None:
    ids = set(fleet.ids)
    parts = sorted({part for id_ in ids for part in CHECKS[id_].parts}.union(more_parts))
    ask_nodes(runner, "Survey the nodes", fleet.reached, partial(gather.survey, fleet, parts))
    peers.find_addresses(fleet)
    if ids & {"ssh", "network"}:
        peers.connect_all(runner, fleet)
    if fleet.quick:
        return
    if "hosts" in ids:
        work = partial(peers.look_up_hostnames, fleet)
        ask_nodes(runner, "Look up the hostnames", peers.with_peers(fleet), work)
    if "network" in ids:
        work = partial(peers.time_links, fleet)
        ask_nodes(runner, "Measure the links", peers.with_peers(fleet), work, together=True)
    importing = [
        node
        for node in fleet.reached
        if ids & {"torch", "distributed"} or ("mpi" in ids and node.settings.uses_mpi)
    ]
    ask_nodes(runner, "Import torch", importing, gather.import_torch)
    if "rendezvous" in ids:
        from jetfleet.fleet.verify.collective import run_rendezvous

        judge(fleet, ids - {"rendezvous"})
        run_rendezvous(runner, fleet)


def _masked(check: Check) -> Check:
    evidence, cause, fix = SECRETS.mask((check.evidence, check.cause, check.fix))
    return dataclasses.replace(check, evidence=evidence, cause=cause, fix=fix)
