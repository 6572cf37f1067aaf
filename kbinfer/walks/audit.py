"""Measures a fact for the audit, on the graph less one hidden edge.

A fact is seen from the end that has fewer answers. It gets numbers, and two bags of *tokens*:
the path types that join its ends, and the steps that each end takes part in.
"""

from typing import NamedTuple

import numpy as np

from kbinfer.graph import Adjacency
from kbinfer.walks.compiled import inlined, kernel, mix, routine
from kbinfer.walks.lookup import degree_of, edge_span, holds, lower_bound
from kbinfer.walks.slots import Slots, affinity_of
from kbinfer.walks.trails import LONGEST, Hidden, barred, visible_fan

# Numbers for each end, then for the pair.
FILLED, REVERSED, DEGREE, MEAN_AFFINITY, TOP_AFFINITY, TOP_OVERLAP, MEAN_OVERLAP, USUAL = range(8)
PER_END = 8
SELF_LOOP, REVERSE_EDGE = 2 * PER_END, 2 * PER_END + 1
PATH_COUNTS = REVERSE_EDGE + 1
PATH_MASS = PATH_COUNTS + LONGEST
NUMBERS = PATH_MASS + LONGEST

BAGS = 2
BAG_SIZE = 96
TOKEN_BITS = 19  # a token is its row, then four bits of strength; 0 ends a bag

_EDGES = (256, 1500, 400)  # by level of a search tree
_PEERS = 24
_PEER_EDGES = 128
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
    seen: np.ndarray  # a hash table of the path types met
    counts: np.ndarray

    @classmethod
    def of(cls, entities: int) -> "Trees":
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
def _visible_degree(graph: Adjacency, hidden: Hidden, node: int) -> int:
    return degree_of(graph, node) - (node == hidden.entity) - (node == hidden.target)


@inlined
def _visible_run(
    graph: Adjacency, hidden: Hidden, node: int, step: int, low: int, high: int
) -> tuple[int, int]:
    """Return the run's visible size, and the position of its hidden edge or else its end."""
    target = barred(hidden, node, step)
    if target < 0:
        return high - low, high + 0
    return high - low - 1, lower_bound(graph.target, low, high, target)


@inlined
def _hidden_places(graph: Adjacency, hidden: Hidden) -> tuple[int, int]:
    """Return the two positions of the hidden edge, in order, or -1s."""
    if hidden.entity < 0:
        return -1, -1
    low, high = edge_span(graph, hidden.entity, hidden.step)
    forward = lower_bound(graph.target, low, high, hidden.target)
    low, high = edge_span(graph, hidden.target, hidden.step ^ 1)
    backward = lower_bound(graph.target, low, high, hidden.entity)
    return min(forward, backward), max(forward, backward)


@inlined
def _pick(graph: Adjacency, low: int, size: int, skip: int, i: int, taken: int) -> int:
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
        degree = _visible_degree(graph, hidden, node)
        if degree == 0 or (depth > 0 and node == other):
            continue
        share = min(1.0, (_EDGES[depth] - (grown - end)) / (end - branch) / degree)
        mass = trees.mass[side, branch] / (share * np.sqrt(degree))
        for run in range(graph.first[node], graph.first[node + 1]):
            step, low = graph.step[run], graph.start[run]
            size, skip = _visible_run(graph, hidden, node, step, low, graph.start[run + 1])
            credit += max(share, 0.0) * size
            taken = min(size, int(credit))
            credit -= taken
            kind = trees.kind[side, branch] * _BASE + step + 1
            for i in range(taken):
                target = _pick(graph, low, size, skip, i, taken)
                if target != root and target != node and target != trees.before[side, branch]:
                    trees.node[side, grown], trees.before[side, grown] = target, node
                    trees.kind[side, grown], trees.mass[side, grown] = kind, mass
                    grown += 1
    trees.level[side, depth + 2] = grown


@inlined
def _token(key: int, strength: int) -> int:
    return (key & ((1 << TOKEN_BITS) - 1)) << 4 | min(15, strength)


@inlined
def _count_path(
    trees: Trees, numbers: np.ndarray, key: int, length: int, mass: float, found: int
) -> int:
    """Count one path. Return how many types have been seen."""
    numbers[PATH_COUNTS + length - 1] += 1
    numbers[PATH_MASS + length - 1] += mass
    cell = key & 255
    while trees.counts[cell] and trees.seen[cell] != key:
        cell = (cell + 1) & 255
    if trees.counts[cell] == 0 and found == BAG_SIZE:
        return found
    trees.seen[cell] = key
    trees.counts[cell] += 1
    return found + (trees.counts[cell] == 1)


