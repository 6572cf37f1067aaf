"""The baselines: the commonest relation, and Naive Bayes over the set of a pair's path types."""

from typing import Any, NamedTuple

import numpy as np

from kbinfer.graph import Graph, owners
from kbinfer.models.base import Rule
from kbinfer.models.relations.base import Examples, Scene
from kbinfer.parallel import batches, in_parallel
from kbinfer.progress import Advance
from kbinfer.walks.between import Bounds, PathSource, code_of, steps_of

BOUNDS = Bounds(hub=1000, fanout=2)
_SHORTEST = code_of((0, 0))
_BATCH = 2048
_RULES = 10  # for each relation
_FEWEST_PAIRS = 3  # behind a rule


def _matrix(values: np.ndarray, column: np.ndarray, start: np.ndarray, width: int) -> Any:
    from scipy.sparse import csr_array

    return csr_array((values, column, start), shape=(len(start) - 1, width))


def _sets(paths: PathSource, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each pair's types of two and three steps, as the pair's number and the type's code."""
    found = paths.pair_types(pairs, BOUNDS)
    long = found.code >= _SHORTEST
    return owners(found.start)[long], found.code[long]


class Majority(NamedTuple):
    prior: np.ndarray

    @classmethod
    def of(cls, graph: Graph) -> Majority:
        return cls(np.log(np.diff(graph.relation_start) + 1.0))

    def scores(self, scene: Scene, pairs: np.ndarray) -> np.ndarray:
        return np.tile(self.prior, (len(pairs), 1))


class NaiveBayes(NamedTuple):
    """The type code[i] joined `seen` pairs of each `relation` in start[i]:start[i + 1].

    pairs: by type, all the pairs that it joined. totals: by relation, the sum of `seen`.
    """

    prior: np.ndarray
    code: np.ndarray
    start: np.ndarray
    relation: np.ndarray
    seen: np.ndarray
    pairs: np.ndarray
    totals: np.ndarray

    @classmethod
    def fit(
        cls, examples: Examples, paths: PathSource, threads: int, advance: Advance
    ) -> NaiveBayes:
        graph, parts = examples.graph, batches(len(examples.pairs), _BATCH)
        sizes, codes = [[0]], []
        found = in_parallel(lambda part: _sets(paths, examples.pairs[part]), parts, threads)
        for part, (pair, code) in zip(parts, found, strict=True):
            sizes.append(np.bincount(pair, minlength=part.stop - part.start).tolist())
            codes.append(code)
            advance(part.stop - part.start)
        code, column, pairs = np.unique(
            np.concatenate(codes), return_inverse=True, return_counts=True
        )
        has = _matrix(np.ones(len(column)), column, np.concatenate(sizes).cumsum(), len(code))
        width = len(graph.relations)
        labels = _matrix(np.ones(len(examples.relation)), examples.relation, examples.start, width)
        seen = (has.T @ labels).tocsr()
        table = seen.indptr, seen.indices, seen.data.astype(np.int32)
        return cls(Majority.of(graph).prior, code, *table, pairs, seen.sum(0))

    def scores(self, scene: Scene, pairs: np.ndarray) -> np.ndarray:
        """Each count has 1 added, as Laplace did. Types that were never seen say nothing."""
        pair, code = _sets(scene.paths, pairs)
        at = np.searchsorted(self.code, code)
        known = np.append(self.code, -1)[at] == code
        rows = _matrix(self.seen, self.relation, self.start, len(self.prior))[at[known]]
        out = np.zeros((len(pairs), len(self.prior)))
        np.add.at(out, (pair[known][owners(rows.indptr)], rows.indices), np.log1p(rows.data))
        types = np.bincount(pair[known], minlength=len(pairs))
        return out + self.prior - types[:, None] * np.log(self.totals + max(1, len(self.code)))

    def rules(self, relation: int) -> list[Rule]:
        """A weight is the log of how much likelier the type is with the relation than without."""
        own = np.flatnonzero((self.relation == relation) & (self.seen >= _FEWEST_PAIRS))
        kind, right = np.searchsorted(self.start, own, "right") - 1, self.seen[own]
        pairs, total = self.pairs[kind], self.totals[relation]
        others = (pairs - right + 1) / (self.totals.sum() - total + len(self.code))
        weight = np.log((right + 1) / (total + len(self.code)) / others)
        return [
            Rule(
                2 * relation,
                (steps_of(int(self.code[kind[i]])),),
                float(weight[i]),
                float(right[i] / pairs[i]),
                int(right[i]),
            )
            for i in np.argsort(-weight * np.sqrt(right), kind="stable")[:_RULES]
        ]
