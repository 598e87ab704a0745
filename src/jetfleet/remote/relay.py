"""Decides from where each node receives a large file, so that the controller sends it once.

The first node to ask gets the file from the controller. Each later one reads it from the end of a
chain of nodes as it arrives, and asks again every few seconds, so that a slow or dead link of the
chain can be bypassed. `jetfleet.node.relay` is the nodes' half. What a node reports here is not
trusted: it can only make the transfer slower.
"""

from __future__ import annotations

import math
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field

from jetfleet.node.agent.wire import CHUNK_SIZE, Message
from jetfleet.node.relay.checksums import Checksums
from jetfleet.node.relay.spool import KEEP_SECONDS
from jetfleet.remote.blobs import ClusterKeys, LocalBlob
from jetfleet.remote.messages import field_of

_RATE_SECONDS = 3.0
# A source that has sent nothing by now counts as stalled. A busy board is slow to log in to.
_LOGIN_SECONDS = 12.0
_MAX_FAILED_PEERS = 3
# A node is slow, and is no longer read from, if another receives this many times faster.
_SLOW_FACTOR = 3
# The first node of a chain has no other to be compared with, so the second reads this many bytes
# from the file's origin, if the rest of the file would take that long.
_TRIAL_BYTES = 2 << 20
_TRIAL_WORTH_SECONDS = 10.0

_NO_KEYS = (
    "each node gets its own copy of large files; after `jetfleet apply --tags hostfile`, "
    "the nodes pass one copy on to each other, which is faster"
)


@dataclass(frozen=True)
class _Trial:
    """How things stood when the second node of a chain began to read from the origin."""

    first: _Receiver
    started: float
    own_done: int
    first_done: int
    first_rate: float


@dataclass(eq=False)
class _Receiver:
    """One node's part in one transfer. Without a `source`, it receives from the controller."""

    name: str
    cluster: ClusterKeys | None
    done: int = 0
    holds: bool = True
    finished: float | None = None
    source: _Receiver | None = None
    attached: float = 0.0
    # Times and values of `done`, since the first data from the present source.
    samples: deque[tuple[float, int]] = field(default_factory=deque)
    is_slow: bool = False
    trial: _Trial | None = None
    # As the first of a chain: its best rate since it was last put on trial.
    best_rate: float = math.inf

    def attach(self, source: _Receiver | None, now: float) -> None:
        self.source, self.attached = source, now
        self.samples.clear()

    def advance(self, done: int, now: float) -> None:
        if done > self.done:
            self.done = done
            self.samples.append((now, done))
        while len(self.samples) > 1 and self.samples[1][0] < now - _RATE_SECONDS:
            self.samples.popleft()

    def rate(self, now: float) -> float | None:
        """Return the bytes a second of the last few seconds, or None if it is too early to say."""
        if not self.samples:
            return 0.0 if not self.finished and now - self.attached > _LOGIN_SECONDS else None
        now = self.finished or now
        earlier = [sample for sample in self.samples if sample[0] <= now - _RATE_SECONDS]
        since, done = earlier[-1] if earlier else self.samples[0]
        if now > since and (earlier or self.finished):
            return (self.done - done) / (now - since)
        return None

    def falls_behind(self, now: float) -> bool:
        """Say whether the node before it in the chain is well ahead, and much faster."""
        ahead = self.trial.first if self.trial else self.source
        if ahead is None or ahead.done - self.done < _TRIAL_BYTES:
            return False
        rate, its_rate = self.rate(now), ahead.rate(now)
        return rate is not None and its_rate is not None and _SLOW_FACTOR * rate < its_rate

    def upstream(self) -> Iterator[_Receiver]:
        source = self.source
        while source:
            yield source
            source = source.source


class _Transfer:
    """One file on its way to several nodes. `origin` is the node that has it, if one does."""

    def __init__(self, blob: LocalBlob) -> None:
        self.size = blob.size
        self.receivers: dict[str, _Receiver] = {}
        self.origin: _Receiver | None = None
        self.checksums = blob.holder.checksums if blob.holder else None
        self.hashing = threading.Lock()
        if blob.holder:
            self.origin = _Receiver(blob.holder.name, blob.holder.cluster, blob.size)

    def serves(self, peer: _Receiver) -> bool:
        is_present = self.receivers.get(peer.name) is peer
        return peer is self.origin or (is_present and peer.holds and not peer.is_slow)

    def peers_for(self, node: _Receiver, avoided: set[str], now: float) -> list[_Receiver]:
        """Return the nodes that `node` could read from, the best first: the end of a chain."""
        busy = (each for each in self.receivers.values() if not (each.finished or each.is_slow))
        followers = Counter(each.source for each in busy)
        peers = [
            peer
            for peer in (*reversed(self.receivers.values()), self.origin)
            if peer is not None
            and peer not in (node, node.source)
            and peer.name not in avoided
            and self.serves(peer)
            and peer.done >= node.done
            and (peer.finished is None or now - peer.finished < KEEP_SECONDS / 2)
            and node.cluster
            and node.cluster.is_shared_with(peer.cluster)
            and node not in peer.upstream()
        ]
        return sorted(peers, key=followers.__getitem__)


