"""The walk engine, path search, features and regression, against matrix products."""

import itertools

import numpy as np
import pytest
from conftest import edges_of, random_graph
from scipy import optimize, sparse

from kbinfer.graph import owners
from kbinfer.models.base import ANYWHERE
from kbinfer.models.ranking.terms import QUERY, Desk, Ranker, Terms, restarting, single, weighted
from kbinfer.walks import features, mass
from kbinfer.walks.mass import Strategy, Walker
from kbinfer.walks.regression import Problem, loss_and_gradient, solve
from kbinfer.walks.search import Reach, around, decoded, search
from kbinfer.walks.select import Shortlists
from kbinfer.walks.trails import EVERY_STEP, LONGEST, NOTHING, Hidden

EXACT = Strategy(mass.EXACT, 1)
STARTS = np.array([1, 4, 7], np.int32), np.array([0.5, 0.3, 0.2])


def padded(*paths):
    return np.array([[*path, *[-1] * (LONGEST - len(path))] for path in paths], np.int32)


def transitions(graph, hidden=NOTHING):
    """Return a row-normalised sparse matrix for each step."""
    matrices = np.zeros((graph.steps, graph.size, graph.size))
    for v, step, w in edges_of(graph):
        a, unseen, b = hidden
        whole = unseen == EVERY_STEP and {v, w} == {a, b}
        matrices[step, v, w] = not (whole or (v, step, w) in ((a, unseen, b), (b, unseen ^ 1, a)))
    return [sparse.csr_array(own / own.sum(1, keepdims=True).clip(1)) for own in matrices]


def chances(matrices, path):
    product = sparse.eye_array(matrices[0].shape[0])
    for step in path:
        product = product @ matrices[step]
    return product.toarray()


def logged(chance):
    return np.maximum(0.02, 1 + np.log(chance.clip(1e-99)) / 8) * (chance > 0)


def walked(graph, path, strategy, backward=False, hidden=NOTHING, seed=0, walker=None):
    walker, row = walker or Walker.of(graph.size), padded(path)[0]
    ends, weight = mass.walk(
        graph.adjacency, walker, *STARTS, row, hidden, strategy, backward, seed
    )
    assert len(set(ends)) == len(ends)
    return np.bincount(ends, weight, graph.size)


def expected(matrices, path, backward):
    start, product = np.bincount(*STARTS, matrices[0].shape[0]), chances(matrices, path)
    return product @ start if backward else start @ product


def hiding(graph, seed):
    s, r, o = graph.facts[seed].tolist()
    return [NOTHING, Hidden(s, 2 * r, o), Hidden(s, EVERY_STEP, o)][seed % 3]


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_exact_walks_are_matrix_products(seed, backward):
    graph, rng = random_graph(seed, facts=70), np.random.default_rng(seed)
    hidden, walker = hiding(graph, seed), Walker.of(graph.size)
    matrices = transitions(graph, hidden)
    for length in [*range(LONGEST + 1)] * 3:
        path = rng.integers(graph.steps, size=length)
        found = walked(graph, path, EXACT, backward, hidden, walker=walker)
        np.testing.assert_allclose(found, expected(matrices, path, backward), atol=1e-12)


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("kind", [mass.FINGERPRINTS, mass.PARTICLES])
def test_sampled_walks_are_unbiased(kind, backward):
    graph, path = random_graph(1, facts=150), (0, 3, 4)
    hidden, walker = hiding(graph, 1), Walker.of(graph.size)
    runs = np.array(
        [
            walked(graph, path, Strategy(kind, 6), backward, hidden, seed, walker)
            for seed in range(4000)
        ]
    )
    error = runs.mean(0) - expected(transitions(graph, hidden), path, backward)
    assert runs.std(0).max() > 0.01
    assert (np.abs(error) <= 4 * runs.std(0) / len(runs) ** 0.5 + 1e-12).all()


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("strategy", [Strategy(mass.TRUNCATION, 50), Strategy(mass.BEAM, 5)])
def test_truncation_takes_a_floor_off_after_each_step(strategy, backward):
    graph, path = random_graph(2, facts=150), (0, 3, 4)
    matrices, held = transitions(graph), np.bincount(*STARTS, graph.size)
    for step in path[:: -1 if backward else 1]:
        held = matrices[step] @ held if backward else held @ matrices[step]
        floor = 1 / 50 if strategy.kind == mass.TRUNCATION else np.sort(held)[-6]
        held = (held - floor).clip(0)
    assert held.any()
    np.testing.assert_allclose(walked(graph, path, strategy, backward), held, atol=1e-12)


