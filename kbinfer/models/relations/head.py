"""The default model's answer: a network on a pair's path types, and on each end's steps."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kbinfer.graph import Graph
from kbinfer.models.relations.base import Scene
from kbinfer.walks.lookup import int32
from kbinfer.walks.meeting import Trees
from kbinfer.walks.pairs import Bags, describe, pool
from kbinfer.walks.trails import EVERY_STEP
from kbinfer.walks.vectors import dense


def bags_of(graph: Graph, facts: np.ndarray, whole_pair: bool, longest: int) -> Bags:
    """Hide each fact, or every edge between its ends. A relation past the last hides no fact."""
    hide = facts * [1, 2, 1]
    if whole_pair:
        hide[:, 1] = EVERY_STEP
    trees = Trees.of(graph.size)
    return Bags(*describe(graph.adjacency, trees, int32(hide), graph.steps, longest))


def of_ends(traits: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return both ends' traits as inputs. An end of -1 has none."""
    counts = (traits[pairs] * (pairs >= 0)[..., None]).reshape(len(pairs), -1)
    return np.log1p(counts, dtype=np.float32)


def classify(
    layers: Any, pooled: Any, traits: Any, product: Callable[[Any, Any], Any] = dense
) -> Any:
    """Return each relation's score, for NumPy arrays or, with torch's product, for tensors."""
    side, bias, second, second_bias, last, last_bias = layers
    x = (pooled + product(traits, side) + bias).clip(0)
    x = x + (product(x, second) + second_bias).clip(0)
    return product(x, last)[:, : len(last_bias)] + last_bias


class RelationHead(NamedTuple):
    """row_of: each feature's row in `table`, or -1. whole_pair: a pair's own edges are not seen.

    traits: for a people graph, each entity's source facts of each relation.
    """

    whole_pair: bool
    longest: int
    row_of: np.ndarray
    table: np.ndarray
    traits: np.ndarray
    side: np.ndarray
    bias: np.ndarray
    second: np.ndarray
    second_bias: np.ndarray
    last: np.ndarray
    last_bias: np.ndarray

    def scores(self, scene: Scene, pairs: np.ndarray) -> np.ndarray:
        unknown = np.insert(pairs, 1, len(self.last_bias), axis=1)
        bags = bags_of(scene.graph, unknown, self.whole_pair, self.longest)
        pooled = pool(self.table, self.row_of, bags, np.arange(len(pairs)))
        return classify(self[5:], pooled, of_ends(self.traits, scene.as_learned[pairs])).astype(
            np.float64
        )
