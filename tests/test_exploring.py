"""The exploring commands, and the other models, on a real workspace."""

import html
import re

import numpy as np
import polars as pl
import pytest
from conftest import TRIPLE, browse, cli, cli_json, graph_of, stored_triples

from kbinfer import InputError, KnowledgeBase, ModelError
from kbinfer.models.ranking.terms import Ranker
from kbinfer.store.traversals import cypher_file
from kbinfer.tasks import history
from kbinfer.tasks.fit_recommender import _lessons, fit_recommender
from kbinfer.tasks.recommend import candidates, query_of, ranked

SEARCH = """
search.value = "<b>"; search.dispatchEvent(new Event("input"));
const drawn = pen.getImageData(0, 0, canvas.width, canvas.height).data.some(value => value);
const count = query => document.querySelectorAll(query).length;
const counts = ["svg", ".matrix tr", "#rules details", "b"].map(count);
document.title = [found.value.split(" of ")[0], drawn, ...counts].join("|");
"""


def everything(base):
    indexes = base.cypher("SHOW INDEXES YIELD name RETURN name ORDER BY name")
    return stored_triples(base), base.cypher("MATCH (n) RETURN count(n)"), indexes


def test_communities_and_vectors_are_queryable_and_undone(trained, given):
    path, base = trained
    before, paths = everything(base), base.paths("person-100", "person-101", hub=12)
    base.communities(5, write=True)
    found = cli_json(path, "communities", "--count", 10, "--write")
    member = found[0]["members"][0]["id"]
    rows = base.cypher(cypher_file("examples/community_members"), {"id": member})
    assert found[0]["description"] in [row["description"] for row in rows]
    assert base.cypher("MATCH (c:KbinferCommunity) RETURN count(c) AS n") == [{"n": len(found)}]
    assert base.map(top=60, write=True).shape == (60, 5)
    near = base.cypher(cypher_file("examples/nearest_neighbours"), {"id": "city-30"})
    assert len(near) == 10
    assert near[0]["score"] >= near[-1]["score"] > 0.5
    assert base.status()["triples"] == len(given)
    assert base.paths("person-100", "person-101", hub=12) == paths
    assert [base.undo()["kind"] for _ in range(2)] == ["vectors", "communities"]
    assert everything(base) == before


@pytest.mark.parametrize("model", ["default", "pra", "naive-bayes"])
def test_every_rule_s_cypher_finds_instances(trained, model):
    base = trained[1]
    if model != "default":
        base.train(model, effort="quick", relations=["nationality"])
    rules = base.rules(["nationality"], model=model, top=25)
    assert "-[born in]-> x1 -[located in]-> o" in " ".join(rule["rule"] for rule in rules)
    for rule in rules:
        assert 0 <= rule["precision"] <= 1
        assert base.cypher(rule["cypher"])


def test_a_model_that_cannot_answer_names_one_that_can(trained, given):
    path, base = trained
    assert "commonest relation" in cli(path, "train", "--model", "majority").stdout
    s, _, o = given.filter(relation="works_at").row(0)
    assert len(base.predict(s, None, o, model="majority", top=3)) == 3
    for job in (base.infer, base.anomalies, base.rules, base.map):
        with pytest.raises(ModelError, match="--model default"):
            job(model="majority")
    with pytest.raises(ModelError, match="--model default"):
        base.predict(s, "works_at", model="majority")


def test_bulk_paths_from_cypher_give_the_same_model(trained):
    path, base = trained
    results = []
    for source in ("compiled", "cypher"):
        base.train("naive-bayes", effort="quick", relations=["based_in", "genre"], paths=source)
        results.append(base.rules(model="naive-bayes", top=10))
    assert results[0] == results[1] != []
    assert "rule, and its Cypher" in cli(path, "rules", "--model", "naive-bayes").stdout


