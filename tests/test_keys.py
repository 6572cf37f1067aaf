"""A user's graph may key its nodes by any type that Neo4j stores."""

import json

import polars as pl
import pytest
from conftest import Notes

from kbinfer import InputError, KnowledgeBase, StoreError
from kbinfer.store import runs
from kbinfer.store.scope import Keys

KEYS = {
    "Text": "'00' + i",
    "Integer": "9007199254740993 + i",
    "Float": "0.1 * i + 1e21 * (i - 1)",
    "Boolean": "i = 1",
    "Date": "date({year: 2000 + i})",
    "Time": "time({hour: i, timezone: '+02:00'})",
    "LocalTime": "localtime({hour: i})",
    "Moment": "datetime({year: 2000 + i, timezone: 'Europe/Paris'})",
    "LocalMoment": "localdatetime({year: 2000 + i})",
    "Duration": "duration({days: i})",
    "Point": "point({latitude: i, longitude: 2})",
    "List": "[i, 7]",
    "Mixed": "CASE i WHEN 1 THEN '2023-13-45' ELSE date('2023-01-01') END",
}


def findings_of(facts):
    table = pl.DataFrame(facts, ["subject", "relation", "object"], orient="row")
    numbers = dict.fromkeys(["probability", "walk_probability", "embedding_score"], 0.9)
    return table.with_columns(**numbers, reasons=["a reason"])


def count(admin, pattern):
    return admin.cypher(f"MATCH {pattern} RETURN count(*) AS n")[0]["n"]


def test_every_type_of_key_is_read_and_written(own_server, fresh):
    (uri, admin), base = own_server, fresh[1]
    for label, key in KEYS.items():
        admin.cypher(f"CREATE CONSTRAINT FOR (n:{label}) REQUIRE n.key IS UNIQUE", write=True)
        pair = f"UNWIND [1, 2] AS i CREATE (n:{label} {{key: {key}}}) WITH collect(n) AS nodes"
        admin.cypher(
            f"{pair} WITH nodes[0] AS a, nodes[1] AS b CREATE (a)-[:NEXT]->(b)", write=True
        )
    assert base.connect(uri, allow_writes=True)["triples"] == len(KEYS)
    graph = base._context.view().stored
    turned = [(o, r, s) for s, r, o in zip(*graph.decode(graph.facts), strict=True)]
    assert ("Date:2002-01-01", "NEXT", "Date:2001-01-01") in turned
    assert runs.write(base._database, "infer", "", findings_of(turned), ["NEXT"])[1] == len(KEYS)
    assert count(admin, "(a)-[:NEXT]->()-[:INFERRED]->(a)") == len(KEYS)
    assert base.review([row | {"decision": "accept"} for row in base.findings()])["accepted"] == 13
    assert count(admin, "(a)-[:NEXT]->()-[:NEXT {origin: 'kbinfer review'}]->(a)") == len(KEYS)
    assert count(admin, "()-[:INFERRED]->()") == 0
    assert len(base.paths("Date:2002-01-01", "Date:2001-01-01")["flow_graph"]) == 2
    for subject in ("List:1,7", "Integer:9007199254740994"):
        assert len(admin.cypher(base._database.binding("c", subject) + " RETURN c")) == 1
    admin.cypher("CREATE (:Text {key: 'x'})-[:ONLY]->(:Text {key: 'y'})", write=True)
    with pytest.raises(InputError, match="nothing with the label"):
        base.review([("Date:2001-01-01", "ONLY", "Text:y", "true")])


@pytest.mark.parametrize("own_server", ["5.26"], indirect=True)
def test_whole_numbers_are_found_whether_stored_as_integers_or_floats(own_server, fresh):
    (uri, admin), base = own_server, fresh[1]
    admin.cypher("CREATE CONSTRAINT FOR (n:N) REQUIRE n.key IS UNIQUE", write=True)
    admin.cypher(
        "UNWIND range(1, 300) AS i CREATE (:N {key: i})-[:r]->(:N {key: -1.0 * i})", write=True
    )
    base.connect(uri, allow_writes=True)
    facts = [(f"N:-{i}.0", "r", f"N:{i}") for i in range(1, 301)]
    assert runs.write(base._database, "infer", "", findings_of(facts), ["r"])[1] == 300
    admin.cypher("MATCH (n:N {key: 1}) CREATE (n)-[:$($type)]->(n)", {"type": "o`\\k"}, write=True)
    base.review([(*facts[0], "accept"), ("N:2", "o`\\k", "N:3", "true"), (*facts[1], "yes")])
    made = admin.cypher("MATCH ()-[r]->() WHERE r.origin IS NOT NULL RETURN type(r) AS type")
    assert sorted(row["type"] for row in made) == ["o`\\k", "r", "r"]


def test_entities_with_integer_ids_get_findings_decisions_and_loads(own_server, tmp_path):
    (uri, admin), notes = own_server, Notes()
    with KnowledgeBase(tmp_path / "workspace", progress=notes) as base:
        base.connect(uri, allow_writes=True)
        base.load([("a", "r", "b")])
        admin.cypher("CREATE (:Entity {id: 1})-[:r]->(:Entity {id: 2})", write=True)
        base.load([("2", "r", "a")], names={"1": "One"})
        assert count(admin, "({id: 1, name: 'One'})-->({id: 2})-[:r]->({id: 'a'})") == 1
        database, facts = base._database, [("2", "r", "1"), ("1", "r", "gone")]
        assert runs.write(database, "infer", "", findings_of(facts), ["r"])[1] == 1
        assert "Left out 1 edges" in notes.texts[-1]
        base.review([(*facts[0], "accept")])
        assert count(admin, "({id: 2})-[:r]->({id: 1})") == 1

        base.status()
        database.keys = {"Entity": Keys.TEXT}  # as if the keys had changed type a moment ago
        with pytest.raises(StoreError, match="of 0 rows, and not of 1"):
            runs.write(database, "infer", "", findings_of([("1", "r", "a")]), ["r"])
        assert [run["count"] for run in base.status()["runs"]] == [0]
    assert json.loads((tmp_path / "workspace" / "scope.json").read_text())["labels"].keys() == {
        "Entity"
    }
