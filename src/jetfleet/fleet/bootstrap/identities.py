"""Gives each board a hostname, a machine id and host keys of its own."""

from __future__ import annotations

import time
from collections.abc import Collection, Sequence
from dataclasses import replace

from jetfleet.engine.host import Host
from jetfleet.engine.replies import parse_reply
from jetfleet.engine.run import Run
from jetfleet.errors import JetfleetError, UnreachableError
from jetfleet.events import Changed
from jetfleet.fleet.bootstrap import clones
from jetfleet.fleet.bootstrap.access import replace_host_keys
from jetfleet.fleet.bootstrap.peers import Rekeyed, update_peer_keys
from jetfleet.fleet.bootstrap.steps import Consent, describe_key
from jetfleet.fleet.bootstrap.survey import Board, Repairs, repairs_for, risks, shared_with
from jetfleet.fleet.cluster.absent import known_host
from jetfleet.fleet.common import checked
from jetfleet.fleet.common.privilege import as_root_if_needed
from jetfleet.node.bootstrap.host_keys import stage_host_keys, use_staged_host_keys
from jetfleet.node.bootstrap.names import rename, renew_machine_id, survey
from jetfleet.node.cluster.identity import fingerprint
from jetfleet.node.model import Result
from jetfleet.node.system.hostname import Hostname

_RELOAD_SECONDS = 30.0


