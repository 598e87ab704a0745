"""`jetfleet push` and `pull`: the policy around `engine.sync`."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import quote

from jetfleet.engine import sync
from jetfleet.engine.host import Host, NodeError
from jetfleet.engine.replies import having
from jetfleet.engine.sync.batches import some_of
from jetfleet.errors import InputError, JetfleetError
from jetfleet.fleet.common import checked
from jetfleet.fleet.launch.merge import own_share
from jetfleet.fleet.launch.source import CopyOptions, check_links
from jetfleet.node.launch.paths import resolve_path
from jetfleet.node.model import Result
from jetfleet.node.sync.record import Origin, short_id
from jetfleet.node.sync.steps import CHANGED, CODE_SUFFIXES, CONFLICT
from jetfleet.node.sync.tree import TOP

# The code of the problem that a needed file was kept instead of replaced.
KEPT = "kept"


def locate(host: Host, path: str) -> Result:
    """Return what a path means to the node's login user: see `resolve_path`."""
    return host.as_login.ask(resolve_path, _parse_location, path=path)


def push_to(
    host: Host, tree: sync.Tree, dest: str, source: sync.Source | None = None
) -> sync.Transfer:
    """Copy the tree to `dest`, which if relative starts in the login user's home."""
    host = host.as_login
    location = locate(host, dest)
    if not tree.is_file and location.get("holds_home") and tree.options.delete:
        raise JetfleetError(
            f"refusing to delete from {dest}, which holds the home folder and its SSH keys",
            hint="Push to a folder inside the home folder.",
        )
    if (bits := location.get("bits")) is not None:
        # It keeps its mode: it may be /tmp, or a home whose keys sshd would then refuse.
        entries = [e._replace(bits=bits) if e.path == TOP else e for e in tree.entries]
        tree = tree._replace(entries=entries)
    try:
        transfer = sync.push(host, tree, location["path"], source=source)
    except NodeError as error:
        raise _with_quoting_hint(error, dest, location.get("home")) from None
    _report_kept(host, tree, transfer, "on the node", "name it in .jetfleetignore")
    return transfer


def puller(
    source: str, dest: Path, given: CopyOptions, *, merge: bool
) -> Callable[[Host], sync.Transfer | None]:
    """Return the work for each host, which all must do together. Raises InputError.

    The work returns None for a node that lacks `source`, since often only rank 0 writes. It fails
    if all nodes lack it. With `merge`, all nodes' files go into `dest` itself.
    """
    if dest.exists() and not dest.is_dir():
        hint = "It gets the nodes' files." if merge else "It gets a folder for each node."
        raise InputError(f"{dest} exists and is not a folder", hint=hint)
    options = given.for_sync((), source, *map(str, dest.glob("*")))
    merging = threading.Lock()

    def pull(host: Host) -> sync.Transfer | None:
        host = host.as_login
        team = host.join("pull")
        location = locate(host, source)
        try:
            tree = sync.remote_tree(host, location["path"], options)
        except NodeError as error:
            if not error.missing or not any(team.share(None).values()):
                raise _with_quoting_hint(error, source, location.get("home")) from None
            host.note(f"there is no {source} here")
            return None
        trees = team.share(tree)
        check_links(tree, "this machine", "give `--exclude`")
        if not merge:
            return receive(host, tree, host.name, dest / file_name(host.name))
        # A checkpoint that lacks one node's shards would look whole.
        if dropped := [name for name in team.members if name not in trees]:
            host.note(f"nothing was copied, because {', '.join(dropped)} could not be listed")
            return None
        share = own_share(host, team, tree, {name: each for name, each in trees.items() if each})
        # In turn, because they share folders and the record of what was copied.
        with merging:
            return share and receive(host, share, "merged", dest)

    def receive(host: Host, tree: sync.Tree, sender: str, folder: Path) -> sync.Transfer:
        origin = Origin(
            short_id(sender),
            short_id(source),
            not tree.is_file,
            force=given.force,
            holds_only_copies=True,
        )
        transfer = sync.pull(host, tree._replace(origin=origin), f"{folder}/")
        _report_kept(host, tree, transfer, "on this machine", "give `--exclude`")
        return transfer

    return pull


def _parse_location(reply: Result) -> Result:
    if reply.get("bits") is not None:
        checked.whole_number(reply["bits"], "a mode", 0, 0o7777)
    return having(path=str)(reply)


def _report_kept(
    host: Host, tree: sync.Tree, transfer: sync.Transfer, where: str, how_to_leave_out: str
) -> None:
    """Name the files that were kept. Fail if the user needs the source's version of one."""

    def is_needed(path: str, reason: str) -> bool:
        if tree.origin and tree.origin.for_job:
            # A job must not run other code than what it was started with.
            return reason == CONFLICT or path.endswith(CODE_SUFFIXES)
        return reason != CHANGED or tree.is_file

    def text(paths: Sequence[str]) -> str:
        return f"kept, as changed or newer {where}: {some_of(paths, 10)}"

    needed = [path for path, reason in transfer.kept.items() if is_needed(path, reason)]
    hint = f"`--force` replaces what was kept. To leave a file alone for good, {how_to_leave_out}."
    if others := sorted(transfer.kept.keys() - needed):
        host.warn(text(others), "" if needed else hint)
    if needed:
        raise sync.IncompleteError(f"the copy is incomplete; {text(needed)}", hint, transfer, KEPT)


def file_name(host: str) -> str:
    """Return a safe and unique file name for the host."""
    return quote(host, safe=":@") if host.strip(".") else host.replace(".", "%2E")


def _with_quoting_hint(error: NodeError, path: str, home: object) -> JetfleetError:
    own = Path.home()
    if str(own) == home or not Path(path).is_relative_to(own):
        return error
    relative = Path(path).relative_to(own)
    hint = f"Your shell may have expanded `~`. For the node's own home, write only: {relative}"
    return JetfleetError(error.problem.message, hint=hint, evidence=error.problem.evidence)
