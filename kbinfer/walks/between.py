"""Path types and flow graphs between pairs of entities: the interface, and its compiled form.

The other form is the Cypher in `cypher/`, and a test holds the two equal.
"""

import threading
from collections.abc import Callable
from functools import cache, cached_property
from typing import NamedTuple, Protocol

import numpy as np

from kbinfer.compiled import kernel, routine
from kbinfer.graph import Adjacency, Graph, take_lists
from kbinfer.walks.lookup import int32

_BITS = 17  # of a step in a code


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


class PairTypes(NamedTuple):
    """Pair i has the types start[i]:start[i + 1], as sorted codes, each with its paths."""

    start: np.ndarray
    code: np.ndarray
    paths: np.ndarray


class FlowGraphs(NamedTuple):
    """Pair i has the rows (entity, step, target) start[i]:start[i + 1], by entity and target."""

    start: np.ndarray
    edges: np.ndarray


class PathSource(Protocol):
    """`pairs` is int32 (n, 2)."""

    def path_types(self, pairs: np.ndarray, bounds: Bounds, limit: int) -> list[PathType]:
        """Return the `limit` types that join the most of the distinct `pairs`."""

    def pair_types(self, pairs: np.ndarray, bounds: Bounds) -> PairTypes: ...

    def flow_graphs(self, pairs: np.ndarray, bounds: Bounds) -> FlowGraphs: ...


def code_of(steps: tuple[int, ...]) -> int:
    """Return a path type as one number. Shorter types come first, and then lower steps."""
    return sum((step + 1) << _BITS * place for place, step in enumerate(reversed(steps)))


def steps_of(code: int) -> tuple[int, ...]:
    digits = (code >> _BITS * place & (1 << _BITS) - 1 for place in (2, 1, 0))
    return tuple(digit - 1 for digit in digits if digit)


class _Arrivals(NamedTuple):
    """The edges into one sink, chained by the entity that they come from, from `into` on."""

    into: np.ndarray
    other: np.ndarray
    step: np.ndarray


@routine
def _mark(graph: Adjacency, arrivals: _Arrivals, before: int, sink: int) -> None:
    """Forget the sink `before`, and list the edges into `sink`. Either may be -1."""
    if before >= 0:
        for edge in range(graph.start[graph.first[before]], graph.start[graph.first[before + 1]]):
            arrivals.into[graph.target[edge]] = -1
    at = 0
    for run in range(graph.first[sink], graph.first[sink + 1] if sink >= 0 else 0):
        for node in graph.target[graph.start[run] : graph.start[run + 1]]:
            arrivals.step[at], arrivals.other[at] = graph.step[run] ^ 1, arrivals.into[node]
            arrivals.into[node] = at
            at += 1


@kernel
def _types(
    graph: Adjacency, open_to: np.ndarray, arrivals: _Arrivals, pairs: np.ndarray, fanout: int
) -> tuple[np.ndarray, np.ndarray]:
    start, rows, marked = np.zeros(len(pairs) + 1, np.int64), [(0, 0)], -1
    into, other, last = arrivals
    for i in range(len(pairs)):
        source, sink, found = pairs[i, 0] + 0, pairs[i, 1] + 0, {0: 0}
        if sink != marked:
            _mark(graph, arrivals, marked, sink)
            marked = sink
        for run in range(graph.first[source], graph.first[source + 1] if source != sink else 0):
            first, taken = graph.step[run] + 1, 0
            for near in graph.target[graph.start[run] : graph.start[run + 1]]:
                if near == sink:
                    found[first] = 1
                if near in (source, sink) or not open_to[near]:
                    continue
                at = into[near]
                while at >= 0:
                    code = first << _BITS | last[at] + 1
                    found[code], at = found.get(code, 0) + 1, other[at]
                taken += 1
                for hop in range(graph.first[near], graph.first[near + 1] * (taken <= fanout)):
                    for far in graph.target[graph.start[hop] : graph.start[hop + 1]]:
                        at = into[far]
                        while at >= 0 and open_to[far] and far not in (source, sink, near + 0):
                            code = (first << _BITS | graph.step[hop] + 1) << _BITS | last[at] + 1
                            found[code], at = found.get(code, 0) + 1, other[at]
        rows.extend(sorted(found.items())[1:])
        start[i + 1] = len(rows) - 1
    _mark(graph, arrivals, marked, -1)
    return start, np.array(rows)[1:]  # numba makes no array of an empty list of rows


