"""Path kernels against brute force over every trail."""

import itertools
from collections import Counter

import networkx as nx
import numpy as np
import pytest
from conftest import edges_of, random_graph

from kbinfer.graph import Questions, both_ways, oriented, owners
from kbinfer.models.fit_book import empty_book
from kbinfer.walks import audit, reasons, rules
from kbinfer.walks.between import Bounds, CompiledPaths
from kbinfer.walks.ranks import filtered_ranks
from kbinfer.walks.select import Shortlists
from kbinfer.walks.slots import Slots, slot_codes, vacancy
from kbinfer.walks.survey import survey
from kbinfer.walks.trails import EVERY_STEP, LONGEST, NOTHING, Hidden, Trails, walk
from kbinfer.walks.vectors import dense, inner_products, propose

SEEDS = pytest.mark.parametrize("seed", range(8))


def trails_from(edges, source, path):
    """Return each simple path with its probability."""
    found = {(source,): 1.0}
    for step in path:
        options = {
            trail: [o for v, s, o in edges if (v, s) == (trail[-1], step)] for trail in found
        }
        found = {
            (*t, o): found[t] / len(ends) for t, ends in options.items() for o in ends if o not in t
        }
    return found


def ends_of(edges, source, path, size):
    mass = np.zeros(size)
    for trail, chance in trails_from(edges, source, path).items():
        mass[trail[-1]] += chance
    return mass


def padded(path):
    return np.array([*path, *[-1] * (LONGEST - len(path))], np.int32)


def book_of(paths, precision):
    """Return these rules for relation 0, as seen from the subject."""
    both = np.array([[padded(path)] * 2 for path in paths])
    record = np.array([[100, 50]] * len(paths), np.int32)
    return rules.RuleBook(
        np.array([0] + [len(paths)] * 3), both, precision.astype(np.float32), record
    )


@SEEDS
@pytest.mark.parametrize("hide", ["nothing", "edge", "pair"])
def test_walks_from_a_weighted_set_are_exact(seed, hide):
    graph = random_graph(seed, entities=8, relations=2, facts=40)
    s, r, o = graph.facts[seed].tolist()
    hidden = {"nothing": NOTHING, "edge": Hidden(s, 2 * r, o), "pair": Hidden(s, EVERY_STEP, o)}[
        hide
    ]
    gone = {
        "nothing": lambda e: False,
        "edge": lambda e: e in ((s, 2 * r, o), (o, 2 * r + 1, s)),
        "pair": lambda e: {e[0], e[2]} == {s, o},
    }[hide]
    edges, starts, weights = (
        [e for e in edges_of(graph) if not gone(e)],
        np.array([s, o, 3]),
        np.array([0.5, 0.3, 0.2]),
    )
    for path in itertools.islice(itertools.product(range(4), repeat=1 + seed % 4), 40):
        ends, mass = walk(
            graph.adjacency, Trails.of(5000, 3), starts, weights, padded(path), hidden, 5000, 0
        )
        expected = sum(
            weight * ends_of(edges, start, path, 8)
            for start, weight in zip(starts, weights, strict=True)
        )
        np.testing.assert_allclose(np.bincount(ends, mass, 8), expected, atol=1e-12)


def test_sampled_walks_are_unbiased():
    graph, path, trails = (
        random_graph(0, entities=20, relations=1, facts=140),
        (0, 1, 0),
        Trails.of(6),
    )
    start = np.array([2]), np.array([1.0])
    runs = [
        walk(graph.adjacency, trails, *start, padded(path), NOTHING, 6, seed)
        for seed in range(6000)
    ]
    mean = np.mean([np.bincount(ends, mass, 20) for ends, mass in runs], axis=0)
    np.testing.assert_allclose(mean, ends_of(edges_of(graph), 2, path, 20), atol=0.005)


@SEEDS
def test_a_reason_is_the_likeliest_real_path_with_the_fact_hidden(seed):
    graph = random_graph(seed, entities=10, facts=70)
    path = np.random.default_rng(seed).integers(6, size=1 + seed % 4).tolist()
    facts = np.array([(s, 0, o) for s in range(10) for o in range(10)], np.int32)
    found, book = reasons.Found.of(len(facts)), book_of([path], np.zeros((1, 2, rules.BANDS)))
    reasons.find(
        graph.adjacency, Trails.of(reasons.BUDGET), reasons.Search.of(10), book, facts, found
    )
    for i, (s, _, o) in enumerate(facts.tolist()):
        edges = edges_of(graph) - {(s, 0, o), (o, 1, s)}
        matching = {t: p for t, p in trails_from(edges, s, path).items() if t[-1] == o}
        assert (found.rule[i, 0] == 0) == bool(matching)
        if matching:
            assert found.instances[i, 0] == len(matching)
            assert found.probability[i, 0] == pytest.approx(sum(matching.values()))
            assert matching[tuple(found.nodes[i, 0, : len(path) + 1])] == pytest.approx(
                max(matching.values())
            )


