"""The engine of path ranking: moves the mass of random walkers along one step at a time.

A walker picks evenly among a node's edges of the step, and may come back to where it has been.
So an exact walk is a product of row-normalised adjacency matrices.
"""

from typing import NamedTuple

import numpy as np

from kbinfer.compiled import inlined, kernel, mix, routine, uniform
from kbinfer.graph import Adjacency
from kbinfer.walks.lookup import edge_span
from kbinfer.walks.meeting import visible_degree, visible_run
from kbinfer.walks.select import best
from kbinfer.walks.trails import LONGEST, Hidden, length_of, visible_fan

EXACT, FINGERPRINTS, PARTICLES, TRUNCATION, BEAM = range(5)
ANY_STEP = 1 << 30  # follows every edge; forwards only


class Strategy(NamedTuple):
    """`size` is the number of walkers, the inverse of the least mass, or the width of the beam."""

    kind: int
    size: int


class Walker(NamedTuple):
    """After d steps the mass is mass[d, :size[d]], on node[d]. `inflow` is zero between steps."""

    node: np.ndarray
    mass: np.ndarray
    size: np.ndarray
    inflow: np.ndarray
    heap: np.ndarray

    @classmethod
    def of(cls, entities: int) -> Walker:
        node, mass = (np.zeros((LONGEST + 1, entities + 1), kind) for kind in (np.int32, float))
        size = np.zeros(LONGEST + 1, np.int64)
        return cls(node, mass, size, np.zeros(entities), np.zeros(entities, np.int32))


@inlined
def send(
    graph: Adjacency, walker: Walker, level: int, low: int, fan: int, skip: int, mass: float,
    strategy: Strategy, backward: bool, chance: float, key: int,
) -> None:  # fmt: skip
    """Spread `mass` over the `fan` edges from `low` on, leaving out the one at `skip`.

    Samples are rounded up or down by `chance`, which keeps them unbiased.
    """
    draws, share, count = fan, mass / fan, walker.size[level]
    wanted = mass * strategy.size
    if strategy.kind == FINGERPRINTS or (strategy.kind == PARTICLES and wanted < fan):
        draws, share = int(wanted + chance), 1 / strategy.size
    share *= fan if backward else 1
    shift = uniform(key, low) if 0 < draws < fan else 0.0
    for i in range(draws):
        edge = low + i
        if strategy.kind == FINGERPRINTS:
            edge = low + int(uniform(key + low, i) * fan)
        elif draws < fan:
            edge = low + int((i + shift) * fan / draws)
        node = graph.target[edge + (edge >= skip)]
        walker.node[level, count] = node
        count += walker.inflow[node] == 0
        walker.inflow[node] += share
    walker.size[level] = count


@routine
def settle(
    graph: Adjacency, walker: Walker, level: int, step: int, hidden: Hidden, strategy: Strategy,
    backward: bool,
) -> None:  # fmt: skip
    """Collect what was sent along `step`, or back along it, and truncate that if asked to."""
    count, floor = walker.size[level], 0.0
    for i in range(count):
        node = walker.node[level, i]
        walker.mass[level, i], walker.inflow[node] = walker.inflow[node], 0
        if backward:
            low, high = edge_span(graph, node, step)
            walker.mass[level, i] /= visible_fan(graph, hidden, node, step, low, high)
    if strategy.kind == TRUNCATION:
        floor = 1 / strategy.size
    elif strategy.kind == BEAM and count > strategy.size:
        best(walker.mass[level, :count], walker.heap[: strategy.size + 1])
        floor = walker.mass[level, walker.heap[0]]
    kept = 0
    for i in range(count if floor > 0 else 0):
        walker.node[level, kept] = walker.node[level, i]
        walker.mass[level, kept] = walker.mass[level, i] - floor
        kept += walker.mass[level, kept] > 1e-15
    walker.size[level] = kept if floor > 0 else count


@routine
def advance(
    graph: Adjacency, walker: Walker, depth: int, step: int, hidden: Hidden, strategy: Strategy,
    backward: bool, key: int,
) -> None:  # fmt: skip
    """Fill level depth + 1 from level `depth`.

    Going `backward` from t leaves on each s the chance that a *forward* walk from s ends at t.
    """
    walker.size[depth + 1], taken, chance = 0, step ^ backward, uniform(key, -1)
    for i in range(walker.size[depth]):
        node, mass = walker.node[depth, i], walker.mass[depth, i]
        runs = graph.first[node], graph.first[node + 1]
        if step != ANY_STEP:
            low, high = edge_span(graph, node, taken)
            fan, skip = visible_run(graph, hidden, node, taken, low, high)
        elif node != hidden.entity and node != hidden.target:
            low, skip = graph.start[runs[0]] + 0, graph.start[runs[1]] + 0
            fan = skip - low
        else:
            fan, share = 0, mass / max(1, visible_degree(graph, hidden, node))
            for run in range(runs[0], runs[1]):
                low, high = graph.start[run] + 0, graph.start[run + 1] + 0
                size, skip = visible_run(graph, hidden, node, graph.step[run], low, high)
                if size > 0:
                    own, odds = share * size, uniform(key, -2 - run)
                    send(graph, walker, depth + 1, low, size, skip, own, strategy, False, odds, key)
        if fan > 0:
            send(graph, walker, depth + 1, low, fan, skip, mass, strategy, backward, chance, key)
            chance += mass * strategy.size
            chance -= int(chance)
    settle(graph, walker, depth + 1, step, hidden, strategy, backward)


@inlined
def place(walker: Walker, nodes: np.ndarray, weights: np.ndarray) -> None:
    walker.size[0] = len(nodes)
    for i in range(len(nodes)):
        walker.node[0, i], walker.mass[0, i] = nodes[i], weights[i]


@kernel
def walk(
    graph: Adjacency, walker: Walker, nodes: np.ndarray, weights: np.ndarray, path: np.ndarray,
    hidden: Hidden, strategy: Strategy, backward: bool, seed: int,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    """Walk from weighted, distinct nodes, or back from them. Return the ends and their mass."""
    place(walker, nodes, weights)
    length = length_of(path)
    for depth in range(length):
        step = path[length - 1 - depth if backward else depth] + 0
        advance(graph, walker, depth, step, hidden, strategy, backward, mix(seed, depth))
    count = walker.size[length]
    return walker.node[length, :count].copy(), walker.mass[length, :count].copy()
