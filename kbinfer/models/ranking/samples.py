"""Discovers the terms that may answer some queries, and measures them on sampled candidates."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from kbinfer.graph import Graph, offsets, owners, take_lists
from kbinfer.models.base import ANYWHERE
from kbinfer.models.ranking.terms import QUERY, Desk, Terms, from_constant
from kbinfer.walks import features
from kbinfer.walks.features import Queries, Trie
from kbinfer.walks.lookup import int32
from kbinfer.walks.mass import ANY_STEP, PARTICLES, Strategy
from kbinfer.walks.search import Reach, around, decoded, longest_coded, search
from kbinfer.walks.trails import LONGEST, Hidden

_SEARCHING = Strategy(PARTICLES, 40)
_SEARCHED_ROWS = 20_000
_FEWEST_HITS = 2
_LEAST_ACCURACY = 0.001
_CONSTANTS = 30
_PROFILE_STEPS = 40
_POPULAR, _OTHERS = 64, 32  # rivals that no walk need reach

Lesson = tuple[Graph, Queries]


class Settings(NamedTuple):
    """searches: answers that path types are discovered from. constants: also terms with none."""

    shape: int
    longest: int
    searches: int = 80
    paths: int = 200
    negatives: int = 30
    walkers: int = 1000
    constants: bool = True
    any_edge: int = 0  # walks along any edges, of up to so many steps
    conjunctions: int = 6  # pairs are made of so many of the best paths


class Samples(NamedTuple):
    """x has a sparse column for each term. Query q owns the rows first[q]:first[q + 1]."""

    terms: Terms
    x: Any
    first: np.ndarray
    right: np.ndarray
    stands_for: np.ndarray


def _strongest(keys: np.ndarray, mass: np.ndarray, count: int) -> np.ndarray:
    """Return the keys with enough hits that bring the most mass to their answers."""
    distinct, which, hits = np.unique(keys, return_inverse=True, return_counts=True)
    worth = np.bincount(which, mass**0.25, len(distinct)) * (hits >= _FEWEST_HITS)
    return distinct[np.argsort(-worth, kind="stable")[: min(count, np.count_nonzero(worth))]]


def discover(
    lesson: Lesson, desk: Desk, settings: Settings, rng: np.random.Generator
) -> np.ndarray:
    """Return path types that join queries to their answers, sorted: int32 (n, LONGEST)."""
    graph, queries = lesson
    longest, owner = min(settings.longest, longest_coded(graph.steps)), owners(queries.answers)
    reach, found = Reach((longest + 1) // 2, longest // 2, _SEARCHING, _SEARCHED_ROWS), []
    for i in rng.permutation(len(owner))[: settings.searches].tolist():
        own, hidden = slice(*queries.start[owner[i] :][:2]), queries.hidden[owner[i]].tolist()
        ends = queries.node[own], queries.weight[own], int(queries.answer[i])
        found.append(
            search(graph.adjacency, desk.walker, graph.steps, *ends, Hidden(*hidden), reach, i)
        )
    codes, mass = map(np.concatenate, zip(*found, strict=True))
    paths = decoded(_strongest(codes, mass, settings.paths), graph.steps)
    return paths[np.lexsort(paths.T[::-1])]


def _constants(lesson: Lesson, desk: Desk, settings: Settings, rng: np.random.Generator) -> Terms:
    """Walk back from answers to the constants that lead to many. An answer leads to itself."""
    graph, queries = lesson
    answers, counts = np.unique(queries.answer, return_counts=True)
    reach, biased = Reach(0, 2, Strategy(PARTICLES, 8), 300), answers[counts > _FEWEST_HITS]
    found = [
        around(graph.adjacency, desk.walker, graph.steps, answer, reach, True)
        for answer in rng.permutation(answers)[: settings.searches].tolist()
    ]
    code, node, mass = map(np.concatenate, zip(*found, strict=True))
    keys = _strongest(code * graph.size + node, mass, 4 * _CONSTANTS)
    paths = decoded(keys // graph.size, graph.steps)
    fair = np.flatnonzero((paths // 2 != queries.step // 2).all(1))[:_CONSTANTS]  # or they'd leak
    paths = np.concatenate([paths[fair], np.full((len(biased), LONGEST), -1)])
    origin = np.concatenate([keys[fair] % graph.size, biased])
    return Terms.unweighted(queries.step, origin, paths, settings.shape)


def _profile(lesson: Lesson, shape: int) -> Terms:
    """Return the walks of one step from anywhere that reach the most answers."""
    graph, queries = lesson
    runs = take_lists(graph.adjacency.first, queries.answer)[1]
    steps = _strongest(graph.adjacency.step[runs], np.ones(len(runs)), _PROFILE_STEPS)
    paths = np.full((len(steps), LONGEST), -1)
    paths[:, 0] = steps ^ 1
    return Terms.unweighted(queries.step, ANYWHERE, paths, shape)


def _rivals(graph: Graph, step: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the commonest answers, some others, and some entities, with what each stands for."""
    holders, counts = graph.holders(step ^ 1)
    holders = holders[np.argsort(-counts, kind="stable")]
    rest = holders[_POPULAR:]
    others = rng.choice(rest, min(len(rest), _OTHERS), replace=False)
    groups = holders[:_POPULAR], others, rng.integers(graph.size, size=_OTHERS)
    weights = 1, len(rest) / max(1, len(others)), (graph.size - len(holders) + 1) / _OTHERS
    return int32(np.concatenate(groups)), np.repeat(weights, [len(own) for own in groups]) * 1.0


