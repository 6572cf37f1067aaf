"""Samples the paths of up to six facts between two entities, at a cost that no hub can raise."""

from typing import NamedTuple

import numpy as np

from kbinfer.compiled import inlined, mix, routine
from kbinfer.graph import Adjacency
from kbinfer.walks.lookup import degree_of, holds, lower_bound
from kbinfer.walks.trails import EVERY_STEP, LONGEST, Hidden, barred, visible_fan

MOST_TYPES = 96
_EDGES = (256, 1500, 400)  # by level of a search tree
_BASE = 1_000_003


class Trees(NamedTuple):
    """A search tree from each end, as rows of arrays. `kind` is a hash of a branch's steps."""

    node: np.ndarray
    before: np.ndarray
    kind: np.ndarray
    mass: np.ndarray
    level: np.ndarray
    latest: np.ndarray  # by entity: its last branch in the second tree, or its mark
    earlier: np.ndarray
    seen: np.ndarray  # with `counts`, a hash table of the path types met
    counts: np.ndarray

    @classmethod
    def of(cls, entities: int) -> Trees:
        size = sum(_EDGES) + 8
        node, before, kind = np.zeros((3, 2, size), np.int64)
        seen, counts = np.zeros((2, 256), np.int64)
        level, latest = np.zeros((2, 5), np.int64), np.full(entities, -1, np.int32)
        return cls(
            node,
            before,
            kind,
            np.zeros((2, size)),
            level,
            latest,
            np.zeros(size, np.int32),
            seen,
            counts,
        )


@inlined
def visible_degree(graph: Adjacency, hidden: Hidden, node: int) -> int:
    ends = (node == hidden.entity) + (node == hidden.target)
    if not ends or hidden.step != EVERY_STEP:
        return degree_of(graph, node) - ends
    degree = 0
    for run in range(graph.first[node], graph.first[node + 1]):
        low, high = graph.start[run], graph.start[run + 1]
        degree += visible_fan(graph, hidden, node, graph.step[run], low, high)
    return degree


@inlined
def visible_run(
    graph: Adjacency, hidden: Hidden, node: int, step: int, low: int, high: int
) -> tuple[int, int]:
    """Return the run's visible size, and the position of its hidden edge or else its end."""
    target = barred(hidden, node, step)
    if target < 0 or not holds(graph.target, low, high, target):
        return high - low, high + 0
    return high - low - 1, lower_bound(graph.target, low, high, target)


@inlined
def pick(graph: Adjacency, low: int, size: int, skip: int, i: int, taken: int) -> int:
    """Return the i-th of `taken` evenly spaced visible targets of a run."""
    edge = low + (i if taken == size else (2 * i + 1) * size // (2 * taken))
    return graph.target[edge + (edge >= skip)]


@routine
def _grow(
    graph: Adjacency, trees: Trees, hidden: Hidden, side: int, depth: int, other: int
) -> None:
    """Add a level to a tree. Branches neither turn back nor go on from the other end."""
    begin, end = trees.level[side, depth], trees.level[side, depth + 1]
    grown, credit, root = end, 0.0, trees.node[side, 0]
    for branch in range(begin, end):
        node = trees.node[side, branch]
        degree = visible_degree(graph, hidden, node)
        if degree == 0 or (depth > 0 and node == other):
            continue
        share = min(1.0, (_EDGES[depth] - (grown - end)) / (end - branch) / degree)
        mass = trees.mass[side, branch] / (share * np.sqrt(degree))
        for run in range(graph.first[node], graph.first[node + 1]):
            step, low = graph.step[run], graph.start[run]
            size, skip = visible_run(graph, hidden, node, step, low, graph.start[run + 1])
            credit += max(share, 0.0) * size
            taken = min(size, int(credit))
            credit -= taken
            kind = trees.kind[side, branch] * _BASE + step + 1
            for i in range(taken):
                target = pick(graph, low, size, skip, i, taken)
                if target != root and target != node and target != trees.before[side, branch]:
                    trees.node[side, grown], trees.before[side, grown] = target, node
                    trees.kind[side, grown], trees.mass[side, grown] = kind, mass
                    grown += 1
    trees.level[side, depth + 2] = grown


@inlined
def _count(trees: Trees, totals: np.ndarray, key: int, length: int, mass: float, found: int) -> int:
    """Count one path. Return how many types have been seen."""
    totals[length - 1] += 1
    totals[LONGEST + length - 1] += mass
    cell = key & 255
    while trees.counts[cell] and trees.seen[cell] != key:
        cell = (cell + 1) & 255
    if trees.counts[cell] == 0 and found == MOST_TYPES:
        return found
    trees.seen[cell] = key
    trees.counts[cell] += 1
    return found + (trees.counts[cell] == 1)


@routine
def meet(
    graph: Adjacency, trees: Trees, hidden: Hidden, source: int, sink: int, longest: int,
    salt: int, totals: np.ndarray,
) -> int:  # fmt: skip
    """Return how many path types there are. `seen` begins with their hashes, `counts` their paths.

    `totals` gets the number of paths of each length, and then their mass.
    """
    found = 0
    for cell in range(256):
        trees.counts[cell] = 0
    for run in range(graph.first[source], graph.first[source + 1]):
        direct = graph.step[run]
        joined = holds(graph.target, graph.start[run], graph.start[run + 1], sink)
        if joined and barred(hidden, source, direct) != sink:
            found = _count(trees, totals, mix(salt, direct), 1, 1.0, found)
    crowded = visible_degree(graph, hidden, sink) > _EDGES[0]  # its neighbours are only sampled
    for side, root, other in ((0, source, sink), (1, sink, source)):
        trees.node[side, 0], trees.mass[side, 0], trees.level[side, 1] = root, 1, 1
        trees.before[side, 0] = -1
        for depth in range(max((longest + 1 - side) // 2, 2 * (crowded and side == 0))):
            _grow(graph, trees, hidden, side, depth, other)
    for length in range(2, longest + 1):
        near, far = (2, 0) if length == 2 and crowded else ((length + 1) // 2, length // 2)
        for branch in range(trees.level[1, far], trees.level[1, far + 1]):
            if trees.node[1, branch] != source:
                trees.earlier[branch] = trees.latest[trees.node[1, branch]]
                trees.latest[trees.node[1, branch]] = branch
        for branch in range(trees.level[0, near], trees.level[0, near + 1]):
            partner = trees.latest[trees.node[0, branch]]
            while partner >= 0:
                if trees.before[0, branch] != trees.before[1, partner]:
                    key = mix(trees.kind[0, branch] * _BASE + salt, trees.kind[1, partner])
                    mass = trees.mass[0, branch] * trees.mass[1, partner]
                    mass /= np.sqrt(visible_degree(graph, hidden, trees.node[0, branch]))
                    found = _count(trees, totals, key, length, mass, found)
                partner = trees.earlier[partner]
        for branch in range(trees.level[1, far], trees.level[1, far + 1]):
            trees.latest[trees.node[1, branch]] = -1
    found = 0
    for cell in range(256):
        if trees.counts[cell]:
            trees.seen[found], trees.counts[found] = trees.seen[cell] >> 8, trees.counts[cell]
            found += 1
    return found
