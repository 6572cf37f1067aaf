"""Learns the chance that a candidate is true, from facts that were hidden on purpose.

A network learns q, the chance that a candidate is a hidden fact. With a share h of the stored
facts hidden, and a share m of the true facts never stored, even a certain candidate only has
q = c = h(1 - m) / (h(1 - m) + m). So c is read off the surest candidates, and q / c is about the
chance of being true (Elkan and Noto, 2008). A curve, fitted on cross-validated q, takes the noise
out of that. On the whole graph, where nothing is hidden, the odds are 1 - c times as high.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from kbinfer.graph import owners
from kbinfer.models.default.evidence import Lists
from kbinfer.models.default.heads import Calibration, digest, log_chance, rising, truth_odds
from kbinfer.models.fit_mlp import Forward, fit_mlp, minibatches
from kbinfer.models.mlp import Mlp

_TOP = 16  # candidates of a list that are learned from
_MOST_MISSING = 0.4  # beyond this, a graph is taken to be hard to predict and not just incomplete
_USUAL_MISSING = 0.1  # for a graph that is too small to tell
_HIGHEST_CEILING = 0.98
_COMPLETE = 0.85  # a relation whose surest candidates are this often hidden ones lacks no facts
_CONFIDENCE = 5.0  # standard errors; many, since the best of many bounds is taken
_FEWEST_HIDDEN = 30
_SUREST = 0.2  # c comes from at least this many candidates for each hidden fact
_PLATEAUS = np.arange(0.8, 1.01, 0.025)  # of c: a curve may level off a little below it
_CERTAIN = 4.5  # log-odds
_BATCH = 256
_EPOCHS = 8
_DECAY = 0.3
_RATE = 4e-3


class Sample(NamedTuple):
    """Questions on the view, each standing for `weight` of them. `inferred`: infer would ask it.

    scores, hidden and present describe each one's best _TOP candidates.
    """

    digest: np.ndarray
    step: np.ndarray
    weight: np.ndarray
    inferred: np.ndarray
    scores: np.ndarray
    hidden: np.ndarray
    present: np.ndarray

    @classmethod
    def of(
        cls,
        lists: Lists,
        scores: np.ndarray,
        right: np.ndarray,
        step: np.ndarray,
        weight: np.ndarray,
        inferred: np.ndarray,
    ) -> Sample:
        order = np.append(np.argsort(owners(lists.start) * 1e4 - scores.clip(-5e3)), 0)
        places = lists.start[:-1, None] + np.arange(_TOP)
        present = places < lists.start[1:, None]
        rows = order[np.minimum(places, len(scores))]
        top, hidden = (
            np.append(scores, np.float32(0))[rows],
            np.append(right, False)[rows] & present,
        )
        return cls(
            digest(lists, scores), step, weight.astype(np.float32), inferred, top, hidden, present
        )


def ceiling_for(missing: float, hidden_share: float) -> float:
    found = hidden_share * (1 - missing)
    return found / (found + missing)


def missing_for(ceiling: float, hidden_share: float) -> float:
    return hidden_share * (1 - ceiling) / (hidden_share * (1 - ceiling) + ceiling)


class _Candidates(NamedTuple):
    """Those of the questions that infer asks, surest first, with cross-validated log q."""

    chance: np.ndarray
    hidden: np.ndarray
    weight: np.ndarray
    relation: np.ndarray


def _loss(net: Forward, *batch: torch.Tensor) -> torch.Tensor:
    described, step, scores, hidden, weight = batch
    odds = rising(net(described, step)[:, None], scores)
    return functional.binary_cross_entropy_with_logits(odds, hidden.float(), weight)


def _fit(sample: Sample, rows: np.ndarray, relations: int, rng: np.random.Generator) -> Mlp:
    start = Mlp.initial(sample.digest, 2 * relations, 32, [-2, 0.5, -1, -2], rng)
    steps = max(200, _EPOCHS * len(rows) // _BATCH)
    columns = (
        sample.digest,
        sample.step,
        sample.scores,
        sample.hidden,
        sample.weight[:, None] * sample.present,
    )
    drawn = (rows[batch] for batch in minibatches(len(rows), _BATCH, steps, rng))
    return fit_mlp(
        start, _loss, (tuple(c[own] for c in columns) for own in drawn), steps, _RATE, _DECAY
    )


def _cross_validated(sample: Sample, relations: int, rng: np.random.Generator) -> _Candidates:
    half, odds = rng.random(len(sample.step)) < 0.5, np.zeros(sample.scores.shape)
    for mine in (half, ~half):
        rows, others = np.flatnonzero(mine), np.flatnonzero(~mine)
        outputs = _fit(sample, others, relations, rng)(sample.digest[rows], sample.step[rows])
        odds[rows] = rising(outputs[:, None], sample.scores[rows])
    row, place = np.nonzero(sample.present & sample.inferred[:, None])
    order = np.argsort(-odds[row, place], kind="stable")
    row, place = row[order], place[order]
    weight = sample.weight[row].astype(np.float64)
    return _Candidates(
        log_chance(odds[row, place]), sample.hidden[row, place], weight, sample.step[row] // 2
    )


def _surest_share(hidden: np.ndarray, weight: np.ndarray, fewest: float) -> tuple[float, float]:
    """Return the hidden share of the surest k candidates, and its lower bound.

    k is the one, from `fewest` up, with the highest bound.
    """
    total, squares, own = np.cumsum(weight), np.cumsum(weight**2), np.cumsum(weight**2 * hidden)
    share = np.cumsum(weight * hidden) / total
    spread = (
        own * (1 - share) ** 2 + (squares - own) * share**2 + squares / np.arange(1, len(share) + 1)
    )
    bound = np.where(total >= fewest, share - _CONFIDENCE * np.sqrt(spread) / total, -np.inf)
    return (float(share[bound.argmax()]), float(bound.max())) if len(bound) else (0, -np.inf)


def _ceilings(
    candidates: _Candidates, hidden_facts: np.ndarray, hidden_share: float
) -> tuple[np.ndarray, float]:
    """Return c for each relation, and the common one, which complete relations do not raise."""
    _, hidden, weight, relation = candidates
    bounds = np.zeros(len(hidden_facts))
    for r in np.flatnonzero(hidden_facts >= _FEWEST_HIDDEN):
        own = relation == r
        bounds[r] = _surest_share(
            hidden[own], weight[own], max(_FEWEST_HIDDEN, _SUREST * hidden_facts[r])
        )[1]
    complete = bounds >= _COMPLETE
    rest, count = ~complete[relation], hidden_facts[~complete].sum()
    common, _ = _surest_share(hidden[rest], weight[rest], max(_SUREST * count, min(200, count / 2)))
    if count < _FEWEST_HIDDEN:
        common = max(common, bounds.max(), ceiling_for(_USUAL_MISSING, hidden_share))
    common = float(np.clip(common, ceiling_for(_MOST_MISSING, hidden_share), _HIGHEST_CEILING))
    return np.maximum(np.where(complete, _HIGHEST_CEILING, bounds), common), common


def _curve(candidates: _Candidates, ceiling: np.ndarray) -> np.ndarray:
    """Return the likeliest parameters of `truth_odds`, from a grid."""
    chance, hidden, weight, relation = candidates
    ratio, own = chance - np.log(ceiling[relation]), ceiling[relation]
    group = np.searchsorted(
        np.log(np.concatenate([np.geomspace(1e-4, 0.1, 20), np.arange(0.12, 2, 0.03)])), ratio
    )
    total, found, ratio, own = (
        np.bincount(group, weight * values) for values in (1, hidden, ratio, own)
    )
    ratio, own = ratio / total.clip(1e-9), own / total.clip(1e-9)
    axes = (
        np.arange(0.6, 1.25, 0.2),
        np.arange(-1.8, 0.9, 0.2),
        np.arange(0, 7.1, 0.7),
        [0, 1, 2, 4, 8, 16],
    )
    grid = np.stack([axis.ravel() for axis in np.meshgrid(*axes, _PLATEAUS)])
    # A lower curve fits as well as a lower plateau does, but c is the q of certain candidates.
    grid = grid[:, truth_odds(grid, np.zeros(1)) >= _CERTAIN]
    q = (own * grid[4, :, None] * np.exp(log_chance(truth_odds(grid[..., None], ratio)))).clip(
        1e-12
    )
    likelihood = np.log(q) @ found + np.log1p(-q) @ (total - found)
    return grid[:4, likelihood.argmax()]


def fit_calibrator(
    sample: Sample, hidden_facts: np.ndarray, hidden_share: float, missing: float | None, seed: int
) -> tuple[Calibration, float]:
    """Return the calibration and the share of missing facts. `hidden_facts` counts by relation."""
    rng, relations = np.random.default_rng([seed, 7]), len(hidden_facts)
    candidates = _cross_validated(sample, relations, rng)
    if missing is None:
        ceiling, common = _ceilings(candidates, hidden_facts, hidden_share)
        missing = missing_for(common, hidden_share)
    else:
        ceiling = np.full(relations, ceiling_for(missing, hidden_share))
    network = _fit(sample, np.arange(len(sample.step)), relations, rng)
    return Calibration(network, ceiling, _curve(candidates, ceiling)), missing
