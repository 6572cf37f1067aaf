"""Discovers the path types of each relation through a path source, and measures them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from kbinfer.graph import Graph, offsets
from kbinfer.models.base import Rule
from kbinfer.parallel import Workers
from kbinfer.progress import Advance
from kbinfer.walks.between import Bounds, CompiledPaths, PathSource
from kbinfer.walks.lookup import int32
from kbinfer.walks.rules import BANDS, RuleBook, Tally, measure
from kbinfer.walks.trails import LONGEST

_DISCOVERY = Bounds(hub=500, fanout=2)
_BUSIEST_START = 10_000  # facts
_PAIRS = (2, 60)  # for one relation: fewest, most
_SEEN, _TRIED = 400, 60
_LENGTH_COST = 3  # long types join many pairs by chance, and would crowd out the short ones
_KEPT = 16
_SOURCES = 4  # walks that measure a type start from this many entities for each of its pairs
_FEWEST_SOURCES = 48
_PRIOR_PAIRS = 5  # imagined misses, which keep a short record modest


class Proposal(NamedTuple):
    """Path types from a relation's subject to its object, and how many entities to try them on."""

    relation: int
    types: list[tuple[int, ...]]
    sources: int


def empty_book(relations: int) -> RuleBook:
    paths, precision = np.zeros((0, 2, LONGEST), np.int32), np.zeros((0, 2, BANDS), np.float32)
    return RuleBook(np.zeros(relations + 1, np.int64), paths, precision, np.zeros((0, 2), np.int32))


def turned(steps: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(step ^ 1 for step in reversed(steps))


def _both_directions(types: list[tuple[int, ...]]) -> np.ndarray:
    paths = np.full((len(types), 2, LONGEST), -1, np.int32)
    for path, steps in zip(paths, types, strict=True):
        path[0, : len(steps)] = steps
        path[1, : len(steps)] = turned(steps)
    return paths


def _sample(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return rows[rng.choice(len(rows), min(count, len(rows)), replace=False)]


def _keep_best(paths: np.ndarray, counts: np.ndarray, back: int) -> tuple[np.ndarray, ...]:
    """Choose by the precision that each type brings to the facts that it finds."""
    ends, right = counts[..., 0], counts[..., 1]
    overall = right.sum(2) / (ends.sum(2) + _PRIOR_PAIRS)
    precision = (right + _PRIOR_PAIRS * overall[..., None]) / (ends + _PRIOR_PAIRS)
    worth = (np.sqrt(right) * precision).sum((1, 2)) * (right[:, back].sum(1) > 1)
    kept = np.argsort(-worth, kind="stable")[: min(_KEPT, np.count_nonzero(worth))]
    kept = kept[np.argsort(-overall[kept, back], kind="stable")]
    return paths[kept], precision[kept].astype(np.float32), int32(counts[kept, back].sum(1))


def _types(graph: Graph, pairs: np.ndarray, source: PathSource) -> list[tuple[int, ...]]:
    """Return the types that join the pairs, best first. No search starts from a large hub."""
    quiet = graph.degree[pairs] <= _BUSIEST_START
    back = 2 * quiet[:, 0].sum() < quiet[:, 1].sum()
    pairs = pairs[quiet[:, 1], ::-1] if back else pairs[quiet[:, 0]]
    found = source.path_types(pairs, _DISCOVERY, _SEEN) if len(pairs) else []
    found.sort(key=lambda kind: -kind.pairs / _LENGTH_COST ** len(kind.steps))
    return [turned(kind.steps) if back else kind.steps for kind in found]


def discovered(
    graph: Graph, examples: np.ndarray, source: PathSource, pairs: int, seed: int
) -> Iterator[Proposal]:
    """Find path types from about `pairs` of the `examples`, which are facts sorted by relation."""
    rng, counts = (
        np.random.default_rng([seed, 3]),
        np.bincount(examples[:, 1], None, graph.steps // 2),
    )
    each, start = int(np.clip(pairs // max(1, int((counts > 0).sum())), *_PAIRS)), offsets(counts)
    in_memory, asked = CompiledPaths(graph), 0
    for relation in range(len(counts)):
        sampled = _sample(examples[start[relation] : start[relation + 1], ::2], each, rng)
        asked += len(sampled)  # a query for each of thousands of relations would take minutes
        found = _types(graph, sampled, source if asked <= 2 * pairs else in_memory)
        yield Proposal(relation, found[:_TRIED], _SOURCES * each)


def _measured(shared: tuple[Graph, int], proposal: Proposal) -> tuple[np.ndarray, ...]:
    (graph, seed), (relation, types, sources) = shared, proposal
    paths = _both_directions([steps for steps in types if steps != (2 * relation,)])
    rng, tally, counts = np.random.default_rng([seed, 17, relation]), Tally.of(graph.size), []
    for step in (2 * relation, 2 * relation + 1):
        holders = _sample(graph.holders(step)[0], max(_FEWEST_SOURCES, sources), rng)
        counts.append(measure(graph.adjacency, tally, holders, step, int32(paths[:, step % 2])))
    return _keep_best(paths, np.stack(counts, axis=1), graph.fact_steps[relation] & 1)


def fit_book(
    graph: Graph, proposals: Iterable[Proposal], seed: int, workers: Workers, advance: Advance
) -> RuleBook:
    """Measure one proposal for each relation, and keep the best of its types."""
    parts = []
    for part in workers.map(_measured, (graph, seed), proposals):
        parts.append(part)
        advance(1)
    paths, precision, record = map(np.concatenate, zip(*parts, strict=True))
    return RuleBook(offsets(np.array([len(part[0]) for part in parts])), paths, precision, record)


def book_rules(book: RuleBook, relation: int) -> list[Rule]:
    """A type weighs as much as its precision."""
    own = slice(book.start[relation], book.start[relation + 1])
    return [
        Rule(2 * relation, (tuple(path[path >= 0].tolist()),), right / pairs, right / pairs, right)
        for path, (pairs, right) in zip(book.paths[own, 0], book.record[own].tolist(), strict=True)
    ]
