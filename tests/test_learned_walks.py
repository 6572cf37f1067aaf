"""The compiled walks against a plain torch version that visits every edge."""

import numba
import numpy as np
import pytest
import torch
from conftest import edges_of, random_graph

from kbinfer.graph import BUCKET_OF, BUCKETS, Graph, Questions
from kbinfer.walks.learned import layers, network, training
from kbinfer.walks.learned.network import STEP_ROWS, Network, Weights, fan_scales
from kbinfer.walks.learned.ranking import rank
from kbinfer.walks.learned.tape import Tape, finish, invite
from kbinfer.walks.rows import WIDTH
from kbinfer.walks.select import Shortlists
from kbinfer.walks.slots import Slots, slot_codes

NO_LIMIT = 200_000


@numba.njit
def compiled(graph, slots, net, weights, tape, source, step, pull):
    """Score every entity, and put the gradient of sum(scores * pull) in `weights`."""
    network.ask(net, weights, step)
    reached = layers.spread(graph, slots, net, weights, tape, source, NO_LIMIT, step)
    for node in range(len(pull)):
        tape.pullers[node] = invite(net, tape, node)
    layers.close_push(graph, slots, net, weights, tape, net.pushes - 1)
    layers.pull(graph, slots, net, weights, tape, len(pull), reached)
    scores, transposed = np.empty(len(pull)), np.empty_like(net.matrices)
    for node in range(len(pull)):
        scores[node] = layers.score(net, weights, tape, net.pushes + 1, node)
        layers.score_backward(net, weights, tape, net.pushes + 1, node, pull[node])
    training.transpose(net.matrices, transposed)
    layers.backward(graph, slots, net, weights, tape, transposed, 0.0, 0.0)
    training.credit_asked_rows(net, weights)
    finish(net, tape)
    return scores


