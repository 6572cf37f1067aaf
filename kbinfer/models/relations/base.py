"""What the models of this question share: their interface, and the pairs that they learn from."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from kbinfer.graph import Graph, Questions, owners, pair_keys
from kbinfer.walks.between import PathSource
from kbinfer.walks.lookup import int32, joining_steps

_MIRRORED = 0.5  # of a relation's facts
_SAMPLED = 200
_LINKED = 0.05  # of the examples of missing facts


class Scene(NamedTuple):
    """A graph to answer on. as_learned: each entity's number when the model learned, or -1."""

    graph: Graph
    paths: PathSource
    as_learned: np.ndarray


class Relater(Protocol):
    """Plain data, as a named tuple."""

    def scores(self, scene: Scene, pairs: np.ndarray) -> np.ndarray:
        """Return log-probabilities, up to a constant, for subjects and objects: (n, relations)."""

    def _asdict(self) -> dict[str, Any]: ...


class Examples(NamedTuple):
    """Ordered pairs to learn from, on `graph`. Pair i has relation[start[i]:start[i + 1]]."""

    graph: Graph
    pairs: np.ndarray
    start: np.ndarray
    relation: np.ndarray

    @classmethod
    def of(cls, graph: Graph, facts: np.ndarray, most: int, rng: np.random.Generator) -> Examples:
        """Draw up to `most` of the facts' pairs, which stay sorted by object."""
        grouped = Questions.of(facts[:, [0, 2, 1]])
        chosen = grouped.take(np.sort(rng.permutation(len(grouped.entity))[:most]))
        return cls(graph, np.column_stack(chosen[:2]), chosen.start, chosen.answer)

    @property
    def facts(self) -> np.ndarray:
        return np.insert(self.pairs[owners(self.start)], 1, self.relation, axis=1)


def mirrors(graph: Graph) -> np.ndarray:
    """Return for each relation the one that mostly states its facts the other way round, or -1."""
    found = np.full(len(graph.relations), -1)
    for relation in range(len(found)):
        facts = graph.facts_of(relation)
        facts = facts[:: 1 + len(facts) // _SAMPLED]
        counts = joining_steps(graph.adjacency, int32(facts[:, ::-2]), graph.steps)[::2]
        if counts.max() > _MIRRORED * len(facts):
            found[relation] = counts.argmax()
    return found


def pairs_keep_edges(graph: Graph, examples: np.ndarray | None) -> bool:
    """Return whether the missing facts that matter often join entities that a fact joins."""
    if examples is None or len(examples) == 0:
        return False
    return bool(np.isin(pair_keys(examples), pair_keys(graph.facts)).mean() > _LINKED)
