"""Fits the auditor on the graph as it is, errors and all, with no labels."""

import os

import numpy as np
import torch
from torch.nn import functional

from kbinfer.graph import Graph, as_facts, oriented
from kbinfer.models.corruption import with_random_end, with_typical_end
from kbinfer.models.default.auditor import KINDS, Auditor, fold_of, inputs, measure
from kbinfer.models.default.plan import Plan
from kbinfer.models.fit_mlp import Forward, fit_mlp, minibatches
from kbinfer.models.mlp import Mlp
from kbinfer.parallel import batches
from kbinfer.progress import Advance
from kbinfer.walks.audit import TOKEN_BITS
from kbinfer.walks.lookup import int32, stored
from kbinfer.walks.rows import table
from kbinfer.walks.slots import Slots
from kbinfer.walks.tokens import learn_tokens, score_tokens

_TOKEN_RATE = float(os.environ.get("TR", 0.3))
_TOKEN_PASSES = int(os.environ.get("TP", 2))
_CONTAMINATION = float(os.environ.get("CO", 0.02))
_EPOCHS = int(os.environ.get("AE", 4))
_BATCH = 512
_MOST_REPEATS = 3


def _loss(
    net: Forward, x: torch.Tensor, relation: torch.Tensor, kind: torch.Tensor
) -> torch.Tensor:
    """The outputs are log-odds against a *true* fact. Stored facts are true ones mixed with errors."""
    odds = net(x, relation)
    errors = odds.logsumexp(1, keepdim=True) + np.log(_CONTAMINATION / KINDS)
    return functional.cross_entropy(torch.cat([functional.softplus(errors), odds], 1), kind)


def fit_auditor(
    graph: Graph, facts: np.ndarray, fact_steps: np.ndarray, plan: Plan, advance: Advance
) -> Auditor:
    """Learn from a sample of `facts`, each beside one made-up error of each kind."""
    rng = np.random.default_rng([plan.seed, 6])
    count = min(plan.audited_facts, _MOST_REPEATS * len(facts))
    sample = facts[np.sort(np.resize(rng.permutation(len(facts)), count))]
    true = oriented(sample, fact_steps)
    errors = [
        make(graph, sample, rng) for make in (with_random_end, with_typical_end, with_typical_end)
    ]
    edges = oriented(np.concatenate([sample, *errors]), fact_steps)
    hide = np.concatenate([true, np.full((2 * count, 3), -1), true])
    kind, fold = np.repeat(np.arange(KINDS + 1), count), np.tile(fold_of(sample), KINDS + 1)
    kept = (kind == 0) | ~stored(graph.adjacency, as_facts(*edges.T))
    edges, hide, kind, fold = edges[kept], hide[kept], kind[kept], fold[kept]

    slots, longest, measured = Slots.of(graph), 3 if plan.pushes <= 3 else 6, []
    for part in batches(len(edges), 8192):
        measured.append(measure(graph, slots, edges[part], hide[part], longest))
        advance(plan.audited_facts * (part.stop - part.start) // len(edges))
    numbers, bags = map(np.concatenate, zip(*measured, strict=True))
    del measured
    tokens, moments = table(1 << TOKEN_BITS), np.zeros(1 << TOKEN_BITS, np.float32)
    for _ in range(_TOKEN_PASSES):
        learn_tokens(
            tokens, moments, bags, int32(kind), fold, rng.permutation(len(kind)), _TOKEN_RATE
        )

    x, relation = inputs(numbers, score_tokens(tokens, bags, fold)), edges[:, 1] // 2
    steps = max(200, _EPOCHS * len(x) // _BATCH)
    data = (
        (x[rows], relation[rows], kind[rows]) for rows in minibatches(len(x), _BATCH, steps, rng)
    )
    start = Mlp.initial(x, len(graph.relations), 64, [0.0] * KINDS, rng)
    return Auditor(tokens, fit_mlp(start, _loss, data, steps, 1e-2, 0.1), longest)
