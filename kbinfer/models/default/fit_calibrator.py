"""Learns the chance that a candidate is true, from facts that were hidden on purpose.

With a share h of the stored facts hidden, and a share m of the true facts never stored, even a
certain candidate is a hidden fact only with the chance c = h(1 - m) / (h(1 - m) + m). So the
calibrator fits c * P(true) to the hidden facts, and c is read off the surest candidates (Elkan
and Noto, 2008). On the whole graph, where nothing is hidden, the odds are 1 - c times as high.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from kbinfer.graph import owners
from kbinfer.models.default.evidence import Lists
from kbinfer.models.default.heads import digest, rising
from kbinfer.models.fit_mlp import Forward, fit_mlp, minibatches
from kbinfer.models.mlp import Mlp

_TOP = 16  # candidates of a list that are learned from
_MOST_MISSING = 0.4  # beyond this, a graph is taken to be hard to predict and not just incomplete
_HIGHEST_CEILING = 0.98
_COMPLETE = 0.85  # a relation whose surest candidates are this often hidden ones lacks no facts
_CONFIDENCE = 2.0  # standard errors
_BATCH = 256
_EPOCHS = 5
_DECAY = 1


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
    ) -> "Sample":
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


def _loss(net: Forward, *batch: torch.Tensor) -> torch.Tensor:
    described, step, scores, hidden, weight, ceiling = batch
    true = (
        functional.logsigmoid(rising(net(described, step)[:, None], scores))
        + ceiling.log()[:, None]
    )
    return -(torch.where(hidden, true, torch.log1p(1e-6 - true.exp())) * weight).mean()


def _fit(sample: Sample, rows: np.ndarray, ceiling: np.ndarray, rng: np.random.Generator) -> Mlp:
    start = Mlp.initial(sample.digest, 2 * len(ceiling), 32, [-1, 0.5, 0, -1], rng)
    steps = max(150, _EPOCHS * len(rows) // _BATCH)
    weight, ceiling = sample.weight[:, None] * sample.present, ceiling.astype(np.float32)
    columns = (
        sample.digest,
        sample.step,
        sample.scores,
        sample.hidden,
        weight,
        ceiling[sample.step // 2],
    )
    data = (
        tuple(c[rows[batch]] for c in columns)
        for batch in minibatches(len(rows), _BATCH, steps, rng)
    )
    return fit_mlp(start, _loss, data, steps, 1e-2, _DECAY)


def _surest_share(hidden: np.ndarray, weight: np.ndarray, fewest: float) -> tuple[float, float]:
    """Return the hidden share of the surest k candidates, and its lower bound.

    Candidates come surest first. k is the one, from `fewest` up, with the highest bound.
    """
    total, found = np.cumsum(weight), np.cumsum(weight * hidden)
    share = found / total
    squares, found_squares = np.cumsum(weight**2), np.cumsum(weight**2 * hidden)
    spread = (
        found_squares * (1 - share) ** 2
        + (squares - found_squares) * share**2
        + squares / np.arange(1, len(share) + 1)
    )
    bound = np.where(total >= fewest, share - _CONFIDENCE * np.sqrt(spread) / total, -np.inf)
    return (float(share[bound.argmax()]), float(bound.max())) if len(bound) else (0, -np.inf)


def _ceilings(
    sample: Sample, relations: int, hidden_share: float, rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """Return c for each relation, and the common one."""
    asked = np.flatnonzero(sample.inferred)
    half, odds = rng.random(len(sample.step)) < 0.5, np.zeros(sample.scores.shape)
    for mine in (half, ~half):
        rows, others = asked[mine[asked]], asked[~mine[asked]]
        if len(rows) and len(others):
            net = _fit(sample, others, np.ones(relations), rng)
            odds[rows] = rising(
                net(sample.digest[rows], sample.step[rows])[:, None], sample.scores[rows]
            )
    row, place = np.nonzero(sample.present & sample.inferred[:, None])
    order = np.argsort(-odds[row, place], kind="stable")
    row, place = row[order], place[order]
    hidden, weight, relation = (
        sample.hidden[row, place],
        sample.weight[row].astype(np.float64),
        sample.step[row] // 2,
    )

    bounds = np.zeros(relations)
    for r in np.flatnonzero(np.bincount(relation, hidden, relations) >= 30):
        own = relation == r
        bounds[r] = _surest_share(
            hidden[own], weight[own], max(30, (weight * hidden)[own].sum() / 5)
        )[1]
    rest = bounds[relation] < _COMPLETE
    found = (weight * hidden)[rest].sum()
    common, _ = _surest_share(hidden[rest], weight[rest], max(found / 5, min(200, found / 2)))
    if found < 30:
        common = max(common, bounds.max(), ceiling_for(0.1, hidden_share))
    common = float(np.clip(common, ceiling_for(_MOST_MISSING, hidden_share), _HIGHEST_CEILING))
    own_ceiling = np.where(bounds < _COMPLETE, bounds, _HIGHEST_CEILING)
    return np.maximum(own_ceiling, common), common


def fit_calibrator(
    sample: Sample, relations: int, hidden_share: float, missing: float | None, seed: int
) -> tuple[Mlp, np.ndarray, float]:
    """Return the calibrator, the shift of log-odds by relation, and the share of missing facts."""
    rng = np.random.default_rng([seed, 7])
    if missing is None:
        ceiling, common = _ceilings(sample, relations, hidden_share, rng)
        missing = missing_for(common, hidden_share)
    else:
        ceiling = np.full(relations, ceiling_for(missing, hidden_share))
    return _fit(sample, np.arange(len(sample.step)), ceiling, rng), np.log1p(-ceiling), missing
