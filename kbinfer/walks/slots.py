"""What an entity's relations say about a *slot*: the place (entity, step) that answers fill."""

from typing import NamedTuple

import numpy as np

from kbinfer.compiled import inlined, kernel, routine
from kbinfer.graph import BUCKETS, Adjacency, Graph
from kbinfer.walks.lookup import bucket_of, degree_of, edge_span
from kbinfer.walks.prefetch import prefetch
from kbinfer.walks.survey import Survey

#: A slot's codes, four bits each: its edges, the edges of the reverse step, the mean and the
#: greatest affinity of the entity's other steps for it (0 is the closest), and the degree.
FILLED, REVERSED, MEAN_AFFINITY, TOP_AFFINITY, DEGREE = range(5)
CODES = 5

_CODE_BITS = 4 * CODES
_MOST_AFFINITIES = 1 << 22  # past 1,024 relations, pairs of steps share cells
_CACHE_BITS = 25
_BLOCK = 64
_MOST_STEPS_PAIRED = 128


class Slots(NamedTuple):
    """affinity: the share of one step's holders that hold another step too.

    cache: codes worked out so far, direct-mapped. Threads share it, because whoever writes a
    cell writes it whole, and a cell names the slot that it describes.
    """

    steps: int
    affinity: np.ndarray
    cache: np.ndarray

    @classmethod
    def of(cls, graph: Graph) -> Slots:
        count = graph.steps * graph.size
        narrow = count >> _CACHE_BITS < (1 << 31 - _CODE_BITS) - 1
        cache = np.zeros(min(count, 1 << _CACHE_BITS), np.int32 if narrow else np.int64)
        return cls(graph.steps, _affinities(graph.adjacency, graph.steps), cache)


@inlined
def _cell(steps: int, wanted: int, held: int) -> int:
    return (wanted * steps + held) & (_MOST_AFFINITIES - 1)


@inlined
def affinity_of(slots: Slots, wanted: int, held: int) -> float:
    return slots.affinity[_cell(slots.steps, wanted, held)]


@kernel
def _affinities(graph: Adjacency, steps: int) -> np.ndarray:
    share = np.full(steps, 3.0, np.float32)  # three imagined holders keep rare steps modest
    for step in graph.step:
        share[step] += 1
    affinity = np.zeros(min(steps * steps, _MOST_AFFINITIES), np.float32)
    for entity in range(len(graph.first) - 1):
        low, high = graph.first[entity], graph.first[entity + 1]
        stride = 1 + (high - low) // _MOST_STEPS_PAIRED
        for run in range(low, high):
            held = graph.step[run]
            weight = stride / share[held]
            for other in range(low + run % stride, high, stride):
                affinity[_cell(steps, graph.step[other], held)] += weight
    return affinity


@inlined
def _rarity(share: float) -> int:
    return max(0, min(BUCKETS - 1, int(-1.6 * np.log2(share + 1e-3))))


@routine
def describe(graph: Adjacency, slots: Slots, entity: int, step: int, less: int) -> int:
    """Return the packed codes of a slot, as if `less` of its edges were not there."""
    filled = reverse = others = 0
    total = top = 0.0
    for run in range(graph.first[entity], graph.first[entity + 1]):
        held, size = graph.step[run], graph.start[run + 1] - graph.start[run]
        if held == step:
            filled = size - less
            continue
        if held == step ^ 1:
            reverse = size
        affinity = affinity_of(slots, step, held)
        total += affinity
        top = max(top, affinity)
        others += 1
    return (
        bucket_of(filled) << 4 * FILLED
        | bucket_of(reverse) << 4 * REVERSED
        | _rarity(total / max(others, 1)) << 4 * MEAN_AFFINITY
        | _rarity(top) << 4 * TOP_AFFINITY
        | bucket_of(degree_of(graph, entity) - less) << 4 * DEGREE
    )


@inlined
def _cached_at(graph: Adjacency, entity: int, step: int) -> tuple[int, int]:
    """Return a slot's cell in the cache, and the tag that names it there."""
    key = step * (len(graph.first) - 1) + entity
    return key & ((1 << _CACHE_BITS) - 1), (key >> _CACHE_BITS) + 1


@inlined
def codes_of(graph: Adjacency, slots: Slots, entity: int, step: int) -> int:
    cell, tag = _cached_at(graph, entity, step)
    known = slots.cache[cell] + 0
    if known >> _CODE_BITS != tag:
        known = tag << _CODE_BITS | describe(graph, slots, entity, step, 0)
        slots.cache[cell] = known
    return known & ((1 << _CODE_BITS) - 1)


@routine
def fill_codes(
    graph: Adjacency, slots: Slots, entities: np.ndarray, step: int, into: np.ndarray
) -> None:
    """Look up many slots. Each pass only starts loads for the next, so that they overlap."""
    for low in range(0, len(entities), _BLOCK):
        high, missed = min(low + _BLOCK, len(entities)), 0
        for i in range(low, high):
            cell, tag = _cached_at(graph, entities[i] + 0, step)
            known = slots.cache[cell] + 0
            into[i] = known & ((1 << _CODE_BITS) - 1) if known >> _CODE_BITS == tag else -1
            missed += into[i] < 0
        for i in range(low, high if missed else low):
            run = graph.first[entities[i] * (into[i] < 0)]
            for ahead in (0, 8):
                prefetch(graph.step, run + ahead)
                prefetch(graph.start, run + ahead)
        for i in range(low, high if missed else low):
            if into[i] < 0:
                into[i] = codes_of(graph, slots, entities[i] + 0, step)


@inlined
def code(packed: int, which: int) -> int:
    return packed >> 4 * which & 15


@kernel
def slot_codes(graph: Adjacency, slots: Slots, entity: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Return the codes of each slot: float32 (n, CODES)."""
    codes = np.empty((len(entity), CODES), np.float32)
    for i in range(len(entity)):
        packed = codes_of(graph, slots, entity[i], step[i])
        for which in range(CODES):
            codes[i, which] = code(packed, which)
    return codes


@inlined
def _kind(packed: int) -> int:
    """Group slots: empty ones by how well the entity suits them, others by how full they are."""
    if code(packed, FILLED):
        return BUCKETS * BUCKETS + code(packed, FILLED)
    return code(packed, MEAN_AFFINITY) // 2 * BUCKETS + code(packed, TOP_AFFINITY) // 2


@kernel
def vacancy(graph: Adjacency, slots: Slots, step: int, survey: Survey) -> np.ndarray:
    """Return how many facts each surveyed slot is expected to lack, up to a common factor.

    This is the Good-Turing estimate: slots of one kind lack facts in proportion to the stored
    facts whose removal would leave a slot of that kind.
    """
    kinds = np.empty(len(survey.entity), np.int32)
    members = np.zeros(BUCKETS * (BUCKETS + 1))
    arrivals = np.zeros(len(members))
    for i in range(len(kinds)):
        entity, weight = survey.entity[i] + 0, survey.weight[i]
        packed = describe(graph, slots, entity, step, 0)
        kinds[i] = _kind(packed)
        members[kinds[i]] += weight
        if code(packed, FILLED):
            low, high = edge_span(graph, entity, step)
            arrivals[_kind(describe(graph, slots, entity, step, 1))] += weight * (high - low)
            if high - low > 2:  # the fullest slots have no fuller ones to learn from
                arrivals[kinds[i]] += 0.1 * weight * (high - low)
    rate = np.empty(len(kinds), np.float32)
    for i in range(len(kinds)):
        rate[i] = (arrivals[kinds[i]] + 0.3) / (members[kinds[i]] + 3)
    return rate
