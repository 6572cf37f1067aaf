"""Discovers the path types of each relation through a path source, and measures them."""

import numpy as np

from kbinfer.graph import Graph, offsets
from kbinfer.models.default.plan import Plan
from kbinfer.progress import Advance
from kbinfer.walks.between import Bounds, PathSource
from kbinfer.walks.lookup import int32
from kbinfer.walks.rules import BANDS, RuleBook, Tally, measure
from kbinfer.walks.trails import LONGEST

_DISCOVERY = Bounds(hub=500, fanout=2)
_PAIRS = (2, 60)  # for one relation: fewest, most
_TRIED = 60
_KEPT = 16
_SOURCES = 4  # walks that measure a type start from this many entities for each of its pairs
_FEWEST_SOURCES = 48
_PRIOR_PAIRS = 5  # imagined misses, which keep a short record modest


def fact_steps(graph: Graph) -> np.ndarray:
    """Return, by relation, the step that starts at the end with more entities, so fewer answers."""
    holders = np.bincount(graph.adjacency.step, minlength=graph.steps).reshape(-1, 2)
    return (2 * np.arange(len(holders)) + (holders[:, 1] > holders[:, 0])).astype(np.int32)


def empty_book(relations: int) -> RuleBook:
    paths, precision = np.zeros((0, 2, LONGEST), np.int32), np.zeros((0, 2, BANDS), np.float32)
    return RuleBook(np.zeros(relations + 1, np.int64), paths, precision, np.zeros((0, 2), np.int32))


def _both_directions(types: list[tuple[int, ...]]) -> np.ndarray:
    paths = np.full((len(types), 2, LONGEST), -1, np.int32)
    for path, steps in zip(paths, types, strict=True):
        path[0, : len(steps)] = steps
        path[1, : len(steps)] = [step ^ 1 for step in reversed(steps)]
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


def fit_rules(
    graph: Graph,
    examples: np.ndarray,
    steps: np.ndarray,
    source: PathSource,
    plan: Plan,
    advance: Advance,
) -> RuleBook:
    """Learn from `examples`, which are facts of `graph` sorted by relation."""
    rng = np.random.default_rng([plan.seed, 3])
    tally = Tally.of(graph.size)
    start = offsets(np.bincount(examples[:, 1], minlength=len(steps)))
    pairs = int(np.clip(plan.pairs // max(1, len(np.unique(examples[:, 1]))), *_PAIRS))
    parts = []
    for relation, step in enumerate(steps.tolist()):
        sampled = _sample(examples[start[relation] : start[relation + 1], ::2], pairs, rng)
        found = source.path_types(sampled, _DISCOVERY, _TRIED) if len(sampled) else []
        paths = _both_directions([kind.steps for kind in found if kind.steps != (2 * relation,)])
        counts = []
        for back in range(2):
            holders = np.unique(graph.facts_of(relation)[:, 2 * back])
            holders = _sample(holders, max(_FEWEST_SOURCES, _SOURCES * pairs), rng)
            own = int32(paths[:, back])
            counts.append(measure(graph.adjacency, tally, holders, 2 * relation + back, own))
        parts.append(_keep_best(paths, np.stack(counts, axis=1), step & 1))
        advance(1)
    paths, precision, record = map(np.concatenate, zip(*parts, strict=True))
    return RuleBook(offsets(np.array([len(part[0]) for part in parts])), paths, precision, record)
