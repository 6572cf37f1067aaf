"""Lays out the nodes and edges that one query visits. Its cost follows a budget, not the graph."""

from typing import NamedTuple

import numpy as np

from kbinfer.compiled import inlined, routine, uniform
from kbinfer.graph import Adjacency
from kbinfer.walks.learned.network import STEP_ROWS, Network, Weights, need, table_start
from kbinfer.walks.lookup import bucket_of, degree_of
from kbinfer.walks.prefetch import prefetch
from kbinfer.walks.rows import table
from kbinfer.walks.slots import Slots, codes_of, fill_codes

MOST_PULLERS = 160  # candidates in one pull
_PULLED_EDGES = 65_536  # most edges that one candidate reads
_PULLED_RUN = 4096  # most edges that it reads of one step
_CROWDED = 16_384  # a candidate with more edges reads only so many of all its steps
_LINE = 16  # a long run is sampled in blocks of edges, which share a cache line
_RUNS_IN_BUDGET = 24  # one run gets at most this part of a push's budget
_LINGERING = 0.2  # mass that stays on a node when its walkers move on
_ASKED_BOOST = 4.0  # known answers are the best leads to new ones


class Tape(NamedTuple):
    """One query. Every node met has a *place*, in order of arrival; the source has place 0.

    Level 0 holds the source's state, and level l + 1 the states after layer l, in the *cells*
    level[l + 1]:level[l + 2]. In a push the cells follow the places; after that they follow
    `pullers`. Cell 0 stays zero, for nodes that had no state before.

    Layer l owns the *bundles* bundles[l]:bundles[l + 1]. A bundle is edges of one step that
    share a hub cell, which sends in a push and receives in the pull; their other ends are the
    *spokes* spoke_start[b]:spoke_start[b + 1].
    """

    place: np.ndarray  # by entity, -1 if not met
    node: np.ndarray  # the next four: by place
    codes: np.ndarray
    mass: np.ndarray
    inflow: np.ndarray
    pullers: np.ndarray
    level: np.ndarray
    state: np.ndarray  # the next five: by cell
    message: np.ndarray
    gradient: np.ndarray
    live: np.ndarray
    mass_code: np.ndarray
    bundles: np.ndarray
    hub: np.ndarray  # the next five: by bundle
    hub_fan: np.ndarray
    row: np.ndarray
    weight: np.ndarray
    spoke_start: np.ndarray
    spoke: np.ndarray
    spoke_fan: np.ndarray
    scratch: np.ndarray

    @classmethod
    def of(cls, net: Network, entities: int, budget: int, guests: int) -> Tape:
        """Make room for `budget` edges a push, and `guests` nodes that are added by hand."""
        pushed = net.pushes * (budget + 2)
        places = min(entities, pushed + guests) + 1
        cells = net.pushes * places + 2 * MOST_PULLERS + 2
        bundles = pushed + MOST_PULLERS * net.steps + 1
        spokes = pushed + MOST_PULLERS * 2 * max(_PULLED_EDGES, net.steps) + 1
        level = np.zeros(net.pushes + 4, np.int64)
        level[:2] = 1, 2
        return cls(
            place=np.full(entities, -1, np.int32),
            node=np.zeros(places, np.uint32),
            codes=np.zeros(places, np.int32),
            mass=np.zeros(places, np.float32),
            inflow=np.zeros(places, np.float32),
            pullers=np.zeros(MOST_PULLERS, np.int32),
            level=level,
            state=table(cells),
            message=table(cells),
            gradient=table(cells),
            live=np.zeros(cells, np.uint8),
            mass_code=np.zeros(cells, np.uint8),
            bundles=np.zeros(net.pushes + 3, np.int64),
            hub=np.zeros(bundles, np.uint32),
            hub_fan=np.zeros(bundles, np.uint8),
            row=np.zeros(bundles, np.uint32),
            weight=np.zeros(bundles, np.float32),
            spoke_start=np.zeros(bundles + 1, np.uint32),
            spoke=np.zeros(spokes, np.uint32),
            spoke_fan=np.zeros(spokes, np.uint8),
            scratch=table(2),
        )


@inlined
def level_size(tape: Tape, level: int) -> int:
    return tape.level[level + 1] - tape.level[level]


@inlined
def cell_before(net: Network, tape: Tape, layer: int, i: int) -> int:
    """Return the cell that holds the earlier state of the i-th node of `layer`."""
    if layer == net.pushes:
        return tape.level[layer] + tape.pullers[i]
    return tape.level[layer] + i if i < level_size(tape, layer) else 0


@inlined
def _record(tape: Tape, bundle: int, hub: int, row: int, fan: int, weight: float, end: int) -> None:
    tape.hub[bundle] = hub
    tape.row[bundle] = row
    tape.hub_fan[bundle] = bucket_of(fan)
    tape.weight[bundle] = weight
    tape.spoke_start[bundle + 1] = end


@routine
def begin(graph: Adjacency, slots: Slots, tape: Tape, source: int, step: int) -> None:
    tape.place[source] = 0
    tape.node[0] = source
    tape.codes[0] = codes_of(graph, slots, source, step ^ 1)
    tape.mass[0] = 1


@routine
def finish(net: Network, tape: Tape) -> None:
    for place in range(level_size(tape, net.pushes)):
        tape.place[tape.node[place]] = -1


