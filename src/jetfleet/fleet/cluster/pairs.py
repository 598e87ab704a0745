"""Tells a fault of one node from a fault between two."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def at_fault(
    pairs: Collection[tuple[T, T]], *, prefer_source: bool = False
) -> dict[T, list[tuple[T, T]]]:
    """Return the few nodes that account for all failed (from, to) pairs, with the pairs of each.

    Where nothing tells the two ends apart, both are named, or with `prefer_source` the first.
    """
    blamed: dict[T, list[tuple[T, T]]] = {}
    while pairs:
        by_end: dict[T, list[tuple[T, T]]] = {}
        for pair in pairs:
            for end in set(pair):
                by_end.setdefault(end, []).append(pair)
        most = max(map(len, by_end.values()))
        worst = {name for name, own in by_end.items() if len(own) == most}
        if prefer_source:
            worst = worst & {source for source, _ in pairs} or worst
        blamed |= {name: by_end[name] for name in worst}
        pairs = [pair for pair in pairs if worst.isdisjoint(pair)]
    return blamed