@kernel
def _flows(
    graph: Adjacency, open_to: np.ndarray, arrivals: _Arrivals, pairs: np.ndarray, fanout: int
) -> tuple[np.ndarray, np.ndarray]:
    start, rows, marked = np.zeros(len(pairs) + 1, np.int64), [(0, 0, 0)], -1
    into, other, last = arrivals
    for i in range(len(pairs)):
        source, sink = pairs[i, 0] + 0, pairs[i, 1] + 0
        if sink != marked:
            _mark(graph, arrivals, marked, sink)
            marked = sink
        opening, sampled, edges = [(0, 0)][:0], {-1}, [(0, 0, 0)][:0]
        for run in range(graph.first[source], graph.first[source + 1] if source != sink else 0):
            taken = 0
            for near in graph.target[graph.start[run] : graph.start[run + 1]]:
                if near == sink:
                    edges.append((source, sink, graph.step[run] + 0))
                elif near != source and open_to[near]:
                    taken += 1
                    if taken <= fanout:
                        sampled.add(near + 0)
                    opening.append((near + 0, graph.step[run] + 0))
        nears, onward, reached = {-1}, {-1}, {-1}
        for near, _ in opening:
            if into[near] >= 0:
                nears.add(near)
        for near in sampled:
            for hop in range(graph.first[near], graph.first[near + 1] if near >= 0 else 0):
                for far in graph.target[graph.start[hop] : graph.start[hop + 1]]:
                    ahead = into[far] >= 0 and open_to[far] and far not in (source, sink, near)
                    if ahead and not (near > far and into[near] >= 0 and far + 0 in nears):
                        edges.append((near, far + 0, graph.step[hop] + 0))
                        onward.add(near)
                        reached.add(far + 0)
        for near, step in opening:
            if into[near] >= 0 or near in onward:
                edges.append((source, near, step))
        for far in reached | nears:
            at = into[far] if far >= 0 else -1
            while at >= 0:
                edges.append((far, sink, last[at] + 0))
                at = other[at]
        edges.sort()
        rows.extend(edges)
        start[i + 1] = len(rows) - 1
    _mark(graph, arrivals, marked, -1)
    return start, np.array(rows)[1:]


class CompiledPaths:
    """The path source for a graph in memory, less the facts where `hidden` is true."""

    def __init__(self, graph: Graph, hidden: np.ndarray | None = None) -> None:
        self._graph, self._hidden, self._local = graph, hidden, threading.local()
        self._open_to = cache(self._find_open)

    def _find_open(self, hub: int) -> np.ndarray:
        graph = self._graph
        loops = graph.facts[graph.facts[:, 0] == graph.facts[:, 2], 0]
        return graph.degree - np.bincount(loops, minlength=graph.size) <= hub

    @cached_property
    def _view(self) -> Graph:
        return self._graph if self._hidden is None else self._graph.without(self._hidden)

    def _run(
        self, job: Callable[..., tuple[np.ndarray, np.ndarray]], pairs: np.ndarray, bounds: Bounds
    ) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of one sink go together, so that a hub's edges are listed once."""
        view, order = self._view, np.argsort(pairs[:, 1], kind="stable")
        if not hasattr(self._local, "arrivals"):
            chains = np.zeros((2, view.degree.max(initial=0)), np.int32)
            self._local.arrivals = _Arrivals(np.full(view.size, -1, np.int32), *chains)
        open_to, ordered = self._open_to(bounds.hub), int32(pairs[order])
        start, rows = job(view.adjacency, open_to, self._local.arrivals, ordered, bounds.fanout)
        start, items = take_lists(start, np.argsort(order))
        return start, rows[items]

    def pair_types(self, pairs: np.ndarray, bounds: Bounds) -> PairTypes:
        start, rows = self._run(_types, pairs, bounds)
        return PairTypes(start, *rows.T)

    def flow_graphs(self, pairs: np.ndarray, bounds: Bounds) -> FlowGraphs:
        start, rows = self._run(_flows, pairs, bounds)
        return FlowGraphs(start, int32(rows[:, [0, 2, 1]]))

    def path_types(self, pairs: np.ndarray, bounds: Bounds, limit: int) -> list[PathType]:
        found = self.pair_types(pairs, bounds)
        codes, which, joined = np.unique(found.code, return_inverse=True, return_counts=True)
        paths = np.bincount(which, found.paths, len(codes))
        return [
            PathType(steps_of(int(codes[i])), int(joined[i]), int(paths[i]))
            for i in np.argsort(-joined, kind="stable")[:limit]
        ]