@routine
def lay_push(
    graph: Adjacency, net: Network, weights: Weights, tape: Tape, layer: int, budget: int, key: int
) -> None:
    """Share `budget` edges among the nodes met, by the root of their mass, then among their runs.

    A sampled edge is weighted by the edges that it stands for.
    """
    senders = met = level_size(tape, layer)
    cells, rows = tape.level[layer + 1], table_start(net, layer) + STEP_ROWS
    bundle = tape.bundles[layer]
    spoke = tape.spoke_start[bundle] + 0
    roots = 0.0
    for place in range(senders):
        tape.inflow[place] = _LINGERING * tape.mass[place]
        roots += np.sqrt(tape.mass[place])
    credit = uniform(key, layer)
    for place in range(senders):
        low, high = graph.first[tape.node[place]], graph.first[tape.node[place] + 1]
        runs = max(1, high - low)
        quota = budget * min(np.sqrt(tape.mass[place]) / (roots * runs), 1 / _RUNS_IN_BUDGET)
        for run in range(low, high):
            credit += quota
            allowed = int(credit)
            credit -= allowed
            if allowed == 0:
                continue
            size = graph.start[run + 1] - graph.start[run]
            taken = min(allowed, size)
            share = tape.mass[place] / np.float32(runs * taken)
            if layer == 0 and graph.step[run] == weights.status[1]:
                share *= np.float32(_ASKED_BOOST)
            stride = (size << 24) // taken if taken < size else 1 << 24  # fixed point
            at = (graph.start[run] << 24) + int(credit * (stride - 1))
            for _ in range(taken):
                edge = np.uint32(at >> 24)
                at += stride
                node = np.uint32(graph.target[edge])
                known = tape.place[node]
                fresh = known < 0  # branches here would be mispredicted half of the time
                to = np.uint32(met if fresh else known)
                tape.place[node] = to
                tape.node[to] = node
                tape.inflow[np.uint32(met)] = 0
                tape.inflow[to] += share
                met += fresh
                tape.spoke[np.uint32(spoke)] = cells + to
                tape.spoke_fan[np.uint32(spoke)] = graph.far_fan[edge]
                spoke += 1
            need(net, weights, rows + graph.step[run])
            hub = tape.level[layer] + place
            _record(tape, bundle, hub, rows + graph.step[run], size, stride / 2**24, spoke)
            bundle += 1
    tape.level[layer + 2] = cells + met
    tape.bundles[layer + 1] = bundle


@routine
def settle(graph: Adjacency, slots: Slots, tape: Tape, layer: int, step: int) -> None:
    """Note the random-walk mass of the nodes of a push, and the codes of the new ones."""
    exponents = tape.mass.view(np.int32)
    for place in range(level_size(tape, layer + 1)):
        tape.mass[place] = tape.inflow[place]
        halvings = 128 - (exponents[place] >> 23)
        tape.mass_code[tape.level[layer + 1] + place] = max(0, min(15, halvings * 3 // 4))
    old, met = level_size(tape, layer), level_size(tape, layer + 1)
    fill_codes(graph, slots, tape.node[old:met], step ^ 1, tape.codes[old:met])


@inlined
def invite(net: Network, tape: Tape, node: int) -> int:
    """Add a node to the last push, if no walker reached it. Return its place."""
    if tape.place[node] < 0:
        place = level_size(tape, net.pushes)
        tape.place[node] = place
        tape.node[place] = node
        tape.inflow[place] = 0
        tape.level[net.pushes + 1] += 1
    return tape.place[node]


@routine
def lay_pull(
    graph: Adjacency, net: Network, weights: Weights, tape: Tape, count: int, reached: int
) -> None:
    """Let the first `count` pullers read their edges from the first `reached` places."""
    layer = net.pushes
    senders, cells = tape.level[layer], tape.level[layer + 1]
    rows = table_start(net, layer) + STEP_ROWS
    bundle = tape.bundles[layer]
    spoke = tape.spoke_start[bundle] + 0
    for i in range(count):
        node = tape.node[tape.pullers[i]]
        tape.mass_code[cells + i] = tape.mass_code[senders + tape.pullers[i]]
        tape.mass_code[cells + count + i] = tape.mass_code[cells + i]
        low, high = graph.first[node], graph.first[node + 1]
        room = _PULLED_EDGES if degree_of(graph, node) <= _CROWDED else _PULLED_RUN
        most = max(1, min(_PULLED_RUN, room // max(1, high - low)))
        for run in range(low, high):
            size = graph.start[run + 1] - graph.start[run]
            stride = 1 if size <= most else (size + most - 1) // most
            block = size if stride == 1 else min(_LINE, 1 + most // _LINE)
            at, end = graph.start[run] + 0, graph.start[run + 1]
            while at < end:
                prefetch(graph.target, at + 4 * block * stride)
                prefetch(graph.far_fan, at + 4 * block * stride)
                for edge in range(at, min(at + block, end)):
                    place = np.uint32(tape.place[np.uint32(graph.target[np.uint32(edge)])])
                    tape.spoke[np.uint32(spoke)] = senders + place
                    tape.spoke_fan[np.uint32(spoke)] = graph.far_fan[np.uint32(edge)]
                    spoke += place < reached
                at += block * stride
            if spoke > tape.spoke_start[bundle]:
                row = rows + (graph.step[run] ^ 1)
                need(net, weights, row)
                _record(tape, bundle, cells + i, row, size, stride, spoke)
                bundle += 1
    tape.level[layer + 2] = cells + count
    tape.level[layer + 3] = cells + 2 * count
    tape.bundles[layer + 1] = tape.bundles[layer + 2] = bundle
