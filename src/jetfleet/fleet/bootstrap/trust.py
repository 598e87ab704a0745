"""Accepts the new host key of a re-flashed node, on the controller and on the node's peers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from jetfleet.engine.host import Host
from jetfleet.engine.run import Run
from jetfleet.errors import UnreachableError
from jetfleet.events import Changed
from jetfleet.fleet.bootstrap.access import replace_host_keys
from jetfleet.fleet.bootstrap.peers import Rekeyed, update_peer_keys
from jetfleet.fleet.bootstrap.steps import Consent, Step, ask_to_trust, describe_key, run_steps
from jetfleet.fleet.bootstrap.swapped_addresses import refuse_another_nodes_key
from jetfleet.node.cluster.identity import fingerprint
from jetfleet.transport.base import LoginRefusedError, Offer


class Trust:
    """The `trust` command. With `expected`, it accepts only that fingerprint, and does not ask."""

    def __init__(self, run: Run, expected: str | None) -> None:
        self._run = run
        self._expected = expected
        self._agreed = Consent()
        self._replaced: set[str] = set()
        self.accepted: dict[str, Rekeyed] = {}

    def execute(self) -> None:
        run = self._run
        run_steps(
            run, "Trust", [Step("Accept the host key", self._accept, together=True)], run.nodes
        )
        # Nodes within the limit are each other's peers too. A dry run cannot log in to a new key.
        reachable = self.accepted.keys() - (self._replaced if run.options.check else set())
        peers = [
            name
            for name in run.inventory.hosts
            if (name in reachable or name not in run.hosts) and self.accepted.keys() - {name}
        ]
        if peers:
            options = replace(run.options, limit=None)
            with Run(run.inventory, options, run.events, run.prompter, run.findings) as others:
                run_steps(others, "Peers", [Step("Replace the old key", self._update_peer)], peers)

    def _accept(self, host: Host) -> None:
        target = host.connect().settings.target
        if target.local:
            host.note("this machine, which is reached without SSH")
            key = next(iter(host.peers.known(host.name).host_keys), None)
        else:
            key = self._accept_offer(host)
        if key:
            self.accepted[host.name] = Rekeyed(host.name, host.peers.known(host.name), key)

    def _accept_offer(self, host: Host) -> str:
        target = host.connect().settings.target
        offer = self._run.pool.connector.credentials().offer(target)
        team = host.join("all")
        if not offer.is_trusted:
            refuse_another_nodes_key(self._run, host, offer)
        # No key is replaced until every offer has been compared with those on record.
        offers = team.share(offer)
        if self._expected not in (None, fingerprint(offer.key)):
            raise UnreachableError(
                "it offers another key than the one that --fingerprint names",
                evidence=f"expected: {self._expected}\noffered:  {describe_key(offer.key)}",
                hint=f"Compare with the board's {offer.key.split()[0]} key. If that differs too, "
                "another machine answers at this address.",
            )
        if offer.is_trusted:
            host.note(f"{describe_key(offer.key)} is on record already")
            return offer.key
        if not (host.check or self._expected):
            self._require_consent(host, offer, offers)
        self._replaced.add(host.name)
        host.outcome.changes += [Changed(f"forget {describe_key(key)}") for key in offer.on_record]
        host.change(
            f"trust  {describe_key(offer.key)}",
            lambda: replace_host_keys(self._run, host, [offer.key]),
        )
        return offer.key

    def _update_peer(self, host: Host) -> None:
        try:
            update_peer_keys(
                host, [each for name, each in self.accepted.items() if name != host.name]
            )
        except LoginRefusedError:
            if host.name not in self.accepted:
                raise
            host.warn(
                "it does not let you in, so it was not told of the other nodes' keys",
                hint="If it was flashed again, `bootstrap` and `apply` set it up.",
            )

    def _require_consent(self, host: Host, offer: Offer, offers: Mapping[str, Offer]) -> None:
        """Ask once about all the keys. --accept-new covers only a host that has none on record."""
        if self._run.options.accept_new and not offer.on_record:
            return
        rows = []
        for name, each in offers.items():
            if not each.is_trusted:
                rows += [f"{name}, at {each.address}", *(f"  {row}" for row in _compared(each))]
        agreed = self._agreed.get(lambda: ask_to_trust(host, rows, "Trust it?"))
        if agreed is None:
            raise UnreachableError(
                "its new host key was not accepted, because there is no terminal to ask on",
                evidence="\n".join(_compared(offer)),
                hint="Add --fingerprint with what `ssh-keygen -lf "
                "/etc/ssh/ssh_host_ed25519_key.pub` shows on the board, or --yes to accept "
                "whatever it offers.",
            )
        if not agreed:
            raise UnreachableError("its new host key was not accepted")


def _compared(offer: Offer) -> list[str]:
    on_record = [f"on record: {describe_key(key)}" for key in offer.on_record]
    return [*on_record, f"offered:   {describe_key(offer.key)}"]
