"""Learns to recommend from earlier subjects, each asked on the graph as it was before it came."""

from collections.abc import Iterator

import numpy as np

from kbinfer.errors import ModelError
from kbinfer.graph import Graph, offsets
from kbinfer.models.ranking.fit import learn
from kbinfer.models.ranking.samples import Lesson, Settings
from kbinfer.models.ranking.terms import Desk, Terms, weighted
from kbinfer.tasks.history import without_entities
from kbinfer.tasks.recommend import attributes, merged
from kbinfer.walks.features import LOGGED
from kbinfer.walks.lookup import int32

_SETTINGS = Settings(LOGGED, longest=4, searches=150, paths=150, negatives=100, walkers=1000)
_CUTS = (0.7, 0.8, 0.9)  # of the subjects came before the lessons
_SUBJECTS = 400  # in one lesson
_FEWEST = 10


def _lesson(
    graph: Graph, view: Graph, relation: int, subjects: np.ndarray, rng: np.random.Generator
) -> Lesson:
    """Some queries also start from a few of their answers, as when a user names favourites."""
    starts, answers = [], []
    for subject in rng.permutation(subjects)[:_SUBJECTS].tolist():
        groups = [own[view.degree[own] > 0] for own in attributes(graph, subject, relation)]
        objects = rng.permutation(graph.neighbours(subject, 2 * relation))
        objects = objects[view.degree[objects] > 0]
        given = len(objects) // 2 * (rng.random() < 0.25 or not any(map(len, groups)))
        nodes, weights = merged([(own, np.ones(len(own))) for own in (*groups, objects[:given])])
        if len(nodes) and len(objects):
            starts.append((nodes, weights))
            answers.append(objects[given:])
    if len(starts) < _FEWEST:
        raise ModelError(
            f"Too few subjects of {graph.relations[relation]} have earlier objects to learn from. "
            "Load more triples, or give a later --before."
        )
    queries = weighted(2 * relation, *map(list, zip(*starts, strict=True)))
    sizes = offsets(np.array([len(own) for own in answers]))
    return view, queries._replace(answers=sizes, answer=int32(np.concatenate(answers)))


def _lessons(
    graph: Graph, relation: int, times: np.ndarray | None, rng: np.random.Generator
) -> Iterator[Lesson]:
    subjects = graph.holders(2 * relation)[0]
    dates = np.zeros(0) if times is None else times[subjects][np.isfinite(times[subjects])]
    cuts = np.unique(np.quantile(dates, _CUTS, method="lower")) if len(dates) else dates
    if times is None or not len(cuts := cuts[cuts > dates.min(initial=np.inf)]):
        for fold in np.array_split(rng.permutation(subjects), 5)[: len(_CUTS)]:
            gone = np.isin(np.arange(graph.size), fold[:_SUBJECTS])
            yield _lesson(graph, without_entities(graph, gone), relation, fold[:_SUBJECTS], rng)
        return
    for cut, following in zip(cuts, [*cuts[1:], np.inf], strict=True):
        own = subjects[(times[subjects] >= cut) & (times[subjects] < following)]
        yield _lesson(graph, without_entities(graph, times >= cut), relation, own, rng)


def fit_recommender(graph: Graph, relation: int, times: np.ndarray | None, seed: int) -> Terms:
    lessons = list(_lessons(graph, relation, times, np.random.default_rng([seed, 18])))
    return learn(lessons, Desk(graph.size), _SETTINGS, seed)
