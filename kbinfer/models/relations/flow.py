"""The flow network: a neural tensor composes each edge of a pair's flow graph into a vector."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kbinfer.graph import offsets, owners
from kbinfer.models.relations.base import Scene
from kbinfer.walks.between import Bounds, PathSource
from kbinfer.walks.vectors import dense

BOUNDS = Bounds(hub=1000, fanout=1)
SIZE = 16  # of an entity's vector, and of an edge's
EDGES = 16  # of one flow graph; a larger one is sampled evenly, which keeps its mean


def sampled_flows(paths: PathSource, pairs: np.ndarray) -> np.ndarray:
    """Return rows (entity, step, target) of each pair: int32 (n, EDGES, 3), padded with -1."""
    start, edges = paths.flow_graphs(pairs, BOUNDS)
    indirect = (edges[:, ::2] != pairs[owners(start)]).any(1)  # the pair's own edges are hidden
    start, edges = offsets(indirect)[start], edges[indirect]
    size, place = np.diff(start)[:, None], np.arange(EDGES)
    within = np.where(size > EDGES, (2 * place + 1) * size // (2 * EDGES), place)
    padded = np.concatenate([edges, np.full((1, 3), -1, np.int32)])
    return padded[np.where(place < size, start[:-1, None] + within, -1)]


def classify(layers: Any, x: Any, product: Callable[[Any, Any], Any] = dense) -> Any:
    """Return each relation's log-odds, for NumPy arrays or, with torch's product, for tensors."""
    first, bias, last, last_bias = layers
    return product((product(x, first) + bias).clip(0), last)[:, : len(last_bias)] + last_bias


class Flow(NamedTuple):
    """tensors: (steps, SIZE + 1, SIZE + 1, SIZE). They act on the two ends' vectors with a 1 added,
    so that one product has the bilinear, the linear and the constant term.

    `known` is false for entities that were on no flow graph.
    """

    entities: np.ndarray
    known: np.ndarray
    tensors: np.ndarray
    first: np.ndarray
    bias: np.ndarray
    last: np.ndarray
    last_bias: np.ndarray

    def compose(self, flows: np.ndarray, as_learned: np.ndarray) -> np.ndarray:
        """Return the mean of each flow graph's composed edges."""
        present, composed = flows[..., 1] >= 0, np.zeros((*flows.shape[:2], SIZE), np.float32)
        for step in np.unique(flows[present, 1]):
            own = flows[..., 1] == step
            ends = as_learned[flows[own][:, ::2].T]
            vectors = self.entities[ends] * (ends >= 0)[..., None]
            left, right = np.insert(vectors, SIZE, 1, axis=2)
            outer = (left[:, :, None] * right[:, None]).reshape(len(left), -1)
            weights = np.pad(self.tensors[step].reshape(-1, SIZE), ((0, 0), (0, 32 - SIZE)))
            composed[own] = dense(outer, weights)[:, :SIZE]
        return composed.sum(1) / present.sum(1, np.float32, keepdims=True).clip(1)

    def scores(self, scene: Scene, pairs: np.ndarray) -> np.ndarray:
        x = self.compose(sampled_flows(scene.paths, pairs), scene.as_learned)
        return -np.logaddexp(0, -classify(self[3:], x).astype(np.float64))
