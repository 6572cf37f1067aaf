"""Elastic-net logistic regression, conditional on the query: its right rows against all."""

from typing import NamedTuple

import numpy as np

from kbinfer.compiled import kernel


class Problem(NamedTuple):
    """Sparse rows. Query q owns the rows first[q]:first[q + 1], over which `target` sums to 1.

    `offset` is the log of the number of candidates that a row stands for.
    """

    start: np.ndarray
    column: np.ndarray
    value: np.ndarray
    first: np.ndarray
    target: np.ndarray
    offset: np.ndarray


@kernel
def loss_and_gradient(problem: Problem, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the mean over the queries."""
    start, column, value, first, target, offset = problem
    loss, gradient, scores = 0.0, np.zeros(len(weights)), offset.copy()
    for q in range(len(first) - 1):
        top, total = -1e30, 0.0
        for row in range(first[q], first[q + 1]):
            score = scores[row]
            for i in range(np.uint32(start[row]), np.uint32(start[row + 1])):
                score += weights[np.uint32(column[i])] * value[i]
            scores[row], top = score, max(top, score)
            loss -= target[row] * score
        for row in range(first[q], first[q + 1]):
            scores[row] = np.exp(scores[row] - top)
            total += scores[row]
        loss += top + np.log(total)
        for row in range(first[q], first[q + 1]):
            error = scores[row] / total - target[row]
            for i in range(np.uint32(start[row]), np.uint32(start[row + 1])):
                gradient[np.uint32(column[i])] += error * value[i]
    return loss / (len(first) - 1), gradient / (len(first) - 1)


@kernel
def solve(problem: Problem, weights: np.ndarray, l1: float, l2: float, rounds: int) -> np.ndarray:
    """Minimise the loss + l1 |w| + l2 w^2 / 2 from `weights`, by FISTA with scaled coordinates."""
    scale = np.full(len(weights), l2)
    for i in range(len(problem.column)):
        scale[problem.column[i]] += problem.value[i] ** 2 / len(problem.target)
    ahead, momentum, size = weights, 1.0, 0.5
    for _ in range(rounds):
        loss, gradient = loss_and_gradient(problem, ahead)
        while True:
            step = size / scale
            moved = ahead - step * gradient
            moved = np.sign(moved) * np.maximum(np.abs(moved) - step * l1, 0) / (1 + step * l2)
            change = moved - ahead
            bound = loss + (change * (gradient + change / (2 * step))).sum()
            if loss_and_gradient(problem, moved)[0] <= bound + 1e-12:
                break
            size *= 0.5
        if (change * scale * (moved - weights)).sum() < 0:  # the momentum has overshot
            momentum = 1.0
        following = (1 + np.sqrt(1 + 4 * momentum**2)) / 2
        ahead = moved + (momentum - 1) / following * (moved - weights)
        weights, momentum, size = moved, following, size * 1.1
    return weights