@SEEDS
def test_without_a_rule_the_reason_is_a_shortest_path(seed):
    graph = random_graph(seed, entities=25, facts=28)
    facts = np.concatenate([graph.facts, random_graph(seed + 50, entities=25).facts])
    found = reasons.Found.of(len(facts))
    reasons.find(
        graph.adjacency,
        Trails.of(reasons.BUDGET),
        reasons.Search.of(25),
        empty_book(3),
        facts,
        found,
    )
    for i, (s, r, o) in enumerate(facts.tolist()):
        edges = edges_of(graph) - {(s, 2 * r, o), (o, 2 * r + 1, s)}
        plain = nx.Graph([(s, s), *((v, w) for v, _, w in edges)])
        distance = nx.single_source_shortest_path_length(plain, s, LONGEST).get(o, 0)
        steps, nodes = (
            found.paths[i, 0][found.paths[i, 0] >= 0].tolist(),
            found.nodes[i, 0].tolist(),
        )
        assert (len(steps), found.probability[i, 0] > 0) == (distance, distance > 0)
        assert all((nodes[k], step, nodes[k + 1]) in edges for k, step in enumerate(steps))


@SEEDS
def test_rule_records_evidence_and_promise(seed):
    graph, rng = random_graph(seed, facts=60), np.random.default_rng(seed)
    paths, edges, nodes = [(2,), (2, 5), (4, 1, 3)], edges_of(graph), np.arange(12, dtype=np.int32)
    book, tally = book_of(paths, rng.random((3, 2, rules.BANDS))), rules.Tally.of(12)
    mass = np.array([[ends_of(edges, s, path, 12) for s in range(12)] for path in paths])
    true = np.array([[(s, 0, o) in edges for o in range(12)] for s in range(12)])
    band = (mass[..., None] < 0.6 / 3.0 ** np.arange(rules.BANDS - 1)).sum(-1)
    precision = np.array([book.precision[rule, 0][band[rule]] for rule in range(3)]) * (mass > 0)

    counts = rules.measure(graph.adjacency, tally, nodes, 0, book.paths[:, 0].copy()).sum(1)
    assert counts.tolist() == [[(own > 0).sum(), ((own > 0) & true).sum()] for own in mass]
    lists = Shortlists(np.arange(13) * 12, np.full(12, 12), np.tile(nodes, 12))
    said = rules.evidence(graph.adjacency, tally, book, Questions.open(nodes, 0 * nodes), lists)
    expected = [precision.max(0), precision.sum(0), (precision * mass).sum(0)]
    np.testing.assert_allclose(said[:, [0, 2, 3]].T, np.reshape(expected, (3, -1)), atol=1e-5)
    best = (precision * ~true).max((0, 2))
    np.testing.assert_allclose(
        rules.promise(graph.adjacency, tally, book, nodes, 0, 0.3), best * (best >= 0.3), atol=1e-6
    )


@SEEDS
def test_path_types_match_brute_force(seed):
    graph, bounds = random_graph(seed, facts=40), Bounds(hub=7, fanout=1 + seed % 3)
    edges, pairs = edges_of(graph), [(0, 1), (2, 3), (5, 4), (6, 6)]
    small = {
        v for v in range(12) if sum(v in (s, o) for s, _, o in graph.facts.tolist()) <= bounds.hub
    }
    paths, joined = Counter(), Counter()
    for (a, b), length in itertools.product(pairs, (1, 2, 3)):
        for steps in itertools.product(range(6), repeat=length):
            first = sorted(
                o for v, s, o in edges if (v, s) == (a, steps[0]) and o in small - {a, b}
            )
            count = sum(
                trail[-1] == b
                and set(trail[1:-1]) <= small
                and (length < 3 or trail[1] in first[: bounds.fanout])
                for trail in trails_from(edges, a, steps)
            )
            paths[steps] += count
            joined[steps] += count > 0
    found = CompiledPaths(graph).path_types(np.array(pairs), bounds, 10**6)
    assert {kind.steps: kind[1:] for kind in found} == {
        steps: (joined[steps], n) for steps, n in (+paths).items()
    }