class Identities:
    """The steps that repair clones. It does not warn of the risks of a `skipped` step."""

    def __init__(self, run: Run, skipped: Collection[str]) -> None:
        self._run = run
        self._skipped = skipped
        self._boards: dict[str, Board] = {}
        self._repairs: dict[str, Repairs] = {}
        self._cloned_keys: dict[str, set[str]] = {}
        self._at_risk: set[str] = set()
        self._agreed = Consent()

    def compare(self, host: Host) -> None:
        board = self._boards[host.name] = _read_board(host)
        boards = host.join("all").share(board)
        first = next(name for name, other in boards.items() if other.is_same_machine(board))
        if first != host.name:
            raise JetfleetError(
                f"this is the same machine as {first}",
                hint="Check its ansible_host. If it has two names on purpose, leave this one "
                f"out: --limit '!{host.name}'",
            )
        shared = shared_with(board, boards.values())
        try:
            clones.remember(() if host.check else shared)
        except OSError as error:
            host.warn(f"if this run is interrupted, the next may overlook a clone: {error}")
        shared |= clones.recall()
        absent_keys = _keys_of_absent_nodes(host, board, boards)
        self._cloned_keys[host.name] = shared | absent_keys
        has_absent_twin = not board.host_keys.isdisjoint(absent_keys)
        repairs = repairs_for(host.name, board, self._run.inventory.hosts, shared, has_absent_twin)
        if fingerprint(host.connect().link.host_key) in shared:
            # An interrupted run may have replaced the files, and not reloaded sshd.
            repairs = replace(repairs, new_host_keys=True)
        if "hostname" in self._skipped:
            repairs = replace(repairs, hostname=None)
        if "machine-id" in self._skipped:
            repairs = replace(repairs, new_machine_id=False)
        self._repairs[host.name] = repairs
        for what, is_cloned in (
            ("machine id", repairs.new_machine_id),
            ("host keys", repairs.new_host_keys),
        ):
            if is_cloned:
                host.note(f"cloned: shares its {what} with another node")
        for risk in risks(board, repairs):
            self._at_risk.add(host.name)
            host.warn(risk.message, risk.hint)

    def set_hostname(self, host: Host) -> None:
        name = self._repairs[host.name].hostname
        if name is None:
            host.note("kept, since the inventory gives it no name that is a hostname of its own")
        elif self._has_consent(host):
            # The name may be the node's own, with its domain.
            as_root_if_needed(host, rename, name=parse_reply(survey, Hostname, name))

    def renew_machine_id(self, host: Host) -> None:
        cloned = self._boards[host.name].machine_id
        if cloned and self._repairs[host.name].new_machine_id and self._has_consent(host):
            as_root_if_needed(host, renew_machine_id, cloned=cloned)

    def renew_host_keys(self, host: Host) -> None:
        """Give every clone new keys, since whoever has the image has the old ones."""
        team, target = host.join("all"), host.connect().settings.target
        proven = None
        if self._repairs[host.name].new_host_keys and not target.local:
            proven = self._install_new_keys(host)
        elif self._retired_keys(host) and not target.local:
            # An interrupted run has replaced the keys, and left the rest undone.
            proven = host.connect().link.host_key
        own = Rekeyed(host.name, host.peers.known(host.name), proven) if proven else None
        owns = team.share(own)
        if rekeyed := [each for each in owns.values() if each]:
            update_peer_keys(host, rekeyed)
        # The old key goes last, because it shows a later run that there is work left.
        all_were_told = team.share(None).keys() == owns.keys()
        if own and not all_were_told:
            host.warn("its old host key stays on record until bootstrap has finished on all nodes")
        elif own:
            self._forget_retired_keys(host, own.key)
            if set(host.peers.names) - set(team.members):
                host.note("`jetfleet trust` tells the nodes outside this run of the new key")

    def _retired_keys(self, host: Host) -> list[str]:
        """Return the cloned card's keys that are still on record for a board which has its own."""
        retired = self._cloned_keys[host.name] - self._boards[host.name].host_keys
        on_record = host.peers.known(host.name).host_keys
        in_use = host.connect().link.host_key
        return [key for key in on_record if fingerprint(key) in retired and key != in_use]

    def _forget_retired_keys(self, host: Host, proven: str) -> None:
        held = _read_board(host).host_keys
        on_record = host.peers.known(host.name).host_keys
        keys = [proven, *(key for key in on_record if key != proven and fingerprint(key) in held)]
        if not host.check:
            replace_host_keys(self._run, host, keys)
            keys = list(host.peers.known(host.name).host_keys)
        forgotten = [key for key in on_record if key not in keys]
        host.outcome.changes += [Changed(f"forget {describe_key(key)}") for key in forgotten]

    def _has_consent(self, host: Host) -> bool:
        """Return whether a change that could move the node to another address is agreed to."""
        if host.check or host.name not in self._at_risk:
            return True
        question = "Change hostnames and machine ids all the same?"
        agreed = self._agreed.get(lambda: host.confirm(question))
        if agreed is None:
            raise JetfleetError(
                "this change could move the node to another address, and there is no terminal "
                "to ask on",
                hint="Add --yes to make it, or --skip hostname,machine-id to leave it out.",
            )
        if not agreed:
            host.note("left as it is")
        return agreed

    def _install_new_keys(self, host: Host) -> str | None:
        """Return the new key that sshd has proved, or None if the keys were left alone."""
        connection = host.connect()
        replaceable = self._boards[host.name].host_keys | clones.recall()
        if fingerprint(connection.link.host_key) not in replaceable:
            raise JetfleetError(
                "sshd uses a host key that is not among /etc/ssh/ssh_host_*_key",
                hint="Replace the key that HostKey names in its sshd_config, then run "
                f"`jetfleet trust INVENTORY -l {host.name}`.",
            )
        if host.check and not host.rootless:
            host.outcome.changes.append(Changed("make new host keys"))
            return None
        staged = host.as_root.call(stage_host_keys, name=host.name)
        if host.outcome.needs_root or host.check:
            return None
        keys = parse_reply(stage_host_keys, _parse_keys, staged)
        # They came over the verified connection. Old and new are both on record until the new
        # ones are proven, so a cut at any point leaves a way in.
        credentials, target = self._run.pool.connector.credentials(), connection.settings.target
        credentials.trust(target, keys)
        host.as_root.call(use_staged_host_keys)
        proven = self._await_key(host, keys)
        host.note(f"now {describe_key(proven)}")
        return proven

    def _await_key(self, host: Host, keys: Sequence[str]) -> str:
        """Wait for a new key on a second connection, so the first stays open if sshd fails."""
        deadline = time.monotonic() + _RELOAD_SECONDS
        while True:
            try:
                link = self._run.pool.connector.connect(host.connect().settings.target)
                link.close()
                if link.host_key in keys:
                    return link.host_key
                cause = "it still offers the old key"
            except UnreachableError as error:
                cause = error.problem.message
            if time.monotonic() > deadline:
                raise JetfleetError(
                    f"sshd has not taken up its new host keys: {cause}",
                    hint="Run `sudo systemctl restart ssh` on the node. Both the old and the new "
                    "keys are on record here.",
                )
            host.sleep(0.3)


def _read_board(host: Host) -> Board:
    reached_as = host.peers.known(host.name).hostname
    return host.as_login.ask(survey, lambda reply: Board.parse(reply, reached_as))


def _parse_keys(reply: Result) -> list[str]:
    return [checked.key(key) for key in reply["keys"] or [None]]


def _keys_of_absent_nodes(host: Host, board: Board, present: Collection[str]) -> set[str]:
    """Return the fingerprints that the controller has on record for boards outside the run."""
    own, keys = host.peers.known(host.name), set[str]()
    for name in host.peers.names:
        other = None if name in present else known_host(host.peers, name)
        is_own_address = other and (other.hostname, other.port) == (own.hostname, own.port)
        if other and not is_own_address and other.hostname not in board.addresses:
            keys.update(map(fingerprint, other.host_keys))
    return keys
