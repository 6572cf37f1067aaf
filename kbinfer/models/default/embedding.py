"""ComplEx embeddings at work: a step turns an entity's vector towards its answers."""

from typing import NamedTuple

import numpy as np


class Embedding(NamedTuple):
    """float32 rows of interleaved real and imaginary parts, for entities and by step.

    `row` is each entity's row, or -1 for one with too few facts to have a vector.
    """

    entities: np.ndarray
    steps: np.ndarray
    row: np.ndarray

    def probes(
        self, entity: np.ndarray, step: np.ndarray, from_far_end: bool = False
    ) -> np.ndarray:
        """Return vectors whose inner product with an answer's vector is its score.

        `from_far_end` gives the score that the reverse step has for the same fact.
        """
        turn = self.steps[step ^ from_far_end].view(np.complex64)
        turned = self.entities[entity].view(np.complex64) * (turn.conj() if from_far_end else turn)
        return turned.view(np.float32)
