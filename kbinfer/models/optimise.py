"""Optimisers for torch. They are written out, since torch.optim takes two seconds to import."""

from collections.abc import Sequence

import numpy as np
import torch


class Adam:
    """The rate warms up over a tenth of the `steps`, and then falls. Matrices also decay."""

    def __init__(
        self, tensors: Sequence[torch.Tensor], steps: int, rate: float, decay: float
    ) -> None:
        self.tensors = [tensor.requires_grad_() for tensor in tensors]
        self._moments = [(torch.zeros_like(own), torch.zeros_like(own)) for own in tensors]
        self._steps, self._rate, self._decay, self._done = steps, rate, decay, 0

    @torch.no_grad()
    def step(self, gradients: Sequence[torch.Tensor]) -> float:
        """Return the share of the full rate that this step used."""
        self._done = step = self._done + 1
        share = min(10 * step / self._steps, 1.1 - 1.1 * (step - 1) / self._steps)
        size = self._rate * share * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        for tensor, gradient, (mean, square) in zip(
            self.tensors, gradients, self._moments, strict=True
        ):
            if tensor.dim() == 2:
                tensor.mul_(1 - self._rate * share * self._decay)
            mean.lerp_(gradient, 0.1).add_(1e-20)  # never a slow denormal
            square.lerp_(gradient.square().add_(1e-14), 0.01)
            tensor.addcdiv_(mean, square.sqrt(), value=-size)
        return share


class Table:
    """Vectors under Adagrad, which only touches the rows of a batch."""

    def __init__(self, start: np.ndarray, rate: float, device: str | torch.device = "cpu") -> None:
        self.values = torch.from_numpy(start).to(device)
        self._moment, self._rate = torch.full_like(self.values, 1e-12), rate

    @torch.no_grad()
    def update(self, rows: torch.Tensor, x: torch.Tensor, gradient: torch.Tensor) -> None:
        """Step the distinct `rows`, whose values are `x`."""
        moment = self._moment.index_select(0, rows).addcmul_(gradient, gradient)
        self._moment.index_copy_(0, rows, moment)
        self.values.index_copy_(0, rows, x.addcmul_(gradient, moment.rsqrt_(), value=-self._rate))
