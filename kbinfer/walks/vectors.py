"""Products of vectors. Unlike a BLAS, these give each row the same result in any batch."""

import numpy as np

from kbinfer.compiled import inlined, kernel
from kbinfer.graph import Adjacency, Questions
from kbinfer.walks.lookup import edge_span, lower_bound
from kbinfer.walks.rows import WIDTH, dot, load, splat, store
from kbinfer.walks.select import STRUCK, Shortlists, best


@inlined
def _inner(left: np.ndarray, i: int, right: np.ndarray, j: int) -> float:
    rows, total = right.shape[1] // WIDTH, splat(0)
    for k in range(rows):
        total += load(left, i * rows + k) * load(right, j * rows + k)
    return dot(total, splat(1))


@kernel
def dense(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return x @ weights, whose width is a multiple of WIDTH."""
    rows = weights.shape[1] // WIDTH
    out = np.empty((len(x), weights.shape[1]), np.float32)
    for i in range(len(x)):
        for block in range(rows):
            even, odd = splat(0), splat(0)
            for k in range(0, x.shape[1] - 1, 2):
                even += load(weights, k * rows + block) * x[i, k]
                odd += load(weights, (k + 1) * rows + block) * x[i, k + 1]
            if x.shape[1] % 2:
                even += load(weights, (x.shape[1] - 1) * rows + block) * x[i, x.shape[1] - 1]
            store(out, i * rows + block, even + odd)
    return out


@kernel
def propose(
    graph: Adjacency,
    vectors: np.ndarray,
    vector_of: np.ndarray,
    pool: np.ndarray,
    probes: np.ndarray,
    questions: Questions,
    lists: Shortlists,
    first: int,
    last: int,
    share: float,
) -> None:
    """Open the lists first:last with the new answers in the sorted `pool` that fit their probes.

    These fill `share` of a list's natural places. Eight questions share each pass over the pool.
    """
    scores = np.empty((8, len(pool)), np.float32)
    for block in range(first, last, 8):
        count = min(8, last - block)
        for i in range(len(pool)):
            for k in range(count):
                scores[k, i] = _inner(probes, block + k, vectors, vector_of[pool[i]])
        for q in range(block, block + count):
            low, high = edge_span(graph, questions.entity[q], questions.step[q])
            for node in graph.target[low:high]:
                at = lower_bound(pool, 0, len(pool), node)
                if at < len(pool) and pool[at] == node:
                    scores[q - block, at] = STRUCK
            chosen = lists.entity[lists.start[q] : lists.start[q] + int(share * lists.natural[q])]
            found = best(scores[q - block], chosen)
            for i in range(len(chosen)):
                chosen[i] = pool[chosen[i]] if i < found else -1


@kernel
def inner_products(
    probes: np.ndarray, probe: np.ndarray, vectors: np.ndarray, vector: np.ndarray
) -> np.ndarray:
    """Return probes[probe[i]] . vectors[vector[i]] for each i."""
    out = np.empty(len(probe), np.float32)
    for i in range(len(probe)):
        out[i] = _inner(probes, probe[i], vectors, vector[i])
    return out
