"""Finding runs and edges in an `Adjacency`."""

import numpy as np

from kbinfer.compiled import inlined, kernel
from kbinfer.graph import BUCKET_OF, Adjacency


@inlined
def bucket_of(count: int) -> int:
    return BUCKET_OF[min(count, len(BUCKET_OF) - 1)]


@inlined
def lower_bound(values: np.ndarray, low: int, high: int, wanted: float) -> int:
    """Return the first position in the sorted values[low:high] that is not below `wanted`."""
    left, right = low + 0, high + 0  # widened, so that the loop has one integer type
    while left < right:
        middle = (left + right) >> 1
        if values[middle] < wanted:
            left = middle + 1
        else:
            right = middle
    return left


@inlined
def holds(values: np.ndarray, low: int, high: int, wanted: int) -> bool:
    at = lower_bound(values, low, high, wanted)
    return at < high and values[at] == wanted


@inlined
def edge_span(graph: Adjacency, entity: int, step: int) -> tuple[int, int]:
    """Return the range of edges that leave `entity` by `step`. It may be empty."""
    end = graph.first[entity + 1]
    run = lower_bound(graph.step, graph.first[entity], end, step)
    if run < end and graph.step[run] == step:
        return graph.start[run] + 0, graph.start[run + 1] + 0
    return 0, 0


@inlined
def has_edge(graph: Adjacency, entity: int, step: int, target: int) -> bool:
    low, high = edge_span(graph, entity, step)
    return holds(graph.target, low, high, target)


@inlined
def degree_of(graph: Adjacency, entity: int) -> int:
    return graph.start[graph.first[entity + 1]] - graph.start[graph.first[entity]]


@kernel
def _fans(graph: Adjacency, entity: np.ndarray, step: np.ndarray) -> np.ndarray:
    sizes = np.empty(len(entity), np.int64)
    for i in range(len(entity)):
        low, high = edge_span(graph, entity[i], step[i])
        sizes[i] = high - low
    return sizes


@kernel
def _stored(graph: Adjacency, facts: np.ndarray) -> np.ndarray:
    found = np.empty(len(facts), np.bool_)
    for i in range(len(facts)):
        found[i] = has_edge(graph, facts[i, 0], 2 * facts[i, 1], facts[i, 2])
    return found


@kernel
def joining_steps(graph: Adjacency, pairs: np.ndarray, steps: int) -> np.ndarray:
    """Return, by step, how many of the pairs it joins."""
    counts = np.zeros(steps, np.int64)
    for source, sink in pairs:
        for run in range(graph.first[source], graph.first[source + 1]):
            low, high = graph.start[run], graph.start[run + 1]
            counts[graph.step[run]] += holds(graph.target, low, high, sink)
    return counts


def int32(values: np.ndarray) -> np.ndarray:
    """Return `values` in the one layout that kernels are compiled for."""
    return np.require(values, np.int32, ["C", "W"])


def fans(graph: Adjacency, entity: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Return how many edges leave each entity by its step."""
    return _fans(graph, int32(entity), int32(step))


def stored(graph: Adjacency, facts: np.ndarray) -> np.ndarray:
    """Return which of the facts are in the graph."""
    return _stored(graph, int32(facts))
