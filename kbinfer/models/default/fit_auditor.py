"""Fits the auditor on the graph as it is, errors and all, with no labels.

Stored facts are taken to be a mixture of true facts and of each kind of made-up error. Each
round finds the stored facts that look like errors, and of which kinds; the next learns without
them.
"""

from functools import partial

import numpy as np
import torch
from torch.nn import functional

from kbinfer.graph import Graph, offsets, oriented
from kbinfer.models import corruption
from kbinfer.models.default.auditor import Auditor, fold_of, inputs, measure, mixed
from kbinfer.models.default.plan import Plan
from kbinfer.models.fit_mlp import Forward, fit_mlp, minibatches
from kbinfer.models.mlp import Mlp
from kbinfer.options import ERROR_RATE
from kbinfer.parallel import batches
from kbinfer.progress import Advance
from kbinfer.walks.audit import BAG_SIZE, BAGS, NUMBERS, TOKEN_BITS
from kbinfer.walks.lookup import int32, stored
from kbinfer.walks.rows import table
from kbinfer.walks.slots import Slots
from kbinfer.walks.tokens import learn_tokens, score_tokens

#: How each kind of error is made, how many for each stored fact, whether it takes that fact's
#: place, and which head of the token regressions learns it.
_KINDS = (
    (corruption.with_random_end, 0.5, False, 0),
    (corruption.with_typical_end, 1.0, False, 1),
    (corruption.with_typical_end, 1.0, True, 2),
    (corruption.turned_round, 0.25, True, 3),
    (corruption.with_other_relation, 0.5, True, 3),
)
_TOKEN_RATE = 0.15
_TRIMMED = 0.05  # of the stored facts, at most, are errors
_ODD = 2  # log-odds
_LEEWAY = 1.5  # times the usual share of odd facts
_EPOCHS = 2
_ROUNDS = 3
_LEAST_SHARE = 0.02  # of the errors, for any kind
_BATCH = 512
_MOST_REPEATS = 3


