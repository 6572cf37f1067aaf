"""Counts, distributions, clustering and diameter."""

from typing import Any

import numpy as np
from scipy import sparse

from kbinfer.capacity import ANALYZING
from kbinfer.graph import Graph
from kbinfer.walks.plain import Plain, distances, triangles

_SEARCH_BUDGET = 600_000_000  # edges, for the diameter


def _distribution(values: np.ndarray, name: str) -> list[dict[str, int]]:
    found = zip(*(own.tolist() for own in np.unique(values, return_counts=True)), strict=True)
    return [{name: value, "count": count} for value, count in found]


def diameter(plain: Plain, component_size: np.ndarray, budget: int) -> tuple[int, int]:
    """Bound the longest shortest path. Each search narrows every node's eccentricity.

    Searches start in turn from a central node and from a remote one (Takes and Kosters, 2011).
    """
    degree = np.diff(plain.start)
    lower, upper, searches = np.zeros(len(degree), np.int64), component_size - 1, 0
    while budget > 0 and len(open_ := np.flatnonzero(upper > lower.max())):
        appeal = (
            upper[open_] if searches % 2 else -lower[open_] - 2**20 * (upper[open_] < upper.max())
        )
        nodes, far = distances(plain, int(open_[(appeal * 2**32 + degree[open_]).argmax()]))
        lower[nodes] = np.maximum(lower[nodes], np.maximum(far, far[-1] - far))
        upper[nodes] = np.minimum(upper[nodes], far[-1] + far)
        budget, searches = budget - degree[nodes].sum() - len(degree), searches + 1
    return int(lower.max()), int(upper.max())


def analyze(graph: Graph) -> dict[str, Any]:
    """All but the counts are of the plain graph."""
    ANALYZING.require(len(graph.facts), graph.size)
    plain = Plain.of(graph.facts, graph.size)
    degree, ones = np.diff(plain.start), np.ones(len(plain.near), np.int8)
    matrix = sparse.csr_array((ones, plain.near, plain.start), (graph.size, graph.size))
    component = sparse.csgraph.connected_components(matrix, connection="strong")[1]
    sizes, closed, wedges = np.bincount(component), triangles(plain), degree * (degree - 1) / 2
    shortest, longest = diameter(plain, sizes[component], _SEARCH_BUDGET)
    counts = zip(graph.relations.tolist(), np.diff(graph.relation_start).tolist(), strict=True)
    return {
        "entities": graph.size,
        "relations": len(graph.relations),
        "triples": len(graph.facts),
        "linked_pairs": len(plain.near) // 2,
        "mean_degree": float(degree.mean()),
        "max_degree": int(degree.max()),
        "components": len(sizes),
        "largest_component": int(sizes.max()),
        "triangles": int(closed.sum() // 3),
        "clustering": float((closed / wedges.clip(1)).mean()),
        "transitivity": float(closed.sum() / max(1, wedges.sum())),
        "diameter": shortest,
        "diameter_exact": shortest == longest,
        "diameter_at_most": longest,
        "types": dict(sorted(counts, key=lambda item: -item[1])),
        "degrees": _distribution(degree, "degree"),
        "component_sizes": _distribution(sizes, "size"),
    }
