"""Statistics, communities and the projection."""

import itertools
from collections import Counter

import networkx as nx
import numpy as np
import pytest
from conftest import graph_of, random_graph

from kbinfer.analysis import communities, projection
from kbinfer.analysis.statistics import analyze, diameter
from kbinfer.errors import InputError
from kbinfer.graph import Graph
from kbinfer.walks.affiliations import Affiliations, appraise, plant, sweep
from kbinfer.walks.plain import Plain

NOTHING = np.zeros(0, int)


def plain_form(graph):
    plain = nx.empty_graph(graph.size)
    plain.add_edges_from((s, o) for s, _, o in graph.facts.tolist() if s != o)
    return plain


@pytest.mark.parametrize("seed", range(15))
def test_statistics_agree_with_networkx(seed):
    graph = random_graph(seed, entities=60, facts=[1, 40, 70, 150, 600][seed % 5])
    plain, found = plain_form(graph), analyze(graph)
    parts = [plain.subgraph(own) for own in nx.connected_components(plain)]
    assert (found["diameter"], found["diameter_exact"]) == (max(map(nx.diameter, parts)), True)
    assert found["clustering"] == pytest.approx(nx.average_clustering(plain))
    assert found["transitivity"] == pytest.approx(nx.transitivity(plain))
    assert {r["degree"]: r["count"] for r in found["degrees"]} == Counter(
        d for _, d in plain.degree
    )
    assert {r["size"]: r["count"] for r in found["component_sizes"]} == Counter(map(len, parts))
    assert found["types"] == dict.fromkeys(graph.relations.tolist(), 0) | Counter(
        graph.decode(graph.facts)[1]
    )


def test_a_search_that_is_cut_short_gives_bounds():
    ring = np.array([(i, 0, (i + 1) % 101) for i in range(101)])
    assert diameter(Plain.of(ring, 101), np.full(101, 101), budget=1) == (50, 100)


def planted_communities(seed, count=20, nodes=600, size=40, density=0.35):
    rng = np.random.default_rng(seed)
    groups = [
        rng.choice(nodes, rng.integers(size // 2, 2 * size), replace=False) for _ in range(count)
    ]
    pairs = [p for own in groups for p in itertools.combinations(own, 2) if rng.random() < density]
    pairs += rng.integers(nodes, size=(len(pairs) // 50, 2)).tolist()
    rows = [(f"{a}", "knows", f"{b}") for a, b in pairs]
    return Graph.from_triples(*map(list, zip(*rows, strict=True))), [
        set(map(str, own)) for own in groups
    ]


def average_f1(graph, found, groups):
    members = [set(graph.ids.take(own)) for own in np.split(found.member, found.start[1:-1])]
    f1 = np.array([[2 * len(a & b) / (len(a) + len(b)) for a in members] for b in groups])
    return (f1.max(0).mean() + f1.max(1).mean()) / 2


@pytest.mark.parametrize("most", [20, None])
@pytest.mark.parametrize("seed", range(3))
def test_bigclam_recovers_planted_overlapping_communities(seed, most):
    graph, groups = planted_communities(seed)
    assert average_f1(graph, communities.detect(graph, most, 0, id), groups) >= 0.85


def test_sweeps_raise_the_likelihood_that_the_appraisal_describes():
    graph = planted_communities(0, count=4, nodes=80, size=20)[0]
    plain, state = Plain.of(graph.facts, graph.size), Affiliations.of(graph.size, 4)
    joined = nx.to_numpy_array(plain_form(graph)) > 0

    def likelihood(kept=slice(None)):
        f = np.zeros((graph.size, 4))
        for node, count in enumerate(state.count):
            f[node, state.community[node, :count]] = state.strength[node, :count]
        rate = f[:, kept] @ f[:, kept].T + 0.01
        return np.triu(np.where(joined, np.log(-np.expm1(-rate)), -rate), 1).sum()

    plant(plain, state, np.arange(graph.size), np.arange(4), np.ones(len(plain.near), bool))
    before = likelihood()
    for _ in range(5):
        sweep(plain, state, np.arange(graph.size), 0.01)
    assert likelihood() > before + 50
    worth = [likelihood() - likelihood(np.arange(4) != c) for c in range(4)]
    np.testing.assert_allclose(appraise(plain, state, 0.01)[1], worth, rtol=1e-3, atol=1e-2)


def test_a_community_is_described_by_what_its_members_share(people):
    found = communities.describe(people, communities.detect(people, 12, 0, id))
    assert [own["size"] for own in found] == sorted(
        (len(own["members"]) for own in found), reverse=True
    )
    share, hop, value = (
        found[0]["description"].split("; ")[0].replace("]-> ", "|").replace("% -[", "|").split("|")
    )
    step, value = 2 * people.relations.find(hop.replace(" ", "_")), people.ids.find(value)
    having = [
        value in people.neighbours(people.ids.find(m["id"]), step) for m in found[0]["members"]
    ]
    assert int(share) == pytest.approx(100 * np.mean(having), abs=1)


@pytest.mark.parametrize("group", [3, 20])
def test_the_projection_is_the_obvious_one_and_was_counted_first(world, group):
    graph = graph_of(world.edges)
    chosen, _ = projection.find_people(graph, None)
    assert {id_.split("-")[0] for id_ in graph.ids.take(np.flatnonzero(chosen))} == {"person"}
    recipe, rows = projection.plan(
        graph, chosen, group, NOTHING, graph.relations.find_all(["born_in"]), 0
    )
    uses = {row["relation"]: row["use"] for row in rows}
    assert [uses[r] for r in ("gender", "wrote", "born_in", "works_at", "child_of")] == [
        "ubiquitous",
        "sparse",
        "excluded",
        "shared",
        "direct",
    ]
    wanted = set()
    for (relation, value), own in world.edges.group_by("relation", "object"):
        if uses.get(relation) == "shared" and len(own) <= group:
            wanted |= {(a, relation, b) for a, b in itertools.permutations(own["subject"], 2)}
        for subject in own["subject"] if uses.get(relation) == "direct" else ():
            back = "reverse of child_of" if relation == "child_of" else relation
            wanted |= {(subject, relation, value), (value, back, subject)}
    made = projection.Origin.of(graph, recipe).whole
    assert set(zip(*made.decode(made.facts), strict=True)) == wanted
    assert len(wanted) <= sum(row["edges"] for row in rows if row["use"] in ("direct", "shared"))
    assert projection.plan(graph, chosen, group, NOTHING, NOTHING, 1)[1][0]["use"] == "frequent"


def test_one_popular_value_is_refused_before_any_edge_is_made():
    graph = Graph.from_triples(
        [f"p{i}" for i in range(20_000)], ["likes"] * 20_000, ["tea"] * 20_000
    )
    _, rows = projection.plan(
        graph, projection.find_people(graph, None)[0], 10**6, NOTHING, NOTHING, 0
    )
    with pytest.raises(InputError, match="399,980,000 edges"):
        projection.check_size(rows[0]["edges"])
