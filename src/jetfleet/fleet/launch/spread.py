"""`jetfleet push --from NODE`: copies what one node has to the others."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from jetfleet.engine import sync
from jetfleet.engine.host import Host, Outcome
from jetfleet.engine.replies import entry
from jetfleet.engine.runner import HostRunner
from jetfleet.errors import InputError, JetfleetError, Location, suggest
from jetfleet.fleet.launch.claim import check_jobs_spared
from jetfleet.fleet.launch.source import NEVER_WANTED, SECRET, CopyOptions, check_links
from jetfleet.fleet.launch.transfer import locate, push_to
from jetfleet.node.sync.record import Origin, short_id
from jetfleet.node.sync.secrets import find_logins, has_secret_name, is_searched
from jetfleet.node.sync.tree import FILE, FOLDER, SKIPPED

_PATHS_PER_REQUEST = 5000


def spreader(
    runner: HostRunner, node: str, source: str, dest: str, given: CopyOptions
) -> Callable[[Host], sync.Transfer | None] | None:
    """List `source` on `node`. Return the work for each host, or None if the listing failed."""
    if node not in runner.run.inventory.hosts:
        raise InputError(
            f"the inventory has no node '{node}'",
            hint=suggest(node, runner.run.inventory.hosts, "`jetfleet inventory` lists them."),
            location=Location("--from"),
        )
    # As patterns, these also keep `--delete` from the other nodes' own.
    options = given.for_sync((*NEVER_WANTED, ".ssh/", ".env", ".netrc"), source, dest)

    def list_source(host: Host) -> tuple[sync.Tree, sync.Source]:
        location = locate(host, source)
        if location.get("holds_home"):
            raise JetfleetError(
                f"{source} holds the home folder, with this node's own keys and settings",
                hint="Name a folder inside the home folder.",
            )
        tree = sync.remote_tree(host.as_login, location["path"], options)
        if not (given.everything or tree.is_file):
            tree = _without_secrets(host, tree)
        check_links(tree, "the other nodes", "give `--exclude`")
        origin = Origin(short_id(node), short_id(node, source), not tree.is_file, force=given.force)
        return tree._replace(origin=origin), sync.NodeSource(host)

    listed = runner.each(f"List {source} on {node}", list_source, [node])
    if not listed:
        return None
    tree, holder = listed[node]

    def spread(host: Host) -> sync.Transfer | None:
        if host.name == node:
            # Where DEST is SOURCE, the originals must not be recorded as replaceable copies.
            planned = push_to(replace(host, check=True, outcome=Outcome()), tree, dest, holder)
            if not planned.steps:
                return planned
        check_jobs_spared(host, tree, dest, force=given.force, source=holder)
        return push_to(host, tree, dest, holder)

    return spread


def _without_secrets(host: Host, tree: sync.Tree) -> sync.Tree:
    found = {e.path for e in tree.entries if e.kind != FOLDER and has_secret_name(e.path)}
    small = [e.path for e in tree.entries if e.kind == FILE and is_searched(e.path, e.size)]
    for start in range(0, len(small), _PATHS_PER_REQUEST):
        paths = small[start : start + _PATHS_PER_REQUEST]
        found.update(
            host.as_login.ask(find_logins, entry("found", list[str]), base=tree.base, paths=paths)
        )
    if found:
        names = ", ".join(sorted(found))
        host.warn(f"left out, as files of {SECRET}: {names}", "`--no-ignore` sends them.")
    entries = [e._replace(kind=SKIPPED) if e.path in found else e for e in tree.entries]
    return tree._replace(entries=entries)
