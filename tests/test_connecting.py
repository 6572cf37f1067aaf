"""A server that the user runs, played by a second real Neo4j."""

import json
import os
import shlex
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from conftest import ROOT, TRIPLE, Notes, cli, client_of, stored_triples

from kbinfer import InputError, KnowledgeBase, StoreError
from kbinfer.store.session import quoted
from kbinfer_loaders.people import generate

EVERYTHING = """
MATCH (n) RETURN elementId(n) AS id, labels(n) AS kind, properties(n) AS properties
UNION MATCH ()-[r]->() RETURN elementId(r) AS id, [type(r)] AS kind, properties(r) AS properties
"""
LABELS = {
    "person": "Person",
    "city": "Ci`ty",
    "country": "Country",
    "company": "Company",
    "language": "Language",
}


def state(admin):
    return sorted(admin.cypher(EVERYTHING), key=lambda row: row["id"]), admin.cypher(
        "SHOW INDEXES YIELD name"
    )


def last_transaction(admin):
    return admin._database.connection.change_token()


@pytest.fixture
def company_graph(own_server):
    """People under the user's own labels. Keys are numbers, and the same in each label."""
    (uri, admin), world, keys = own_server, generate(300, seed=2), {}
    for kind, label in LABELS.items():
        own = [row for row in world.names.rows() if row[0].startswith(kind)]
        keys |= {id_: key for key, (id_, _) in enumerate(own)}
        admin.cypher(
            f"CREATE CONSTRAINT FOR (n:{quoted(label)}) REQUIRE n.no IS UNIQUE", write=True
        )
        create = (
            f"UNWIND $rows AS row CREATE (:{quoted(label)} "
            f"{{no: row[0], title: row[1], uid: row[2]}})"
        )
        admin.cypher(create, {"rows": [[keys[id_], name, id_] for id_, name in own]}, write=True)
    nodes = dict(row.values() for row in admin.cypher("MATCH (n) RETURN n.uid, elementId(n)"))
    link = """
        UNWIND $rows AS row
        MATCH (s) WHERE elementId(s) = row[0] MATCH (o) WHERE elementId(o) = row[2]
        CREATE (s)-[:$(row[1]) {since: 1}]->(o)
    """
    facts = world.edges.sample(fraction=0.9, seed=0).rows()
    facts = [(s, r, o) for s, r, o in facts if s in nodes and o in nodes]
    admin.cypher(link, {"rows": [[nodes[s], r.upper(), nodes[o]] for s, r, o in facts]}, write=True)
    admin.cypher(
        "MATCH (p:Person {no: 0}) CREATE (p)-[:WROTE_NOTE]->(:Note {text: 'no key'})", write=True
    )
    return uri, admin


@pytest.mark.parametrize("own_server", ["Cypher 25", "5.26"], indirect=True)
def test_someone_else_s_graph_is_read_then_written_then_restored(company_graph, fresh):
    (uri, admin), (path, base) = company_graph, fresh
    before, transaction = state(admin), last_transaction(admin)
    assert "Note" in cli(path, "connect", uri).stderr
    scope = json.loads((path / "scope.json").read_text())
    assert scope["labels"] == {label: {"key": "no", "name": "title"} for label in LABELS.values()}
    assert base.train(effort="quick")["path_types"] > 20
    assert {
        id_.split(":")[0] for id_ in base.predict("Person:5", "BORN_IN", top=200)["object"]
    } == {"Ci`ty"}
    born = admin.cypher("MATCH (p)-[:BORN_IN]->()-[:LOCATED_IN]->(c) RETURN p.no AS p, c.no AS c")[
        0
    ]
    assert base.paths(f"Person:{born['p']}", f"Country:{born['c']}")["flow_graph"]
    assert len(base.anomalies()) == 20
    preview = base.infer(dry_run=True)
    with pytest.raises(StoreError, match="--allow-writes"):
        base.infer()
    assert last_transaction(admin) == transaction
    assert not [
        file
        for file in path.rglob("*")
        if file.is_file() and os.environb[b"NEO4J_PASSWORD"] in file.read_bytes()
    ]

    base.connect(uri, allow_writes=True)
    with pytest.raises(InputError, match="--replace"):
        base.load([("a", "r", "b")], replace=True)
    assert base.infer().count == preview.count > 50
    base.anomalies(write=True)
    base.communities(3, write=True)
    base.map(top=10, write=True)
    query = (
        "MATCH (s)-[i:INFERRED]->(o) RETURN labels(s)[0] + ':' + s.no AS s, i.relation AS r, "
        "labels(o)[0] + ':' + o.no AS o"
    )
    assert {tuple(row.values()) for row in admin.cypher(query)} == set(
        preview.facts.select(TRIPLE).rows()
    )
    for _ in range(4):
        base.undo()
    assert state(admin) == before

    # A new node takes the internal number of a deleted one, and must not get its edges.
    lost = int(
        next(id_ for id_ in preview.facts["subject"] if id_.startswith("Person")).split(":")[1]
    )
    admin.cypher("MATCH (p:Person {no: $lost}) DETACH DELETE p", {"lost": lost}, write=True)
    admin.cypher("CREATE (:Country {no: 999})-[:INFERRED {by: 'me'}]->(:Note)", write=True)
    with pytest.raises(StoreError, match="inferred_type"):
        base.infer()
    (path / "scope.json").write_text(
        json.dumps(scope | {"inferred_type": "GUESSED", "targets": ["SPEAKS"]})
    )
    assert set(base.infer().facts["relation"]) == {"SPEAKS"}
    assert admin.cypher("MATCH (:Country)-[r:INFERRED|GUESSED]-() RETURN r.by AS by") == [
        {"by": "me"}
    ]


