"""Finds overlapping communities, and says what the members of each share."""

from typing import Any, NamedTuple

import numpy as np

from kbinfer.capacity import CLUSTERING
from kbinfer.graph import Graph, group_starts, offsets, owners, sort_order, take_lists
from kbinfer.progress import Advance
from kbinfer.walks.affiliations import MOST, Affiliations, appraise, plant, sweep
from kbinfer.walks.lookup import fans
from kbinfer.walks.plain import Plain, triangles
from kbinfer.wording import arrow, percent, short_names

ROUNDS = 6
_SWEEPS = 6
_USUAL_MOST = 10_000
_HUB = 1000  # an entity with more neighbours may describe a community, but joins none
_MEMBER = 0.25  # of the community's typical strength
_SMALLEST = 3
_TRAITS = 3
_SHARED = 0.25  # of the members, at least, have a trait
_MERGED = 0.6


class Communities(NamedTuple):
    """Community i has member[start[i]:start[i + 1]], strongest first. The largest comes first."""

    start: np.ndarray
    member: np.ndarray
    strength: np.ndarray


def _memberships(state: Affiliations) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    held = np.arange(MOST) < state.count[:, None]
    return np.nonzero(held)[0], state.community[held], state.strength[held]


def _relabel(state: Affiliations, into: np.ndarray) -> None:
    """Merge each community into the one that `into` names, or drop it for -1."""
    node, community, strength = _memberships(state)
    community = into[community]
    order = sort_order(node, community + 1)
    order = order[community[order] >= 0]
    heads = group_starts(node[order], community[order])
    strength = np.sqrt(np.add.reduceat(strength[order] ** 2, heads))
    node, community = node[order][heads], community[order][heads]
    state.count[:] = np.bincount(node, minlength=len(state.count))
    place = np.arange(len(node)) - offsets(state.count)[node]
    state.community[node, place], state.strength[node, place] = community, strength
    state.total[:] = np.bincount(community, strength, len(state.total))


def _prune(plain: Plain, state: Affiliations, background: float) -> np.ndarray:
    """Merge communities that are about as dense between as within, and drop those that do not pay
    for their members. Return the mask of the edges that no community explains.
    """
    from scipy import sparse

    rate, worth = appraise(plain, state, background)
    node, community, strength = _memberships(state)
    size, count = len(state.count), len(worth)
    members = sparse.csr_array((strength, (node, community)), (size, count))
    edges = sparse.csr_array((np.ones(len(plain.near), np.float32), *plain[::-1]), (size, size))
    between = (members.T @ (edges @ members)).tocoo()
    density = between.data / (state.total[between.row] * state.total[between.col]).clip(1e-9)
    within = between.diagonal() / (state.total**2).clip(1e-9)
    alike = density / np.maximum(within[between.row], within[between.col]).clip(1e-9)
    alike[between.row >= between.col] = 0
    into, touched = np.arange(count), np.zeros(count, bool)
    for i in np.argsort(-alike)[: (alike > _MERGED).sum()].tolist():
        if not (touched[between.row[i]] or touched[between.col[i]]):
            into[between.col[i]], touched[[between.row[i], between.col[i]]] = between.row[i], True
    into[~touched & (worth < np.bincount(community, minlength=count) * np.log(size) / 2)] = -1
    _relabel(state, into)
    return rate < 10 * background


def detect(graph: Graph, most: int | None, seed: int, advance: Advance) -> Communities:
    """Communities start as neighbourhoods of low conductance, and later on unexplained edges."""
    CLUSTERING.require(len(graph.facts), graph.size)
    hub = np.diff(Plain.of(graph.facts, graph.size).start) > _HUB
    plain = Plain.of(graph.facts[graph.within(~hub)], graph.size)
    degree, owner, rng = np.diff(plain.start), owners(plain.start), np.random.default_rng(seed)
    volume = degree + np.bincount(owner, degree[plain.near], graph.size)
    conductance = 1 - 2 * (degree + triangles(plain)) / volume.clip(1)
    state = Affiliations.of(graph.size, min(most or _USUAL_MOST, graph.size))
    background = 0.1 * (len(plain.near) + 1) / graph.size**2
    open_ = np.ones(len(plain.near), bool)
    for round_ in range(ROUNDS):
        if round_:
            open_ = _prune(plain, state, background)
        unexplained = np.bincount(owner, open_, graph.size)
        appeal = unexplained if round_ else np.sqrt(degree) * (1 - conductance)
        seeds = np.argsort(-appeal, kind="stable")
        seeds = seeds[unexplained[seeds] >= np.maximum(_SMALLEST - 1, 0.25 * degree[seeds])]
        if round_ < ROUNDS - 2:
            plant(plain, state, seeds, np.flatnonzero(state.total < 1e-3), open_)
        for _ in range(_SWEEPS):
            sweep(plain, state, rng.permutation(np.flatnonzero(degree)), background)
        advance(1)
    node, community, strength = _memberships(state)
    typical = np.bincount(community, strength**2) / np.bincount(community, strength).clip(1e-9)
    kept = strength >= _MEMBER * typical[community]
    sizes = np.bincount(community, kept)
    order = np.lexsort((-strength, community, -sizes[community]))
    order = order[(kept & (sizes[community] >= _SMALLEST))[order]]
    start = np.append(group_starts(community[order]), len(order))
    return Communities(start, node[order], strength[order])


def describe(graph: Graph, found: Communities) -> list[dict[str, Any]]:
    """A trait is a fact that many members have, and that is rare among other entities."""
    first, steps, start, target, _ = graph.adjacency
    labels, sizes, described = short_names(graph.relations.tolist()), np.diff(found.start), []
    step_of, inside = np.repeat(steps, np.diff(start)), np.zeros(graph.size, bool)
    edge_start = start[first]
    for number, size in enumerate(sizes.tolist()):
        own = slice(found.start[number], found.start[number + 1])
        members, edges = found.member[own], take_lists(edge_start, found.member[own])[1]
        keys, counts = np.unique(
            target[edges].astype(np.int64) * graph.steps + step_of[edges], return_counts=True
        )
        common = counts >= max(2, _SHARED * size)
        (value, step), counts = np.divmod(keys[common], graph.steps), counts[common]
        lift = counts / size * graph.size / fans(graph.adjacency, value, step ^ 1)
        order = np.argsort(-counts * np.log(lift), kind="stable")
        order = order[np.sort(np.unique(value[order], return_index=True)[1])]
        traits = [
            f"{percent(counts[i], size)} {arrow(labels[step[i] // 2], step[i] % 2)} "
            f"{graph.names[value[i]]}"
            for i in order[lift[order] > 1][:_TRAITS]
        ]
        inside[members] = True
        links = np.bincount(step_of[edges[inside[target[edges]]]] // 2, minlength=1)
        inside[members] = False
        if links.any():
            share = percent(int(links.max()), int(links.sum()))
            traits.append(f"{share} of the facts among them are [{labels[links.argmax()]}]")
        rows = graph.ids.take(members), graph.names.take(members), found.strength[own].tolist()
        listed = [{"id": i, "name": n, "strength": s} for i, n, s in zip(*rows, strict=True)]
        described.append(
            {"community": number, "size": size, "description": "; ".join(traits), "members": listed}
        )
    return described
