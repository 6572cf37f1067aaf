"""Finds the path types from some nodes to a target, with their walk probabilities, from both ends.

A type's *code* has a digit for each step, the first step highest, in base steps + 1.
"""

from typing import NamedTuple

import numpy as np

from kbinfer.compiled import kernel, mix, uniform
from kbinfer.graph import Adjacency
from kbinfer.walks.mass import Strategy, Walker, send, settle
from kbinfer.walks.meeting import visible_run
from kbinfer.walks.trails import LONGEST, Hidden


class Reach(NamedTuple):
    """How far a search goes from each end, how it walks, and after how many rows a side stops."""

    near: int
    far: int
    strategy: Strategy
    rows: int


def longest_coded(steps: int) -> int:
    return min(LONGEST, int(62 / np.log2(steps + 1)))


def decoded(codes: np.ndarray, steps: int) -> np.ndarray:
    """Return the paths of these codes: int32 (n, LONGEST), padded with -1."""
    powers = (steps + 1) ** np.arange(longest_coded(steps), dtype=np.int64)
    place = (codes[:, None] >= powers).sum(1, keepdims=True) - 1 - np.arange(LONGEST)
    digits = codes[:, None] // powers[place.clip(0)] % (steps + 1)
    return np.where(place >= 0, digits - 1, -1).astype(np.int32)


@kernel
def fan_out(
    graph: Adjacency, walker: Walker, steps: int, nodes: np.ndarray, weights: np.ndarray,
    hidden: Hidden, reach: Reach, backward: bool, seed: int,
) -> tuple[list[tuple[int, int, float]], list[int]]:  # fmt: skip
    """Walk every type. Return rows (code, node, mass), and where those of each length begin."""
    rows = [(0, nodes[i] + 0, weights[i]) for i in range(len(nodes))]
    levels, latest, scale = [0, len(rows)], np.full(steps, -1), 1
    for depth in range(reach.far if backward else reach.near):
        row = levels[depth]
        while row < levels[depth + 1] and len(rows) < reach.rows:
            code, offers, offered = rows[row][0], [(0, 0, 0)][:0], [0][:0]
            while row < levels[depth + 1] and rows[row][0] == code:
                for run in range(graph.first[rows[row][1]], graph.first[rows[row][1] + 1]):
                    if latest[graph.step[run]] < 0:
                        offered.append(graph.step[run] + 0)
                    offers.append((row, run + 0, latest[graph.step[run]]))
                    latest[graph.step[run]] = len(offers) - 1
                row += 1
            for taken in offered:
                step, at, latest[taken], walker.size[1] = taken ^ backward, latest[taken], -1, 0
                longer = code + (step + 1) * scale if backward else code * (steps + 1) + step + 1
                key = mix(seed, longer)
                while at >= 0:
                    sender, run, at = offers[at]
                    _, node, mass = rows[sender]
                    low, chance = graph.start[run] + 0, uniform(key, -node)
                    fan, skip = visible_run(graph, hidden, node, taken, low, graph.start[run + 1])
                    if fan > 0:
                        strategy = reach.strategy
                        send(
                            graph, walker, 1, low, fan, skip, mass, strategy, backward, chance, key
                        )
                settle(graph, walker, 1, step, hidden, reach.strategy, backward)
                for i in range(walker.size[1]):
                    rows.append((longer, walker.node[1, i] + 0, walker.mass[1, i]))
        levels.append(len(rows))
        scale *= steps + 1
    return rows, levels


@kernel
def search(
    graph: Adjacency, walker: Walker, steps: int, nodes: np.ndarray, weights: np.ndarray,
    target: int, hidden: Hidden, reach: Reach, seed: int,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    """Return the code and the walk probability of each type of up to near + far steps."""
    ends = np.full(1, target, np.int32), np.ones(1)
    ahead, lengths = fan_out(graph, walker, steps, nodes, weights, hidden, reach, False, seed)
    behind, depths = fan_out(graph, walker, steps, *ends, hidden, reach, True, seed)
    found, earlier, latest = {0: 0.0}, np.empty(len(behind), np.int64), walker.inflow
    for far in range(reach.far + 1):
        for row in range(depths[far], depths[far + 1]):
            earlier[row], latest[behind[row][1]] = int(latest[behind[row][1]]) - 1, row + 1
        for row in range(lengths[1], len(ahead) if far == reach.far else lengths[2]):
            code, node, mass = ahead[row]
            partner = int(latest[node]) - 1
            while partner >= 0:
                whole = code * (steps + 1) ** far + behind[partner][0]
                found[whole] = found.get(whole, 0.0) + mass * behind[partner][2]
                partner = earlier[partner]
        for row in range(depths[far], depths[far + 1]):
            latest[behind[row][1]] = 0
    return np.array(list(found.keys()))[1:], np.array(list(found.values()))[1:]


@kernel
def around(
    graph: Adjacency, walker: Walker, steps: int, node: int, reach: Reach, backward: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return rows (code, c, P(node -> c)), or going `backward` (code, c, P(c -> node))."""
    ends, nothing = (np.full(1, node, np.int32), np.ones(1)), Hidden(-1, -1, -1)
    rows = fan_out(graph, walker, steps, *ends, nothing, reach, backward, node)[0][1:]
    code, other = np.array([row[0] for row in rows]), np.array([row[1] for row in rows])
    return code, other, np.array([row[2] for row in rows])