class Relay:
    """The large transfers of one run."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._transfers: dict[Hashable, _Transfer] = {}
        # For each node, the peers that it has failed to read from.
        self._avoided: dict[str, set[str]] = defaultdict(set)
        self._has_warned = False

    def choose_source(self, name: str, blob: LocalBlob, question: Message) -> Message:
        """Answer a node with a `peer`'s key or None, a `limit` in bytes, and a `warning`."""
        with self._lock:
            now = self._clock()
            transfer = self._transfers.setdefault(_key_of(blob), _Transfer(blob))
            is_new = "cluster" in question or name not in transfer.receivers
            if is_new:
                transfer.receivers.pop(name, None)
                transfer.receivers[name] = _Receiver(name, parse_cluster(question))
            node = transfer.receivers[name]
            _update(node, question, now)
            failure = field_of(question, "failure", str, "")
            if source := node.source:
                for each in (node, source):
                    each.is_slow |= each.falls_behind(now)
                if not failure and node.rate(now) == 0 and source.done > node.done + CHUNK_SIZE:
                    failure = f"nothing arrives from {source.name}"
                if failure:
                    self._avoided[name].add(source.name)
            if is_new or failure or (source and not transfer.serves(source)):
                node.trial = None
                node.attach(next(iter(self._peers(transfer, node, now)), None), now)
            elif node.trial:
                _end_trial(node, node.trial, now)
            elif source:
                _start_trial_if_due(transfer, node, source, now)
            return {
                "peer": node.source.cluster.key if node.source and node.source.cluster else None,
                "limit": _TRIAL_BYTES if node.trial else None,
                "warning": self._warning(transfer, node, failure),
            }

    def checksums(self, blob: LocalBlob) -> bytes:
        """Return the file's packed `Checksums`, which are computed once for all nodes."""
        with self._lock:
            transfer = self._transfers.setdefault(_key_of(blob), _Transfer(blob))
        with transfer.hashing:
            if transfer.checksums is None:
                with blob.open() as file:
                    chunks = iter(lambda: file.read(CHUNK_SIZE), b"")
                    transfer.checksums = Checksums.of(chunks).packed
            return transfer.checksums

    def report(self, name: str, blob: LocalBlob, progress: Message) -> None:
        with self._lock:
            transfer = self._transfers.get(_key_of(blob))
            if transfer and name in transfer.receivers:
                _update(transfer.receivers[name], progress, self._clock())

    def leave(self, name: str, blob: LocalBlob) -> None:
        """Note that the node's request has ended. It stays a source only if it has the file."""
        with self._lock:
            transfer = self._transfers.get(_key_of(blob))
            if transfer and (node := transfer.receivers.get(name)) and not node.finished:
                del transfer.receivers[name]

    def _peers(self, transfer: _Transfer, node: _Receiver, now: float) -> list[_Receiver]:
        avoided = self._avoided[node.name]
        return transfer.peers_for(node, avoided, now) if len(avoided) < _MAX_FAILED_PEERS else []

    def _warning(self, transfer: _Transfer, node: _Receiver, failure: str) -> str:
        """Say once in a run why a node gets a copy of its own, if the user can change that."""
        if self._has_warned or node.source or not (len(transfer.receivers) > 1 or transfer.origin):
            return ""
        if node.cluster is None or (transfer.origin and transfer.origin.cluster is None):
            self._has_warned = True
            return _NO_KEYS
        self._has_warned = bool(failure)
        return failure and f"the controller sends this node a copy of its own, because {failure}"


def parse_cluster(message: Message) -> ClusterKeys | None:
    cluster = field_of(message, "cluster", dict, {})
    name, key = field_of(cluster, "name", str, ""), field_of(cluster, "key", str, "")
    keys = frozenset(map(str, field_of(cluster, "keys", list, [])))
    return ClusterKeys(name, key, keys) if cluster else None


def _key_of(blob: LocalBlob) -> Hashable:
    # A node's files may have changed when it offers them again under the same name.
    return blob.sha256, blob.holder and blob.holder.checksums


def _update(node: _Receiver, progress: Message, now: float) -> None:
    node.advance(field_of(progress, "done", int, 0), now)
    node.holds = field_of(progress, "holds", bool, False)
    if progress.get("complete"):
        node.finished = now


def _start_trial_if_due(transfer: _Transfer, node: _Receiver, first: _Receiver, now: float) -> None:
    """Let the second node of a chain read from the origin, at first and after a drop in speed."""
    if first is transfer.origin or first.source not in (None, transfer.origin) or first.trial:
        return
    if (rate := first.rate(now)) is None or first.finished:
        return
    has_dropped = (_SLOW_FACTOR + 1) * rate < first.best_rate
    if has_dropped and transfer.size - node.done > _TRIAL_WORTH_SECONDS * rate:
        first.best_rate = rate
        node.trial = _Trial(first, now, node.done, first.done, rate)
        node.attach(transfer.origin, now)
    first.best_rate = max(first.best_rate, rate)


def _end_trial(node: _Receiver, trial: _Trial, now: float) -> None:
    """Take the first node's place if the origin was much faster, and else go back to it."""
    first = trial.first
    # Its rate is low if both have waited for the origin, and its progress is reported late.
    expected = max(trial.first_rate * (now - trial.started), first.done - trial.first_done)
    node.trial = None
    first.is_slow |= node.done - trial.own_done > _SLOW_FACTOR * expected
    if not first.is_slow and node not in first.upstream():
        node.attach(first, now)