@pytest.mark.parametrize(("near", "far"), [(4, 0), (2, 2), (3, 1), (1, 1), (3, 3)])
@pytest.mark.parametrize("seed", range(3))
def test_a_search_from_any_split_finds_every_type(seed, near, far):
    graph = random_graph(seed, relations=2 - (near + far > 4), facts=30)
    hidden, reach = hiding(graph, seed), Reach(near, far, EXACT, 10**9)
    matrices, target = transitions(graph, hidden), int(graph.facts[seed, 2])
    codes, chance = search(
        graph.adjacency, Walker.of(12), graph.steps, *STARTS, target, hidden, reach, 0
    )
    found = {tuple(p[p >= 0]): c for p, c in zip(decoded(codes, graph.steps), chance, strict=True)}
    every = (
        p for n in range(near + far) for p in itertools.product(range(graph.steps), repeat=n + 1)
    )
    wanted = {path: expected(matrices, path, False)[target] for path in every}
    assert found == pytest.approx({path: own for path, own in wanted.items() if own > 0})


def test_a_backward_search_gives_the_chance_from_every_constant():
    graph = random_graph(3)
    matrices, reach = transitions(graph), Reach(0, 2, EXACT, 10**9)
    codes, nodes, chance = around(graph.adjacency, Walker.of(12), graph.steps, 5, reach, True)
    paths = [path[path >= 0] for path in decoded(codes, graph.steps)]
    wanted = [chances(matrices, path)[node, 5] for path, node in zip(paths, nodes, strict=True)]
    np.testing.assert_allclose(chance, wanted)
    every = [*itertools.product(range(6), repeat=1), *itertools.product(range(6), repeat=2)]
    assert len(chance) == sum((chances(matrices, path)[:, 5] > 0).sum() for path in every)


def test_sampled_rows_have_the_features_of_the_graph_less_the_query_s_fact():
    graph, paths = random_graph(5, entities=20, facts=150), [(0,), (0, 1, 0), (2, 4), (2, 5), (3,)]
    facts, desk = graph.facts_of(0)[:8], Desk(20)
    queries = single(0, facts[:, 0])._replace(
        hidden=facts.copy(), answers=np.arange(9), answer=facts[:, 2].copy()
    )
    trie, column_of = (
        features.Trie(padded(*paths), EXACT, features.LOGGED),
        np.array([-1, 5, -1, -1, -1, -1]),
    )
    first, entity, stands_for, x, _ = features.sample(
        graph.adjacency,
        desk.walker,
        desk.slot,
        trie,
        queries,
        column_of,
        np.arange(20, dtype=np.int32),
        np.ones(20),
        1000,
    )
    for q, (s, _, o) in enumerate(facts.tolist()):
        own, matrices = entity[first[q] : first[q + 1]], transitions(graph, Hidden(s, 0, o))
        assert own[0] == o
        assert set(own[1:]) == set(range(20)) - {s, *graph.neighbours(s, 0)}
        fans = (matrices[1].toarray() > 0).sum(1)[own]
        popular = (0.3 + 0.25 * np.log(fans.clip(1))) * (fans > 0)
        wanted = np.column_stack(
            [*(logged(chances(matrices, path)[s, own]) for path in paths), popular]
        )
        np.testing.assert_allclose(x[first[q] : first[q + 1]], wanted, atol=1e-6)
    assert (stands_for == 1).all()


def scores_of(ranker, queries, width):
    lists = Shortlists(np.array([0, width]), np.array([width]), np.full(width, -1, np.int32))
    scores = ranker.rank(queries, lists)
    return {e: score for e, score in zip(lists.entity.tolist(), scores, strict=True) if e >= 0}


