"""Samples the entities that a step may concern, so that no step has to look at them all."""

from typing import NamedTuple

import numpy as np

from kbinfer.compiled import kernel, uniform
from kbinfer.graph import Adjacency, Graph, take_lists
from kbinfer.walks.lookup import int32

FEWEST, MOST = 2000, 100_000  # entities for one step
_ALL_STEPS = 40_000_000
_PEERS = 48
_RELATED = 12  # steps
_OWN_SHARE, _EVEN_SHARE = 0.3, 0.1  # of the draws; the rest go to the related steps


class Survey(NamedTuple):
    """Sorted entities, each standing for `weight` of its like."""

    entity: np.ndarray
    weight: np.ndarray

    def including(self, others: np.ndarray) -> Survey:
        """Add entities that stand for nothing."""
        entity, first = np.unique(np.concatenate([self.entity, others]), return_index=True)
        return Survey(int32(entity), np.append(self.weight, np.zeros(len(others)))[first])


def usual_size(graph: Graph) -> int:
    return int(np.clip(_ALL_STEPS // graph.steps, FEWEST, MOST))


@kernel
def _draw(
    facts: np.ndarray, spans: np.ndarray, steps: np.ndarray, chances: np.ndarray, key: int
) -> np.ndarray:
    """Draw each place of each span with its chance. A step of -1 spans entities, not facts."""
    drawn = [np.int32(0)]
    for i in range(len(steps)):
        at = spans[i, 0] - 1
        while True:
            at += 1 + int(np.log1p(-uniform(key, len(drawn) + (i << 32))) / np.log1p(-chances[i]))
            if at >= spans[i, 1]:
                break
            drawn.append(np.int32(at) if steps[i] < 0 else facts[at, 2 * (steps[i] & 1)])
    return np.array(drawn)[1:]


@kernel
def _weights(
    graph: Adjacency, entity: np.ndarray, steps: np.ndarray, chances: np.ndarray
) -> np.ndarray:
    """Return one over the chance that each entity had of being drawn at all. Steps are sorted."""
    weight, misses = np.empty(len(entity)), np.log1p(-chances)
    for i in range(len(entity)):
        missed, at = misses[0], 1
        for run in range(graph.first[entity[i]], graph.first[entity[i] + 1]):
            while at < len(steps) and steps[at] < graph.step[run]:
                at += 1
            if at == len(steps):
                break
            if steps[at] == graph.step[run]:
                missed += misses[at] * (graph.start[run + 1] - graph.start[run])
        weight[i] = -1 / np.expm1(missed)
    return weight


def survey(graph: Graph, step: int, size: int) -> Survey:
    """Return all entities, or if they are more than `size`, up to about so many.

    They are drawn by their edges: those of `step`, which finds its hubs, and those of the steps
    that its holders mostly have too, which finds those that lack it. A few are drawn evenly.
    """
    if graph.size <= size:
        return Survey(np.arange(graph.size, dtype=np.int32), np.ones(graph.size))
    ends = graph.ends_of(step)
    peers = np.unique(ends[:: 1 + len(ends) // _PEERS])
    held = graph.adjacency.step[take_lists(graph.adjacency.first, peers)[1]]
    related, counts = np.unique(held[held != step], return_counts=True)
    top = np.argsort(-counts, kind="stable")[:_RELATED]
    steps = np.array([-1, step, *related[top]])
    rest = (1 - _EVEN_SHARE - _OWN_SHARE) * counts[top] / counts[top].sum()
    steps, shares = np.sort(steps), np.array([_EVEN_SHARE, _OWN_SHARE, *rest])[np.argsort(steps)]
    spans = graph.relation_start[steps[:, None] // 2 + [0, 1]]
    spans[0] = 0, graph.size
    chances = (size * shares / np.diff(spans)[:, 0].clip(1)).clip(max=1 - 1e-12)
    entity = np.unique(_draw(int32(graph.facts), spans, steps, chances, step))
    return Survey(entity, _weights(graph.adjacency, entity, steps, chances))
