"""A workspace that release 0.1.0 made, with Neo4j 5.26. released/make.py says what is in it."""

import json
import os
import random
import tarfile
from pathlib import Path

import psutil
import pytest
from conftest import TRIPLE, cli, client_of, stored_triples, strike, triples_of
from old_neo4j import starting_the_old_server

from kbinfer import KnowledgeBase, ModelError
from kbinfer.store import processes
from kbinfer.workspace import Workspace

KILLS = max(3, int(os.environ.get("KBINFER_FAULTS", 0)) // 4)
VERSION = "CALL dbms.components() YIELD name, versions WHERE name = 'Neo4j Kernel' RETURN versions"


@pytest.fixture
def released(tmp_path):
    """The workspace, and what its release said about it."""
    with tarfile.open(Path(__file__).parent / "released" / "workspace-1.tar.xz") as archive:
        archive.extractall(tmp_path)
    with KnowledgeBase(tmp_path / "workspace") as base:
        yield tmp_path / "workspace", base, json.loads((tmp_path / "expected.json").read_text())
        base.stop()


def unordered(rows):
    return sorted(json.dumps(row, sort_keys=True) for row in rows)


def assert_all_is_there(base, expected):
    for query, rows in expected["rows"].items():
        assert unordered(base.cypher(query)) == unordered(rows)
    assert base.status()["runs"] == expected["runs"]


def test_it_opens_whole_and_goes_on_working(released):
    path, base, expected = released
    with starting_the_old_server():  # as the old release would have left it running
        base.start()
    assert_all_is_there(base, expected)
    assert base.cypher(VERSION)[0]["versions"][0] >= "2026"
    assert json.loads((path / "settings.json").read_text())["format"] == 2
    assert len(expected["answers"]) == len(base.status()["models"]) == 8
    for model, answers in expected["answers"].items():
        table = base.predict(*expected["queries"][model], model=model, top=3)
        assert table.select(TRIPLE).rows() == [tuple(row[:3]) for row in answers]
        assert table["probability"].to_list() == pytest.approx([a[3] for a in answers], rel=1e-3)
    entity = base.cypher("MATCH (e)-[:KBINFER_VECTOR]->() RETURN e.id LIMIT 1")[0]["e.id"]
    example = (
        Path(__file__).parent.parent / "cypher/examples/nearest_neighbours.cypher"
    ).read_text()
    assert len(base.cypher(example, {"id": entity})) == 10

    decided = {tuple(row[part] for part in TRIPLE): row for row in base.decisions()}
    assert sorted((row["kind"], row["holds"], row["stored"]) for row in decided.values()) == [
        ("inferred", False, False),
        ("inferred", True, True),
        ("suspect", False, True),
        ("suspect", True, True),
    ]
    assert base.predict(queries=list(decided))["probability"].to_list() == [
        row["holds"] for row in decided.values()
    ]
    old, waiting = next(iter(decided)), base.findings()[-1]
    base.review([(*old, not decided[old]["holds"]), (*(waiting[p] for p in TRIPLE), "accept")])
    assert [row["superseded"] for row in base.decisions(history=True)].count(True) == 1
    assert triples_of(base.infer().facts).isdisjoint(decided)
    base.load([(old[0], "speaks", "klingon")])
    with pytest.raises(ModelError, match="too old to say"):
        base.evaluate(test=[(old[2], "speaks", "klingon")])

    assert [base.undo()["kind"] for _ in range(3)] == ["infer", "vectors", "communities"]
    assert base.undo()["kind"] == "anomalies"
    assert "--force" in cli(path, "undo", code=1).stderr
    assert base.undo(force=True)["kind"] == "replace"
    assert stored_triples(base) == [("before", "replaced_by", "after")]
    assert len(base.decisions(history=True)) == 6


def test_kills_during_the_upgrade_lose_nothing(released):
    path, base, expected = released
    with starting_the_old_server():  # a write that only the old server's transaction log holds
        pid = base.start()["pid"]
    with client_of(base) as client:
        client.execute_query("CREATE (:Mine)")
    processes.end(psutil.Process(pid), gently=False)
    rng, write = random.Random(0), ["cypher", "--write", "MERGE (:Mine {new: true})"]
    for number in range(KILLS):
        delay = 9 * (number + rng.random()) / KILLS
        while not strike(path, write, "both", delay):
            delay *= 0.7
    base.cypher("MATCH (n:Mine {new: true}) DELETE n", write=True)
    assert base.cypher("MATCH (n:Mine) DELETE n RETURN count(*) AS n", write=True) == [{"n": 1}]
    assert_all_is_there(base, expected)

    # The upgrade has given the old models checksums.
    with (path / "models" / "pra.arrays").open("r+b") as file:
        file.seek(-5000, os.SEEK_END)
        file.write(b"\xff" * 100)
    with pytest.raises(ModelError, match="damaged"):
        base.predict("person-1", "speaks", model="pra")


def test_a_password_in_a_stored_address_is_removed(tmp_path):
    connection = {"uri": "neo4j://host:7687?policy=eu&password=secret", "user": "neo4j"}
    settings = {"format": 1, "id": "old", "connection": connection}
    (tmp_path / "settings.json").write_text(json.dumps(settings))
    Workspace(tmp_path).require()
    assert Workspace(tmp_path).settings()["connection"]["uri"] == "neo4j://host:7687?policy=eu"
