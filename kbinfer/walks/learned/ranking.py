"""Picks each question's candidates with the learned walks, and scores them."""

import numpy as np

from kbinfer.compiled import kernel, mix, routine
from kbinfer.graph import Adjacency, Questions
from kbinfer.walks.learned.layers import close_push, pull, score, spread
from kbinfer.walks.learned.network import Network, Weights, ask
from kbinfer.walks.learned.tape import MOST_PULLERS, Tape, finish, invite, level_size
from kbinfer.walks.lookup import edge_span
from kbinfer.walks.rows import WIDTH
from kbinfer.walks.select import STRUCK, Shortlists, best
from kbinfer.walks.slots import Slots

OUTPUTS = 3 + WIDTH  # last score, first guess, random-walk mass as a code, last state


@routine
def _first_guesses(
    graph: Adjacency, net: Network, weights: Weights, tape: Tape, listed: np.ndarray, met: int
) -> None:
    """Put first guesses in `inflow`, with known answers and listed entities struck out."""
    for place in range(met):
        tape.inflow[place] = score(net, weights, tape, net.pushes - 1, place)
    low, high = edge_span(graph, tape.node[0], weights.status[1])
    for struck in (listed, graph.target[low:high]):
        for node in struck:
            if node >= 0 and tape.place[node] >= 0:
                tape.inflow[tape.place[node]] = STRUCK


@kernel
def rank(
    graph: Adjacency,
    slots: Slots,
    net: Network,
    weights: Weights,
    tape: Tape,
    leads: Questions,
    lists: Shortlists,
    budget: int,
    seed: int,
) -> np.ndarray:
    """Fill the free natural places of each list, and score it: float32 (places, OUTPUTS).

    The choice is among the nodes that walkers reach and the answers of `leads`. Sampling is
    seeded by the question, so neither batches nor threads change a result.
    """
    out = np.zeros((len(lists.entity), OUTPUTS), np.float32)
    chosen = np.empty(len(lists.entity) + 1, np.int32)
    for q in range(len(leads.entity)):
        source, step = leads.entity[q] + 0, leads.step[q] + 0
        low, split, high = lists.start[q], lists.start[q] + lists.natural[q], lists.start[q + 1]
        if step != weights.status[1]:
            ask(net, weights, step)
        key = mix(mix(seed, source), step)
        reached = spread(graph, slots, net, weights, tape, source, budget, key)
        for node in leads.answer[leads.start[q] : leads.start[q + 1]]:
            invite(net, tape, node)
        met, filled = level_size(tape, net.pushes), low
        for at in range(low, high):
            if lists.entity[at] >= 0:
                invite(net, tape, lists.entity[at])
                filled += at < split
        close_push(graph, slots, net, weights, tape, net.pushes - 1)
        _first_guesses(graph, net, weights, tape, lists.entity[low:filled], met)
        for i in range(best(tape.inflow[:met], chosen[: split - filled])):
            lists.entity[filled + i] = tape.node[chosen[i]]
        count = 0
        for at in range(low, high):
            if lists.entity[at] >= 0:
                tape.pullers[count] = tape.place[lists.entity[at]]
                chosen[count] = at
                count += 1
            if count == MOST_PULLERS or at == high - 1:
                pull(graph, slots, net, weights, tape, count, reached)
                for i in range(count):
                    cell = tape.level[net.pushes + 2] + i
                    out[chosen[i], 0] = score(net, weights, tape, net.pushes + 1, i)
                    out[chosen[i], 1] = score(net, weights, tape, net.pushes - 1, tape.pullers[i])
                    out[chosen[i], 2] = tape.mass_code[cell]
                    for k in range(WIDTH):
                        out[chosen[i], 3 + k] = tape.state[cell, k]
                count = 0
        finish(net, tape)
    return out