def test_a_score_is_the_weighted_sum_of_every_kind_of_term():
    graph = random_graph(6, entities=20, facts=150)
    parts = [
        (QUERY, padded((2, 4), (3,))),
        (QUERY, padded((2, 4), (4, 2))[None]),
        (ANYWHERE, padded((4,))),
        (9, padded((), (3, 2))),
    ]
    terms = Terms.joined([Terms.unweighted(0, *part, features.LOGGED) for part in parts])
    terms, matrices = (
        terms._replace(weight=np.array([1, -0.5, 2, 0.7, 0.4, 1.5])),
        transitions(graph),
    )
    a, b, c = (logged(chances(matrices, path)) for path in ((2, 4), (3,), (4, 2)))
    d = chances(matrices, (3, 2)) ** 0.25
    fans = (matrices[5].toarray() > 0).sum(1)
    popular = (0.3 + 0.25 * np.log(fans.clip(1))) * (fans > 0)
    total = (
        a[1]
        - 0.5 * b[1]
        + 2 * a[1] * c[1]
        + 0.7 * popular
        + 0.1 * 0.4 * np.eye(20)[9]
        + 0.1 * 1.5 * d[9] / d[9].max()
    )
    total[graph.neighbours(1, 0)] = -np.inf
    found = scores_of(Ranker(graph, terms, np.arange(20), None, EXACT), single(0, np.array([1])), 6)
    assert found == pytest.approx({e: total[e] for e in np.argsort(-total)[:6]}, abs=1e-5)


def test_the_walk_with_restart_is_personalised_pagerank():
    graph = random_graph(7, facts=80)
    counts = np.zeros((12, 12))
    for v, _, w in edges_of(graph):
        counts[v, w] += 1
    moves, start = counts / counts.sum(1, keepdims=True), np.bincount(*STARTS, 12)
    wanted = sum(0.3 * 0.7**k * start @ np.linalg.matrix_power(moves, k) for k in range(1, 7))
    ranker = Ranker(graph, restarting(np.array([0])), np.arange(12), np.ones(12, bool), EXACT)
    found = scores_of(ranker, weighted(0, [STARTS[0]], [STARTS[1]]), 12)
    assert found == pytest.approx(dict(enumerate(np.log(wanted))), abs=1e-5)


@pytest.mark.parametrize("seed", [1, 2])
def test_a_step_along_any_edge_hides_too(seed):
    graph = random_graph(seed, entities=8, facts=60)
    hidden = hiding(graph, seed)
    counts = sum((own > 0).toarray() * 1.0 for own in transitions(graph, hidden))
    wanted = np.bincount(*STARTS, 8) @ np.linalg.matrix_power(counts / counts.sum(1)[:, None], 2)
    np.testing.assert_allclose(walked(graph, [mass.ANY_STEP] * 2, EXACT, hidden=hidden), wanted)


def test_the_regression_reaches_the_elastic_net_optimum():
    rng, first = np.random.default_rng(0), np.arange(0, 301, 6)
    x = rng.random((300, 8)).astype(np.float32) * (rng.random((300, 8)) < 0.5)
    target, offset, rows = (np.arange(300) % 6 == 0) * 1.0, rng.random(300), owners(first)
    x[::6, :3] += 0.3
    held = sparse.csr_array(x)
    problem = Problem(held.indptr, held.indices, held.data, first, target, offset)

    def loss(weights):
        scores = x @ weights + offset
        return (np.log(np.bincount(rows, np.exp(scores))).sum() - scores @ target) / 50

    def penalised(both):
        return (
            loss(both[:8] - both[8:])
            + 0.03 * both.sum()
            + 0.005 * ((both[:8] - both[8:]) ** 2).sum()
        )

    best = optimize.minimize(penalised, np.zeros(16), bounds=[(0, None)] * 16, tol=1e-12).x
    found = solve(problem, np.zeros(8), 0.03, 0.01, 200)
    assert loss_and_gradient(problem, found)[0] == pytest.approx(loss(found))
    np.testing.assert_allclose(found, best[:8] - best[8:], atol=2e-3)
    assert 0 < np.count_nonzero(found) < 8
