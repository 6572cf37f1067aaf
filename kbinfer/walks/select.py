"""Choosing the best few of many scores."""

from typing import NamedTuple

import numpy as np

from kbinfer.compiled import inlined, routine

STRUCK = np.float32(-1e30)  # a score that is never chosen


class Shortlists(NamedTuple):
    """List i is entity[start[i]:start[i + 1]], where -1 marks a free place.

    Its first `natural[i]` places hold the model's own choice. The rest hold entities that the
    caller wants scored; they change nothing about the others.
    """

    start: np.ndarray
    natural: np.ndarray
    entity: np.ndarray


@inlined
def _sink(scores: np.ndarray, heap: np.ndarray, size: int, at: int, item: int) -> None:
    """Put `item` at or below `at`, in a heap whose root has the lowest score."""
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and scores[heap[child + 1]] < scores[heap[child]]:
            child += 1
        if scores[heap[child]] >= scores[item]:
            break
        heap[at] = heap[child]
        at = child
    heap[at] = item


@routine
def best(scores: np.ndarray, into: np.ndarray) -> int:
    """Fill `into` with the positions of the highest scores, in no order. Return how many."""
    size = seen = 0
    while size < len(into) and seen < len(scores):
        into[size] = seen
        size += scores[seen] > STRUCK
        seen += 1
    if size == 0:
        return 0
    for at in range(size // 2 - 1, -1, -1):
        _sink(scores, into, size, at, into[at] + 0)
    lowest = scores[into[0]]
    for item in range(seen, len(scores)):
        if scores[np.uint32(item)] > lowest:
            _sink(scores, into, size, 0, item)
            lowest = scores[into[0]]
    return size
