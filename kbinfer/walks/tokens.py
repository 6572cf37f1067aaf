"""Logistic regressions on bags of tokens, cross-fitted.

A token's row of weights holds FOLDS x HEADS regressions, which one pass trains together. A
fold's regressions never learn from that fold's facts, and only they score them.
"""

import numpy as np

from kbinfer.compiled import inlined, kernel
from kbinfer.walks.audit import BAGS
from kbinfer.walks.rows import WIDTH, accumulate, dot, load, splat, store

HEADS = 4  # each tells stored facts from one family of made-up errors
FOLDS = WIDTH // HEADS


@inlined
def _length(bag: np.ndarray) -> int:
    length = 0
    while length < len(bag) and bag[length]:
        length += 1
    return length


@inlined
def _value(token: int, length: int) -> float:
    return np.float32(0.25) * (token & 15) / np.sqrt(np.sqrt(np.float32(length)))


@inlined
def _total(weights: np.ndarray, bag: np.ndarray, length: int, into: np.ndarray) -> None:
    total = splat(0)
    for token in bag[:length]:
        total += load(weights, token >> 4) * _value(token, length)
    store(into, 0, total)


@kernel
def learn_tokens(
    weights: np.ndarray,
    moments: np.ndarray,
    bags: np.ndarray,
    head: np.ndarray,
    fold: np.ndarray,
    order: np.ndarray,
    rate: float,
) -> None:
    """Take Adagrad steps. head is -1 for a stored fact, which every head learns from."""
    lanes = np.empty(WIDTH, np.float32)
    for i in order:
        for bag in bags[i]:
            length = _length(bag)
            _total(weights, bag, length, lanes)
            for lane in range(WIDTH):
                chance = 1 / (1 + np.exp(-min(20, max(-20, lanes[lane]))))
                counts = head[i] in (-1, lane % HEADS) and lane // HEADS != fold[i]
                lanes[lane] = (chance - (head[i] >= 0)) * counts
            change = load(lanes, 0)
            square = dot(change, change) / WIDTH
            for token in bag[:length]:
                value = _value(token, length)
                moments[token >> 4] += square * value * value
                accumulate(
                    weights,
                    token >> 4,
                    change * (-rate * value / np.sqrt(moments[token >> 4] + 0.3)),
                )


@kernel
def score_tokens(weights: np.ndarray, bags: np.ndarray, fold: np.ndarray) -> np.ndarray:
    """Return the log-odds of an error, by bag and head: float32 (n, BAGS * HEADS)."""
    lanes = np.empty(WIDTH, np.float32)
    out = np.empty((len(bags), BAGS * HEADS), np.float32)
    for i in range(len(bags)):
        for which in range(BAGS):
            _total(weights, bags[i, which], _length(bags[i, which]), lanes)
            for head in range(HEADS):
                out[i, which * HEADS + head] = lanes[fold[i] * HEADS + head]
    return out