@routine
def _paths(
    graph: Adjacency, trees: Trees, hidden: Hidden, source: int, step: int, sink: int,
    longest: int, numbers: np.ndarray, bag: np.ndarray,
) -> None:  # fmt: skip
    found = 0
    for run in range(graph.first[source], graph.first[source + 1]):
        direct = graph.step[run]
        joined = holds(graph.target, graph.start[run], graph.start[run + 1], sink)
        if joined and barred(hidden, source, direct) != sink:
            found = _count_path(trees, numbers, mix(step, direct), 1, 1.0, found)
            numbers[REVERSE_EDGE] += direct == step ^ 1
    for side, root, other in ((0, source, sink), (1, sink, source)):
        trees.node[side, 0], trees.mass[side, 0], trees.level[side, 1] = root, 1, 1
        trees.before[side, 0] = -1
        for depth in range((longest + 1 - side) // 2):
            _grow(graph, trees, hidden, side, depth, other)
    for length in range(2, longest + 1):
        near, far = (length + 1) // 2, length // 2
        if length == 2 and _visible_degree(graph, hidden, sink) > _EDGES[0]:
            near, far = 2, 0  # the sink's neighbours were only sampled
        for branch in range(trees.level[1, far], trees.level[1, far + 1]):
            if trees.node[1, branch] != source:
                trees.earlier[branch] = trees.latest[trees.node[1, branch]]
                trees.latest[trees.node[1, branch]] = branch
        for branch in range(trees.level[0, near], trees.level[0, near + 1]):
            partner = trees.latest[trees.node[0, branch]]
            while partner >= 0:
                if trees.before[0, branch] != trees.before[1, partner]:
                    key = mix(trees.kind[0, branch] * _BASE + step, trees.kind[1, partner])
                    mass = trees.mass[0, branch] * trees.mass[1, partner]
                    mass /= np.sqrt(_visible_degree(graph, hidden, trees.node[0, branch]))
                    found = _count_path(trees, numbers, key, length, mass, found)
                partner = trees.earlier[partner]
        for branch in range(trees.level[1, far], trees.level[1, far + 1]):
            trees.latest[trees.node[1, branch]] = -1
    found = 0
    for cell in range(256):
        if trees.counts[cell]:
            bag[found] = _token(trees.seen[cell] >> 8, 4 + int(np.log2(trees.counts[cell])))
            trees.counts[cell] = 0
            found += 1


@routine
def _profile(
    graph: Adjacency,
    slots: Slots,
    hidden: Hidden,
    node: int,
    step: int,
    numbers: np.ndarray,
    bag: np.ndarray,
    found: int,
) -> int:
    """Describe one end by its own steps. Return how many tokens the bag now holds."""
    others, most = 0, found + BAG_SIZE // 2
    for run in range(graph.first[node], graph.first[node + 1]):
        held = graph.step[run]
        size = visible_fan(graph, hidden, node, held, graph.start[run], graph.start[run + 1])
        if size == 0:
            continue
        if found < most:
            bag[found] = _token(mix(mix(step, held), (size > 1) + (size > 5)), 4)
            found += 1
        numbers[DEGREE] += size
        if held == step:
            numbers[FILLED] = size
            continue
        numbers[REVERSED] += size * (held == step ^ 1)
        affinity = affinity_of(slots, step, held)
        numbers[TOP_AFFINITY] = max(numbers[TOP_AFFINITY], affinity)
        numbers[MEAN_AFFINITY] += affinity
        others += 1
    numbers[MEAN_AFFINITY] /= max(others, 1)
    return found


@routine
def _overlap(
    graph: Adjacency,
    trees: Trees,
    hidden: Hidden,
    node: int,
    step: int,
    other: int,
    numbers: np.ndarray,
) -> None:
    """Compare the neighbours of `node` with its *peers*': who else has `step` to `other`."""
    low, high = edge_span(graph, other, step ^ 1)
    size, skip = _visible_run(graph, hidden, other, step ^ 1, low, high)
    side = 0 if trees.node[0, 0] == node else 1
    own = trees.node[side, 1 : trees.level[side, 2]]
    for near in own:
        trees.latest[near] = 0
    trees.latest[other] = -1
    peers, gaps = min(size, _PEERS), _hidden_places(graph, hidden)
    for i in range(peers):
        peer = _pick(graph, low, size, skip, i, peers)
        first = graph.start[graph.first[peer]]
        if peer == node:
            continue
        degree = _visible_degree(graph, hidden, peer)
        stride, shared = 1 + degree // _PEER_EDGES, 0.0
        for place in range(first, first + degree, stride):
            edge = place + (first <= gaps[0] <= place)
            near = graph.target[np.uint32(edge + (first <= gaps[1] <= edge))]
            if trees.latest[np.uint32(near)] >= 0:
                shared += stride * _visible_degree(graph, hidden, near) ** -0.25
                trees.latest[near] = 1
        overlap = shared / np.sqrt(degree * max(1.0, numbers[DEGREE]))
        numbers[TOP_OVERLAP] = max(numbers[TOP_OVERLAP], overlap)
        numbers[MEAN_OVERLAP] += overlap / peers
    for near in own:
        numbers[USUAL] += (trees.latest[near] > 0) / len(own)
        trees.latest[near] = -1


@kernel
def measure(
    graph: Adjacency, slots: Slots, trees: Trees, edges: np.ndarray, hide: np.ndarray, longest: int
) -> tuple[np.ndarray, np.ndarray]:
    """Measure rows (entity, step, target), each with the stored edge in `hide`, or -1s, hidden.

    Returns float32 (n, NUMBERS) and int32 (n, BAGS, BAG_SIZE).
    """
    numbers = np.zeros((len(edges), NUMBERS), np.float32)
    bags = np.zeros((len(edges), BAGS, BAG_SIZE), np.int32)
    for i in range(len(edges)):
        source, step, sink = edges[i, 0] + 0, edges[i, 1] + 0, edges[i, 2] + 0
        hidden = Hidden(hide[i, 0] + 0, hide[i, 1] + 0, hide[i, 2] + 0)
        numbers[i, SELF_LOOP] = source == sink
        _paths(graph, trees, hidden, source, step, sink, longest, numbers[i], bags[i, 0])
        found = 0
        for end, node, other in ((0, source, sink), (1, sink, source)):
            own = numbers[i, end * PER_END : (end + 1) * PER_END]
            found = _profile(graph, slots, hidden, node, step ^ end, own, bags[i, 1], found)
            _overlap(graph, trees, hidden, node, step ^ end, other, own)
    return numbers, bags