@SEEDS
@pytest.mark.parametrize(
    ("entities", "facts", "longest"), [(15, 50, 6), (60, 9000, 3), (900, 2500, 6)]
)
def test_a_hidden_fact_measures_like_a_deleted_one(seed, entities, facts, longest):
    graph, rng = random_graph(seed, entities, facts=facts), np.random.default_rng(seed)
    slots, trees, nothing = Slots.of(graph), audit.Trees.of(entities), np.full((2, 3), -1, np.int32)
    for fact in graph.facts[rng.integers(len(graph.facts), size=6)]:
        edge = oriented(fact[None], np.array([0, 3, 4]))
        edges = np.concatenate([edge, edge])
        edges[1, 2 * rng.integers(2)] = rng.integers(entities)  # an error that would take its place
        hidden = audit.measure(graph.adjacency, slots, trees, edges, edge.repeat(2, 0), longest)
        deleted = audit.measure(
            graph.without(graph.mask(fact[None])).adjacency, slots, trees, edges, nothing, longest
        )
        np.testing.assert_allclose(hidden[0], deleted[0], rtol=1e-5)
        np.testing.assert_array_equal(hidden[1], deleted[1])


@SEEDS
def test_the_audit_counts_short_paths(seed):
    graph = random_graph(seed, facts=35)
    edges, asked = (
        edges_of(graph),
        np.array([(s, 0, o) for s in range(12) for o in range(s)], np.int32),
    )
    numbers, _ = audit.measure(
        graph.adjacency, Slots.of(graph), audit.Trees.of(12), asked, 0 * asked - 1, 3
    )
    for length in (1, 2, 3):
        paths = list(itertools.product(range(6), repeat=length))
        ends = {
            s: Counter(t[-1] for path in paths for t in trails_from(edges, s, path))
            for s in range(12)
        }
        assert numbers[:, audit.PATH_COUNTS + length - 1].tolist() == [
            ends[s][o] for s, _, o in asked.tolist()
        ]


def test_slots_count_edges_and_expect_what_is_missing(people):
    slots, everyone, step = (
        Slots.of(people),
        np.arange(people.size, dtype=np.int32),
        2 * people.relations.find("born_in"),
    )
    filled = np.bincount(people.facts_of(step // 2)[:, 0], minlength=people.size)
    codes = slot_codes(people.adjacency, slots, everyone, np.full(people.size, step, np.int32))
    assert codes[:, 0].tolist() == filled.tolist()
    person, rate = (
        np.char.startswith(people.ids.tolist(), "person"),
        vacancy(people.adjacency, slots, step, survey(people, step, people.size)),
    )
    assert np.median(rate[person & (filled == 0)]) > 10 * np.median(rate[~person | (filled > 0)])


@SEEDS
def test_vector_kernels_match_numpy(seed):
    rng, graph = np.random.default_rng(seed), random_graph(seed, entities=40, facts=300)
    x, weights, vectors = (
        rng.standard_normal(shape, np.float32)
        for shape in [(11, 7 + seed), (7 + seed, 64), (40, 64)]
    )
    probes, nodes = dense(x, weights), np.arange(40, dtype=np.int32)
    np.testing.assert_allclose(probes, x @ weights, atol=1e-4)
    scores = probes @ vectors.T
    np.testing.assert_allclose(
        inner_products(probes, np.arange(11), vectors, nodes[:11]), scores.diagonal(), atol=1e-3
    )
    lists = Shortlists(np.arange(12) * 10, np.full(11, 10), np.full(110, -1, np.int32))
    propose(
        graph.adjacency,
        vectors,
        nodes,
        nodes,
        probes,
        Questions.open(nodes[:11], np.ones(11)),
        lists,
        0,
        11,
        0.5,
    )
    for q, chosen in enumerate(lists.entity.reshape(11, 10)):
        scores[q, graph.neighbours(q, 1)] = -np.inf
        assert set(chosen) == {-1, *np.argsort(-scores[q])[:5]}


@SEEDS
def test_filtered_ranks_give_ties_their_mean(seed):
    rng, truth = np.random.default_rng(seed), random_graph(seed)
    questions = Questions.of(both_ways(truth.facts[::4]))
    listed = np.array([rng.permutation(12)[:6] for _ in questions.step], np.int32)
    scores = rng.integers(3, size=listed.shape).astype(np.float32)
    expected = []
    for q, answer in zip(owners(questions.start), questions.answer, strict=True):
        every = np.full(12, -1.0)
        every[listed[q]] = scores[q]
        rivals = np.delete(every, truth.neighbours(questions.entity[q], questions.step[q]))
        expected.append(1 + (rivals > every[answer]).sum() + (rivals == every[answer]).sum() / 2)
    start = np.arange(len(listed) + 1) * 6
    assert (
        filtered_ranks(truth.adjacency, questions, start, listed.ravel(), scores.ravel()).tolist()
        == expected
    )