def test_the_people_graph_has_a_workspace_of_its_own_and_an_honest_test(trained, tmp_path):
    path, base = trained
    assert "ubiquitous" in cli(path, "project", "--dry-run").stdout
    with pytest.raises(InputError, match="another graph"):
        base.project(path)
    with KnowledgeBase(tmp_path / "people") as people:
        try:
            made = base.project(tmp_path / "people", group=30)
            assert made["triples"] == people.analyze()["triples"] <= made["edges_at_most"]
            easy = people.evaluate("relation", effort="quick")["accuracy"]
            honest = people.evaluate("relation", effort="quick", withhold=0.2)["accuracy"]
            majority = people.evaluate("relation", model="majority", withhold=0.2)["accuracy"]
        finally:
            people.stop()
    assert majority + 0.2 < honest < easy
    assert easy > 0.95


def test_the_report_works_in_a_browser_and_names_stay_text(trained, tmp_path):
    path, base = trained
    base.cypher("MATCH (e:Entity {id: 'city-30'}) SET e.name = '</script><b>x'", write=True)
    assert cli_json(path, "report", "--output", tmp_path / "page.html")["left_out"] == {}
    title = re.search("<title>(.*)</title>", browse(tmp_path / "page.html", SEARCH))[1]
    found, drawn, plots, matrix, rules, bold = html.unescape(title).split("|")
    assert (found, drawn, plots, bold) == ("1", "true", "2", "0")
    assert min(int(matrix), int(rules)) > 10
    assert "diameter" in cli(path, "analyze").stdout


@pytest.fixture(scope="module")
def papers():
    """Each paper cites earlier ones on its topic, whose words it shares."""
    rng, rows = np.random.default_rng(0), []
    for i in range(400):
        rows += [(f"paper{i}", "year", f"{2000 + i // 40}")]
        rows += [(f"paper{i}", "word", f"word{i % 8}-{w}") for w in rng.choice(5, 2, replace=False)]
        rows += [
            (f"paper{i}", "cites", f"paper{j}") for j in rng.permutation(np.arange(i % 8, i, 8))[:4]
        ]
    return pl.DataFrame(rows, TRIPLE, orient="row")


def test_no_lesson_sees_its_future(papers):
    graph = graph_of(papers)
    cites = graph.relations.find("cites")
    times = history.times_by(graph, history.dating_relation(graph, cites))
    lessons = list(_lessons(graph, cites, times, np.random.default_rng(0)))
    assert [np.nanmax(times[view.degree > 0]) for view, _ in lessons] == [2006, 2007]
    assert all((view.degree[queries.node] > 0).all() for view, queries in lessons)
    same = np.arange(graph.size)
    undated = Ranker(graph, fit_recommender(graph, cites, None, 0), same, candidates(graph, cites))
    query = query_of(graph, graph, cites, graph.ids.find_all(["paper395"]), np.ones(1))
    assert {int(id_[5:]) % 8 for id_ in graph.ids.take(ranked(undated, query, 5)[0])} == {3}


def test_recommend_follows_the_weights_and_the_time(trained, papers):
    path, base = trained
    base.load(papers)
    arguments = ["recommend", "-r", "cites", "--node", "word3-1=9", "--node", "word5-1=0.01"]
    rows = cli_json(path, *arguments, "--before", 2007, "--top", 5)
    assert [(int(row["id"][5:]) % 8, int(row["id"][5:]) < 280) for row in rows] == [(3, True)] * 5
    assert all(
        any(text.startswith("word3-1 <-[word]- paper") for text in row["reasons"]) for row in rows
    )
    assert not any(int(n) >= 280 for row in rows for n in re.findall(r"paper(\d+)", str(row)))
    assert (
        base.recommend({"word3-1": 9, "word5-1": 0.01}, "cites", before=2007, top=5).to_dicts()
        == rows
    )
    for nodes, before, message in (("word3-1=0", None, "above 0"), ("word3-1", "soon", "no time")):
        with pytest.raises(InputError, match=message):
            base.recommend([nodes], "cites", before=before)
    with pytest.raises(InputError, match="--time"):
        base.recommend(["city-30"], "works_at", before=2007)
    like = base.expand("paper3", "paper11", "paper19", top=5)
    assert {int(id_[5:]) % 8 for id_ in like["id"]} == {3}
    assert "of the 3 seeds" in like["reasons"][0][0]
