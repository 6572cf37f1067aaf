"""Makes up errors by changing true facts."""

import numpy as np

from kbinfer.graph import Graph


def with_random_end(graph: Graph, facts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Replace one end of each fact by any entity, and for half of them the other end too."""
    wrong, rows, end = facts.copy(), np.arange(len(facts)), 2 * rng.integers(2, size=len(facts))
    wrong[rows, end] = rng.integers(graph.size, size=len(facts))
    both = rng.random(len(facts)) < 0.5
    wrong[rows[both], 2 - end[both]] = rng.integers(graph.size, size=both.sum())
    return wrong


def with_typical_end(graph: Graph, facts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Replace one end of each fact by the same end of a random fact of its relation."""
    wrong, end, start = facts.copy(), 2 * rng.integers(2, size=len(facts)), graph.relation_start
    wrong[np.arange(len(facts)), end] = graph.facts[
        rng.integers(start[facts[:, 1]], start[facts[:, 1] + 1]), end
    ]
    return wrong
