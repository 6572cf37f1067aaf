"""Plants known errors in a copy of a graph."""

from dataclasses import replace

import numpy as np

from kbinfer.graph import Graph, owners
from kbinfer.models.corruption import with_random_end, with_typical_end
from kbinfer.options import ErrorKind

_TRIES = 20


def _similar_relations(graph: Graph) -> np.ndarray:
    """Return for each relation the other one that shares most of its subjects and objects."""
    holder, step, count = owners(graph.adjacency.first), graph.adjacency.step, len(graph.relations)
    sizes, similar = (
        np.bincount(step, minlength=graph.steps).reshape(-1, 2) + 1.0,
        np.zeros(count, np.int32),
    )
    for relation in range(count):
        overlap = np.ones(count)
        for side in range(2):
            own = np.zeros(graph.size, bool)
            own[graph.facts_of(relation)[:, 2 * side]] = True
            shared = np.bincount(step[own[holder]], minlength=graph.steps)[side::2]
            overlap *= (shared + 0.01) / np.sqrt(sizes[:, side])
        overlap[relation] = -1
        similar[relation] = overlap.argmax()
    return similar


def _merged(graph: Graph, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Give all facts of some entities to others of the same slot that have more facts."""
    sample = graph.facts[rng.integers(len(graph.facts), size=count)]
    other = with_typical_end(graph, sample, rng)
    pairs = np.column_stack([sample[sample != other], other[sample != other]])
    into, used, moved = np.arange(graph.size), np.zeros(graph.size, bool), 0
    for pair in pairs:
        small, large = pair[np.argsort(graph.degree[pair])]
        if moved < count and not used[pair].any() and graph.degree[small] <= count / 10:
            into[small], used[pair], moved = large, True, moved + graph.degree[small]
    wrong = graph.facts.copy()
    wrong[:, ::2] = into[wrong[:, ::2]]
    changed = (wrong != graph.facts).any(1)
    return graph.facts[changed], wrong[changed]


def _changed(
    graph: Graph, kind: ErrorKind, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return true facts, and what becomes of each. There may be more than `count`, or fewer."""
    if kind == ErrorKind.MERGED:
        return _merged(graph, count, rng)
    true = graph.facts[rng.permutation(len(graph.facts))[: _TRIES * count]]
    if kind == ErrorKind.REVERSED:
        return true, true[:, ::-1]
    if kind == ErrorKind.RELATION:
        return true, np.column_stack(
            [true[:, 0], _similar_relations(graph)[true[:, 1]], true[:, 2]]
        )
    return true, (with_random_end if kind == ErrorKind.EASY else with_typical_end)(graph, true, rng)


def plant(
    graph: Graph, kind: ErrorKind, share: float, rng: np.random.Generator
) -> tuple[Graph, np.ndarray]:
    """Return a copy in which about `share` of the facts are errors, and those errors.

    Easy and hard errors are added. Each of the others takes the place of a true fact.
    """
    added = kind in (ErrorKind.EASY, ErrorKind.HARD)
    count = round(len(graph.facts) * share / (1 - share * added))
    true, wrong = _changed(graph, kind, count, rng)
    first = np.sort(np.unique(wrong, axis=0, return_index=True)[1])
    kept = first[~graph.has(wrong[first])][:count]
    rest = graph.facts if added else graph.facts[~graph.mask(true[kept])]
    planted = Graph.build(
        graph.ids, graph.names, graph.relations, np.concatenate([rest, wrong[kept]])
    )
    return replace(planted, labels=graph.labels), wrong[kept]
