"""Random walks along a path type: a fixed sequence of steps.

A walker picks evenly among a node's edges of the next step. Only *trails* count: a walker that
comes back to a node it has passed is lost, so every path shown to a person is a simple one.
"""

from typing import NamedTuple

import numpy as np

from kbinfer.compiled import inlined, kernel, routine, uniform
from kbinfer.graph import Adjacency
from kbinfer.walks.lookup import edge_span, holds

LONGEST = 6
EVERY_STEP = -1


class Hidden(NamedTuple):
    """The edge that one walk must not see, from either end. EVERY_STEP hides the whole pair."""

    entity: int
    step: int
    target: int


NOTHING = Hidden(-1, -1, -1)


class Trails(NamedTuple):
    """A tree of partial walks. Trail i ends at node[i] and continues trail parent[i]."""

    node: np.ndarray
    parent: np.ndarray
    mass: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, budget: int, starts: int = 1) -> Trails:
        size = starts + LONGEST * (budget + 2)
        node, parent, low, high = np.zeros((4, size), np.int32)
        return cls(node, parent, np.zeros(size), low, high)


@inlined
def barred(hidden: Hidden, node: int, step: int) -> int:
    """Return the target that `node` may not reach by `step`, or -1."""
    whole = hidden.step == EVERY_STEP
    if node == hidden.entity and (whole or step == hidden.step):
        return hidden.target
    if node == hidden.target and (whole or step == hidden.step ^ 1):
        return hidden.entity
    return -1


@inlined
def visible_fan(graph: Adjacency, hidden: Hidden, node: int, step: int, low: int, high: int) -> int:
    target = barred(hidden, node, step)
    return high - low - (target >= 0 and holds(graph.target, low, high, target))


@inlined
def passes(trails: Trails, trail: int, node: int) -> bool:
    at = trail + 0
    while at >= 0 and trails.node[at] != node:
        at = trails.parent[at]
    return at >= 0


@inlined
def start_at(trails: Trails, at: int, node: int, mass: float) -> None:
    trails.node[at] = node
    trails.parent[at] = -1
    trails.mass[at] = mass


@routine
def follow(
    graph: Adjacency,
    trails: Trails,
    starts: int,
    path: np.ndarray,
    hidden: Hidden,
    budget: int,
    key: int,
) -> tuple[int, int]:
    """Extend the first `starts` trails along `path`, and return the range of those that finish.

    A step with at most `budget` edges is exact. A larger one is sampled without bias, in
    proportion to mass. A negative step ends the path.
    """
    begin, end = 0, starts + 0
    for depth in range(len(path)):
        step = path[depth]
        if step < 0:
            break
        edges, total = 0, 0.0
        for trail in range(begin, end):
            low, high = edge_span(graph, trails.node[trail], step)
            trails.low[trail], trails.high[trail] = low, high
            edges += high - low
            total += trails.mass[trail] * (high > low)
        grown, credit = end, uniform(key, depth)
        for trail in range(begin, end):
            node, low, high = trails.node[trail], trails.low[trail], trails.high[trail]
            fan = visible_fan(graph, hidden, node, step, low, high)
            if fan == 0:
                continue
            taken, mass = high - low, trails.mass[trail] / fan
            if edges > budget:
                quota = budget * trails.mass[trail] / total
                credit += quota
                taken = min(taken, int(credit))
                credit -= int(credit)
                mass *= (high - low) / max(taken, 1) / min(quota, 1.0)
            forbidden = barred(hidden, node, step)
            shift = uniform(key, LONGEST + trail) if taken < high - low else 0.5
            gap = (high - low) / max(taken, 1)
            for i in range(taken):
                target = graph.target[low + int((i + shift) * gap)]
                if target != forbidden and not passes(trails, trail, target):
                    trails.node[grown], trails.parent[grown] = target, trail
                    trails.mass[grown] = mass
                    grown += 1
        begin, end = end, grown
    return begin, end


@kernel
def walk(
    graph: Adjacency,
    trails: Trails,
    starts: np.ndarray,
    weights: np.ndarray,
    path: np.ndarray,
    hidden: Hidden,
    budget: int,
    seed: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Walk from a weighted set of nodes. Return the end and the mass of each finished trail."""
    for i in range(len(starts)):
        start_at(trails, i, starts[i], weights[i])
    begin, end = follow(graph, trails, len(starts), path, hidden, budget, seed)
    return trails.node[begin:end].copy(), trails.mass[begin:end].copy()


@inlined
def length_of(path: np.ndarray) -> int:
    length = 0
    while length < len(path) and path[length] >= 0:
        length += 1
    return length


@routine
def trace(
    graph: Adjacency,
    trails: Trails,
    source: int,
    path: np.ndarray,
    sink: int,
    hidden: Hidden,
    budget: int,
    nodes: np.ndarray,
) -> tuple[float, int]:
    """Return P(source -> sink) along `path`, and its instances. The likeliest goes in `nodes`.

    The last two steps meet in the middle, so hubs cost little there.
    """
    length = length_of(path)
    last = path[length - 1]
    nodes[0], nodes[length] = source, sink
    if source == sink:
        return 0.0, 0
    if length == 1:
        low, high = edge_span(graph, source, last)
        joined = holds(graph.target, low, high, sink) and barred(hidden, source, last) != sink
        fan = visible_fan(graph, hidden, source, last, low, high)
        return (1 / fan, 1) if joined else (0.0, 0)
    near_low, near_high = edge_span(graph, sink, last ^ 1)
    if near_low == near_high:
        return 0.0, 0
    start_at(trails, 0, source, 1.0)
    begin, end = follow(graph, trails, 1, path[: length - 2], hidden, budget, source)
    step, total, likeliest, count = path[length - 2], 0.0, 0.0, 0
    for trail in range(begin, end):
        if passes(trails, trail, sink):
            continue
        node = trails.node[trail]
        low, high = edge_span(graph, node, step)
        fewer = high - low < near_high - near_low
        scanned = (low, high) if fewer else (near_low, near_high)
        searched = (near_low, near_high) if fewer else (low, high)
        for edge in range(scanned[0], scanned[1]):
            middle = graph.target[edge]
            if (
                not holds(graph.target, searched[0], searched[1], middle)
                or middle == sink
                or middle == barred(hidden, node, step)
                or sink == barred(hidden, middle, last)
                or passes(trails, trail, middle)
            ):
                continue
            onward_low, onward_high = edge_span(graph, middle, last)
            mass = trails.mass[trail] / visible_fan(graph, hidden, node, step, low, high)
            mass /= visible_fan(graph, hidden, middle, last, onward_low, onward_high)
            total, count = total + mass, count + 1
            if mass > likeliest:
                likeliest, at = mass, trail
                nodes[length - 1] = middle
                for depth in range(length - 2, 0, -1):
                    nodes[depth], at = trails.node[at], trails.parent[at]
    return total, count
