"""Fits path ranking to each step of each relation. The steps are independent jobs."""

from typing import NamedTuple

import numpy as np

from kbinfer.graph import Graph, offsets
from kbinfer.models.ranking.learners import clauses, regression
from kbinfer.models.ranking.samples import Lesson, Settings, gather
from kbinfer.models.ranking.terms import QUERY, Desk, Terms, single
from kbinfer.parallel import Workers
from kbinfer.progress import Advance
from kbinfer.walks.features import BINARY
from kbinfer.walks.lookup import int32
from kbinfer.walks.trails import EVERY_STEP, LONGEST

_MOST_QUERIES = 2000  # of one step


class _Course(NamedTuple):
    graph: Graph
    desk: Desk
    settings: Settings
    whole_pair: bool
    seed: int


def learn(lessons: list[Lesson], desk: Desk, settings: Settings, seed: int) -> Terms:
    samples = gather(lessons, desk, settings, seed)
    return (
        clauses(samples) if settings.shape == BINARY else regression(samples, settings.conjunctions)
    )


def _fit_step(course: _Course, job: tuple[int, np.ndarray]) -> Terms:
    """Each example is a query, which must find its own fact while that is hidden."""
    step, ends = job
    source, answer = int32(ends[:, ::-1].T if step % 2 else ends.T)
    hidden = np.column_stack([source, np.full(len(ends), step), answer])
    if course.whole_pair:
        hidden[:, 1] = EVERY_STEP
    queries = single(step, source)._replace(
        hidden=int32(hidden), answers=np.arange(len(ends) + 1), answer=answer
    )
    return learn([(course.graph, queries)], course.desk, course.settings, course.seed)


def fit_terms(
    graph: Graph,
    examples: np.ndarray,
    whole_pair: bool,
    settings: Settings,
    queries: int,
    seed: int,
    workers: Workers,
    advance: Advance,
) -> Terms:
    """Learn from about `queries` of the `examples`, which are facts sorted by relation."""
    rng, counts = np.random.default_rng([seed, 15]), np.bincount(examples[:, 1])
    share, start, jobs = counts**0.6 / (counts**0.6).sum(), offsets(counts), []
    for relation in np.flatnonzero(counts).tolist():
        size = min(counts[relation], _MOST_QUERIES, 10 + int(share[relation] * queries / 2))
        for step in (2 * relation, 2 * relation + 1):
            drawn = start[relation] + rng.choice(counts[relation], size, replace=False)
            jobs.append((step, examples[drawn, ::2]))
    parts = [Terms.unweighted(0, QUERY, np.zeros((0, LONGEST)), settings.shape)]
    course = _Course(graph, Desk(graph.size), settings, whole_pair, seed)
    for terms in workers.map(_fit_step, course, jobs):
        parts.append(terms)
        advance(1)
    return Terms.joined(parts)
