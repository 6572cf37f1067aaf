"""Which relation joins two entities: the answers, and how often they are right."""

from collections import Counter
from typing import Any

import numpy as np

from kbinfer.graph import Graph, Questions, owners
from kbinfer.models.base import Reasoner
from kbinfer.parallel import batches, in_parallel
from kbinfer.progress import Progress
from kbinfer.tasks.asking import absent_probability, allowed
from kbinfer.walks.between import PathSource

_BATCH = 256
_WEIGHED = 6  # the likeliest relations of a pair say whether any joins it


def _shares(scores: np.ndarray, axis: int | tuple[int, ...]) -> np.ndarray:
    shares = np.exp(scores - scores.max(axis, keepdims=True).clip(-1e300))
    return shares / shares.sum(axis, keepdims=True).clip(1e-300)


def _joined(reasoner: Reasoner, facts: np.ndarray, chance: np.ndarray, threads: int) -> np.ndarray:
    """Return the chance that the graph lacks any of each row's likeliest facts."""
    top = np.argsort(-chance, axis=-1, kind="stable")[..., :_WEIGHED]
    likely, open_ = (
        np.take_along_axis(facts, top[..., None], -2),
        np.take_along_axis(chance, top, -1) > 0,
    )
    absent = np.zeros(top.shape)
    absent[open_] = absent_probability(reasoner, likely[open_], threads)
    return -np.expm1(np.log1p(-absent).sum(-1, keepdims=True))


def relate(
    reasoner: Reasoner,
    pairs: np.ndarray,
    top: int,
    excluded: np.ndarray,
    paths: PathSource | None,
    threads: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each pair's best new facts: the pair's number, the fact, and its probability.

    A fact may point either way, unless another relation says the same from the first entity on.
    """
    graph, targets = reasoner.graph, reasoner.model.targets
    ordered = np.stack([pairs, pairs[:, ::-1]], axis=1)
    scores = reasoner.relate(ordered.reshape(-1, 2), paths)[:, targets].reshape(len(pairs), 2, -1)
    facts = np.empty((*scores.shape, 3), np.int32)
    facts[..., ::2], facts[..., 1] = ordered[:, :, None], targets
    flat = facts.reshape(-1, 3)
    possible = graph.suits(flat[:, 0], 2 * flat[:, 1]) & graph.suits(flat[:, 2], 2 * flat[:, 1] + 1)
    possible &= (flat[:, 0] != flat[:, 2]) | graph.has_loops[flat[:, 1]]
    offered = (possible & allowed(flat, excluded)).reshape(scores.shape)
    offered[:, 1] &= (reasoner.model.mirrors[targets] < 0) & (pairs[:, :1] != pairs[:, 1:])
    new = offered & ~graph.has(flat).reshape(scores.shape)
    if reasoner.model.links:
        chance = _shares(np.where(new, scores, -np.inf), 2)
        chance *= _joined(reasoner, facts, chance, threads)
    else:
        chance = _shares(np.where(offered, scores, -np.inf), (1, 2))
    chance, new = np.where(new, chance, -1).reshape(len(pairs), -1), new.reshape(len(pairs), -1)
    order = np.argsort(-chance, axis=1, kind="stable")[:, :top]
    pair, place = np.nonzero(np.take_along_axis(new, order, 1))
    chosen = pair, order[pair, place]
    return pair, facts.reshape(len(pairs), -1, 3)[chosen], chance[chosen]


def evaluate_relations(
    reasoner: Reasoner, test: np.ndarray, known: np.ndarray, threads: int, progress: Progress
) -> dict[str, Any]:
    """Rank the relations from each test fact's subject to its object.

    `accuracy` is the share of pairs whose top new relation is true. Hits and MRR are by fact,
    with the pair's other true relations left out. A relation of -1 is one that the model lacks.
    """
    graph, targets = reasoner.graph, reasoner.model.targets
    lacking, true = len(graph.relations), np.concatenate([test, known])
    truth = Graph.build(graph.ids, graph.names, graph.relations, true[(true >= 0).all(1)])
    asked = Questions.of(np.where(test < 0, lacking, test)[:, [0, 2, 1]])

    def judge(part: slice) -> tuple[np.ndarray, ...]:
        batch = asked.take(np.arange(part.start, part.stop))
        pairs, owner = np.column_stack(batch[:2]), owners(batch.start)
        facts = np.insert(pairs.repeat(len(targets), 0), 1, np.tile(targets, len(pairs)), axis=1)
        stored, right = (own.has(facts).reshape(len(pairs), -1) for own in (graph, truth))
        scores = np.full((len(pairs), lacking + 1), -np.inf)
        scores[:, targets] = np.where(stored, -np.inf, reasoner.relate(pairs)[:, targets])
        own, rivals = scores[owner, batch.answer, None], scores[:, targets][owner]
        ahead = (((rivals > own) + (rivals == own) / 2) * ~(right | stored)[owner]).sum(1)
        top = scores[:, targets].argmax(1)
        wrong = targets[np.where(right, -np.inf, scores[:, targets]).argmax(1)][owner]
        rank = np.where(np.isfinite(own[:, 0]), 1 + ahead, np.inf)
        return right[np.arange(len(pairs)), top], rank, np.where(rank == 1, batch.answer, wrong)

    parts, results = batches(len(asked.entity), _BATCH), []
    with progress.task("Ranking relations", len(asked.entity)) as advance:
        for result in in_parallel(judge, parts, threads):
            results.append(result)
            advance(len(result[0]))
    right, ranks, given = map(np.concatenate, zip(*results, strict=True))
    names, queries = [*graph.relations.tolist(), "(unknown)"], np.bincount(asked.answer)
    hits = np.bincount(asked.answer, ranks == 1)
    confusion = Counter(zip(asked.answer.tolist(), given.tolist(), strict=True))
    return {
        "accuracy": float(right.mean()),
        "hits@1": float((ranks == 1).mean()),
        "mrr": float((1 / ranks).mean()),
        "pairs": len(right),
        "queries": len(ranks),
        "per_relation": {
            names[r]: {"hits@1": float(hits[r] / queries[r]), "queries": int(queries[r])}
            for r in np.flatnonzero(queries)
        },
        "confusion": [
            {"true": names[true], "predicted": names[predicted], "count": count}
            for (true, predicted), count in confusion.most_common()
        ],
    }
