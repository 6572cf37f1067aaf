"""Hides facts so that they look like the ones that are really missing."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from kbinfer.errors import ModelError
from kbinfer.graph import Graph, offsets, pair_keys

FEWEST_FACTS = 100
_FEWEST_EXAMPLES = 30
_STRANGER_RATIO = 0.1
_MOST_EXAMPLES = 100_000  # of one relation
_MOST_SAMPLED = 1_000_000


@dataclass(frozen=True)
class Holdout:
    """eligible: the facts that may be hidden.

    Some sources never lack a fact between entities that another fact joins. With `strangers`,
    which only examples of missing facts can turn on, hidden facts follow that pattern.
    """

    graph: Graph
    targets: np.ndarray
    eligible: np.ndarray
    strangers: bool

    @classmethod
    def of(cls, graph: Graph, targets: np.ndarray | None, examples: np.ndarray | None) -> Holdout:
        """`targets` are the relations to learn: by default all that have facts, but for text."""
        sizes = np.diff(graph.relation_start)
        targets = np.flatnonzero(sizes * ~graph.is_text) if targets is None else np.unique(targets)
        if sizes[targets].sum() < FEWEST_FACTS:
            raise ModelError(
                f"There are {sizes[targets].sum()} facts to learn from, and at least "
                f"{FEWEST_FACTS} are needed. Load more triples."
            )
        holdout = cls(graph, targets, np.isin(np.arange(len(sizes)), targets).repeat(sizes), False)
        if examples is None:
            return holdout
        usual = np.diff(offsets(holdout.accompanied())[graph.relation_start]) / sizes.clip(1)
        expected = usual[examples[:, 1]].sum()
        seen = np.isin(pair_keys(examples), pair_keys(graph.facts)).sum()
        strangers = bool(expected >= _FEWEST_EXAMPLES and seen < _STRANGER_RATIO * expected)
        return replace(holdout, strangers=True) if strangers else holdout

    @cached_property
    def pair(self) -> np.ndarray:
        """A number for each fact's two entities."""
        return np.unique(pair_keys(self.graph.facts), return_inverse=True)[1]

    def accompanied(self) -> np.ndarray:
        """Return the mask of the facts whose entities another fact joins."""
        return (np.bincount(self.pair) > 1)[self.pair]

    def drawn(self, share: float, rng: np.random.Generator) -> np.ndarray:
        """Return the mask of a random share of the eligible facts."""
        chosen, drawn = np.zeros(self.eligible.sum(), bool), self.eligible.copy()
        chosen[: round(share * len(chosen))] = True
        drawn[self.eligible] = rng.permuted(chosen)
        return drawn

    def hide(self, drawn: np.ndarray) -> np.ndarray:
        """Return the mask of the `drawn` facts that are really hidden."""
        hidden = drawn & self.eligible
        if self.strangers:
            joined = np.zeros(len(self.pair), bool)
            joined[self.pair[~hidden]] = True
            hidden &= ~joined[self.pair]
        return hidden

    def examples(self, spare: np.ndarray) -> np.ndarray:
        """Return some facts of each relation that are not `spare`, and could be hidden alone."""
        usable = self.eligible & ~spare & ~(self.accompanied() if self.strangers else np.False_)
        rows = [
            low + np.flatnonzero(usable[low:high])[:: 1 + (high - low) // _MOST_EXAMPLES]
            for low, high in pairwise(self.graph.relation_start.tolist())
        ]
        return self.graph.facts[np.concatenate(rows)]

    def sample(self) -> np.ndarray:
        """Return the eligible facts, or in a large graph those of some pairs."""
        subject, _, object_ = self.graph.facts.view(np.uint32).T
        hashed = (subject * np.uint32(2654435761) ^ object_) * np.uint32(2246822519)
        return self.graph.facts[
            self.eligible & (hashed < _MOST_SAMPLED * 2**32 // int(self.eligible.sum()))
        ]
