"""When entities came to be, and the graph as it was before some time."""

import re
from datetime import date

import numpy as np

from kbinfer.graph import Graph

_YEAR_OR_DATE = re.compile(r"(\d{4})(?:-(\d\d)(?:-(\d\d))?)?(?:T.*)?")
_DATED = 0.5  # of the subjects have a relation that dates them


def moment(text: str) -> float:
    """Return a year, or an ISO date or month, in years. Anything else is NaN."""
    found = _YEAR_OR_DATE.fullmatch(text.strip())
    try:
        day = date(*(int(part or 1) for part in found.groups())) if found else None
    except ValueError:
        day = None
    return day.year + (day.timetuple().tm_yday - 1) / 366 if day else np.nan


def times_by(graph: Graph, relation: int) -> np.ndarray:
    """Return each entity's earliest date among its objects of this relation, or NaN."""
    facts, times = graph.facts_of(relation), np.full(graph.size, np.nan)
    values, which = np.unique(facts[:, 2], return_inverse=True)
    np.fmin.at(times, facts[:, 0], np.array([moment(t) for t in graph.names.take(values)])[which])
    return times


def dating_relation(graph: Graph, relation: int) -> int | None:
    """Return the relation that gives the most subjects of this one a year or a date, if any."""
    subjects, shares = graph.holders(2 * relation)[0], np.zeros(len(graph.relations))
    for other in np.flatnonzero(np.diff(graph.relation_start)).tolist():
        sample = graph.names.take(graph.facts_of(other)[:20, 2])
        if other != relation and np.isfinite([moment(text) for text in sample]).mean() > 0.9:
            shares[other] = np.isfinite(times_by(graph, other)[subjects]).mean()
    return int(shares.argmax()) if shares.max() > _DATED else None


def without_entities(graph: Graph, gone: np.ndarray) -> Graph:
    return graph.without(~graph.within(~gone))
