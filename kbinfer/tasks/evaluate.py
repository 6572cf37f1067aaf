"""Measures a model on facts that it has not seen."""

import heapq
from itertools import compress
from typing import Any

import numpy as np

from kbinfer.graph import Graph, Questions, both_ways, owners
from kbinfer.models.base import Reasoner
from kbinfer.progress import Progress
from kbinfer.tasks.asking import ask_all
from kbinfer.vocabulary import Vocabulary
from kbinfer.walks.ranks import filtered_ranks

Triples = tuple[list[str], list[str], list[str]]
_HITS = (1, 3, 10)


def widened(graph: Graph, *more: Triples) -> Graph:
    """Return the graph with the entities of these triples added, though none of their facts."""
    named = sorted({end for subjects, _, objects in more for end in subjects + objects})
    fresh = list(compress(named, Vocabulary.of(named).positions_in(graph.ids) < 0))
    if not fresh:
        return graph
    ids = Vocabulary.of(heapq.merge(graph.ids, fresh))
    moved = graph.ids.positions_in(ids)
    facts, labels = graph.facts.copy(), None
    facts[:, ::2] = moved[facts[:, ::2]]
    if graph.labels is not None:
        labels = np.zeros(len(ids), np.int32)
        labels[moved] = graph.labels
    return Graph.build(ids, ids, graph.relations, facts, labels)


def _summary(ranks: np.ndarray) -> dict[str, Any]:
    hits = {f"hits@{k}": float((ranks <= k).mean()) for k in _HITS}
    return {"mrr": float((1 / ranks).mean()), **hits, "queries": len(ranks)}


def evaluate_links(
    reasoner: Reasoner, test: Triples, known: list[Triples], threads: int, progress: Progress
) -> dict[str, Any]:
    """Rank both ends of each test fact among all entities, leaving out the other true answers.

    The reasoner's graph has every entity of the triples. A query that the model cannot ask,
    because its relation is new, counts as a tie of all entities.
    """
    graph = reasoner.graph
    test = tuple(map(list, zip(*dict.fromkeys(zip(*test, strict=True)), strict=True)))  # type: ignore[assignment]
    facts = graph.encode(*test)
    askable = np.isin(facts[:, 1], reasoner.model.targets)
    unasked_of = np.ones(graph.size, bool)
    unasked_of[facts[:, ::2]] = False
    near = graph.facts[~graph.within(unasked_of)]
    true = np.concatenate([near, facts, *(graph.encode(*triples) for triples in known)])
    truth = Graph.build(graph.ids, graph.names, graph.relations, true[(true >= 0).all(1)]).adjacency
    questions = Questions.of(both_ways(facts[askable]))
    unasked = [name for name, asked in zip(test[1], askable, strict=True) if not asked] * 2
    ranks, relations = [np.full(len(unasked), (graph.size + 1) / 2)], unasked
    with progress.task("Ranking", len(questions.step)) as advance:
        for numbers, batch, answers in ask_all(reasoner, questions, threads, own_answers=False):
            ranks.append(filtered_ranks(truth, batch, answers.start, answers.entity, answers.score))
            relations += graph.relations.take(batch.step[owners(batch.start)] // 2)
            advance(len(numbers))
    every, (names, group) = (
        np.concatenate(ranks),
        np.unique(np.array(relations, object), return_inverse=True),
    )
    order = np.argsort(group, kind="stable")
    parts = np.split(every[order], np.cumsum(np.bincount(group))[:-1])
    return _summary(every) | {
        "per_relation": {name: _summary(part) for name, part in zip(names, parts, strict=True)}
    }
