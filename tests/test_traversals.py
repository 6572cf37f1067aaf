"""The files in cypher/, on the real Neo4j."""

import re
from pathlib import Path

import networkx as nx
import numpy as np
import py2neo
import pytest
from conftest import ROOT, edges_of, random_graph

from kbinfer import KnowledgeBase
from kbinfer.store import reading, traversals
from kbinfer.store.traversals import CypherPaths, cypher_file
from kbinfer.walks.between import Bounds, CompiledPaths

EXAMPLES = sorted(path.stem for path in (ROOT / "cypher" / "examples").glob("*.cypher"))


def cypher_paths(base, graph, hidden):
    hidden = zip(*graph.decode(graph.facts[hidden]), strict=True)
    return CypherPaths(base._database, graph, hidden)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    graph = random_graph(4, entities=30, facts=130)
    with KnowledgeBase(tmp_path_factory.mktemp("small") / "workspace") as base:
        base.load(list(zip(*graph.decode(graph.facts), strict=True)))
        base.cypher(
            "MATCH (a:Entity), (b:Entity) WHERE a.id < 'e0009' CREATE (a)-[:INFERRED]->(b)",
            write=True,
        )
        yield base, base._context.view().stored
        base.stop()


@pytest.mark.parametrize("bounds", [Bounds(1000, 1000), Bounds(9, 1), Bounds(11, 2)])
@pytest.mark.parametrize(("hidden_share", "crowd"), [(0, 2000), (0.3, 2000), (0.3, 15)])
def test_cypher_and_compiled_path_types_are_equal(small, bounds, hidden_share, crowd, monkeypatch):
    query = cypher_file("path_types").replace("> 2000 AS crowded", f"> {crowd} AS crowded")
    assert f"> {crowd} AS" in query
    monkeypatch.setattr(traversals, "cypher_file", lambda _: query)
    (base, graph), rng = small, np.random.default_rng(0)
    hidden = rng.random(len(graph.facts)) < hidden_share
    pairs = np.unique(
        np.concatenate([graph.facts[::5, ::2], rng.integers(30, size=(20, 2))]), axis=0
    )
    for limit in (7, 10**6):
        expected = CompiledPaths(graph, hidden).path_types(pairs, bounds, limit)
        assert len(expected) >= 7
        assert cypher_paths(base, graph, hidden).path_types(pairs, bounds, limit) == expected


@pytest.mark.parametrize("bounds", [Bounds(1000, 1000), Bounds(9, 1), Bounds(11, 2)])
def test_cypher_and_compiled_sets_are_equal_pair_by_pair(small, bounds):
    (base, graph), rng = small, np.random.default_rng(1)
    hidden = rng.random(len(graph.facts)) < 0.2
    pairs = np.concatenate([graph.facts[::9, ::2], rng.integers(5, size=(15, 2))])
    for method in ("pair_types", "flow_graphs"):
        expected = getattr(CompiledPaths(graph, hidden), method)(pairs, bounds)
        found = getattr(cypher_paths(base, graph, hidden), method)(pairs, bounds)
        assert expected.start[-1] > 20
        assert [own.tolist() for own in found] == [own.tolist() for own in expected]


@pytest.mark.parametrize(("nodes", "edges"), [(7, 1000), (1000, 3), (1000, 12)])
def test_reading_in_pages_gives_the_graph_that_was_loaded(small, monkeypatch, nodes, edges):
    monkeypatch.setattr(reading, "_PAGE", nodes)
    monkeypatch.setattr(reading, "_PAGE_EDGES", edges)
    monkeypatch.setattr(reading, "_size", lambda _: (1, 30))  # as if the edges lay unevenly
    read, loaded = reading.read_graph(small[0]._database), random_graph(4, entities=30, facts=130)
    assert read.decode(read.facts) == loaded.decode(loaded.facts)


@pytest.mark.parametrize("pair", [(0, 1), (2, 17), (20, 5), (11, 12)])
def test_the_flow_graph_has_every_short_path_and_no_cycle_or_dead_end(small, pair):
    (base, graph), (a, b) = small, pair
    hidden = np.arange(len(graph.facts)) % 7 == 0
    flow = cypher_paths(base, graph, hidden).flow_graph(a, b, Bounds(1000, 1000))
    found = {
        (
            graph.ids.find(e["source"]),
            2 * graph.relations.find(e["relation"]) + e["backward"],
            graph.ids.find(e["target"]),
        )
        for e in flow
    }
    edges = edges_of(graph.without(hidden))
    plain = nx.DiGraph((v, w) for v, _, w in edges)
    common = set(plain[a]) & set(plain[b])
    paths = [
        p
        for p in nx.all_simple_paths(plain, a, b, 3)
        if len(p) < 4 or not (set(p[1:3]) <= common and p[1] > p[2])
    ]
    hops = {hop for path in paths for hop in nx.utils.pairwise(path)}
    assert found == {edge for edge in edges if edge[::2] in hops} != set()
    assert nx.is_directed_acyclic_graph(nx.DiGraph(hops))


@pytest.fixture(scope="module")
def written(trained):
    base = trained[1]
    inference = base.infer()
    base.anomalies(write=True)
    base.communities(write=True)
    base.map(top=10, write=True)
    return base, inference


@pytest.mark.parametrize("name", EXAMPLES)
def test_each_example_finds_rows(written, name):
    base, _ = written
    query = cypher_file(f"examples/{name}")
    entity = base.cypher("MATCH (e)-[:INFERRED]->(), (e)-[:KBINFER_MEMBER_OF]->() RETURN e.id")[0]
    parameters = {"id": entity["e.id"], "first": "works_at", "second": "based_in"}
    rows = base.cypher(query, parameters)
    assert rows
    assert all(0 < row["probability"] < 1 for row in rows if row.get("probability") is not None)
    assert set(re.findall(r"\$(\w+)", query)) <= set(parameters)


def test_py2neo_reads_inferred_edges(written):
    base, inference = written
    status = base.server_status()
    client = py2neo.Graph(
        status["uri"], auth=(status["user"], Path(status["password_file"]).read_text())
    )
    best = client.run(cypher_file("examples/most_probable")).data()
    assert [row["probability"] for row in best] == inference.facts["probability"][:10].to_list()
    edge = client.match(r_type="INFERRED").first()
    assert set(edge) == {
        "relation",
        "probability",
        "walk_probability",
        "embedding_score",
        "reasons",
        "run",
    }
