"""Turns walks along many path types into features of a query's candidates, and into scores."""

from typing import NamedTuple

import numpy as np

from kbinfer.compiled import inlined, kernel, mix, uniform
from kbinfer.graph import Adjacency
from kbinfer.walks.lookup import edge_span
from kbinfer.walks.mass import Strategy, Walker, advance, place
from kbinfer.walks.select import STRUCK, Shortlists, best
from kbinfer.walks.trails import Hidden, length_of, visible_fan

LINEAR, LOGGED, BINARY = range(3)  # how a walk probability becomes a feature
SPAN, FAINTEST = 8, 0.02  # a LOGGED feature falls from 1 to this while the log falls by SPAN


class Queries(NamedTuple):
    """Query i walks from node[start[i]:start[i + 1]] with those weights, hiding hidden[i].

    It has the right answers answer[answers[i]:answers[i + 1]]. Those that `step` already has
    from the entity hidden[i, 0], if there is one, are no candidates.
    """

    step: int
    start: np.ndarray
    node: np.ndarray
    weight: np.ndarray
    hidden: np.ndarray
    answers: np.ndarray
    answer: np.ndarray


class Trie(NamedTuple):
    """Sorted paths, which share the walks of their beginnings, and how they are walked."""

    paths: np.ndarray
    strategy: Strategy
    shape: int


@inlined
def _shaped(mass: float, shape: int) -> float:
    return (
        mass
        if shape == LINEAR
        else max(FAINTEST, 1 + np.log(mass) / SPAN)
        if shape == LOGGED
        else 1.0
    )


@inlined
def _hidden(queries: Queries, q: int) -> Hidden:
    return Hidden(queries.hidden[q, 0] + 0, queries.hidden[q, 1] + 0, queries.hidden[q, 2] + 0)


