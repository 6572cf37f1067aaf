"""Fits the combiner: a listwise network that corrects a blend of the parts' scores."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch.nn import functional

from kbinfer.models.default.evidence import SHARES, Lists, by_list, forget_embedding
from kbinfer.models.default.heads import blended
from kbinfer.models.fit_mlp import Forward, converted, fit_mlp, minibatches
from kbinfer.models.mlp import Mlp
from kbinfer.walks.learned.training import ANSWERS_POWER

_RIGHT, _WRONG = 3, 21  # candidates drawn from one list for one step
_EPOCHS = 5
_DECAY = 1
_RATE = 6e-3
_UNEMBEDDED = 0.05  # lists shown without their embeddings, as new entities will be


def fixed_blend(lists: Lists, steps: int, weights: Sequence[float], seed: int) -> Mlp:
    """Return the combiner that only weighs the parts' log-probabilities."""
    sample = lists.evidence[:: 1 + len(lists.evidence) // 50_000].astype(np.float32)
    outputs = [0, *(weight / 0.3 for weight in weights)]
    return Mlp.initial(sample, steps, 64, outputs, np.random.default_rng([seed, 4]))


def _draw(
    chance: np.ndarray, start: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw up to `count` rows of each list by systematic sampling. Return them and their chances.

    A free place has the chance infinity.
    """
    sizes, lists = np.diff(start), len(start) - 1
    scale = np.ones(lists)
    for _ in range(5):
        expected = by_list(np.add, np.minimum(1, chance * np.repeat(scale, sizes)), start)
        scale *= count / np.maximum(expected, 1e-9)
    chance = np.minimum(1, chance * np.repeat(scale, sizes))
    edges = np.cumsum(chance)
    before = np.concatenate([[0], edges])[start[:-1]]
    rows = np.searchsorted(edges, (before + rng.random(lists))[:, None] + np.arange(count))
    inside = rows < start[1:, None]
    rows = np.minimum(rows, len(edges) - 1)
    return rows, np.where(inside, chance[rows], np.inf)


def _loss(
    net: Forward, x: torch.Tensor, step: torch.Tensor, offset: torch.Tensor, weight: torch.Tensor
) -> torch.Tensor:
    scores = blended(net(x, step[:, None]), x) + offset
    margin = scores[:, _RIGHT:].logsumexp(1, keepdim=True) - scores[:, :_RIGHT]
    return (functional.softplus(margin) * weight).mean()


def fit_combiner(start: Mlp, lists: Lists, step: np.ndarray, right: np.ndarray, seed: int) -> Mlp:
    """Learn to put the rows where `right` is true first."""
    rng = np.random.default_rng([seed, 5])
    answers = by_list(np.add, right.astype(np.int64), lists.start)
    chosen = np.flatnonzero(answers)
    if len(chosen) == 0:
        return start
    guess = lists.evidence[:, :SHARES].astype(np.float32) @ (0.3 * start.last_bias[1:])
    appeal = np.exp(0.6 * guess, dtype=np.float64) * ~right
    weight = (answers**ANSWERS_POWER / np.clip(answers, 1, _RIGHT)).astype(np.float32)
    size = 64 if len(chosen) > 4000 else 16
    per_epoch = len(chosen) // size + 1

    def data() -> Iterator[tuple[np.ndarray, ...]]:
        for _ in range(_EPOCHS):
            good, good_chance = _draw(right * 1.0, lists.start, _RIGHT, rng)
            bad, bad_chance = _draw(appeal, lists.start, _WRONG, rng)
            rows = np.hstack([good, bad])
            offset = np.hstack(
                [np.zeros(good.shape), -np.log(bad_chance).clip(max=50)], dtype=np.float32
            )
            weights = weight[:, None] * np.isfinite(good_chance)
            for batch in minibatches(len(chosen), size, per_epoch, rng):
                taken = chosen[batch]
                x = lists.evidence[rows[taken].ravel()]
                x = converted(x, np.empty(x.shape, np.float32))
                forget_embedding(x, np.repeat(rng.random(len(taken)) < _UNEMBEDDED, rows.shape[1]))
                yield (
                    x.reshape(len(taken), -1, x.shape[1]),
                    step[taken],
                    offset[taken],
                    weights[taken],
                )

    return fit_mlp(start, _loss, data(), _EPOCHS * per_epoch, _RATE, _DECAY)
