"""Finds more entities like some seeds.

Walks back from the seeds find the paths with constants that lead to them, such as "is the subject
of *said*". Each weighs as in Bayesian sets (Ghahramani and Heller, 2005): by how much commoner it
is among the seeds than among entities of their kind.
"""

import numpy as np

from kbinfer.graph import Graph, owners, take_lists
from kbinfer.models.ranking.terms import Desk, Ranker, Terms, from_constant
from kbinfer.walks.features import ROOTED
from kbinfer.walks.mass import PARTICLES, Strategy
from kbinfer.walks.search import Reach, decoded, longest_coded, origins

_TERMS = 400
_PRIOR = 2.0  # imagined seeds that are like any entity
_DEPTH = 3
_POWER = 2


def peers(graph: Graph, seeds: np.ndarray) -> np.ndarray:
    """Return the mask of the entities that have one of the steps that the most seeds have."""
    first, steps = graph.adjacency[:2]
    held = np.bincount(steps[take_lists(first, seeds)[1]], minlength=graph.steps)
    allowed = np.zeros(graph.size, bool)
    allowed[owners(first)[(held[steps] == held.max()) & (held[steps] > 0)]] = True
    return allowed


def expansion(graph: Graph, seeds: np.ndarray) -> tuple[Ranker, list[str]]:
    """Return a ranker for the seeds' like, and for each of its terms how many seeds have it."""
    desk, allowed = Desk(graph.size), peers(graph, seeds)
    reach = Reach(0, min(_DEPTH, longest_coded(graph.steps)), Strategy(PARTICLES, 30), 30_000)
    found = [
        origins(graph.adjacency, desk.walker, graph.steps, s, reach, s) for s in seeds.tolist()
    ]
    code, node, mass = map(np.concatenate, zip(*found, strict=True))
    keys, which, hits = np.unique(
        np.column_stack([code, node]), axis=0, return_inverse=True, return_counts=True
    )
    paths = decoded(keys[:, 0], graph.steps)
    turns = (paths[:, 1:] == paths[:, :-1] ^ 1).any(1)
    order = np.lexsort((-np.bincount(which.ravel(), mass, len(keys)), (paths >= 0).sum(1), -hits))
    order = order[~turns[order] & ~np.isin(keys[order, 1], seeds)]
    kept, counts, seen = [], [], set()
    for i in order[: 4 * _TERMS].tolist():
        ends = from_constant(graph, desk, keys[i, 1], paths[i])[0]
        ends = np.sort(ends[allowed[ends]])
        shared = int(np.isin(seeds, ends).sum())
        if (
            len(ends) > shared
            and len(kept) < _TERMS
            and (print_ := hash(ends.tobytes())) not in seen
        ):
            seen.add(print_)
            kept.append(i)
            counts.append((shared, len(ends) - shared))
    shared_, others = np.array(counts, float).reshape(-1, 2).T
    usual = (others + 1) / (allowed.sum() + 2)
    weight = np.log1p(shared_ / (_PRIOR * usual)) - np.log1p(
        (len(seeds) - shared_) / (_PRIOR * (1 - usual))
    )
    weight *= (shared_ / len(seeds)) ** _POWER
    terms = Terms.unweighted(0, keys[kept, 1], paths[kept], ROOTED)
    notes = [
        f"; such a path leads to {own} of the {len(seeds)} seeds, and {more:,} other entities"
        for own, more in counts
    ]
    terms = terms._replace(weight=weight, support=np.ones(len(kept)))
    return Ranker(graph, terms, np.arange(graph.size), allowed), notes
