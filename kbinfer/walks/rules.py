"""Kernels for path types that predict a relation: their record, and what they say of candidates."""

from typing import NamedTuple

import numpy as np

from kbinfer.compiled import inlined, kernel, mix, routine
from kbinfer.graph import Adjacency, Questions
from kbinfer.walks.lookup import edge_span, holds
from kbinfer.walks.select import Shortlists
from kbinfer.walks.trails import Hidden, Trails, follow, start_at

BUDGET = 192  # edges a step, when walking in bulk
BANDS = 6  # of walk probability, each a third of the one before
FEATURES = 4


class RuleBook(NamedTuple):
    """Relation r owns the rules start[r]:start[r + 1], the most precise first.

    paths: int32 (rules, 2, LONGEST), the steps from the subject, and from the object.
    precision: float32 (rules, 2, BANDS), how often an end of such a walk is a stored answer.
    record: int32 (rules, 2), the sampled pairs that the path joins, and the facts among them.
    """

    start: np.ndarray
    paths: np.ndarray
    precision: np.ndarray
    record: np.ndarray


class Tally(NamedTuple):
    """The mass that one walk leaves on each entity, and a list of those that have some."""

    mass: np.ndarray
    ends: np.ndarray
    trails: Trails

    @classmethod
    def of(cls, entities: int) -> Tally:
        return cls(np.zeros(entities), np.zeros(BUDGET + 3, np.int32), Trails.of(BUDGET))


@inlined
def _band(mass: float) -> int:
    band, floor = 0, 0.6
    while band < BANDS - 1 and mass < floor:
        band, floor = band + 1, floor / 3
    return band


@routine
def _walk(graph: Adjacency, tally: Tally, count: int, source: int, path: np.ndarray) -> int:
    """Replace the last walk, which had `count` ends, by one from `source`. Return its ends."""
    for i in range(count):
        tally.mass[tally.ends[i]] = 0
    start_at(tally.trails, 0, source, 1.0)
    begin, end = follow(
        graph, tally.trails, 1, path, Hidden(-1, -1, -1), BUDGET, mix(source, path[0])
    )
    found = 0
    for trail in range(begin, end):
        node = tally.trails.node[trail]
        tally.ends[found] = node
        found += tally.mass[node] == 0
        tally.mass[node] += tally.trails.mass[trail]
    return found


@kernel
def measure(
    graph: Adjacency, tally: Tally, sources: np.ndarray, step: int, paths: np.ndarray
) -> np.ndarray:
    """Walk each path from each source: int64 (paths, BANDS, 2), the ends and the right ones."""
    counts = np.zeros((len(paths), BANDS, 2), np.int64)
    found = 0
    for source in sources:
        low, high = edge_span(graph, source, step)
        for rule in range(len(paths)):
            found = _walk(graph, tally, found, source + 0, paths[rule])
            for node in tally.ends[:found]:
                band = _band(tally.mass[node])
                counts[rule, band, 0] += 1
                counts[rule, band, 1] += holds(graph.target, low, high, node)
    tally.mass[tally.ends[:found]] = 0
    return counts


@kernel
def evidence(
    graph: Adjacency, tally: Tally, book: RuleBook, questions: Questions, lists: Shortlists
) -> np.ndarray:
    """Return float32 (places, FEATURES): what the rules that reach each candidate say of it.

    These are the best precision, the walk probability of that rule, the sum of the precisions,
    and their sum weighted by walk probability.
    """
    out = np.zeros((len(lists.entity), FEATURES), np.float32)
    found = 0
    for q in range(len(questions.entity)):
        relation, back = questions.step[q] >> 1, questions.step[q] & 1
        for rule in range(book.start[relation], book.start[relation + 1]):
            found = _walk(graph, tally, found, questions.entity[q] + 0, book.paths[rule, back])
            for at in range(lists.start[q], lists.start[q + 1] if found else 0):
                mass = tally.mass[lists.entity[at]]
                if mass > 0:
                    precision = book.precision[rule, back, _band(mass)]
                    if precision > out[at, 0]:
                        out[at, 0], out[at, 1] = precision, mass
                    out[at, 2] += precision
                    out[at, 3] += precision * mass
    tally.mass[tally.ends[:found]] = 0
    return out


@kernel
def promise(
    graph: Adjacency, tally: Tally, book: RuleBook, sources: np.ndarray, step: int, floor: float
) -> np.ndarray:
    """Return, by source, the best precision from `floor` up of a rule that finds a new answer."""
    out = np.zeros(len(sources), np.float32)
    found = 0
    rules = range(book.start[step >> 1], book.start[(step >> 1) + 1])
    highest = [book.precision[rule, step & 1].max() for rule in rules]
    for i in range(len(sources)):
        low, high = edge_span(graph, sources[i], step)
        for rule in rules:
            if highest[rule - rules.start] < floor or highest[rule - rules.start] <= out[i]:
                continue
            found = _walk(graph, tally, found, sources[i] + 0, book.paths[rule, step & 1])
            for at in range(found):
                chance = book.precision[rule, step & 1, _band(tally.mass[tally.ends[at]])]
                if chance >= max(floor, out[i]) and not holds(
                    graph.target, low, high, tally.ends[at]
                ):
                    out[i] = chance
    tally.mass[tally.ends[:found]] = 0
    return out
