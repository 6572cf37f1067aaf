"""A layer along the tape, and its gradient.

new state = old state + relu(normalise(matrix @ squash(messages) + rows for the node's codes))
"""

import numpy as np

from kbinfer.compiled import inlined, routine
from kbinfer.graph import BUCKETS, Adjacency
from kbinfer.walks.learned.network import (
    KEEP,
    MASS_CODES,
    NODE_CODES,
    RECEIVER,
    SCORE,
    SOURCE,
    SOURCE_CODES,
    STEP_ROWS,
    Network,
    Weights,
    need,
    table_start,
)
from kbinfer.walks.learned.tape import (
    Tape,
    begin,
    cell_before,
    lay_pull,
    lay_push,
    level_size,
    settle,
)
from kbinfer.walks.lookup import bucket_of
from kbinfer.walks.rows import (
    WIDTH,
    Row,
    accumulate,
    dot,
    gated,
    load,
    magnitude,
    splat,
    sqrt,
    store,
    with_sign,
)
from kbinfer.walks.slots import CODES, Slots, code, codes_of


@inlined
def _transform(rows: np.ndarray, index: int, matrices: np.ndarray, layer: int) -> Row:
    """Return a row times a layer's matrix. Four sums keep the multipliers busy."""
    at, row = layer * WIDTH, np.uint32(index)
    a, b, c, d = splat(0), splat(0), splat(0), splat(0)
    for k in range(0, WIDTH, 4):
        a += load(matrices, at + k) * rows[row, k]
        b += load(matrices, at + k + 1) * rows[row, k + 1]
        c += load(matrices, at + k + 2) * rows[row, k + 2]
        d += load(matrices, at + k + 3) * rows[row, k + 3]
    return (a + b) + (c + d)


@inlined
def _code_rows(rows: np.ndarray, base: int, packed: int) -> Row:
    total = splat(0)
    for which in range(CODES):
        total += load(rows, base + which * BUCKETS + code(packed, which))
    return total


@inlined
def _code_gradient(gradient: np.ndarray, base: int, packed: int, change: Row) -> None:
    for which in range(CODES):
        accumulate(gradient, base + which * BUCKETS + code(packed, which), change)


@inlined
def _run_weight(graph: Adjacency, run: int) -> np.float32:
    size = bucket_of(graph.start[np.uint32(run + 1)] - graph.start[np.uint32(run)])
    return np.float32(0.8) + np.float32(0.2) * np.float32(size)


@inlined
def _profile(graph: Adjacency, net: Network, weights: Weights, node: int, which: int) -> Row:
    """Return a weighted sum of rows for the steps that leave `node`, from extra table `which`."""
    base, total = table_start(net, net.pushes + 2 + which) + STEP_ROWS, splat(0)
    low, high = graph.first[node], graph.first[node + 1]
    for run in range(low, high):
        row = base + graph.step[np.uint32(run)]
        need(net, weights, row)
        total += load(weights.rows, row) * _run_weight(graph, run)
    return total * (1 / np.sqrt(high - low + 1))


@inlined
def _profile_gradient(
    graph: Adjacency, net: Network, weights: Weights, node: int, which: int, change: Row
) -> None:
    base = table_start(net, net.pushes + 2 + which) + STEP_ROWS
    low, high = graph.first[node], graph.first[node + 1]
    change = change * (1 / np.sqrt(high - low + 1))
    for run in range(low, high):
        accumulate(
            weights.gradient, base + graph.step[np.uint32(run)], change * _run_weight(graph, run)
        )


@inlined
def _source_bias(
    graph: Adjacency, slots: Slots, net: Network, weights: Weights, tape: Tape, layer: int
) -> Row:
    source = tape.node[0] + 0
    packed = codes_of(graph, slots, source, weights.status[1])
    bias = _code_rows(weights.rows, table_start(net, layer) + SOURCE_CODES, packed)
    return bias + _profile(graph, net, weights, source, 1) if layer == net.pushes else bias


@inlined
def _place(net: Network, tape: Tape, layer: int, i: int) -> int:
    return i if layer < net.pushes else tape.pullers[i]


@inlined
def _activation(
    graph: Adjacency, net: Network, weights: Weights, tape: Tape, layer: int, i: int, bias: Row
) -> tuple[Row, float]:
    """Return the normalised input of the i-th node's relu, and the factor that normalised it."""
    cell, base, place = (
        tape.level[layer + 1] + i,
        table_start(net, layer),
        _place(net, tape, layer, i),
    )
    x = _transform(tape.message, cell, net.matrices, layer) + bias
    x += _code_rows(weights.rows, base + NODE_CODES, tape.codes[np.uint32(place)])
    x += load(weights.rows, base + MASS_CODES + tape.mass_code[np.uint32(cell)])
    if layer == net.pushes:
        x += _profile(graph, net, weights, tape.node[place], 0)
    factor = np.float32(1) / np.sqrt(dot(x, x) * np.float32(1 / WIDTH) + np.float32(0.5))
    return x * factor, factor