def _examples(graph: Graph, sample: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Return facts, the fact that each comes from, whether that is hidden, and their kinds."""
    parts = [(sample, sample, np.ones(len(sample), bool), np.zeros(len(sample), np.int64))]
    for kind, (make, share, replaces, _) in enumerate(_KINDS, 1):
        true = sample[rng.random(len(sample)) < share]
        wrong = make(graph, true, rng)
        new = ~stored(graph.adjacency, wrong)
        parts.append(
            (wrong[new], true[new], np.full(new.sum(), replaces), np.full(new.sum(), kind))
        )
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


def _loss(
    offset: torch.Tensor, net: Forward, x: torch.Tensor, relation: torch.Tensor, kind: torch.Tensor
) -> torch.Tensor:
    """The outputs are log-odds against a true fact, were the kinds equally common."""
    return functional.cross_entropy(functional.pad(net(x, relation), (1, 0)) + offset, kind)


def _shares(odds: np.ndarray) -> np.ndarray:
    """Return how the errors among these stored facts divide into kinds, by EM."""
    ratios, shares = (
        np.exp(odds.astype(np.float64).clip(-30, 30)),
        np.full(len(_KINDS), 1 / len(_KINDS)),
    )
    for _ in range(20):
        joint = _TRIMMED * shares * ratios
        shares = (joint / (1 - _TRIMMED + joint.sum(1, keepdims=True))).sum(0) + 1e-9
        shares = _LEAST_SHARE + (1 - len(_KINDS) * _LEAST_SHARE) * shares / shares.sum()
    return shares


def _errors(scores: np.ndarray, relation: np.ndarray) -> np.ndarray:
    """Return the stored facts that are taken to be errors.

    Errors fall on all relations alike. Where one has far more odd facts than most, they are its
    natural variety, and setting them aside would make each of them look impossible.
    """
    odd, sizes = scores > max(_ODD, np.quantile(scores, 1 - _TRIMMED)), np.bincount(relation)
    usual = np.median((np.bincount(relation, odd) / sizes.clip(1))[relation])
    order = np.lexsort((-scores, relation))
    place = np.arange(len(order)) - offsets(sizes)[relation[order]]
    return order[odd[order] & (place < 1 + _LEEWAY * usual * sizes[relation[order]])]


def _tempering(true: np.ndarray, wrong: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return the line that turns a score into a log odds ratio that is honest about *all* facts.

    Trimming made the scores too sure. With e errors, stored facts have the density
    (1 - e + e * ratio) times that of true ones.
    """
    slope, shift = (
        axis.ravel() for axis in np.meshgrid(np.arange(0.3, 1.25, 0.1), np.arange(-1.5, 1.6, 0.25))
    )
    loss = np.zeros(len(slope))
    for scores, weights, is_wrong in ((true, np.ones(len(true)), False), (wrong, weight, True)):
        mass, edges = np.histogram(
            scores.clip(-20, 20), 200, weights=weights / max(weights.sum(), 1e-9)
        )
        ratio = np.exp(slope[:, None] * (edges[1:] + edges[:-1]) / 2 + shift[:, None])
        usual = 1 - ERROR_RATE + ERROR_RATE * ratio
        loss -= np.log((ratio if is_wrong else usual) / (ratio + usual)) @ mass
    return np.array([slope[loss.argmin()], shift[loss.argmin()]])


def fit_auditor(
    graph: Graph, facts: np.ndarray, fact_steps: np.ndarray, plan: Plan, advance: Advance
) -> Auditor:
    """Learn from a sample of `facts`, and from errors that are made of them."""
    rng = np.random.default_rng([plan.seed, 6])
    count = min(plan.audited_facts, _MOST_REPEATS * len(facts))
    facts, origin, replaces, kind = _examples(
        graph, facts[np.sort(np.resize(rng.permutation(len(facts)), count))], rng
    )
    edges, hide = (
        oriented(facts, fact_steps),
        np.where(replaces[:, None], oriented(origin, fact_steps), -1),
    )
    slots, longest = Slots.of(graph), 6 if plan.sparse else 3
    numbers = np.empty((len(edges), NUMBERS), np.float32)
    bags = np.empty((len(edges), BAGS, BAG_SIZE), np.int32)
    for part in batches(len(edges), 8192):
        numbers[part], bags[part] = measure(graph, slots, edges[part], hide[part], longest)
        advance(plan.audited_facts * (part.stop - part.start) // len(edges))

    head, fold = int32(np.array([-1, *(own[3] for own in _KINDS)])[kind]), fold_of(origin)
    sizes = np.bincount(kind, minlength=len(_KINDS) + 1).clip(1)
    loss = partial(_loss, torch.tensor(np.log(sizes), dtype=torch.float32))
    tokens, moments = table(1 << TOKEN_BITS), np.zeros(1 << TOKEN_BITS, np.float32)
    kept, net = np.arange(len(kind)), None
    for _ in range(_ROUNDS):
        learn_tokens(tokens, moments, bags, head, fold, rng.permutation(kept), _TOKEN_RATE)
        x = inputs(numbers, score_tokens(tokens, bags, fold))
        steps = max(150, _EPOCHS * len(kept) // _BATCH)
        drawn = (kept[rows] for rows in minibatches(len(kept), _BATCH, steps, rng))
        net = net or Mlp.initial(x, len(graph.relations), 64, [0.0] * len(_KINDS), rng)
        net = fit_mlp(
            net, loss, ((x[rows], facts[rows, 1], kind[rows]) for rows in drawn), steps, 1e-2, 0.1
        )
        odds = np.concatenate([net(x[part], facts[part, 1]) for part in batches(len(x), 16_384)])
        shares = _shares(odds[:count])
        scores = mixed(odds, shares)
        kept = np.delete(np.arange(len(kind)), _errors(scores[:count], facts[:count, 1]))
        advance(0)
    assert net
    weight = (shares / sizes[1:])[kind[count:] - 1]
    return Auditor(tokens, net, shares, _tempering(scores[:count], scores[count:], weight), longest)
