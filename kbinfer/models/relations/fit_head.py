"""Trains the relation head: its sparse first layer in a kernel, and the rest in torch."""

import numpy as np
import torch
from torch.nn import functional

from kbinfer.graph import offsets, owners, take_lists
from kbinfer.models.fit_mlp import minibatches
from kbinfer.models.mlp import padded
from kbinfer.models.optimise import Adam
from kbinfer.models.relations.base import Examples
from kbinfer.models.relations.head import RelationHead, bags_of, classify, of_ends
from kbinfer.parallel import batches, in_parallel
from kbinfer.progress import Advance
from kbinfer.walks.pairs import HASHES, Bags, first_hash, pool, unpool

_HIDDEN = 128
_BATCH = 512
_EPOCHS = 3
_FEWEST_STEPS = 200
_MOST_PRODUCTS = 400_000_000  # of examples and relations
_FEWEST_SIGHTINGS = 5
_MOST_TYPES = 30_000
_RATE, _SPARSE_RATE, _DECAY, _DAMPING = 5e-3, 0.2, 0.1, 0.1


def _bags(views: list[Examples], whole_pair: bool, longest: int, threads: int) -> Bags:
    jobs = [
        (view.graph, facts[part])
        for view, facts in ((view, view.facts) for view in views)
        for part in batches(len(facts), 8192)
    ]
    parts = list(in_parallel(lambda job: bags_of(*job, whole_pair, longest), jobs, threads))
    sizes = np.concatenate([np.diff(part.start) for part in parts])
    return Bags(offsets(sizes), np.concatenate([part.item for part in parts]))


def _rows(bags: Bags, steps: int) -> np.ndarray:
    """Give a row to each feature that is seen often enough to be learned."""
    counts = np.zeros(first_hash(steps) + HASHES, np.int64)
    for part in batches(len(bags.item), 1 << 22):
        counts += np.bincount(bags.item[part] >> 8, minlength=len(counts))
    floor = max(_FEWEST_SIGHTINGS, np.sort(counts)[-_MOST_TYPES] + 1)
    kept = counts >= np.where(np.arange(len(counts)) < first_hash(steps), 1, floor)
    return np.where(kept, np.cumsum(kept) - 1, -1).astype(np.int32)


def fit_head(
    views: list[Examples],
    traits: list[np.ndarray],
    whole_pair: bool,
    longest: int,
    seed: int,
    threads: int,
    advance: Advance,
) -> RelationHead:
    """Each fact is told from the relations that its pair does not have. Advances by 100 in all."""
    rng, graph = np.random.default_rng([seed, 12]), views[0].graph
    relations, bags = len(graph.relations), _bags(views, whole_pair, longest, threads)
    start = offsets(np.concatenate([np.diff(view.start) for view in views]))
    relation, pair = np.concatenate([view.relation for view in views]), owners(start)
    row_of = _rows(bags, graph.steps)
    table = rng.standard_normal((row_of.max() + 1, _HIDDEN), np.float32) * np.float32(0.1)
    moments = np.full(len(table), _DAMPING, np.float32)
    sides = np.concatenate(
        [of_ends(own, view.pairs) for own, view in zip(traits, views, strict=True)]
    )
    layers = (
        rng.normal(0, 0.1, (sides.shape[1], _HIDDEN)),
        np.zeros(_HIDDEN),
        rng.normal(0, _HIDDEN**-0.5, (_HIDDEN, _HIDDEN)),
        np.zeros(_HIDDEN),
        rng.normal(0, 0.3 * _HIDDEN**-0.5, (_HIDDEN, padded(relations))),
        np.log(np.bincount(relation, minlength=relations) + 0.1),
    )
    visits = min(_EPOCHS * len(relation), _MOST_PRODUCTS // relations)
    steps = max(_FEWEST_STEPS, visits // _BATCH)
    size = min(_BATCH, 1 + 2 * visits // steps)
    adam = Adam([torch.tensor(own, dtype=torch.float32) for own in layers], steps, _RATE, _DECAY)
    for done, rows in enumerate(minibatches(len(relation), size, steps, rng)):
        pooled = torch.from_numpy(pool(table, row_of, bags, rows)).requires_grad_()
        begins, items = take_lists(start, pair[rows])
        masked = np.zeros((len(rows), relations), np.float32)
        masked[owners(begins), relation[items]] = -1e4
        masked[np.arange(len(rows)), relation[rows]] = 0
        side = torch.from_numpy(sides[pair[rows]])
        scores = classify(adam.tensors, pooled, side, torch.matmul) + torch.from_numpy(masked)
        scores = scores.maximum(scores.detach().amax(1, keepdim=True) - 30)  # no slow denormals
        true = torch.from_numpy(relation[rows]).long()
        loss = functional.cross_entropy(scores, true, reduction="sum")
        sparse, *gradients = torch.autograd.grad(loss, [pooled, *adam.tensors])
        rate = _SPARSE_RATE * adam.step(gradients)
        unpool(table, moments, row_of, bags, rows, sparse.numpy(), rate)
        advance(100 * (done + 1) // steps - 100 * done // steps)
    learned = (tensor.detach().numpy() for tensor in adam.tensors)
    return RelationHead(whole_pair, longest, row_of, table, traits[0], *learned)