@inlined
def _to_spokes(
    weights: Weights, tape: Tape, bundle: int, side: int, value: Row, into: np.ndarray
) -> None:
    for at in range(tape.spoke_start[bundle], tape.spoke_start[bundle + 1]):
        accumulate(into, tape.spoke[at], value * load(weights.scales, side + tape.spoke_fan[at]))


@inlined
def _from_spokes(weights: Weights, tape: Tape, bundle: int, side: int, rows: np.ndarray) -> Row:
    total = splat(0)
    for at in range(tape.spoke_start[bundle], tape.spoke_start[bundle + 1]):
        total += load(rows, tape.spoke[at]) * load(weights.scales, side + tape.spoke_fan[at])
    return total


@inlined
def _hub_scale(weights: Weights, tape: Tape, bundle: int, side: int) -> Row:
    return load(weights.scales, side + tape.hub_fan[bundle]) * tape.weight[bundle]


@routine
def forward(
    graph: Adjacency, slots: Slots, net: Network, weights: Weights, tape: Tape, layer: int
) -> None:
    first, count = tape.level[layer + 1], level_size(tape, layer + 1)
    keep = load(weights.rows, table_start(net, layer) + KEEP)
    for i in range(count):
        store(tape.message, first + i, load(tape.state, cell_before(net, tape, layer, i)) * keep)
    for bundle in range(tape.bundles[layer], tape.bundles[layer + 1]):
        row = load(weights.rows, tape.row[bundle])
        if layer < net.pushes:
            sent = load(tape.state, tape.hub[bundle]) * row * _hub_scale(weights, tape, bundle, 0)
            _to_spokes(weights, tape, bundle, RECEIVER, sent, tape.message)
        else:
            read = _from_spokes(weights, tape, bundle, 0, tape.state)
            scale = _hub_scale(weights, tape, bundle, RECEIVER)
            accumulate(tape.message, tape.hub[bundle], read * row * scale)
    for cell in range(first, first + count):  # this squash has the slope 1 / (1 + |result|)
        total = load(tape.message, cell)
        store(tape.message, cell, with_sign(sqrt(magnitude(total) * 2 + 1) - 1, total))
    bias = _source_bias(graph, slots, net, weights, tape, layer)
    for i in range(count):
        x, _ = _activation(graph, net, weights, tape, layer, i, bias)
        store(
            tape.state, first + i, load(tape.state, cell_before(net, tape, layer, i)) + gated(x, x)
        )


@routine
def _states_backward(
    graph: Adjacency,
    slots: Slots,
    net: Network,
    weights: Weights,
    tape: Tape,
    transposed: np.ndarray,
    layer: int,
    floor: float,
    credit: float,
) -> None:
    """Turn the gradient of each state into that of its messages, in place.

    In a push, a gradient shorter than `floor` goes on only by chance, scaled up to stay unbiased.
    """
    first, base = tape.level[layer + 1], table_start(net, layer)
    bias = _source_bias(graph, slots, net, weights, tape, layer)
    bias_change, keep_change = splat(0), splat(0)
    for i in range(level_size(tape, layer + 1)):
        cell = first + i
        tape.live[cell] = 0
        outer = load(tape.gradient, cell)
        length = np.sqrt(dot(outer, outer))
        if layer < net.pushes and length < floor:
            credit += length / floor
            if credit < 1:
                store(tape.gradient, cell, 0)
                continue
            credit -= 1
            outer = outer * (floor / length)
        tape.live[cell] = 1
        x, factor = _activation(graph, net, weights, tape, layer, i, bias)
        change = gated(outer, x)
        change = (change - x * (dot(change, x) * np.float32(1 / WIDTH))) * factor
        bias_change += change
        place = _place(net, tape, layer, i)
        _code_gradient(weights.gradient, base + NODE_CODES, tape.codes[place], change)
        accumulate(weights.gradient, base + MASS_CODES + tape.mass_code[cell], change)
        if layer == net.pushes:
            _profile_gradient(graph, net, weights, tape.node[place], 0, change)
        store(tape.scratch, 0, change)
        for k in range(WIDTH):
            lane = tape.message[np.uint32(cell), k]
            accumulate(weights.matrix_gradient, layer * WIDTH + k, change * lane)
        inner = _transform(tape.scratch, 0, transposed, layer)
        inner = inner / (magnitude(load(tape.message, cell)) + 1)
        store(tape.gradient, cell, inner)
        before = cell_before(net, tape, layer, i)
        if before:
            keep_change += inner * load(tape.state, before)
            accumulate(tape.gradient, before, outer + inner * load(weights.rows, base + KEEP))
    accumulate(weights.gradient, base + KEEP, keep_change)
    source = tape.node[0] + 0
    packed = codes_of(graph, slots, source, weights.status[1])
    _code_gradient(weights.gradient, base + SOURCE_CODES, packed, bias_change)
    if layer == net.pushes:
        _profile_gradient(graph, net, weights, source, 1, bias_change)


