"""Two ways to weigh sampled terms: PRA's logistic regression, and FOIL's greedy clauses."""

from typing import Any

import numpy as np
from scipy import sparse

from kbinfer.graph import owners
from kbinfer.models.ranking.samples import Samples
from kbinfer.models.ranking.terms import QUERY, Terms
from kbinfer.walks.lookup import int32
from kbinfer.walks.mass import ANY_STEP
from kbinfer.walks.regression import Problem, solve

_L1 = 0.001
_L2 = 0.001
_PRIOR = 0.3  # a further L2 penalty on the sum over the queries, which tells when they are few
_ROUNDS = 25
_CLAUSES = 20
_PRIOR_MISSES = 2


def _recorded(terms: Terms, x: Any, samples: Samples, weight: np.ndarray) -> Terms:
    """Add the weights, and each term's record among the candidates. Drop those of no weight."""
    applies = (x != 0).T
    support = applies @ (samples.right * 1.0)
    precision = support / (applies @ samples.stands_for).clip(1)
    return terms._replace(weight=weight, precision=precision, support=support).take(weight != 0)


def _conjoined(terms: Terms, first: np.ndarray, second: np.ndarray) -> Terms:
    paths = np.stack([terms.paths[first, 0], terms.paths[second, 0]], axis=1)
    paths[first == second, 1] = -1
    return Terms.unweighted(terms.step[first], QUERY, paths, terms.shape)


def _regress(samples: Samples, x: Any, start: np.ndarray) -> np.ndarray:
    owner = owners(samples.first)
    target = samples.right / np.bincount(owner, samples.right)[owner]
    rows = int32(x.indptr), int32(x.indices), x.data.astype(np.float32)
    problem = Problem(*rows, samples.first, target, np.log(samples.stands_for))
    return solve(problem, start, _L1, _L2 + _PRIOR / (len(samples.first) - 1), _ROUNDS)


def regression(samples: Samples, conjunctions: int) -> Terms:
    """Fit, add the conjunctions of the paths that do most for right answers, and fit on."""
    terms, x = samples.terms, samples.x
    weight = _regress(samples, x, np.zeros(x.shape[1]))
    worth = weight * (x.T @ (samples.right * 1.0)) * (terms.origin == QUERY)
    worth[terms.paths[:, 0, 0] == ANY_STEP] = 0
    best = np.argsort(-worth, kind="stable")[: min(conjunctions, (worth > 0).sum())]
    columns, (first, second) = x[:, best].toarray(), np.triu_indices(len(best), 1)
    kept = np.flatnonzero(weight)
    x = sparse.hstack([x[:, kept], sparse.csr_array(columns[:, first] * columns[:, second])], "csr")
    terms = Terms.joined([terms.take(kept), _conjoined(terms, best[first], best[second])])
    return _recorded(terms, x, samples, _regress(samples, x, np.pad(weight[kept], (0, len(first)))))


def _best_literal(
    x: np.ndarray, covered: np.ndarray, positive: np.ndarray, negative: np.ndarray
) -> int | None:
    """Return the column with the greatest information gain among the covered rows, if any gains."""
    counts = np.stack([positive, negative])[:, covered]
    (right, wrong), (all_right, all_wrong) = counts @ x[covered], counts.sum(1)
    before = np.log2((all_right + 1e-9) / (all_right + all_wrong + _PRIOR_MISSES))
    gain = (
        right * (np.log2((right + 1e-9) / (right + wrong + _PRIOR_MISSES)) - before) * (right > 1)
    )
    return int(gain.argmax()) if gain.max(initial=0) > 1 else None


def clauses(samples: Samples) -> Terms:
    """Cover the right answers with clauses of one or two paths. They vote as a noisy OR."""
    x, every = samples.x.toarray() > 0, np.ones(len(samples.right), bool)
    uncovered, negative = samples.right.copy(), samples.stands_for * ~samples.right
    found: list[tuple[int, int]] = []
    while len(found) < _CLAUSES and (a := _best_literal(x, every, uncovered, negative)) is not None:
        b = _best_literal(x, x[:, a], uncovered, negative)
        found.append((a, a if b is None else b))
        uncovered &= ~x[:, found[-1]].all(1)
    first, second = np.array(found, np.int64).reshape(-1, 2).T
    holds = x[:, first] & x[:, second]
    precision = holds[samples.right].sum(0) / (samples.stands_for @ holds + _PRIOR_MISSES)
    terms = _conjoined(samples.terms, first, second)
    return _recorded(terms, holds, samples, -10 * np.log1p(-precision))
