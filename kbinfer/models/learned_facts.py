"""A record of the facts that a model learned from, so that it is never scored on them."""

from typing import NamedTuple

import numpy as np

from kbinfer.graph import Graph
from kbinfer.parallel import batches

_MOST = 1_000_000  # facts; of a larger graph, an even sample of about so many is kept
_PAGE = 1_000_000
_ODD = np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64)


def _hashes(facts: np.ndarray) -> np.ndarray:
    """Mix each row (subject, relation, object) into one uint64."""
    hashes = np.zeros(len(facts), np.uint64)
    for column, odd in zip(facts.T, _ODD, strict=True):
        hashes = (hashes + column.astype(np.uint64) + 1) * odd
        hashes ^= hashes >> 32
    return hashes


class LearnedFacts(NamedTuple):
    """hashes: those of the kept facts, in the model's own numbers. share: how many were kept."""

    hashes: np.ndarray
    share: float

    @classmethod
    def of(cls, graph: Graph) -> LearnedFacts:
        share = min(1.0, _MOST / len(graph.facts))
        highest = min(int(share * 2**64), 2**64 - 1)
        pages = (_hashes(graph.facts[page]) for page in batches(len(graph.facts), _PAGE))
        return cls(np.concatenate([hashes[hashes <= highest] for hashes in pages]), share)

    def count(self, facts: np.ndarray) -> int:
        """Return how many of these facts were learned; from a sample, about how many."""
        return round(np.isin(_hashes(facts[(facts >= 0).all(1)]), self.hashes).sum() / self.share)
