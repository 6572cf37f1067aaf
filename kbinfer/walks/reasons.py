"""Finds the real paths that join the two ends of a fact, with that fact hidden."""

from typing import NamedTuple

import numpy as np

from kbinfer.compiled import kernel, routine
from kbinfer.graph import Adjacency
from kbinfer.walks.lookup import degree_of
from kbinfer.walks.rules import RuleBook
from kbinfer.walks.trails import LONGEST, Hidden, Trails, barred, length_of, trace

SHOWN = 3  # paths for one fact
BUDGET = 20_000  # edges a step; walk probabilities are exact below it
_SEARCHED_EDGES = 100_000
_WEAKEST = 0.25  # a further rule needs this share of the first one's precision


class Search(NamedTuple):
    """Two search trees, one from each end, as rows of arrays by entity. Mass 0 is unvisited."""

    mass: np.ndarray
    parent: np.ndarray
    step: np.ndarray
    queue: np.ndarray
    spans: np.ndarray

    @classmethod
    def of(cls, entities: int) -> Search:
        parent, step, queue = np.zeros((3, 2, entities), np.int32)
        return cls(np.zeros((2, entities)), parent, step, queue, np.zeros((2, 3), np.int64))


class Found(NamedTuple):
    """Up to SHOWN paths for each fact, strongest first. A probability of 0 marks a free place.

    rule is -1 for a path that no rule describes. paths has the steps, and nodes an instance.
    """

    probability: np.ndarray
    instances: np.ndarray
    rule: np.ndarray
    paths: np.ndarray
    nodes: np.ndarray

    @classmethod
    def of(cls, facts: int) -> Found:
        shapes = (
            (facts, SHOWN),
            (facts, SHOWN),
            (facts, SHOWN, LONGEST),
            (facts, SHOWN, LONGEST + 1),
        )
        return cls(np.zeros((facts, SHOWN)), *(np.full(shape, -1, np.int32) for shape in shapes))


@routine
def _widen(graph: Adjacency, search: Search, side: int, hidden: Hidden) -> int:
    """Grow one tree by a level. Return the likeliest node that both trees now hold, or -1."""
    begin, end = search.spans[side, 0], search.spans[side, 1]
    grown, cost, meeting, likeliest = end, 0, -1, 0.0
    for node in search.queue[side, begin:end]:
        for run in range(graph.first[node], graph.first[node + 1]):
            mass = search.mass[side, node] / (graph.start[run + 1] - graph.start[run])
            forbidden = barred(hidden, node, graph.step[run])
            for target in graph.target[graph.start[run] : graph.start[run + 1]]:
                if target == forbidden or search.mass[side, target] > 0:
                    continue
                degree = degree_of(graph, target)
                search.mass[side, target] = mass / np.sqrt(degree)  # hubs explain little
                search.parent[side, target], search.step[side, target] = node, graph.step[run]
                search.queue[side, grown] = target
                grown, cost = grown + 1, cost + degree
                if mass * search.mass[1 - side, target] > likeliest:
                    meeting, likeliest = target, mass * search.mass[1 - side, target]
    search.spans[side, 0], search.spans[side, 1], search.spans[side, 2] = end, grown, cost
    return meeting


@routine
def _connect(graph: Adjacency, search: Search, hidden: Hidden, path: np.ndarray) -> bool:
    """Put the steps of a shortest path between the ends of the hidden edge in `path`."""
    for side, node in ((0, hidden.entity), (1, hidden.target)):
        search.mass[side, node], search.parent[side, node], search.queue[side, 0] = 1, -1, node
        search.spans[side, 0], search.spans[side, 1] = 0, 1
        search.spans[side, 2] = degree_of(graph, node)
    meeting, length, forward = -1, 0, 0
    while meeting < 0 and length < LONGEST:
        side = int(search.spans[1, 2] < search.spans[0, 2])
        if not 0 < search.spans[side, 2] <= _SEARCHED_EDGES:
            break
        meeting = _widen(graph, search, side, hidden)
        length, forward = length + 1, forward + 1 - side
    for side in range(2):
        node, at = meeting, forward - 1 + side
        while node >= 0 and search.parent[side, node] >= 0:
            path[at] = search.step[side, node] ^ side
            node, at = search.parent[side, node], at + 2 * side - 1
        for node in search.queue[side, : search.spans[side, 1]]:
            search.mass[side, node] = 0
    return meeting >= 0


@routine
def _repeats(nodes: np.ndarray, last: int, length: int) -> bool:
    """Return whether the `last` path runs through the same entities as an earlier one."""
    for earlier in range(last):
        same = True
        for depth in range(length + 1):
            same &= nodes[earlier, depth] == nodes[last, depth]
        if same:
            return True
    return False


@kernel
def find(
    graph: Adjacency, trails: Trails, search: Search, book: RuleBook, facts: np.ndarray, out: Found
) -> None:
    """Fill `out` with instances of each fact's most precise rules, or else a shortest path."""
    for i in range(len(facts)):
        source, relation, sink = facts[i, 0] + 0, facts[i, 1] + 0, facts[i, 2] + 0
        hidden = Hidden(source, 2 * relation, sink)
        count, floor = 0, 0.0
        for rule in range(book.start[relation], book.start[relation + 1]):
            precision = book.record[rule, 1] / book.record[rule, 0]
            if count == SHOWN or precision < floor:
                break
            path = book.paths[rule, 0]
            chance, instances = trace(
                graph, trails, source, path, sink, hidden, BUDGET, out.nodes[i, count]
            )
            if chance > 0 and not _repeats(out.nodes[i], count, length_of(path)):
                out.probability[i, count], out.rule[i, count] = chance, rule
                out.instances[i, count] = instances
                for depth in range(LONGEST):
                    out.paths[i, count, depth] = path[depth]
                count, floor = count + 1, max(floor, _WEAKEST * precision)
        if count == 0 and source != sink and _connect(graph, search, hidden, out.paths[i, 0]):
            path, nodes = out.paths[i, 0], out.nodes[i, 0]
            out.probability[i, 0] = trace(graph, trails, source, path, sink, hidden, BUDGET, nodes)[
                0
            ]
