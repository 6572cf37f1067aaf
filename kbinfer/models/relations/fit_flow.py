"""Trains the flow network in torch, with a sigmoid for each relation."""

import numpy as np
import torch
from torch.nn import functional

from kbinfer.graph import offsets, owners, take_lists
from kbinfer.models.fit_mlp import minibatches
from kbinfer.models.mlp import padded
from kbinfer.models.optimise import Adam, Table
from kbinfer.models.relations.base import Examples
from kbinfer.models.relations.flow import EDGES, SIZE, Flow, classify, sampled_flows
from kbinfer.parallel import batches, in_parallel
from kbinfer.progress import Advance
from kbinfer.walks.between import PathSource

_HIDDEN = 128
_BATCH = 256
_BLOCK = 32  # edges of one step that are multiplied at once
_EPOCHS = 3
_FEWEST_STEPS = 400
_TURNED = 0.15  # of the one-way pairs are also shown backwards, where no relation holds


def compose(flows: np.ndarray, entities: torch.Tensor, tensors: torch.Tensor) -> torch.Tensor:
    """`Flow.compose` in torch. The edges of each step fill blocks, so that one product does all."""
    pair, place = np.nonzero(flows[..., 1] >= 0)
    order = np.argsort(flows[pair, place, 1], kind="stable")
    pair, (source, step, target) = pair[order], flows[pair, place][order].T
    sizes = np.bincount(step, minlength=len(tensors))
    blocks = offsets(-(-sizes // _BLOCK))
    cell = _BLOCK * blocks[step] + np.arange(len(step)) - offsets(sizes)[step]
    ends, weight = np.zeros((3, _BLOCK * blocks[-1]), np.int64), np.zeros(_BLOCK * blocks[-1])
    ends[:, cell], weight[cell] = (source, target, pair), 1 / np.bincount(pair)[pair]
    source_, target_, pair_ = torch.from_numpy(ends)
    ones = functional.pad(entities, (0, 1), value=1)
    left, right = (ones.index_select(0, end) for end in (source_, target_))
    own = tensors.index_select(0, torch.from_numpy(owners(blocks)))
    half = left.view(-1, _BLOCK, SIZE + 1) @ own.view(-1, SIZE + 1, (SIZE + 1) * SIZE)
    right = right * torch.from_numpy(weight).float()[:, None]
    composed = (half.view(-1, SIZE + 1, SIZE) * right[:, :, None]).sum(1)
    return torch.zeros(len(flows), SIZE).index_add(0, pair_, composed)


def _with_turned(examples: Examples, mirrors: np.ndarray, rng: np.random.Generator) -> Examples:
    one_way = np.maximum.reduceat(mirrors[examples.relation], examples.start[:-1]) < 0
    turned = examples.pairs[one_way & (rng.random(len(one_way)) < _TURNED), ::-1]
    turned = turned[examples.graph.degree[turned[:, 0]] <= 1000]  # a hub is slow to start from
    start = np.pad(examples.start, (0, len(turned)), "edge")
    return examples._replace(pairs=np.concatenate([examples.pairs, turned]), start=start)


def fit_flow(
    examples: Examples,
    mirrors: np.ndarray,
    paths: PathSource,
    seed: int,
    threads: int,
    advance: Advance,
) -> Flow:
    rng, units = np.random.default_rng([seed, 13]), len(examples.pairs)
    graph, pairs, start, relation = _with_turned(examples, mirrors, rng)
    parts, relations = batches(len(pairs), 512), len(graph.relations)
    flows = np.empty((len(pairs), EDGES, 3), np.int32)
    found = in_parallel(lambda part: sampled_flows(paths, pairs[part]), parts, threads)
    for part, own in zip(parts, found, strict=True):
        flows[part] = own
        advance(units // (2 * len(parts)))
    entities = Table(rng.standard_normal((graph.size, SIZE), np.float32) * 0.01, 0.03)
    tensors = rng.standard_normal((graph.steps, (SIZE + 1) ** 2, SIZE), np.float32) * 0.1
    tensors[:, -1] *= 10
    steps = Table(tensors.reshape(graph.steps, -1), 0.1)
    share = np.bincount(relation, minlength=relations) / len(pairs)
    layers = (
        rng.normal(0, SIZE**-0.5, (SIZE, _HIDDEN)),
        np.zeros(_HIDDEN),
        np.zeros((_HIDDEN, padded(relations))),
        np.log((share + 1e-5) / (1.001 - share)),
    )
    count = max(_FEWEST_STEPS, _EPOCHS * len(pairs) // _BATCH)
    adam = Adam([torch.tensor(own, dtype=torch.float32) for own in layers], count, 1e-2, 0.01)
    for rows in minibatches(len(pairs), _BATCH, count, rng):
        batch, (begins, items) = flows[rows], take_lists(start, rows)
        present, touched = batch[..., 1] >= 0, []
        for table, columns in ((entities, slice(0, 3, 2)), (steps, slice(1, 2))):
            used, local = np.unique(batch[present, columns], return_inverse=True)
            batch[present, columns] = local
            index = torch.from_numpy(used).long()
            touched.append((table, index, table.values[index].requires_grad_()))
        true = torch.zeros(len(rows), relations)
        true[owners(begins), relation[items]] = 1
        values = [own for _, _, own in touched]
        odds = classify(adam.tensors, compose(batch, *values), torch.matmul)
        loss = functional.binary_cross_entropy_with_logits(odds, true, reduction="sum") / len(rows)
        gradients = torch.autograd.grad(loss, [*values, *adam.tensors])
        for (table, index, value), gradient in zip(touched, gradients, strict=False):
            table.update(index, value.detach(), gradient)
        adam.step(gradients[2:])
        advance(units // (2 * count))
    known = np.bincount(flows[flows[..., 1] >= 0][:, ::2].ravel(), minlength=graph.size) > 0
    return Flow(
        entities.values.numpy() * known[:, None],
        known,
        steps.values.numpy().reshape(-1, SIZE + 1, SIZE + 1, SIZE),
        *(tensor.detach().numpy() for tensor in adam.tensors),
    )
