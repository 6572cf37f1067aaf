"""Ranks entities for a query of several nodes, and says why each is there."""

import numpy as np
import polars as pl

from kbinfer.models.base import ANYWHERE, Quote
from kbinfer.models.ranking.terms import QUERY, Ranker, from_constant
from kbinfer.models.reasons import quoted
from kbinfer.tasks.findings import text_lists
from kbinfer.walks.features import Queries
from kbinfer.walks.lookup import int32
from kbinfer.walks.mass import EXACT, Strategy, walk
from kbinfer.walks.select import Shortlists
from kbinfer.walks.trails import NOTHING
from kbinfer.wording import arrow, short_names

_SHOWN = 3
_TRIED = 30  # terms, for one answer's reasons


def ranked(ranker: Ranker, query: Queries, top: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the best entities for one query, less its own nodes, and their scores."""
    width = min(top + len(query.node), ranker.graph.size)
    lists = Shortlists(np.array([0, width]), np.array([width]), np.full(width, -1, np.int32))
    scores = ranker.rank(query, lists, width)
    order = np.lexsort((lists.entity, -scores))
    order = order[(lists.entity[order] >= 0) & ~np.isin(lists.entity[order], query.node)][:top]
    return lists.entity[order], scores[order]


def _instance(
    ranker: Ranker, nodes: np.ndarray, weights: np.ndarray, path: np.ndarray, end: int
) -> tuple[float, list[int]]:
    """Return the chance that a walk from the nodes ends at `end`, and a likely way for it.

    One backward walk gives that chance for every start, and at every step on the way.
    """
    graph, walker, way = ranker.graph, ranker.desk.walker, []
    target, exact = (int32(np.array([end])), np.ones(1)), Strategy(EXACT, 1)
    walk(graph.adjacency, walker, *target, path, NOTHING, exact, True, 0)
    steps, chance = path[path >= 0].tolist(), 0.0
    for depth in range(len(steps), -1, -1):
        level = slice(walker.size[depth])
        shared, mine, theirs = np.intersect1d(nodes, walker.node[depth, level], True, True)
        mass = walker.mass[depth, theirs] * (weights[mine] if not way else 1)
        if not len(shared):
            return 0, []
        chance = chance or mass.sum()
        way.append(int(shared[(mass * np.where(np.isin(shared, way), 1e-9, 1)).argmax()]))
        nodes = graph.neighbours(way[-1], steps[-depth]) if depth else nodes
    return chance, way


def _reasons(
    ranker: Ranker, query: Queries, entity: int, notes: list[str], quote: Quote | None
) -> list[str]:
    graph, terms, found = ranker.graph, ranker.terms, {}
    labels = short_names(graph.relations.tolist())
    useful = np.argsort(-terms.weight * np.sqrt(terms.support), kind="stable")
    useful = useful[(terms.weight[useful] > 0) & (terms.paths[useful, 1, 0] < 0)]
    walked = useful[terms.origin[useful] == QUERY][:_TRIED]
    for i in (*walked, *useful[terms.origin[useful] != QUERY]):
        origin, path = int(terms.origin[i]), terms.paths[i, 0]
        if origin == ANYWHERE:
            step = int(path[0]) ^ 1
            count = len(graph.neighbours(entity, step))
            role = "object" if step % 2 else "subject"
            text = f"{graph.names[entity]} is the {role} of {count:,} [{labels[step // 2]}] fact(s)"
            found[text] = 0.1 * terms.weight[i] * np.log1p(count)
            continue
        own = query[2:4] if origin == QUERY else (np.array([origin]), np.ones(1))
        if path[0] < 0 or (
            origin >= 0 and entity not in from_constant(graph, ranker.desk, origin, path)[0]
        ):
            continue
        chance, way = _instance(ranker, *own, path, entity)
        hops = (arrow(labels[step // 2], step % 2) for step in path[path >= 0])
        parts = zip(graph.names.take(np.array(way, int)), [*hops, ""], strict=False)
        text = " ".join(part for pair in parts for part in pair).strip() + notes[i]
        text += quoted(graph, quote, np.array([way]), path[None])[0] if way else ""
        found[text] = terms.weight[i] * (chance**0.25 if origin == QUERY else 1)
    best = sorted((text for text in found if found[text] > 0), key=lambda text: -found[text])
    return best[:_SHOWN] or [f"no learned path leads here; it has {graph.degree[entity]:,} facts"]


def suggestions(
    ranker: Ranker, query: Queries, top: int, notes: list[str] | None, quote: Quote | None
) -> pl.DataFrame:
    """`notes` has an ending for the reasons that each term gives, or is None for no reasons."""
    graph = ranker.graph
    entities, scores = ranked(ranker, query, top)
    texts = {"id": graph.ids.take(entities), "name": graph.names.take(entities)}
    table = pl.DataFrame(texts, dict.fromkeys(texts, pl.String))
    reasons = (
        pl.lit([], pl.List(pl.String))
        if notes is None or not len(entities)
        else text_lists([_reasons(ranker, query, e, notes, quote) for e in entities.tolist()])
    )
    return table.with_columns(score=scores.astype(float), reasons=reasons)
