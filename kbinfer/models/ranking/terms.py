"""A path-ranking model is a weighted sum of *terms*, and this is how it scores candidates."""

import threading
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from kbinfer.graph import Graph, offsets
from kbinfer.models.base import ANYWHERE, Rule
from kbinfer.walks import features
from kbinfer.walks.features import LINEAR, Queries, Trie
from kbinfer.walks.lookup import int32
from kbinfer.walks.mass import ANY_STEP, EXACT, PARTICLES, Strategy, Walker, walk
from kbinfer.walks.select import STRUCK, Shortlists
from kbinfer.walks.trails import LONGEST, NOTHING

QUERY = -2  # as an origin
ANSWERING = Strategy(PARTICLES, 1000)
CONSTANT_SCALE = 0.1  # small, so that the penalty holds the many constants back
_RESTART = 0.3
_POOL = 128


class Terms(NamedTuple):
    """Term i walks paths[i, 0] from origin[i]: the QUERY, a constant entity, or ANYWHERE.

    If paths[i, 1] is not empty, the term is the conjunction of the two. It helps to answer
    step[i], by which the terms are sorted. `shape` is one of those in `features`.
    """

    step: np.ndarray
    origin: np.ndarray
    paths: np.ndarray
    weight: np.ndarray
    precision: np.ndarray
    support: np.ndarray
    shape: int

    @classmethod
    def joined(cls, parts: list[Terms]) -> Terms:
        columns = zip(*(part[:-1] for part in parts), strict=True)
        return cls._make([*map(np.concatenate, columns), parts[0].shape])

    @classmethod
    def unweighted(
        cls, step: int, origin: np.ndarray | int, paths: np.ndarray, shape: int
    ) -> Terms:
        """`paths` is (n, LONGEST), or (n, 2, LONGEST) for conjunctions."""
        paths = paths if paths.ndim == 3 else np.stack([paths, np.full_like(paths, -1)], axis=1)
        steps, origins = (int32(np.broadcast_to(own, len(paths))) for own in (step, origin))
        return cls(steps, origins, int32(paths), *np.zeros((3, len(paths))), shape)  # type: ignore[call-arg]

    def take(self, chosen: np.ndarray | slice) -> Terms:
        return Terms._make([*(column[chosen] for column in self[:-1]), self.shape])

    def of(self, step: int) -> Terms:
        return self.take(slice(*np.searchsorted(self.step, [step, step + 1])))

    def rules(self, step: int) -> list[Rule]:
        own = self.of(step)
        return [
            Rule(
                step,
                tuple(tuple(path[path >= 0].tolist()) for path in own.paths[i, :count]),
                float(own.weight[i]),
                float(own.precision[i]),
                int(own.support[i]),
                None if own.origin[i] == QUERY else int(own.origin[i]),
                revisits=True,
            )
            for i in np.argsort(-own.weight * own.precision * np.sqrt(own.support), kind="stable")
            for count in [1 + int(own.paths[i, 1, 0] >= 0)]
        ]


def restarting(steps: np.ndarray) -> Terms:
    """Return the random walk with restart, which follows any edge and learns nothing."""
    paths = np.where(np.tri(LONGEST, dtype=bool), ANY_STEP, -1)
    weight = _RESTART * (1 - _RESTART) ** np.arange(1, LONGEST + 1)
    return Terms.joined(
        [Terms.unweighted(step, QUERY, paths, LINEAR)._replace(weight=weight) for step in steps]
    )


def single(step: int, entity: np.ndarray) -> Queries:
    """Return the queries that ask `step` from each entity, with nothing hidden."""
    count, hidden = len(entity), np.full((len(entity), 3), -1, np.int32)
    hidden[:, 0], nothing = entity, (np.zeros(count + 1, np.int64), np.zeros(0, np.int32))
    return Queries(step, np.arange(count + 1), int32(entity), np.ones(count), hidden, *nothing)


