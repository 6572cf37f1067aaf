"""Measures a fact for the audit, on the graph less one hidden edge.

A fact is seen from the end that has fewer answers. It gets numbers, and two bags of *tokens*:
the path types that join its ends, and the steps that each end takes part in.
"""

import numpy as np

from kbinfer.compiled import inlined, kernel, mix, routine
from kbinfer.graph import Adjacency
from kbinfer.walks.lookup import edge_span, has_edge, lower_bound
from kbinfer.walks.meeting import MOST_TYPES, Trees, meet, pick, visible_degree, visible_run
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
BAG_SIZE = MOST_TYPES
TOKEN_BITS = 19  # a token is its row, then four bits of strength; 0 ends a bag

_PEERS = 24
_PEER_EDGES = 128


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
def _token(key: int, strength: int) -> int:
    return (key & ((1 << TOKEN_BITS) - 1)) << 4 | min(15, strength)


@routine
def _paths(
    graph: Adjacency, trees: Trees, hidden: Hidden, source: int, step: int, sink: int,
    longest: int, numbers: np.ndarray, bag: np.ndarray,
) -> None:  # fmt: skip
    found = meet(graph, trees, hidden, source, sink, longest, step, numbers[PATH_COUNTS:])
    for i in range(found):
        bag[i] = _token(trees.seen[i], 4 + int(np.log2(trees.counts[i])))
    back = has_edge(graph, source, step ^ 1, sink) and barred(hidden, source, step ^ 1) != sink
    numbers[REVERSE_EDGE] = back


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
    size, skip = visible_run(graph, hidden, other, step ^ 1, low, high)
    side = 0 if trees.node[0, 0] == node else 1
    own = trees.node[side, 1 : trees.level[side, 2]]
    for near in own:
        trees.latest[near] = 0
    trees.latest[other] = -1
    peers, gaps = min(size, _PEERS), _hidden_places(graph, hidden)
    for i in range(peers):
        peer = pick(graph, low, size, skip, i, peers)
        first = graph.start[graph.first[peer]]
        if peer == node:
            continue
        degree = visible_degree(graph, hidden, peer)
        stride, shared = 1 + degree // _PEER_EDGES, 0.0
        for place in range(first, first + degree, stride):
            edge = place + (first <= gaps[0] <= place)
            near = graph.target[np.uint32(edge + (first <= gaps[1] <= edge))]
            if trees.latest[np.uint32(near)] >= 0:
                shared += stride * visible_degree(graph, hidden, near) ** -0.25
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
