"""Tells stored facts from made-up errors. Nothing that has seen a fact takes part in its score."""

from typing import NamedTuple

import numpy as np

from kbinfer.graph import Graph
from kbinfer.models.mlp import Mlp
from kbinfer.walks import audit
from kbinfer.walks.lookup import int32
from kbinfer.walks.slots import Slots
from kbinfer.walks.tokens import FOLDS, score_tokens

KINDS = 3  # of made-up error: random, typical of the slot, and typical in place of a true fact
_EXACT_COUNTS = 8


class Auditor(NamedTuple):
    tokens: np.ndarray
    network: Mlp
    longest: int

    def odds_ratio(self, numbers: np.ndarray, bags: np.ndarray, fold: np.ndarray, relation: np.ndarray) -> np.ndarray:
        """Return how much likelier each set of measurements is for an error than for a true fact."""
        outputs = self.network(inputs(numbers, score_tokens(self.tokens, bags, fold)), relation)
        return np.exp(outputs.astype(np.float64).clip(-30, 30)).mean(1)


def oriented(facts: np.ndarray, fact_steps: np.ndarray) -> np.ndarray:
    """Return facts as rows (entity, step, target), from the end that has fewer answers."""
    step = fact_steps[facts[:, 1]]
    edges = np.where(step[:, None] % 2, facts[:, ::-1], facts)
    edges[:, 1] = step
    return int32(edges)


def fold_of(facts: np.ndarray) -> np.ndarray:
    mixed = facts.astype(np.int64) @ np.array([2654435761, 40503, 2246822519])
    return int32((mixed >> 13) % FOLDS)


def measure(
    graph: Graph, slots: Slots, edges: np.ndarray, hide: np.ndarray, longest: int
) -> tuple[np.ndarray, np.ndarray]:
    return audit.measure(graph.adjacency, slots, audit.Trees.of(graph.size), int32(edges), int32(hide), longest)


def inputs(numbers: np.ndarray, token_scores: np.ndarray) -> np.ndarray:
    """Scale the measurements for the network.

    Large counts are rounded. Otherwise a hub's count, one lower for a stored fact than for a
    made-up one, would tell the two apart.
    """
    x = np.log1p(numbers)
    x = np.where(numbers > _EXACT_COUNTS, np.round(x * 3) / 3, x)
    return np.hstack([x, np.log(numbers.clip(max=2) + np.float32(0.003)), token_scores])
