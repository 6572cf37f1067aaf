"""Kernels on the plain form of a graph, with no types, directions, loops or parallel edges."""

from typing import NamedTuple

import numpy as np

from kbinfer.compiled import kernel
from kbinfer.graph import group_starts, offsets, pair_keys


class Plain(NamedTuple):
    """Node v has the sorted neighbours near[start[v]:start[v + 1]]."""

    start: np.ndarray
    near: np.ndarray

    @classmethod
    def of(cls, facts: np.ndarray, size: int) -> Plain:
        keys = pair_keys(facts[facts[:, 0] != facts[:, 2]])
        keys = np.sort(np.concatenate([keys, (keys & 0xFFFFFFFF) << 32 | keys >> 32]))
        keys = keys[group_starts(keys)]
        return cls(offsets(np.bincount(keys >> 32, minlength=size)), keys.astype(np.int32))


@kernel
def triangles(graph: Plain) -> np.ndarray:
    """Return the triangles at each node. Edges point to the higher degree, so hubs cost little."""
    size, start = len(graph.start) - 1, graph.start
    rank = (start[1:] - start[:-1]) * size + np.arange(size)
    first, higher = np.zeros(size + 1, np.int64), np.empty(len(graph.near) // 2 + 1, np.int32)
    for node in range(size):
        first[node + 1] = first[node]
        for near in graph.near[start[node] : start[node + 1]]:
            higher[first[node + 1]] = near
            first[node + 1] += rank[near] > rank[node]
    counts, marked = np.zeros(size, np.int64), np.full(size, -1, np.int32)
    for node in range(size):
        for edge in range(first[node], first[node + 1]):
            marked[higher[edge]] = node
        for edge in range(first[node], first[node + 1]):
            near = higher[edge]
            for onward in range(first[near], first[near + 1]):
                if marked[higher[onward]] == node:
                    counts[node] += 1
                    counts[near] += 1
                    counts[higher[onward]] += 1
    return counts


@kernel
def distances(graph: Plain, source: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the nodes of the source's component, nearest first, and how far each is."""
    far, queue = np.full(len(graph.start) - 1, -1, np.int32), np.empty(len(graph.start), np.int32)
    far[source], queue[0], done, count = 0, source, 0, 1
    while done < count:
        node, done = queue[done], done + 1
        for edge in range(graph.start[node], graph.start[node + 1]):
            if far[graph.near[edge]] < 0:
                far[graph.near[edge]], queue[count] = far[node] + 1, graph.near[edge]
                count += 1
    return queue[:count], far[queue[:count]]
