"""The path types that join pairs of entities: the interface, and its compiled form.

The other form is `cypher/path_types.cypher`, and a test holds the two equal.
"""

from collections import Counter
from typing import NamedTuple, Protocol

import numpy as np

from kbinfer.graph import Adjacency, Graph
from kbinfer.walks.compiled import kernel
from kbinfer.walks.lookup import int32


class Bounds(NamedTuple):
    """Paths have up to three edges, and pass through no entity with more than `hub` facts.

    Those of three edges start with one of the first `fanout` such neighbours, by id, of each step.
    """

    hub: int
    fanout: int


class PathType(NamedTuple):
    steps: tuple[int, ...]
    pairs: int  # how many of the asked pairs it joins
    paths: int  # its instances among them


class PathSource(Protocol):
    def path_types(self, pairs: np.ndarray, bounds: Bounds, limit: int) -> list[PathType]:
        """Return the `limit` types that join the most of the distinct `pairs`, int32 (n, 2)."""


@kernel
def _paths(
    graph: Adjacency, open_to: np.ndarray, into: np.ndarray, source: int, sink: int, fanout: int
) -> list[tuple[int, int, int]]:
    """Return the steps of each path, padded with -1. `into` is scratch, -1 by entity."""
    found = [(0, 0, 0)][:0]
    low = graph.start[graph.first[sink]]
    last = np.empty(graph.start[graph.first[sink + 1]] - low, np.int64)
    other = np.empty(len(last), np.int64)  # chains the edges between one neighbour and the sink
    for run in range(graph.first[sink], graph.first[sink + 1]):
        for edge in range(graph.start[run], graph.start[run + 1]):
            last[edge - low], other[edge - low] = graph.step[run] ^ 1, into[graph.target[edge]]
            into[graph.target[edge]] = edge - low
    for run in range(graph.first[source], graph.first[source + 1]):
        first, taken = graph.step[run] + 0, 0
        for near in graph.target[graph.start[run] : graph.start[run + 1]]:
            if near == sink:
                found.append((first, -1, -1))
            if near in (source, sink) or not open_to[near]:
                continue
            at = into[near]
            while at >= 0:
                found.append((first, last[at], -1))
                at = other[at]
            taken += 1
            for middle in range(graph.first[near], graph.first[near + 1] if taken <= fanout else 0):
                for far in graph.target[graph.start[middle] : graph.start[middle + 1]]:
                    at = into[far]
                    while at >= 0 and open_to[far] and far not in (source, sink, near + 0):
                        found.append((first, graph.step[middle] + 0, last[at]))
                        at = other[at]
    for edge in range(low, low + len(last)):
        into[graph.target[edge]] = -1
    return found


class CompiledPaths:
    """The path source for a graph in memory, less the facts where `hidden` is true."""

    def __init__(self, graph: Graph, hidden: np.ndarray | None = None) -> None:
        loops = graph.facts[graph.facts[:, 0] == graph.facts[:, 2], 0]
        self._facts_at = graph.degree - np.bincount(loops, minlength=graph.size)
        self._view = graph if hidden is None else graph.without(hidden)

    def path_types(self, pairs: np.ndarray, bounds: Bounds, limit: int) -> list[PathType]:
        open_to, into = self._facts_at <= bounds.hub, np.full(self._view.size, -1)
        joined: Counter[tuple[int, ...]] = Counter()
        paths: Counter[tuple[int, ...]] = Counter()
        for source, sink in int32(pairs).tolist():
            if source != sink:
                found = _paths(self._view.adjacency, open_to, into, source, sink, bounds.fanout)
                paths.update(found)
                joined.update(set(found))
        types = [
            PathType(tuple(step for step in steps if step >= 0), count, paths[steps])
            for steps, count in joined.items()
        ]
        return sorted(types, key=lambda kind: (-kind.pairs, len(kind.steps), kind.steps))[:limit]