def measure(
    lesson: Lesson, desk: Desk, terms: Terms, settings: Settings, rng: np.random.Generator
) -> Samples:
    """The terms are sorted single paths, then those from anywhere, then those from constants."""
    graph, queries = lesson
    walked, column_of = terms.origin == QUERY, np.full(graph.steps, -1)
    anywhere = np.flatnonzero(terms.origin == ANYWHERE)
    column_of[terms.paths[anywhere, 0, 0] ^ 1] = anywhere
    trie = Trie(int32(terms.paths[walked, 0]), Strategy(PARTICLES, settings.walkers), terms.shape)
    first, entity, stands_for, x, accuracy = features.sample(
        graph.adjacency, desk.walker, desk.slot, trie, queries, column_of,
        *_rivals(graph, queries.step, rng), settings.negatives,
    )  # fmt: skip
    walks = [
        from_constant(graph, desk, terms.origin[i], terms.paths[i, 0])
        for i in np.flatnonzero(terms.origin >= 0)
    ]
    x = sparse.csr_array(x)
    if walks:
        ends, value = map(np.concatenate, zip(*walks, strict=True))
        start = offsets(np.array([len(own) for own, _ in walks]))
        reached = sparse.csc_array((value, ends, start), (graph.size, len(walks)), np.float32)
        x = sparse.hstack([x, reached.tocsr()[entity]], "csr")
    owner = owners(first)
    right = np.arange(len(owner)) - first[owner] < np.diff(queries.answers)[owner]
    accuracy = np.pad(accuracy, (0, len(walked) - len(accuracy)), constant_values=np.inf)
    return Samples(terms._replace(precision=accuracy), x, first, right, stands_for)


def gather(lessons: list[Lesson], desk: Desk, settings: Settings, seed: int) -> Samples:
    """Discover on the last lesson, and keep the paths that are accurate enough on all of them."""
    last, step = lessons[-1], lessons[-1][1].step
    rng = np.random.default_rng([seed, 14, step])
    parts = [Terms.unweighted(step, QUERY, discover(last, desk, settings, rng), settings.shape)]
    if settings.any_edge:  # these are never discovered, least of all where they speak against
        paths = np.where(np.tri(settings.any_edge, LONGEST), ANY_STEP, -1)
        parts.append(Terms.unweighted(step, QUERY, paths, settings.shape))
    if settings.constants:
        parts += [_profile(last, settings.shape), _constants(last, desk, settings, rng)]
    terms = Terms.joined(parts)
    found = [measure(lesson, desk, terms, settings, rng) for lesson in lessons]
    first = offsets(np.concatenate([np.diff(own.first) for own in found]))
    kept = np.sum([own.terms.precision for own in found], 0) >= _LEAST_ACCURACY * (len(first) - 1)
    kept |= terms.paths[:, 0, 0] == ANY_STEP
    right, stands_for = map(np.concatenate, zip(*(own[3:] for own in found), strict=True))
    x = sparse.vstack([own.x for own in found], "csr")
    return Samples(terms.take(kept), x[:, np.flatnonzero(kept)], first, right, stands_for)
