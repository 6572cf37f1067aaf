"""Finds more entities like some seeds.

A *trait* is a path type with a constant at its end, such as "is the subject of *said*". Walks from
the seeds and from some of their peers propose traits, and one backward walk for each gives every
entity's chance of reaching its constant. A trait weighs by how much more the seeds have it than
their peers do, and by how rare it is.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from kbinfer.graph import Graph, owners, take_lists
from kbinfer.models.base import Quote
from kbinfer.tasks.suggestions import SHOWN, Tracer, listed
from kbinfer.walks.lookup import fans
from kbinfer.walks.mass import PARTICLES, Strategy
from kbinfer.walks.search import Reach, around, decoded, longest_coded
from kbinfer_loaders import MENTION, SAYS, TEXT

_TRAITS = 600
_PEERS = 64
_INDIRECT = 0.05
_EFFORT = 100_000_000  # entities that backward walks may reach in all


class Trait(NamedTuple):
    """`value` is the root of each of the `holders`' chances of reaching the constant."""

    path: np.ndarray
    constant: int
    weight: float
    holders: np.ndarray
    value: np.ndarray


def peers(graph: Graph, seeds: np.ndarray) -> np.ndarray:
    """Return the mask of the entities that have one of the steps that the most seeds have."""
    first, steps = graph.adjacency[:2]
    held = np.bincount(steps[take_lists(first, seeds)[1]], minlength=graph.steps)
    allowed = np.zeros(graph.size, bool)
    allowed[owners(first)[((held == held.max()) & (held > 0))[steps]]] = True
    return allowed


def _directness(graph: Graph, paths: np.ndarray) -> np.ndarray:
    """A path through another entity tells more about that one, so it counts far less."""
    to_entity = ~graph.is_text
    to_entity[graph.relations.starting(SAYS)] = True
    to_entity = to_entity.repeat(2)
    to_entity[2 * graph.relations.find(MENTION) + 1] = True
    return _INDIRECT ** (to_entity[paths[:, :-1]] & (paths[:, 1:] >= 0)).sum(1)


def _proposed(tracer: Tracer, seeds: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return rows (code, constant), those that tell the seeds from the others best first."""
    graph, sources = tracer.graph, [*seeds.tolist(), *others.tolist()]
    depth = min(3 if graph.is_text.any() else 2, longest_coded(graph.steps))
    reach = Reach(depth, 0, Strategy(PARTICLES, 30), 5000)
    found = [around(graph.adjacency, tracer.walker, graph.steps, e, reach, False) for e in sources]
    share = np.repeat([1 / len(seeds), -1 / max(1, len(others))], [len(seeds), len(others)])
    code, node, mass = map(np.concatenate, zip(*found, strict=True))
    keys, which = np.unique(np.column_stack([code, node]), axis=0, return_inverse=True)
    gap = np.bincount(which.ravel(), mass**0.5 * share.repeat([len(own[0]) for own in found]))
    paths = decoded(keys[:, 0], graph.steps)
    gap *= _directness(graph, paths)
    useful = ~(paths[:, 1:] == paths[:, :-1] ^ 1).any(1) & (graph.degree[keys[:, 1]] > 1)
    if (word := graph.relations.find(f"{TEXT}word")) >= 0:  # a token only tells of one sentence
        useful &= fans(graph.adjacency, keys[:, 1], np.full(len(keys), 2 * word)) == 0
    return keys[useful][np.argsort(-np.abs(gap[useful]), kind="stable")]


def traits(tracer: Tracer, seeds: np.ndarray, allowed: np.ndarray) -> list[Trait]:
    among, found, effort = np.flatnonzero(allowed), [], _EFFORT
    others = np.random.default_rng(0).choice(among, min(_PEERS, len(among)), replace=False)
    keys = _proposed(tracer, seeds, others)[: 5 * _TRAITS]
    for path, constant in zip(
        decoded(keys[:, 0], tracer.graph.steps), keys[:, 1].tolist(), strict=True
    ):
        ends, chance = tracer.towards(path, constant)
        effort, kept = effort - 10 * len(ends), allowed[ends]
        holders, value = ends[kept], chance[kept] ** 0.5
        own = np.isin(holders, seeds)
        if not own.all():
            gap = value[own].sum() / len(seeds) - value.sum() / len(among)
            weight = gap * np.log(len(among) / len(holders)) ** 1.5
            weight *= _directness(tracer.graph, path[None])[0]
            found.append(Trait(path, constant, weight, holders, value))
        if len(found) == _TRAITS or effort < 0:
            break
    return found


def likeness(graph: Graph, found: list[Trait]) -> np.ndarray:
    scores = np.zeros(graph.size)
    for trait in found:
        scores[trait.holders] += trait.weight * trait.value
    return scores


def expand(
    graph: Graph, seeds: np.ndarray, top: int, reasons: bool, quote: Quote | None
) -> pl.DataFrame:
    tracer, allowed = Tracer(graph, quote), peers(graph, seeds)
    found = traits(tracer, seeds, allowed)
    scores, allowed[seeds] = likeness(graph, found), False
    best = np.flatnonzero(allowed & (scores > 0))
    best = best[np.argsort(-scores[best], kind="stable")[:top]]
    place, parts = np.full(graph.size, len(best)), np.zeros((len(best) + 1, len(found)), np.float32)
    place[best] = np.arange(len(best))
    for i, trait in enumerate(found if reasons else ()):
        parts[place[trait.holders], i] = trait.weight * trait.value

    def reason(entity: int, trait: Trait) -> str:
        shared = np.isin(seeds, trait.holders).sum()
        note = (
            f"; {shared} of the {len(seeds)} seeds have such a path, and "
            f"{len(trait.holders) - shared:,} of their peers"
        )
        start, end = np.array([[entity], [trait.constant]])
        return tracer.described(start, np.ones(1), trait.path, end, note)[0][1]

    why = [
        [reason(entity, found[i]) for i in np.argsort(-own, kind="stable")[:SHOWN] if own[i] > 0]
        for entity, own in zip(best.tolist(), parts, strict=False)
    ]
    return listed(graph, best, scores[best], why if reasons else None)