@kernel
def _walk_all(
    graph: Adjacency, walker: Walker, trie: Trie, queries: Queries, q: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return where the ends of each path start, the ends, and their mass."""
    own, paths = slice(queries.start[q], queries.start[q + 1]), trie.paths
    place(walker, queries.node[own], queries.weight[own])
    start, ends, mass = np.zeros(len(paths) + 1, np.int64), np.empty(4096, np.int32), np.empty(4096)
    for p in range(len(paths)):
        length, key, same = length_of(paths[p]), queries.node[own][0] + 0, p > 0
        for depth in range(length):
            step = paths[p, depth] + 0
            key, same = mix(key, step), same and paths[p - 1, depth] == step
            if not same:
                advance(graph, walker, depth, step, _hidden(queries, q), trie.strategy, False, key)
        at, count = start[p], walker.size[length]
        while at + count > len(ends):
            ends, mass = np.concatenate((ends, ends)), np.concatenate((mass, mass))
        for i in range(count):
            ends[at + i], mass[at + i] = walker.node[length, i], walker.mass[length, i]
        start[p + 1] = at + count
    return start, ends[: start[-1]], mass[: start[-1]]


@kernel
def _number(
    slot: np.ndarray, groups: tuple[np.ndarray, np.ndarray, np.ndarray], taken: int
) -> np.ndarray:
    """Give each new node the next slot after `taken`, and return them in that order."""
    nodes, count = np.empty(len(groups[0]) + len(groups[1]) + len(groups[2]) + 1, np.int32), 0
    for group in groups:
        for node in group:
            if node >= 0 and slot[node] == 0:
                nodes[count], slot[node] = node, taken + count + 1
                count += 1
    return nodes[:count]


@inlined
def _strike(graph: Adjacency, queries: Queries, q: int, slot: np.ndarray, x: np.ndarray) -> None:
    """Set x to STRUCK for the stored answers. Slot 0 takes those that are no candidates."""
    if queries.hidden[q, 0] >= 0:
        low, high = edge_span(graph, queries.hidden[q, 0], queries.step)
        for node in graph.target[low:high]:
            x[slot[node]] = STRUCK


@inlined
def popularity(size: int) -> float:
    return 0.3 + 0.25 * np.log(size) if size else 0.0


@kernel
def sample(
    graph: Adjacency, walker: Walker, slot: np.ndarray, trie: Trie, queries: Queries,
    column_of: np.ndarray, rivals: np.ndarray, stand_for: np.ndarray, negatives: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:  # fmt: skip
    """Describe each query's answers, and then about `negatives` likely wrong candidates.

    These are drawn among the walks' ends and the `rivals`, each of which stands for some
    entities. The columns are the paths, and then the steps of a candidate that `column_of` names.
    Returns each query's first row, the rows' entities, how many candidates each stands for, the
    rows, and by path the summed share of its mass that was on right answers.
    """
    paths, count = len(trie.paths), len(queries.hidden)
    most = len(queries.answer) + count * (negatives + 1)
    x = np.zeros((most, max(paths, column_of.max() + 1)), np.float32)
    first, entity, weight = np.zeros(count + 1, np.int64), np.zeros(most, np.int32), np.ones(most)
    accuracy, rows = np.zeros(paths), 0
    for q in range(count):
        start, ends, mass = _walk_all(graph, walker, trie, queries, q)
        right = queries.answer[queries.answers[q] : queries.answers[q + 1]]
        nodes = _number(slot, (right, ends, rivals), 0)
        appeal, many = np.zeros(len(nodes) + 1), np.ones(len(nodes) + 1)
        for i in range(len(ends)):
            appeal[slot[ends[i]]] += np.sqrt(mass[i])
        for i in range(len(rivals)):
            at = slot[rivals[i]]
            many[at] = 1 if appeal[at] > 0 else stand_for[i]
            appeal[at] += 0.1 / np.sqrt(1 + i / 4)
        _strike(graph, queries, q, slot, appeal)
        for node in queries.node[queries.start[q] : queries.start[q + 1]]:
            appeal[slot[node]] = STRUCK
        row_of = np.full(len(nodes) + 1, -1)
        total = np.maximum(appeal[len(right) + 1 :], 0).sum() + 1e-12
        credit = uniform(mix(q, len(ends)), 0)
        for at in range(1, len(nodes) + 1):
            chance = 1.0 if at <= len(right) else min(1, max(0, appeal[at]) * negatives / total)
            credit += chance
            if credit >= 1:
                entity[rows], weight[rows], row_of[at] = nodes[at - 1], many[at] / chance, rows
                credit, rows = credit - 1, rows + 1
        for p in range(paths):
            hit = every = 0.0
            for i in range(start[p], start[p + 1]):
                at = slot[ends[i]]
                hit += mass[i] * (at <= len(right))
                every += mass[i] * (at <= len(right) or appeal[at] > STRUCK)
                if row_of[at] >= 0:
                    x[row_of[at], p] = _shaped(mass[i], trie.shape)
            accuracy[p] += hit / every if hit > 0 else 0
        for row in range(first[q], rows):
            node, hidden = entity[row], _hidden(queries, q)
            for run in range(graph.first[node], graph.first[node + 1]):
                step, low, high = graph.step[run], graph.start[run], graph.start[run + 1]
                if column_of[step] >= 0:
                    size = visible_fan(graph, hidden, node, step, low, high)
                    x[row, column_of[step]] = popularity(size)
        slot[nodes], first[q + 1] = 0, rows
    return first, entity[:rows], weight[:rows], x[:rows], accuracy


@kernel
def profile_scores(graph: Adjacency, weight_of: np.ndarray) -> np.ndarray:
    """Return what the steps that each entity has add to its score."""
    out = np.zeros(len(graph.first) - 1, np.float32)
    for node in range(len(out)):
        for run in range(graph.first[node], graph.first[node + 1]):
            if weight_of[graph.step[run]] != 0:
                size = graph.start[run + 1] - graph.start[run]
                out[node] += weight_of[graph.step[run]] * popularity(size)
    return out


@kernel
def rank(
    graph: Adjacency, walker: Walker, slot: np.ndarray, trie: Trie, terms: np.ndarray,
    weights: np.ndarray, prior: np.ndarray, pool: np.ndarray, queries: Queries, lists: Shortlists,
) -> np.ndarray:  # fmt: skip
    """Fill the free natural places of each list from the walks' ends and `pool`, and score it.

    A term is two paths, whose features are multiplied, or a path and -1. The LINEAR shape gives
    the log of the terms' sum.
    """
    out = np.zeros(len(lists.entity), np.float32)
    for q in range(len(queries.hidden)):
        start, ends, mass = _walk_all(graph, walker, trie, queries, q)
        listed = lists.entity[lists.start[q] : lists.start[q + 1]]
        filled = (listed[: lists.natural[q]] >= 0).sum()
        offered = _number(slot, (listed[:filled], ends, pool), 0)
        nodes = np.concatenate((offered, _number(slot, (listed, pool[:0], pool[:0]), len(offered))))
        score, other = np.zeros(len(nodes) + 1), np.zeros(len(nodes) + 1)
        for i in range(len(mass)):
            mass[i] = _shaped(mass[i], trie.shape)
        for (a, b), weight in zip(terms, weights):  # noqa: B905  (numba has no `strict`)
            second = range(start[b], start[b + 1]) if b >= 0 else range(0)
            for i in second:
                other[slot[ends[i]]] = mass[i]
            for i in range(start[a], start[a + 1]):
                score[slot[ends[i]]] += weight * mass[i] * (other[slot[ends[i]]] if b >= 0 else 1)
            for i in second:
                other[slot[ends[i]]] = 0
        if trie.shape == LINEAR:
            score = np.log(score + 1e-9)
        score[1:] += prior[nodes]
        other[:] = score
        _strike(graph, queries, q, slot, other)
        chosen = np.empty(lists.natural[q] - filled, np.int32)
        for i in range(best(other[1 + filled : 1 + len(offered)], chosen)):
            listed[filled + i] = nodes[filled + chosen[i]]
        for i in range(len(listed)):
            out[lists.start[q] + i] = score[slot[listed[i]]] if listed[i] >= 0 else 0
        slot[nodes] = 0
    return out
