"""BigCLAM (Yang and Leskovec, 2013): u and v are joined with the chance 1 - exp(-F[u] . F[v]).

Each node keeps only its strongest few communities, so memory does not grow with their number.
"""

from typing import NamedTuple

import numpy as np

from kbinfer.compiled import inlined, kernel
from kbinfer.walks.plain import Plain
from kbinfer.walks.select import best

MOST = 12  # communities of one node
_TRIAL = 0.02  # the strength at which a neighbour's community is tried
_UPDATES = 3
_FEWEST_EDGES = 0.3  # that a membership must be expected to make


class Affiliations(NamedTuple):
    """Node u is in community[u, :count[u]], with those strengths. total: their sum by community."""

    community: np.ndarray
    strength: np.ndarray
    count: np.ndarray  # type: ignore[assignment]
    total: np.ndarray

    @classmethod
    def of(cls, nodes: int, communities: int) -> Affiliations:
        tables = (np.zeros((nodes, MOST), kind) for kind in (np.int32, np.float32))
        return cls(*tables, np.zeros(nodes, np.int32), np.zeros(communities))  # type: ignore[call-arg]


@inlined
def _join(state: Affiliations, node: int, community: int, strength: float) -> None:
    if state.count[node] < MOST:
        state.community[node, state.count[node]] = community
        state.strength[node, state.count[node]] = strength
        state.count[node] += 1
        state.total[community] += strength


@inlined
def _product(state: Affiliations, own: np.ndarray, node: int) -> float:
    total = 0.0
    for k in range(state.count[node]):
        total += own[state.community[node, k]] * state.strength[node, k]
    return total


@kernel
def plant(
    graph: Plain, state: Affiliations, seeds: np.ndarray, free: np.ndarray, open_: np.ndarray
) -> int:
    """Start the `free` communities on seeds and their neighbours by `open_` edges. Return how many.

    A seed inside one of these new communities is passed over.
    """
    covered, planted = np.zeros(len(state.count), np.bool_), 0
    for seed in seeds:
        if planted < len(free) and not covered[seed]:
            _join(state, seed, free[planted], 0.5)
            for edge in range(graph.start[seed], graph.start[seed + 1]):
                if open_[edge]:
                    _join(state, graph.near[edge], free[planted], 0.5)
                    covered[graph.near[edge]] = True
            covered[seed], planted = True, planted + 1
    return planted


@kernel
def sweep(graph: Plain, state: Affiliations, order: np.ndarray, background: float) -> None:
    """Raise the likelihood node by node, with EM updates of the communities around each."""
    own, pull = np.zeros(len(state.total)), np.zeros(len(state.total))
    tried, kept = np.empty(len(own) + 1, np.int32), np.empty(MOST, np.int32)
    for node in order:
        count, around = state.count[node] + 0, graph.near[graph.start[node] : graph.start[node + 1]]
        for k in range(count):
            tried[k] = state.community[node, k]
            own[tried[k]] = state.strength[node, k]
            state.total[tried[k]] -= state.strength[node, k]
        for near in around:
            for k in range(state.count[near]):
                tried[count] = community = state.community[near, k]
                if own[community] == 0:
                    own[community], count = _TRIAL / max(1, state.total[community] / 5), count + 1
        for _ in range(_UPDATES):
            for near in around:
                surprise = -1 / np.expm1(-_product(state, own, near) - background)
                for k in range(state.count[near]):
                    pull[state.community[near, k]] += surprise * state.strength[near, k]
            for community in tried[:count]:
                own[community] *= pull[community] / (state.total[community] + 0.1)
                own[community], pull[community] = min(own[community], 3), 0
        edges, state.count[node] = own[tried[:count]] * state.total[tried[:count]], 0
        for k in kept[: best(edges, kept)]:
            if edges[k] >= _FEWEST_EDGES:
                _join(state, node, tried[k], own[tried[k]])
        own[tried[:count]] = 0


@kernel
def appraise(graph: Plain, state: Affiliations, background: float) -> tuple[np.ndarray, np.ndarray]:
    """Return each edge's rate F[u] . F[v], and the log-likelihood that each community adds."""
    own, rate = np.zeros(len(state.total)), np.zeros(len(graph.near), np.float32)
    worth = -(state.total**2) / 2
    for node in range(len(state.count)):
        for k in range(state.count[node]):
            own[state.community[node, k]] = state.strength[node, k]
            worth[state.community[node, k]] += state.strength[node, k] ** 2 / 2
        for edge in range(graph.start[node], graph.start[node + 1]):
            near = graph.near[edge]
            rate[edge] = whole = _product(state, own, near)
            for k in range(state.count[near] if near < node else 0):
                part = own[state.community[near, k]] * state.strength[near, k]
                if part > 0:
                    rest = max(0, whole - part) + background
                    worth[state.community[near, k]] += np.log(
                        np.expm1(whole + background) / np.expm1(rest)
                    )
        for k in range(state.count[node]):
            own[state.community[node, k]] = 0
    return rate, worth
