"""The weights of the learned walks, and one thread's working copy of them."""

from typing import NamedTuple

import numpy as np

from kbinfer.compiled import inlined, routine
from kbinfer.graph import BUCKET_FLOORS, BUCKETS
from kbinfer.walks.rows import WIDTH, accumulate, load, store, table
from kbinfer.walks.slots import CODES

# Rows of a layer's table. KEEP carries a node's own state on, SCORE reads a score off a state,
# SOURCE is the first state, and the two ASKED rows add to the asked step and to its reverse.
KEEP, SCORE, SOURCE, ASKED, ASKED_BACK = range(5)
NODE_CODES = 5
MASS_CODES = NODE_CODES + CODES * BUCKETS
SOURCE_CODES = MASS_CODES + BUCKETS
STEP_ROWS = SOURCE_CODES + CODES * BUCKETS

_MOST_OWN_ROWS = 2_000_003  # past this, asked steps share rows
#: Each channel divides a message by its own powers of the sender's and the receiver's fan.
_FAN_POWERS = [(0, 0), (1, 0), (0, 1), (0.5, 0.5), (0.5, 0), (0, 0.5), (0.25, 0.25), (1, 0.5)]
RECEIVER = BUCKETS


class Network(NamedTuple):
    """A weight row is its `shared` row plus a row in `own` that belongs to the asked step.

    There is one table of STEP_ROWS + steps rows for each layer. Two more describe the steps
    that a candidate, and the asked entity, take part in. `matrices` has WIDTH rows per layer.
    """

    shared: np.ndarray
    own: np.ndarray
    matrices: np.ndarray
    steps: int
    pushes: int

    @classmethod
    def initial(cls, steps: int, pushes: int, rng: np.random.Generator) -> Network:
        layers, stride = pushes + 2, STEP_ROWS + steps
        shared, matrices = table((layers + 2) * stride), table(layers * WIDTH)
        for rows in shared.reshape(-1, stride, WIDTH)[:layers]:
            rows[STEP_ROWS:] = rng.normal(rng.normal(0, 0.5, WIDTH), 0.3, (steps, WIDTH))
            rows[[KEEP, SOURCE]] = 1
            rows[SCORE] = rng.normal(0, 0.1, WIDTH)
            rows[[ASKED, ASKED_BACK]] = rng.normal(0, 0.5, (2, WIDTH))
        matrices[:] = rng.normal(0, WIDTH**-0.5, matrices.shape)
        own = table(min(steps * len(shared), _MOST_OWN_ROWS))
        return cls(shared, own, matrices, steps, pushes)


def fan_scales() -> np.ndarray:
    """Return a table: row b scales by a sender's fan bucket, row RECEIVER + b by a receiver's."""
    typical = np.sqrt(BUCKET_FLOORS * (np.append(BUCKET_FLOORS[1:], 2000) - 1)).clip(1)
    scales = table(2 * BUCKETS)
    powers = np.tile(np.array(_FAN_POWERS).T, WIDTH // len(_FAN_POWERS))
    scales[:] = np.concatenate([typical[:, None] ** -power for power in powers])
    return scales


class Weights(NamedTuple):
    """The rows for one asked step, summed when first needed, and their gradients.

    `used` lists the rows that are `ready`; status holds their number and the asked step.
    """

    rows: np.ndarray
    gradient: np.ndarray
    matrix_gradient: np.ndarray
    ready: np.ndarray
    used: np.ndarray
    status: np.ndarray
    scales: np.ndarray

    @classmethod
    def of(cls, net: Network) -> Weights:
        size = len(net.shared)
        tables = table(size), table(size), table(len(net.matrices))
        lists = np.zeros(size, bool), np.zeros(size, np.int32), np.array([0, -1])
        return cls(*tables, *lists, fan_scales())


@inlined
def table_start(net: Network, layer: int) -> int:
    return layer * (STEP_ROWS + net.steps)


@inlined
def own_row(net: Network, asked: int, row: int) -> int:
    at = asked * len(net.shared) + row
    return at if at < len(net.own) else at % len(net.own)


@inlined
def need(net: Network, weights: Weights, row: int) -> None:
    if not weights.ready[row]:
        own = load(net.own, own_row(net, weights.status[1], row))
        store(weights.rows, row, load(net.shared, row) + own)
        weights.ready[row] = True
        weights.used[weights.status[0]] = row
        weights.status[0] += 1


@routine
def ask(net: Network, weights: Weights, step: int) -> None:
    """Forget the working rows, and start on those for questions that ask `step`."""
    for i in range(weights.status[0]):
        weights.ready[weights.used[i]] = False
    weights.status[0] = 0
    weights.status[1] = step
    for layer in range(net.pushes + 2):
        base = table_start(net, layer)
        for row in range(base, base + STEP_ROWS):
            need(net, weights, row)
        for back in range(2):
            row = base + STEP_ROWS + (step ^ back)
            need(net, weights, row)
            accumulate(weights.rows, row, load(weights.rows, base + ASKED + back))
