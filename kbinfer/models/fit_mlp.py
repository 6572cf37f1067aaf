"""Fits an `Mlp` in torch to any loss."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch

from kbinfer.models.mlp import Mlp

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
    """Minimise loss(network, *batch) over the `steps` batches of `data`.

    Adam is written out, since torch.optim spends two seconds on importing a compiler.
    """
    net = Mlp(*(torch.tensor(array) for array in start))
    learned = [tensor.requires_grad_() for tensor in net[2:]]
    decayed = [tensor for tensor in learned if tensor.dim() == 2]
    means, squares = ([torch.zeros_like(tensor) for tensor in learned] for _ in range(2))
    for step, batch in enumerate(data, 1):
        value = loss(lambda x, group: net(x, group, torch.matmul), *map(torch.from_numpy, batch))
        gradients = torch.autograd.grad(value, learned)
        pace = rate * min(10 * step / steps, 1.1 - 1.1 * (step - 1) / steps)
        with torch.no_grad():
            for tensor in decayed:
                tensor.mul_(1 - pace * decay)
            size = pace * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
            for tensor, gradient, mean, square in zip(
                learned, gradients, means, squares, strict=True
            ):
                mean.lerp_(gradient, 0.1).add_(1e-20)  # never a slow denormal
                square.lerp_(gradient.square_().add_(1e-14), 0.01)
                tensor.addcdiv_(mean, square.sqrt(), value=-size)
    return Mlp(*(tensor.detach().numpy() for tensor in net))
