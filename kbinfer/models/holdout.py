"""Hides facts so that they look like the ones that are really missing."""

from dataclasses import dataclass

import numpy as np

from kbinfer.errors import ModelError
from kbinfer.graph import Graph, pair_keys

FEWEST_FACTS = 100
_FEWEST_EXAMPLES = 30
_STRANGER_RATIO = 0.1


@dataclass(frozen=True)
class Holdout:
    """eligible: the facts that may be hidden. pair: a number for each fact's two entities.

    Some sources never lack a fact between entities that another fact joins. With `strangers`,
    which only examples of missing facts can turn on, hidden facts follow that pattern.
    """

    targets: np.ndarray
    eligible: np.ndarray
    pair: np.ndarray
    strangers: bool

    @classmethod
    def of(cls, graph: Graph, targets: np.ndarray | None, examples: np.ndarray | None) -> "Holdout":
        """`targets` are the relations to learn: by default all that have facts, but for text."""
        sizes = np.diff(graph.relation_start)
        targets = np.flatnonzero(sizes * ~graph.is_text) if targets is None else np.unique(targets)
        if sizes[targets].sum() < FEWEST_FACTS:
            raise ModelError(
                f"There are {sizes[targets].sum()} facts to learn from, and at least "
                f"{FEWEST_FACTS} are needed. Load more triples."
            )
        keys, pair, counts = np.unique(
            pair_keys(graph.facts), return_inverse=True, return_counts=True
        )
        strangers = False
        if examples is not None:
            relation, accompanied = graph.facts[:, 1], counts[pair] > 1
            usual = np.bincount(relation, accompanied, len(graph.relations))
            expected = (usual / np.diff(graph.relation_start).clip(1))[examples[:, 1]].sum()
            seen = np.isin(pair_keys(examples), keys).sum()
            strangers = bool(expected >= _FEWEST_EXAMPLES and seen < _STRANGER_RATIO * expected)
        return cls(targets, np.isin(graph.facts[:, 1], targets), pair, strangers)

    def hide(self, drawn: np.ndarray) -> np.ndarray:
        """Return the mask of the `drawn` facts that are really hidden."""
        hidden = drawn & self.eligible
        if self.strangers:
            joined = np.zeros(len(self.pair), bool)
            joined[self.pair[~hidden]] = True
            hidden &= ~joined[self.pair]
        return hidden

    def typical(self) -> np.ndarray:
        """Return the mask of the facts that could be hidden on their own."""
        return self.eligible & ((np.bincount(self.pair)[self.pair] == 1) | (not self.strangers))
