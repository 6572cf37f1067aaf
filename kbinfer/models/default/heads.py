"""From evidence to a score, and from a list of scores to probabilities.

The formulas serve NumPy when answering and torch when fitting.
"""

from typing import Any, NamedTuple

import numpy as np

from kbinfer.graph import owners
from kbinfer.models.default.evidence import SHARES, Lists, by_list, log_shares, starts_of
from kbinfer.models.mlp import Mlp

_SUREST_ODDS = 7.0  # log-odds; no amount of evidence makes an absent fact certain


class Heads(NamedTuple):
    """`shift`, by relation, turns log-odds on the training view into those on the whole graph."""

    combiner: Mlp
    calibrator: Mlp
    shift: np.ndarray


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


def probabilities(heads: Heads, lists: Lists, step: np.ndarray, scores: np.ndarray) -> np.ndarray:
    owner = owners(lists.start)
    outputs = heads.calibrator(digest(lists, scores), step).astype(np.float64)[owner]
    odds = rising(outputs, scores.astype(np.float64)) + heads.shift[step // 2][owner]
    return 1 / (1 + np.exp(-odds.clip(-700)) + np.exp(-_SUREST_ODDS))
