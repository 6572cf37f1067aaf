"""`recommend` and `expand`."""

import contextlib
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from kbinfer.api.context import Context
from kbinfer.errors import InputError
from kbinfer.files import load_arrays, save_arrays
from kbinfer.graph import Graph
from kbinfer.models.ranking.terms import Ranker, Terms
from kbinfer.tasks import expand as expanding
from kbinfer.tasks import history
from kbinfer.tasks import recommend as recommending
from kbinfer.tasks.naming import Directory

_FORMAT = 1


def _times(
    graph: Graph, relation: int, dating: str | None, before: str | None
) -> np.ndarray | None:
    chosen = (
        Directory(graph).relation(dating) if dating else history.dating_relation(graph, relation)
    )
    times = None if chosen is None else history.times_by(graph, chosen)
    if (before or dating) and (times is None or np.isnan(times).all()):
        raise InputError(
            f"No relation gives the subjects of {graph.relations[relation]} a year or a date, such "
            "as 2009 or 2009-05-31. Name one with --time, or leave out --before."
        )
    return times


def _terms(
    context: Context, graph: Graph, relation: int, times: np.ndarray | None, key: str
) -> Terms:
    """The workspace keeps the last fit for each relation."""
    path = context.database.workspace.models / f"recommend-{relation}.arrays"
    with contextlib.suppress(OSError, ValueError, KeyError):
        if (saved := load_arrays(path))["key"] == key:
            return Terms(**saved["terms"])
    from kbinfer.tasks.fit_recommender import fit_recommender

    with context.progress.task("Learning to recommend"):
        terms = fit_recommender(graph, relation, times, 0)
    path.parent.mkdir(exist_ok=True)
    save_arrays(path, {"key": key, "terms": terms})
    return terms


def _node(directory: Directory, text: str) -> tuple[int, float]:
    """An id may hold an equals sign itself, and then it wins."""
    with contextlib.suppress(InputError):
        return directory.entity(text, suggest=False), 1
    name, _, weight = text.rpartition("=")
    try:
        value = float(weight)
    except ValueError:
        name = ""
    return (directory.entity(name), value) if name else (directory.entity(text), 1)


def recommend(
    context: Context,
    nodes: Sequence[str] | Mapping[str, float],
    relation: str,
    before: str | None,
    dating: str | None,
    top: int,
    reasons: bool,
) -> pl.DataFrame:
    view = context.view()
    graph, directory = view.graph, Directory(view.graph)
    asked = dict(
        [(directory.entity(text), weight) for text, weight in nodes.items()]
        if isinstance(nodes, Mapping)
        else [_node(directory, text) for text in nodes]
    )
    weights = np.array(list(asked.values()), float)
    if not (np.isfinite(weights) & (weights > 0)).all():
        raise InputError("A node's weight must be a number above 0, as in --node ID=0.5.")
    if before and np.isnan(history.moment(before)):
        raise InputError(
            f"{before!r} is no time. Write a year or a date, such as 2009 or 2009-05-31."
        )
    number, key = (
        int(context.relations(graph, [relation])[0]),
        repr((_FORMAT, graph.digest, before, dating)),
    )
    if key + relation not in view.recommenders:
        times = _times(graph, number, dating, before)
        past = graph
        if before and times is not None:
            past = history.without_entities(graph, times >= history.moment(before))
        terms = _terms(context, past, number, times, key)
        view.recommenders = {
            key + relation: Ranker(
                past, terms, np.arange(graph.size), recommending.candidates(past, number)
            )
        }
    ranker = view.recommenders[key + relation]
    query = recommending.query_of(graph, ranker.graph, number, np.array(list(asked)), weights)
    false = view.judged(graph, False)
    rejected = false[np.isin(false[:, 0], list(asked)) & (false[:, 1] == number), 2].tolist()
    return recommending.recommend(ranker, query, top, reasons, context.quote, rejected)


def expand(context: Context, seeds: Sequence[str], top: int, reasons: bool) -> pl.DataFrame:
    graph = context.view().graph
    nodes = np.unique([*map(Directory(graph).entity, seeds)])
    return expanding.expand(graph, nodes, top, reasons, context.quote)
