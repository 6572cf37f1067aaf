"""Fits an `Mlp` in torch to any loss."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch

from kbinfer.models.mlp import Mlp
from kbinfer.models.optimise import Adam

Forward = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
Loss = Callable[..., torch.Tensor]


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    usual = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(usual)


def converted(values: np.ndarray, into: np.ndarray) -> np.ndarray:
    """Copy to another precision, which torch does ten times as fast as NumPy."""
    torch.from_numpy(into).copy_(torch.from_numpy(values))
    return into


def minibatches(
    count: int, size: int, steps: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield `steps` batches of row numbers, in shuffled passes over the rows."""
    order = np.zeros(0, np.int64)
    for _ in range(steps):
        if len(order) < size:
            order = np.concatenate([order, rng.permutation(count)])
        yield order[:size]
        order = order[size:]


def fit_mlp(
    start: Mlp,
    loss: Loss,
    data: Iterable[tuple[np.ndarray, ...]],
    steps: int,
    rate: float,
    decay: float,
) -> Mlp:
    """Minimise loss(network, *batch) over the `steps` batches of `data`."""
    net = Mlp(*(torch.tensor(array) for array in start))
    adam = Adam(net[2:], steps, rate, decay)
    for batch in data:
        value = loss(lambda x, group: net(x, group, torch.matmul), *map(torch.from_numpy, batch))
        adam.step(torch.autograd.grad(value, adam.tensors))
    return Mlp(*(tensor.detach().numpy() for tensor in net))
