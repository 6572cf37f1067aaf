"""Kernels that index a graph and its vocabulary, in linear time and with little memory.

They are imported on use, so that a command which only reads a snapshot does without numba.
"""

import numpy as np

from kbinfer.compiled import inlined, kernel, mix


@kernel
def _count(facts: np.ndarray, books: np.ndarray) -> None:
    """Add each entity's runs and edges to the first two columns of the *next* row."""
    for i in range(len(facts)):
        for back in range(2):
            row, mark = facts[i, 2 * back] + 1, 2 * facts[i, 1] + back + 1
            books[row, 0] += books[row, 2 + back] != mark
            books[row, 1] += 1
            books[row, 2 + back] = mark


@kernel
def _fill(
    facts: np.ndarray,
    books: np.ndarray,
    buckets: np.ndarray,
    step: np.ndarray,
    start: np.ndarray,
    target: np.ndarray,
    far_fan: np.ndarray,
) -> None:
    """A row of `books` holds an entity's next run and edge, and its fans in this relation."""
    low = 0
    while low < len(facts):
        high, relation = low, facts[low, 1]
        while high < len(facts) and facts[high, 1] == relation:
            books[facts[high, 0], 2] += 1
            books[facts[high, 2], 3] += 1
            high += 1
        for back in range(2):
            for i in range(low, high):
                near, far = facts[i, 2 * back], facts[i, 2 - 2 * back]
                run, edge = books[near, 0], books[near, 1]
                if books[near, 2 + back] > 0:  # a fan turns negative when its run begins
                    books[near, 2 + back] *= -1
                    step[run], start[run] = 2 * relation + back, edge
                    books[near, 0] += 1
                target[edge] = far
                far_fan[edge] = buckets[min(abs(books[far, 3 - back]), len(buckets) - 1)]
                books[near, 1] += 1
        for i in range(low, high):
            books[facts[i, 0], 2] = books[facts[i, 2], 3] = 0
        low = high


def adjacency(facts: np.ndarray, entities: int, buckets: np.ndarray) -> list[np.ndarray]:
    """Return the fields of the `Adjacency` of these sorted facts, by a counting sort."""
    facts, books = np.require(facts, np.int32, ["C", "W"]), np.zeros((entities + 1, 4), np.int32)
    _count(facts, books)
    books[:, :2], books[:, 2:] = books[:, :2].cumsum(0, np.int32), 0
    first, (runs, edges) = books[:, 0].copy(), books[-1, :2]
    step, start = np.empty(runs, np.int32), np.full(runs + 1, edges, np.int32)
    filled = [step, start, np.empty(edges, np.int32), np.empty(edges, np.uint8)]
    _fill(facts, books, buckets, *filled)
    return [first, *filled]


@inlined
def _compare(left: np.ndarray, right: np.ndarray) -> int:
    for i in range(min(len(left), len(right))):
        if left[i] != right[i]:
            return 1 if left[i] > right[i] else -1
    return len(left) - len(right)


@kernel
def matching(
    data: np.ndarray, offsets: np.ndarray, other: np.ndarray, other_offsets: np.ndarray
) -> np.ndarray:
    """Return where each of some sorted, packed strings stands among others, or -1."""
    places, i, j = np.full(len(offsets) - 1, -1, np.int32), 0, 0
    while i < len(places) and j < len(other_offsets) - 1:
        order = _compare(
            data[offsets[i] : offsets[i + 1]], other[other_offsets[j] : other_offsets[j + 1]]
        )
        if order == 0:
            places[i] = j
        i, j = i + (order <= 0), j + (order >= 0)
    return places


@kernel
def loose_hashes(data: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Hash packed strings to 31 bits, blind to ASCII's letter case, spaces and underscores.

    Also return which strings go beyond ASCII.
    """
    hashes, wide = np.empty(len(offsets) - 1, np.int64), np.zeros(len(offsets) - 1, np.bool_)
    for i in range(len(hashes)):
        total = 0
        for at in range(offsets[i], offsets[i + 1]):
            if data[at] > 32 and data[at] != 95:
                total = total * 1_000_003 + (data[at] | 32)
            wide[i] |= data[at] > 127
        hashes[i] = mix(total, 0) >> 32
    return hashes, wide
