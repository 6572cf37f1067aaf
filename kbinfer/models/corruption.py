"""Makes up errors by changing true facts."""

import numpy as np

from kbinfer.graph import Graph
from kbinfer.walks.lookup import fans

_TRIES = 12


def _peers(graph: Graph, facts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return for each fact the position of a random one of the same relation."""
    return rng.integers(graph.relation_start[facts[:, 1]], graph.relation_start[facts[:, 1] + 1])


def with_random_end(graph: Graph, facts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Replace one end of each fact by any entity, and for half of them the other end too."""
    wrong, rows, end = facts.copy(), np.arange(len(facts)), 2 * rng.integers(2, size=len(facts))
    wrong[rows, end] = rng.integers(graph.size, size=len(facts))
    both = rng.random(len(facts)) < 0.5
    wrong[rows[both], 2 - end[both]] = rng.integers(graph.size, size=both.sum())
    return wrong


def with_typical_end(graph: Graph, facts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Replace one end of each fact by the same end of a random fact of its relation."""
    wrong, end = facts.copy(), 2 * rng.integers(2, size=len(facts))
    wrong[np.arange(len(facts)), end] = graph.facts[_peers(graph, facts, rng), end]
    return wrong


def turned_round(graph: Graph, facts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return facts[:, ::-1]


def with_other_relation(graph: Graph, facts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Give each fact another relation that such subjects have, and if possible such objects."""
    first, steps = graph.adjacency[:2]
    wrong, suited = facts.copy(), np.zeros(len(facts), bool)
    for _ in range(_TRIES):
        peer = graph.facts[_peers(graph, facts, rng), 0]
        step = steps[rng.integers(first[peer], first[peer + 1])]
        usable = ~suited & (step % 2 == 0) & (step // 2 != facts[:, 1])
        wrong[usable, 1] = step[usable] // 2
        suited |= usable & (
            fans(graph.adjacency, graph.facts[_peers(graph, facts, rng), 2], step ^ 1) > 0
        )
    return wrong
