"""Tells stored facts from made-up errors. Nothing that has seen a fact takes part in its score."""

from typing import NamedTuple

import numpy as np

from kbinfer.graph import Graph, oriented
from kbinfer.models.mlp import Mlp
from kbinfer.walks import audit
from kbinfer.walks.lookup import int32, stored
from kbinfer.walks.slots import Slots
from kbinfer.walks.tokens import FOLDS, score_tokens

_EXACT_COUNTS = 8


class Auditor(NamedTuple):
    """shares: of each kind of error. tempering: the slope and shift of the final log odds ratio."""

    tokens: np.ndarray
    network: Mlp
    shares: np.ndarray
    tempering: np.ndarray
    longest: int


class Audit(NamedTuple):
    """An auditor on a graph. as_learned: each entity's number in the graph that it learned from."""

    auditor: Auditor
    graph: Graph
    slots: Slots
    fact_steps: np.ndarray
    as_learned: np.ndarray

    def doubt(self, facts: np.ndarray, hidden: np.ndarray) -> np.ndarray:
        tokens, network, shares, (slope, shift), longest = self.auditor
        edges, hide = oriented(facts, self.fact_steps), oriented(hidden, self.fact_steps)
        hide[~stored(self.graph.adjacency, hidden)] = -1
        numbers, bags = measure(self.graph, self.slots, edges, hide, longest)
        learned = hidden.copy()
        learned[:, ::2] = self.as_learned[hidden[:, ::2]]
        outputs = network(
            inputs(numbers, score_tokens(tokens, bags, fold_of(learned))), facts[:, 1]
        )
        return np.exp(slope * mixed(outputs, shares) + shift)


def mixed(odds: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return the log-odds of any error, from those of each kind."""
    return np.log((np.exp(odds.astype(np.float64).clip(-100, 100)) * shares).sum(1))


def fold_of(facts: np.ndarray) -> np.ndarray:
    hashed = facts.astype(np.int64) @ np.array([2654435761, 40503, 2246822519])
    return int32((hashed >> 13) % FOLDS)


def measure(
    graph: Graph, slots: Slots, edges: np.ndarray, hide: np.ndarray, longest: int
) -> tuple[np.ndarray, np.ndarray]:
    return audit.measure(
        graph.adjacency, slots, audit.Trees.of(graph.size), int32(edges), int32(hide), longest
    )


def inputs(numbers: np.ndarray, token_scores: np.ndarray) -> np.ndarray:
    """Scale the measurements for the network.

    Large counts are rounded. Otherwise a hub's count, one lower for a stored fact than for a
    made-up one, would tell the two apart.
    """
    x = np.log1p(numbers)
    x = np.where(numbers > _EXACT_COUNTS, np.round(x * 3) / 3, x)
    return np.hstack([x, np.log(numbers.clip(max=2) + np.float32(0.003)), token_scores])
