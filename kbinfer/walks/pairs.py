"""Describes a pair of entities as a bag of weighted features, and pools their learned rows.

A feature is one of: a total, a step that one end has, or the hash of a path type between the ends.
"""

from typing import NamedTuple

import numpy as np

from kbinfer.compiled import inlined, kernel
from kbinfer.graph import Adjacency
from kbinfer.walks.meeting import MOST_TYPES, Trees, meet
from kbinfer.walks.rows import WIDTH, accumulate, dot, load, splat, store
from kbinfer.walks.trails import LONGEST, Hidden, visible_fan

HASHES = 1 << 20
_SELF_LOOP, _DEGREES, _PROFILES = LONGEST, LONGEST + 1, LONGEST + 3
_MOST_STEPS = 64  # of one end
_UNIT = 64  # a value of 1, in an item's lowest eight bits


class Bags(NamedTuple):
    """Bag i is item[start[i]:start[i + 1]]. An item is a feature, then eight bits of its value."""

    start: np.ndarray
    item: np.ndarray


def first_hash(steps: int) -> int:
    return _PROFILES + 2 * steps


@inlined
def _put(items: np.ndarray, at: int, feature: int, value: float) -> int:
    items[at] = feature << 8 | min(255, int(value * _UNIT + 0.5))
    return at + (value > 0)


@kernel
def describe(
    graph: Adjacency, trees: Trees, hide: np.ndarray, steps: int, longest: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the bags of the rows (subject, step, object), each seen with itself as `Hidden`."""
    start = np.zeros(len(hide) + 1, np.int64)
    items = np.empty(len(hide) * (_PROFILES + 2 * _MOST_STEPS + MOST_TYPES) + 1, np.int32)
    at = 0
    for i in range(len(hide)):
        source, sink = hide[i, 0] + 0, hide[i, 2] + 0
        hidden = Hidden(source, hide[i, 1] + 0, sink)
        if hidden.step >= steps:
            hidden = Hidden(-1, -1, -1)
        totals = np.zeros(2 * LONGEST, np.float32)
        found = meet(graph, trees, hidden, source, sink, longest, 0, totals)
        for kind in range(found):
            value = (0.5 + 0.5 * np.log1p(trees.counts[kind])) * found**-0.25
            at = _put(items, at, _PROFILES + 2 * steps + trees.seen[kind] % HASHES, value)
        for length in range(longest):
            at = _put(items, at, length, 0.3 * np.log1p(totals[length]))
        at = _put(items, at, _SELF_LOOP, 1.0 * (source == sink))
        for end, node in enumerate((source, sink)):
            first, degree = graph.first[node], 0
            runs = graph.first[node + 1] - first
            sizes = np.zeros(runs, np.int64)
            for run in range(runs):
                low, high = graph.start[first + run], graph.start[first + run + 1]
                sizes[run] = visible_fan(graph, hidden, node, graph.step[first + run], low, high)
                degree += sizes[run]
            held = np.flatnonzero(sizes)[:_MOST_STEPS]
            for run in held:
                value = (0.5 + 0.4 * np.log1p(sizes[run])) * len(held) ** -0.25
                at = _put(items, at, _PROFILES + end * steps + graph.step[first + run], value)
            at = _put(items, at, _DEGREES + end, 0.3 * np.log1p(degree))
        start[i + 1] = at
    return start, items[:at].copy()


@kernel
def pool(table: np.ndarray, row_of: np.ndarray, bags: Bags, chosen: np.ndarray) -> np.ndarray:
    """Return the weighted sum of the rows of each chosen bag. row_of is -1 for no row."""
    blocks = table.shape[1] // WIDTH
    out = np.zeros((len(chosen), table.shape[1]), np.float32)
    for i in range(len(chosen)):
        for item in bags.item[bags.start[chosen[i]] : bags.start[chosen[i] + 1]]:
            row, value = row_of[item >> 8], np.float32(item & 255) / np.float32(_UNIT)
            for k in range(blocks if row >= 0 else 0):
                accumulate(out, i * blocks + k, load(table, row * blocks + k) * value)
    return out


@kernel
def unpool(
    table: np.ndarray,
    moments: np.ndarray,
    row_of: np.ndarray,
    bags: Bags,
    chosen: np.ndarray,
    gradient: np.ndarray,
    rate: float,
) -> None:
    """Take an Adagrad step on the rows that `pool` summed, given the gradient of its result."""
    blocks = table.shape[1] // WIDTH
    for i in range(len(chosen)):
        squares = splat(0)
        for k in range(i * blocks, (i + 1) * blocks):
            squares += load(gradient, k) * load(gradient, k)
        square = dot(squares, splat(1)) / table.shape[1]
        for item in bags.item[bags.start[chosen[i]] : bags.start[chosen[i] + 1]]:
            row, value = row_of[item >> 8], np.float32(item & 255) / np.float32(_UNIT)
            if row >= 0 and square > 1e-12:
                moments[row] += square * value * value
                size = -rate * value / np.sqrt(moments[row])
                for k in range(blocks):
                    change = load(gradient, i * blocks + k) * size
                    store(table, row * blocks + k, load(table, row * blocks + k) + change)
