"""From evidence to a score, and from a list of scores to probabilities.

The formulas serve NumPy when answering and torch when fitting.
"""

from typing import Any, NamedTuple

import numpy as np

from kbinfer.graph import owners
from kbinfer.models.default.evidence import SHARES, Lists, by_list, log_shares, starts_of
from kbinfer.models.mlp import Mlp

# Log-odds above _SURE gain ever more slowly, by _SUREST at most: an absent fact is never certain.
_SURE, _SUREST = 3.0, 3.0


class Calibration(NamedTuple):
    """See `fit_calibrator`: the network for q, c by relation, and the curve from q / c to odds."""

    network: Mlp
    ceiling: np.ndarray
    curve: np.ndarray


class Heads(NamedTuple):
    combiner: Mlp
    calibration: Calibration


def blended(outputs: Any, evidence: Any) -> Any:
    """The combiner's outputs are a correction, and a weight for each part's log-probability."""
    return outputs[..., 0] + 0.3 * (outputs[..., 1:] * evidence[..., :SHARES]).sum(-1)


def combine(combiner: Mlp, lists: Lists, step: np.ndarray) -> np.ndarray:
    """Return each candidate's log-probability within its list."""
    scores = blended(combiner(lists.evidence, step[owners(lists.start)]), lists.evidence)
    return log_shares(scores, lists.start, lists.natural)


def digest(lists: Lists, scores: np.ndarray) -> np.ndarray:
    """Describe each list: its mean evidence under the scores, its best score and its entropy."""
    own, start = lists.natural, starts_of(lists.natural, lists.start)
    share = np.exp(scores[own].clip(-60))[:, None]
    mean = by_list(np.add, share * np.column_stack([lists.evidence[own], scores[own]]), start)
    return np.hstack([mean, by_list(np.maximum, share, start)])


def rising(outputs: Any, scores: Any) -> Any:
    """Return log-odds that rise strictly with the scores, whatever the calibrator's outputs."""
    slopes = (outputs[..., 1:] + (outputs[..., 1:] ** 2 + 1) ** 0.5) / 2
    near, nearest = 1 / (1 - scores.clip(max=0)), 1 / (1 - 10 * scores.clip(max=0))
    curve = slopes[..., 0] * scores + slopes[..., 1] * near + slopes[..., 2] * nearest
    return outputs[..., 0] + curve + 0.05 * scores


def log_chance(odds: np.ndarray) -> np.ndarray:
    return -np.logaddexp(0, -odds)


def truth_odds(curve: np.ndarray, log_ratio: np.ndarray) -> np.ndarray:
    """Return log-odds that follow q / c while that is small, and rise steeply as it nears 1."""
    ratio = np.exp(log_ratio)
    return curve[0] * log_ratio + curve[1] + curve[2] * ratio + curve[3] * ratio**3


def probabilities(
    calibration: Calibration, lists: Lists, step: np.ndarray, scores: np.ndarray
) -> np.ndarray:
    owner, (network, ceiling, curve) = owners(lists.start), calibration
    outputs, ceiling = network(digest(lists, scores), step)[owner], ceiling[step // 2][owner]
    chance = log_chance(rising(outputs.astype(np.float64), scores.astype(np.float64)))
    odds = truth_odds(curve, chance - np.log(ceiling)) + np.log1p(-ceiling)
    over = odds.clip(_SURE) - _SURE
    return np.exp(log_chance(odds - over + _SUREST * over / (over + _SUREST)))
