"""Recommends objects of a relation for a subject that is not in the graph yet.

A query is what such a subject would be joined to: a paper's authors, title words and year.
"""

import numpy as np

from kbinfer.graph import Graph, owners
from kbinfer.models.ranking.terms import weighted
from kbinfer.walks.features import Queries

_MOST_NODES = 50  # of one step
_TYPICAL = 0.3


def candidates(graph: Graph, relation: int) -> np.ndarray:
    """Return the mask of the relation's objects, and of the entities of their kind."""
    holder, steps = owners(graph.adjacency.first), graph.adjacency.step
    allowed = np.zeros(graph.size, bool)
    allowed[graph.holders(2 * relation + 1)[0]] = True
    shared = np.bincount(steps[allowed[holder]], minlength=graph.steps)
    typical = shared >= _TYPICAL * np.bincount(steps, minlength=graph.steps).clip(allowed.sum())
    allowed[holder[typical[steps]]] = True
    return allowed & graph.suits(np.arange(graph.size), 2 * relation + 1)


def merged(groups: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Each group of nodes and weights counts the same, however many nodes it has."""
    groups = [(np.zeros(0, np.int32), np.zeros(0)), *(own for own in groups if len(own[0]))]
    nodes, which = np.unique(np.concatenate([own for own, _ in groups]), return_inverse=True)
    weights = np.concatenate([weight / max(1, len(weight)) for _, weight in groups])
    return nodes, np.bincount(which, weights, len(nodes))


def attributes(graph: Graph, subject: int, relation: int) -> list[np.ndarray]:
    """Return what a subject is joined to, step by step, but for the relation itself."""
    steps = graph.adjacency.step[slice(*graph.adjacency.first[subject : subject + 2])]
    return [graph.neighbours(subject, step)[:_MOST_NODES] for step in steps[steps // 2 != relation]]


def query_of(
    graph: Graph, past: Graph, relation: int, nodes: np.ndarray, weights: np.ndarray
) -> Queries:
    """Nodes that have the same first step are of one kind.

    A subject also brings what it is joined to, and the objects that it had in the `past`.
    """
    first, steps = graph.adjacency[:2]
    kind = np.array([next((s for s in steps[first[n] : first[n + 1]] if s % 2), -1) for n in nodes])
    groups = [(nodes[kind == own], weights[kind == own]) for own in np.unique(kind)]
    for node, weight in zip(nodes.tolist(), weights / len(nodes), strict=True):
        if len(graph.neighbours(node, 2 * relation)) or not past.degree[node]:
            own = (*attributes(graph, node, relation), past.neighbours(node, 2 * relation))
            groups += [(near, np.full(len(near), weight)) for near in own]
    return weighted(2 * relation, *([own] for own in merged(groups)))
