"""Recommends objects of a relation for a subject that is not in the graph yet.

A query is what such a subject would be joined to: a paper's authors, title words and year.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from kbinfer.graph import Graph, owners
from kbinfer.models.base import Quote
from kbinfer.models.ranking.terms import QUERY, Ranker, Terms, weighted
from kbinfer.tasks.suggestions import SHOWN, Tracer, listed
from kbinfer.walks.features import FAINTEST, SPAN, Queries
from kbinfer.walks.lookup import fans
from kbinfer.walks.mass import PARTICLES, Strategy
from kbinfer.walks.select import Shortlists
from kbinfer.wording import percent

_MOST_NODES = 50  # of one step
_TYPICAL = 0.3
_TRIED = 30  # terms, for the reasons
_FINE = Strategy(PARTICLES, 30_000)


def candidates(graph: Graph, relation: int) -> np.ndarray:
    """Return the mask of the relation's objects, and of the entities of their kind."""
    holder, steps = owners(graph.adjacency.first), graph.adjacency.step
    allowed = np.zeros(graph.size, bool)
    allowed[graph.holders(2 * relation + 1)[0]] = True
    shared = np.bincount(steps[allowed[holder]], minlength=graph.steps)
    typical = shared >= _TYPICAL * np.bincount(steps, minlength=graph.steps).clip(allowed.sum())
    allowed[holder[typical[steps]]] = True
    return allowed & graph.suits(np.arange(graph.size), 2 * relation + 1)


def merged(groups: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Each group of nodes and weights counts the same, however many nodes it has."""
    groups = [(np.zeros(0, np.int32), np.zeros(0)), *(own for own in groups if len(own[0]))]
    nodes, which = np.unique(np.concatenate([own for own, _ in groups]), return_inverse=True)
    weights = np.concatenate([weight / max(1, len(weight)) for _, weight in groups])
    return nodes, np.bincount(which, weights, len(nodes))


def attributes(graph: Graph, subject: int, relation: int) -> list[np.ndarray]:
    """Return what a subject is joined to, step by step, but for the relation itself."""
    steps = graph.adjacency.step[slice(*graph.adjacency.first[subject : subject + 2])]
    return [graph.neighbours(subject, step)[:_MOST_NODES] for step in steps[steps // 2 != relation]]


def query_of(
    graph: Graph, past: Graph, relation: int, nodes: np.ndarray, weights: np.ndarray
) -> Queries:
    """Nodes that have the same first step are of one kind.

    A subject also brings what it is joined to, and the objects that it had in the `past`.
    """
    first, steps = graph.adjacency[:2]
    kind = np.array([next((s for s in steps[first[n] : first[n + 1]] if s % 2), -1) for n in nodes])
    groups = [(nodes[kind == own], weights[kind == own]) for own in np.unique(kind)]
    for node, weight in zip(nodes.tolist(), weights / len(nodes), strict=True):
        if len(graph.neighbours(node, 2 * relation)) or not past.degree[node]:
            own = (*attributes(graph, node, relation), past.neighbours(node, 2 * relation))
            groups += [(near, np.full(len(near), weight)) for near in own]
    return weighted(2 * relation, *([own] for own in merged(groups)))


def ranked(
    ranker: Ranker, query: Queries, top: int, excluded: Sequence[int] = ()
) -> tuple[np.ndarray, np.ndarray]:
    """Return the best entities for one query, less its nodes and `excluded`, and their scores."""
    unwanted = np.append(query.node, excluded)
    width = min(top + len(unwanted), ranker.graph.size)
    lists = Shortlists(np.array([0, width]), np.array([width]), np.full(width, -1, np.int32))
    scores = ranker.rank(query, lists, width)
    order = np.lexsort((lists.entity, -scores))
    order = order[(lists.entity[order] >= 0) & ~np.isin(lists.entity[order], unwanted)][:top]
    return lists.entity[order], scores[order]


def _reasons(tracer: Tracer, terms: Terms, query: Queries, answers: np.ndarray) -> list[list[str]]:
    """Return the paths that add most to each score, and then how common an answer it is."""
    worth = terms.weight * terms.support**0.5 * (terms.origin == QUERY) * (terms.paths[:, 1, 0] < 0)
    found: list[dict[str, float]] = [{} for _ in answers]
    for i in np.argsort(-worth, kind="stable")[: min(_TRIED, (worth > 0).sum())]:
        note = f"; {percent(terms.precision[i], 1)} of the candidates on such paths were right"
        ways = tracer.described(query.node, query.weight, terms.paths[i, 0], answers, note, _FINE)
        for own, (chance, text) in zip(found, ways, strict=True):
            if chance > 0:
                own[text] = terms.weight[i] * max(FAINTEST, 1 + np.log(chance) / SPAN)
    counts = fans(tracer.graph.adjacency, answers, np.full(len(answers), query.step ^ 1))
    return [
        [
            *sorted(own, key=own.__getitem__, reverse=True)[:SHOWN],
            f"it is the object of {count:,} [{tracer.labels[query.step // 2]}] fact(s)",
        ]
        for own, count in zip(found, counts.tolist(), strict=True)
    ]


def recommend(
    ranker: Ranker,
    query: Queries,
    top: int,
    reasons: bool,
    quote: Quote | None,
    excluded: Sequence[int] = (),
) -> pl.DataFrame:
    (entities, scores), tracer = ranked(ranker, query, top, excluded), Tracer(ranker.graph, quote)
    why = _reasons(tracer, ranker.terms, query, entities) if reasons else None
    return listed(ranker.graph, entities, scores, why)