def weighted(step: int, nodes: list[np.ndarray], weights: list[np.ndarray]) -> Queries:
    """Return queries that each start from distinct, weighted nodes."""
    return single(step, np.full(len(nodes), -1))._replace(
        start=offsets(np.array([len(own) for own in nodes], np.int64)),
        node=int32(np.concatenate(nodes)),
        weight=np.concatenate(weights).astype(float),
    )


class Desk(threading.local):
    """One thread's working memory for a graph of this size."""

    def __init__(self, size: int) -> None:
        self.walker, self.slot = Walker.of(size), np.zeros(size, np.int32)

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return Desk, (len(self.slot),)


def from_constant(
    graph: Graph, desk: Desk, constant: int, path: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the ends of a walk from a constant, and their features."""
    start, exact = (np.array([constant], np.int32), np.ones(1)), Strategy(EXACT, 1)
    ends, mass = walk(graph.adjacency, desk.walker, *start, path, NOTHING, exact, False, 0)
    return ends, CONSTANT_SCALE * (mass / mass.max(initial=0)) ** 0.25


class Ranker:
    """Terms on a graph. as_learned: each entity's number in the fit, or -1.

    `allowed` is the mask of the entities that may be chosen.
    """

    def __init__(
        self,
        graph: Graph,
        terms: Terms,
        as_learned: np.ndarray,
        allowed: np.ndarray | None = None,
        strategy: Strategy = ANSWERING,
    ) -> None:
        self.graph, self.terms, self.desk = graph, terms, Desk(graph.size)
        self._as_learned, self._allowed, self._strategy = as_learned, allowed, strategy
        self._prepared = lru_cache(max(4, 20_000_000 // graph.size))(self._prepare)

    @cached_property
    def _now(self) -> np.ndarray:
        now = np.full(max(self._as_learned.max(), self.terms.origin.max(initial=0)) + 2, -1)
        now[self._as_learned] = np.arange(len(self._as_learned))
        return now

    def _prior(self, terms: Terms, step: int) -> np.ndarray:
        """Return the part of each entity's score that no query changes."""
        graph, weight_of = self.graph, np.zeros(self.graph.steps)
        anywhere = terms.origin == ANYWHERE
        weight_of[terms.paths[anywhere, 0, 0] ^ 1] = terms.weight[anywhere]
        prior = features.profile_scores(graph.adjacency, weight_of)
        for i in np.flatnonzero(terms.origin >= 0):
            if (constant := self._now[terms.origin[i]]) >= 0:
                ends, value = from_constant(graph, self.desk, constant, terms.paths[i, 0])
                prior[ends] += terms.weight[i] * value
        if self._allowed is not None:
            prior[~self._allowed] = 2 * STRUCK
        elif (
            terms.shape != features.LOGGED
        ):  # these know no kinds of entity, so usual ones go first
            prior[graph.holders(step ^ 1)[0]] += 7 if terms.shape == LINEAR else 0.01
        return prior

    def _prepare(self, step: int) -> tuple[Trie, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        terms = self.terms.of(step)
        walked, prior = terms.take(terms.origin == QUERY), self._prior(terms, step)
        every = np.concatenate([np.full((1, LONGEST), -1), walked.paths.reshape(-1, LONGEST)])
        paths, which = np.unique(every, axis=0, return_inverse=True)
        trie = Trie(int32(paths[1:]), self._strategy, terms.shape)
        return (
            trie,
            which.ravel()[1:].reshape(-1, 2) - 1,
            walked.weight,
            prior,
            int32(np.argsort(-prior)),
        )

    def rank(self, queries: Queries, lists: Shortlists, at_least: int = 0) -> np.ndarray:
        """Fill the free natural places of the lists, and return the score of every place."""
        trie, terms, weights, prior, order = self._prepared(queries.step)
        pool = int32(order[: _POOL + at_least])
        desk = self.desk
        return features.rank(
            self.graph.adjacency,
            desk.walker,
            desk.slot,
            trie,
            terms,
            weights,
            prior,
            pool,
            queries,
            lists,
        )