def plain(graph, net, rows, matrices, source, step):
    edges, nodes, scales = sorted(edges_of(graph)), range(graph.size), torch.tensor(fan_scales())
    fan = {(v, s): sum(edge[:2] == (v, s) for edge in edges) for v, s, _ in edges}
    runs = {v: [s for u, s in fan if u == v] for v in nodes}
    tables, slots = rows.view(-1, STEP_ROWS + net.steps, WIDTH), Slots.of(graph)

    def size(v, s):
        return int(BUCKET_OF[fan[v, s]])

    def coded(table, base, v, s):
        codes = slot_codes(graph.adjacency, slots, np.int32([v]), np.int32([s]))[0]
        return sum(table[base + i * BUCKETS + int(code)] for i, code in enumerate(codes))

    def profile(table, v):
        total = sum(table[STEP_ROWS + s] * (0.8 + 0.2 * size(v, s)) for s in runs[v])
        return total / (len(runs[v]) + 1) ** 0.5

    state, mass = {source: tables[0, network.SOURCE]}, {source: 1.0}
    for layer, table in enumerate(tables[: net.pushes + 2]):
        senders = set(mass) if layer <= net.pushes else set()
        message = {v: old * table[network.KEEP] for v, old in state.items()}
        inflow = {v: 0.2 * own for v, own in mass.items()}
        for v, s, target in edges:
            if v in senders:
                weight = table[STEP_ROWS + s] + table[network.ASKED + (s != step)] * (
                    s // 2 == step // 2
                )
                sent = (
                    state[v] * weight * scales[size(v, s)] * scales[BUCKETS + size(target, s ^ 1)]
                )
                message[target] = message.get(target, 0) + sent
                boost = 4 if (layer, s) == (0, step) else 1
                inflow[target] = inflow.get(target, 0) + boost * mass[v] / len(runs[v]) / fan[v, s]
        mass = inflow if layer < net.pushes else mass
        for v in nodes if layer >= net.pushes - 1 else mass:
            total = message.get(v, torch.zeros(WIDTH))
            squashed = 2 * total / ((2 * total.abs() + 1).sqrt() + 1)
            halvings = 1 - int(np.floor(np.log2(np.float32(mass.get(v, 1e-30)))))
            x = squashed @ matrices[layer * WIDTH : (layer + 1) * WIDTH]
            x = x + table[network.MASS_CODES + np.clip(halvings * 3 // 4, 0, 15)]
            x = (
                x
                + coded(table, network.NODE_CODES, v, step ^ 1)
                + coded(table, network.SOURCE_CODES, source, step)
            )
            if layer == net.pushes:
                x = x + profile(tables[-2], v) + profile(tables[-1], source)
            state[v] = state.get(v, 0) + (x / ((x * x).mean() + 0.5).sqrt()).relu()
    return torch.stack([state[v] @ tables[net.pushes + 1, network.SCORE] for v in nodes])


def random_network(graph, pushes, rng):
    net = Network.initial(graph.steps, pushes, rng)
    for table in (net.shared, net.own):
        table += rng.normal(0, 0.2, table.shape)
    return net


@pytest.mark.parametrize("seed", range(6))
def test_scores_and_gradients_match_torch(seed):
    rng, graph = np.random.default_rng(seed), random_graph(seed, entities=16, facts=22 + 8 * seed)
    net, source, step = random_network(graph, 2 + seed % 2, rng), int(graph.facts[seed, 0]), seed
    weights, tape, pull = (
        Weights.of(net),
        Tape.of(net, graph.size, NO_LIMIT, graph.size),
        rng.normal(size=graph.size),
    )
    scores = compiled(graph.adjacency, Slots.of(graph), net, weights, tape, source, step, pull)

    rows = torch.tensor(
        net.shared + net.own.reshape(net.steps, -1, WIDTH)[step], requires_grad=True
    )
    matrices = torch.tensor(net.matrices, requires_grad=True)
    expected = plain(graph, net, rows, matrices, source, step)
    (expected * torch.tensor(pull)).sum().backward()
    np.testing.assert_allclose(scores, expected.detach(), atol=2e-3)
    np.testing.assert_allclose(weights.gradient, rows.grad, atol=5e-3, rtol=1e-3)
    np.testing.assert_allclose(weights.matrix_gradient, matrices.grad, atol=5e-3, rtol=1e-3)
    assert not tape.gradient.any()
    assert (tape.place == -1).all()


@pytest.mark.parametrize("budget", [50, 400])
def test_a_push_keeps_to_its_budget_and_lists_only_new_answers(budget):
    graph = random_graph(1, entities=300, facts=9000)
    net = random_network(graph, 2, np.random.default_rng(0))
    tape, asked = Tape.of(net, graph.size, budget, 10), Questions.open(np.array([7]), np.array([2]))
    lists = Shortlists(np.array([0, 20]), np.array([20]), np.full(20, -1, np.int32))
    rank(graph.adjacency, Slots.of(graph), net, Weights.of(net), tape, asked, lists, budget, 0)
    assert np.diff(tape.spoke_start[tape.bundles[:3]]).max() <= budget + 1
    assert len(set(lists.entity) - {-1} - set(graph.neighbours(7, 2))) == 20


def test_a_hub_reads_a_sample_that_stands_for_all_its_edges():
    count, rng = 40_000, np.random.default_rng(0)
    facts = np.column_stack([np.arange(1, count), np.arange(1, count) % 4, np.zeros(count - 1)])
    few = random_graph(0, entities=count, relations=4, facts=1)
    graph = Graph.build(few.ids, few.ids, few.relations, facts)
    net = random_network(graph, 2, rng)
    tape, asked = Tape.of(net, count, 10**6, 10), Questions.open(np.array([7]), np.array([2]))
    lists = Shortlists(np.array([0, 1]), np.array([1]), np.zeros(1, np.int32))
    rank(graph.adjacency, Slots.of(graph), net, Weights.of(net), tape, asked, lists, 10**6, 0)
    low, high = tape.bundles[2:4]
    read = np.diff(tape.spoke_start[low : high + 1])
    assert read.sum() < 4200
    np.testing.assert_allclose(read * tape.weight[low:high], [count / 4] * 4, rtol=0.02)
