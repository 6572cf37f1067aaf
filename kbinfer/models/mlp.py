"""A small network with a bias for each step or relation. Only fitting it needs torch."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kbinfer.walks.rows import WIDTH
from kbinfer.walks.vectors import dense


def padded(outputs: int) -> int:
    """Return the width of a last layer, which `dense` needs in whole rows."""
    return outputs + -outputs % WIDTH


class Mlp(NamedTuple):
    """Two hidden layers. `own` adds to the first of them, and `own_output` to the result."""

    mean: Any
    spread: Any
    first: Any
    bias: Any
    own: Any
    second: Any
    second_bias: Any
    last: Any
    last_bias: Any
    own_output: Any

    @classmethod
    def initial(
        cls,
        sample: np.ndarray,
        groups: int,
        hidden: int,
        outputs: list[float],
        rng: np.random.Generator,
    ) -> Mlp:
        """Return a network that gives `outputs` for any input, scaled for rows like `sample`."""
        inputs = sample.shape[1]
        arrays = (
            sample.mean(0),
            sample.std(0) + 0.05,
            rng.normal(0, 0.6 * inputs**-0.5, (inputs, hidden)),
            np.zeros(hidden),
            np.zeros((groups, hidden)),
            rng.normal(0, 0.8 * hidden**-0.5, (hidden, hidden)),
            np.zeros(hidden),
            np.zeros((hidden, padded(len(outputs)))),
            np.array(outputs),
            np.zeros((groups, len(outputs))),
        )
        return cls(*(array.astype(np.float32) for array in arrays))

    def __call__(self, x: Any, group: Any, product: Callable[[Any, Any], Any] = dense) -> Any:
        """Apply it to rows of NumPy arrays, or of tensors when `product` is torch's."""
        x = (
            product((x - self.mean) / self.spread, self.first) + (self.bias + self.own[group])
        ).clip(0)
        x = (product(x, self.second) + self.second_bias).clip(0)
        out = product(x, self.last)[..., : len(self.last_bias)]
        return out + (self.last_bias + 0.3 * self.own_output[group])