@routine
def _edges_backward(net: Network, weights: Weights, tape: Tape, layer: int) -> None:
    for bundle in range(tape.bundles[layer], tape.bundles[layer + 1]):
        hub, row = tape.hub[bundle], load(weights.rows, tape.row[bundle])
        if layer < net.pushes:
            change = splat(0)
            for at in range(tape.spoke_start[bundle], tape.spoke_start[bundle + 1]):
                cell = tape.spoke[at] * tape.live[tape.spoke[at]]  # cell 0 is zero, and in cache
                scale = load(weights.scales, RECEIVER + tape.spoke_fan[at])
                change += load(tape.gradient, cell) * scale
            change = change * _hub_scale(weights, tape, bundle, 0)
            accumulate(weights.gradient, tape.row[bundle], change * load(tape.state, hub))
            accumulate(tape.gradient, hub, change * row)
        else:
            change = load(tape.gradient, hub) * _hub_scale(weights, tape, bundle, RECEIVER)
            read = _from_spokes(weights, tape, bundle, 0, tape.state)
            accumulate(weights.gradient, tape.row[bundle], change * read)
            _to_spokes(weights, tape, bundle, 0, change * row, tape.gradient)


@routine
def backward(
    graph: Adjacency,
    slots: Slots,
    net: Network,
    weights: Weights,
    tape: Tape,
    transposed: np.ndarray,
    floor: float,
    credit: float,
) -> None:
    """Carry the tape's gradients back into those of the weights, and leave the tape's at zero."""
    for layer in range(net.pushes + 1, -1, -1):
        _states_backward(graph, slots, net, weights, tape, transposed, layer, floor, credit)
        _edges_backward(net, weights, tape, layer)
        for cell in range(tape.level[layer + 1], tape.level[layer + 2]):
            store(tape.gradient, cell * tape.live[cell], 0)
    accumulate(weights.gradient, SOURCE, load(tape.gradient, 1))
    store(tape.gradient, 1, 0)


@routine
def spread(
    graph: Adjacency,
    slots: Slots,
    net: Network,
    weights: Weights,
    tape: Tape,
    source: int,
    budget: int,
    key: int,
) -> int:
    """Run the pushes, but only lay out the last, so that guests can join. Return nodes reached."""
    begin(graph, slots, tape, source, weights.status[1])
    store(tape.state, 1, load(weights.rows, SOURCE))
    for layer in range(net.pushes):
        lay_push(graph, net, weights, tape, layer, budget, key)
        if layer < net.pushes - 1:
            close_push(graph, slots, net, weights, tape, layer)
    return level_size(tape, net.pushes)


@routine
def close_push(
    graph: Adjacency, slots: Slots, net: Network, weights: Weights, tape: Tape, layer: int
) -> None:
    settle(graph, slots, tape, layer, weights.status[1])
    forward(graph, slots, net, weights, tape, layer)


@routine
def pull(
    graph: Adjacency,
    slots: Slots,
    net: Network,
    weights: Weights,
    tape: Tape,
    count: int,
    reached: int,
) -> None:
    """Run the last two layers for the first `count` pullers."""
    lay_pull(graph, net, weights, tape, count, reached)
    for layer in range(net.pushes, net.pushes + 2):
        forward(graph, slots, net, weights, tape, layer)


@inlined
def score(net: Network, weights: Weights, tape: Tape, layer: int, i: int) -> float:
    """Return the score of the i-th node of `layer`: a first guess after the pushes, or the last."""
    row = load(weights.rows, table_start(net, layer) + SCORE)
    return dot(load(tape.state, tape.level[layer + 1] + i), row)


@inlined
def score_backward(
    net: Network, weights: Weights, tape: Tape, layer: int, i: int, change: float
) -> None:
    row, cell = table_start(net, layer) + SCORE, tape.level[layer + 1] + i
    accumulate(tape.gradient, cell, load(weights.rows, row) * change)
    accumulate(weights.gradient, row, load(tape.state, cell) * change)