def test_a_wrong_address_password_or_database_names_its_cause(own_server, tmp_path):
    uri, path = own_server[0], tmp_path / "workspace"
    with socket.create_server(("127.0.0.1", 0)) as silent:
        closed = socket.create_server(("127.0.0.1", 0))
        ports = silent.getsockname()[1], closed.getsockname()[1]
        closed.close()
        for port in ports:
            assert "Cannot reach" in cli(path, "connect", f"bolt://127.0.0.1:{port}", code=1).stderr
    assert (
        "no database called other"
        in cli(path, "connect", uri, "--database", "other", code=1).stderr
    )
    assert "secret" not in cli(path, "connect", uri.replace("//", "//neo4j:secret@"), code=1).stderr
    routed = uri.replace("bolt", "neo4j")
    for extra in ("?password=secret", "/?policy=a&pwd=secret", "#secret", "/secret", ";pwd=secret"):
        with pytest.raises(InputError, match="NEO4J_PASSWORD") as raised:
            KnowledgeBase(path).connect(routed + extra)
        assert "secret" not in str(raised.value)
    with pytest.raises(StoreError, match="refused the password"):
        KnowledgeBase(path, password="wrong").connect(uri)
    assert not path.exists()


def test_nothing_is_loaded_into_a_graph_that_only_looks_loaded(own_server, fresh):
    (uri, admin), base = own_server, fresh[1]
    admin.cypher("CREATE CONSTRAINT FOR (e:Entity) REQUIRE e.id IS UNIQUE", write=True)
    admin.cypher("CREATE (:Entity {id: 'a', name: 'Mine'})-[:r]->(:Entity {id: 'b'})", write=True)
    assert base.connect(uri, allow_writes=True)["triples"] == 1
    with pytest.raises(InputError, match="not made by"):
        base.load(names={"a": "Overwritten"})


def test_an_ambient_uri_redirects_nothing(own_server, fresh, monkeypatch):
    monkeypatch.setenv("NEO4J_URI", own_server[0])
    fresh[1].load([("a", "r", "b")])
    assert stored_triples(own_server[1]) == []


def test_a_write_says_that_it_waits_for_another_client_s_lock(own_server, tmp_path):
    (uri, admin), notes = own_server, Notes()
    with KnowledgeBase(tmp_path / "workspace", progress=notes) as base, client_of(admin) as client:
        base.connect(uri, allow_writes=True)
        base.load([("a", "r", "b")])
        with client.session() as session, ThreadPoolExecutor() as pool:
            with session.begin_transaction() as transaction:
                transaction.run("MATCH (e {id: 'a'}) SET e.busy = true").consume()
                load = pool.submit(base.load, names={"a": "Ada"})
                for _ in range(600):
                    if any("lock that another" in text for text in notes.texts):
                        break
                    time.sleep(0.1)
                assert "lock that another" in notes.texts[-1]
                assert not load.done()
            load.result()
    assert admin.cypher("MATCH (e {busy: true}) RETURN e.name AS name") == [{"name": "Ada"}]


def test_a_read_outlasts_a_restart_and_an_overwritten_store_is_noticed(fresh, tmp_path):
    (path, owner), notes = fresh, Notes()
    owner.load([("a", "r", "b")])
    password, server = (path / "password").read_text(), owner._database.server
    with KnowledgeBase(tmp_path / "guest", password=password, progress=notes) as base:
        base.connect(owner.start()["uri"])

        def overwrite(object_):
            owner.stop()
            nodes, edges = f"id:ID\na\n{object_}\n", f":START_ID,:TYPE,:END_ID\na,r,{object_}\n"
            (server.home / "nodes.csv").write_text(nodes)
            (server.home / "edges.csv").write_text(edges)
            files = ["--nodes=Entity=./nodes.csv", "--relationships=./edges.csv"]
            arguments = ["database", "import", "full", "neo4j", "--overwrite-destination", *files]
            server.admin(server.data, arguments)
            owner.start()

        overwrite("c")
        assert base.paths("a", "c")["target"] == "c"
        with ThreadPoolExecutor() as pool:
            done = pool.submit(overwrite, "d")
            while owner.server_status()["running"]:
                time.sleep(0.05)
            assert base._database.connection.read("MATCH ()-->(o) RETURN o.id")[0][0] == "d"
            done.result()
        assert "Trying again" in notes.texts[-1]
        assert base.paths("a", "d")["target"] == "d"


def test_the_compose_file_s_commands(own_server, tmp_path):
    (uri, admin), compose = (
        own_server,
        yaml.safe_load((ROOT / "docker" / "compose.yaml").read_text()),
    )
    assert all(port.startswith("127.0.0.1:") for port in compose["services"]["neo4j"]["ports"])
    assert "${NEO4J_PASSWORD:?" in compose["services"]["neo4j"]["environment"]["INITIAL_PASSWORD"]
    assert "--memory-limit 1.0" in compose["services"]["worker"]["entrypoint"]
    edges = generate(200, seed=4).edges.sample(fraction=0.9, seed=0)
    edges.write_csv(tmp_path / "facts.csv")
    for service in ("connect", "kbinfer"):
        text = compose["services"][service]["command"].replace("bolt://neo4j:7687", uri)
        cli(
            tmp_path / "workspace",
            *shlex.split(text.replace("${KBINFER_SOURCE:-fb15k-237}", str(tmp_path / "facts.csv"))),
        )
    assert stored_triples(admin) == sorted(edges.rows())
    assert admin.cypher("MATCH ()-[i:INFERRED]->() RETURN count(i) > 50 AS many") == [
        {"many": True}
    ]
