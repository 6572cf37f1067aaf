"""kbinfer deletes nothing that it did not write, and nothing of another workspace's."""

import json
import shutil

import pytest
from conftest import TRIPLE, stored_triples, triples_of

from kbinfer import InputError, KnowledgeBase, StoreError
from kbinfer.store import provenance

ONE = [("x", "r", "y")]


@pytest.fixture
def base(trained):
    yield trained[1]
    while trained[1].status()["runs"]:
        trained[1].undo()


def count(base, pattern):
    return base.cypher(f"MATCH {pattern} RETURN count(*) AS n")[0]["n"]


@pytest.mark.parametrize(
    ("change", "back", "message"),
    [
        ("CREATE INDEX mine FOR (e:Entity) ON e.name", "DROP INDEX mine", "index mine"),
        (
            "CREATE CONSTRAINT mine FOR (n:Mine) REQUIRE n.no IS UNIQUE",
            "DROP CONSTRAINT mine",
            "constraint mine",
        ),
        ("CREATE USER reader SET PASSWORD 'long enough'", "DROP USER reader", "user reader"),
        ("{e} SET e:Mine", "{e} REMOVE e:Mine", "labels"),
        ("{e} SET e.born = 1", "{e} SET e.born = date('1879-03-14')", "values"),
        ("{e} MATCH (e)-[r:knows]->() SET r.since = 1", "MATCH ()-[r]->() REMOVE r.since", "prop"),
        (
            "{e} MATCH (e)-[:knows]->(o) CREATE (e)-[:knows]->(o)",
            "MATCH ()-[r:knows]->() WITH r LIMIT 1 DELETE r",
            "facts",
        ),
        ("MATCH ()-[i:INFERRED]->() SET i.note = 1", "MATCH ()-[i]->() REMOVE i.note", "additions"),
    ],
)
def test_replace_names_each_kind_of_work_that_it_would_drop(base, tmp_path, change, back, message):
    date = "<http://www.w3.org/2001/XMLSchema#date>"
    (tmp_path / "born.nt").write_text(f'<a> <born> "1879-03-14"^^{date} .\n<a> <knows> <b> .\n')
    base.load(tmp_path / "born.nt")
    base.infer(top=2, relations=["speaks"])
    entity = "MATCH (e:Entity {id: 'a'})"
    assert provenance.others_work(base._database) is None
    base.cypher(change.replace("{e}", entity), write=True)
    with pytest.raises(InputError, match=f"{message}.*--force"):
        base.load(ONE, replace=True)
    base.cypher(back.replace("{e}", entity), write=True)


def test_a_note_on_a_finding_stays_with_it(base):
    facts = base.infer(top=3, relations=["speaks"]).facts.select(TRIPLE).rows()
    base.cypher("MATCH ()-[i:INFERRED]->() SET i.note = 'ask'", write=True)
    run = base.infer(top=1, relations=["speaks"]).run
    query = (
        "MATCH ()-[i:INFERRED {note: 'ask'}]->() RETURN i.run = $run AS new, i.kbinfer_retired AS r"
    )
    assert sorted(tuple(row.values()) for row in base.cypher(query, {"run": run})) == [
        (False, True),
        (False, True),
        (True, None),
    ]
    assert count(base, "()-[:INFERRED]->()") == 3
    assert [tuple(row[part] for part in TRIPLE) for row in base.findings()] == facts[:1]
    base.undo()
    assert (count(base, "()-[:INFERRED]->()"), base.status()["runs"]) == (3, [])
    base.infer(top=3, relations=["speaks"])
    assert (count(base, "()-[:INFERRED]->()"), len(base.findings())) == (3, 3)
    base.review([(*facts[0], "reject")])
    assert count(base, "()-[:INFERRED {note: 'ask', probability: 0.0}]->()") == 1
    base.cypher("MATCH ()-[i:INFERRED]->() REMOVE i.note", write=True)
    base.infer(top=1, relations=["speaks"])
    base.undo()
    assert count(base, "()-[:INFERRED]->()") == count(base, "(:KbinferRun)") == 0


def test_a_community_that_people_have_added_to_stays_whole_and_blocks_nothing(base):
    found = base.communities(8, write=True)
    changes = [
        "SET c.owner = 'sales'",
        "SET c:Favourite",
        "SET c.description = 'Sailors'",
        "CREATE (:Note)-[:ABOUT]->(c)",
        "MATCH ()-[m]->(c) WITH m LIMIT 1 SET m.checked = true",
    ]
    for community, change in zip(found, changes, strict=False):
        query = f"MATCH (c:KbinferCommunity {{number: $number}}) {change}"
        base.cypher(query, {"number": community["community"]}, write=True)
    members = sum(community["size"] for community in found[: len(changes)])
    for _ in range(2):
        base.communities(8, write=True)
    assert count(base, "(:KbinferCommunity)") == len(found) + len(changes)
    base.undo()
    assert count(base, "(:KbinferCommunity {kbinfer_retired: true})") == len(changes)
    assert count(base, "()-[:KBINFER_MEMBER_OF]->()") == members
    assert count(base, "(:Note)-[:ABOUT]->()") == 1


def test_two_workspaces_keep_to_their_own_runs(trained, base, tmp_path):
    path, facts = trained[0], base.status()["triples"]
    with KnowledgeBase(tmp_path / "guest", password=(path / "password").read_text()) as guest:
        guest.connect(base.start()["uri"], allow_writes=True)
        shutil.copytree(path / "models", tmp_path / "guest" / "models")
        ours, theirs = base.infer(top=50), guest.infer(top=50)
        assert count(base, "()-[:INFERRED]->()") == 100
        assert len(base.findings()) == 50
        assert base.undo()["run"] == ours.run
        with pytest.raises(InputError, match="no run to undo"):
            base.undo()
        with pytest.raises(InputError, match="another workspace's"):
            base.undo(theirs.run)
        assert base.undo(theirs.run, force=True)["count"] == 50

        base.map(top=10, write=True)
        with pytest.raises(StoreError, match="vector_label"):
            guest.map(top=10, write=True)
        names = {"inferred_type": "GUESSED", "run_label": "Job", "vector_label": "Arrow"}
        (tmp_path / "guest" / "scope.json").write_text(json.dumps(names))
        guest.map(top=10, write=True)
        subject, _, object_ = guest.infer().facts.select(TRIPLE).row(0)
        assert base.status()["triples"] == facts
        assert "GUESSED" not in str(base.paths(subject, object_))
        assert [guest.undo()["kind"] for _ in range(2)] == ["infer", "vectors"]
        assert base.cypher("SHOW VECTOR INDEXES YIELD name") == [{"name": "kbinfer_vectors"}]


def test_replace_keeps_accepted_facts_and_its_undo_drops_nothing_unasked(
    trained_template, tmp_path, given, world
):
    with KnowledgeBase(shutil.copytree(trained_template, tmp_path / "workspace")) as base:
        try:
            first, second = base.infer(top=2).facts.select(TRIPLE).rows()
            base.review([(*first, "accept"), (*second, "accept")])
            learned = [fact for fact in given.rows() if fact[1] == "speaks"][:50]
            fewer = [f for f in given.rows() if f not in learned and second[0] not in f]
            base.load(fewer, replace=True)
            assert (first in stored_triples(base), second in stored_triples(base)) == (True, False)
            base.load([(second[0], "knows", second[2])])
            assert second in stored_triples(base)
            assert {first, second}.isdisjoint(triples_of(base.infer(dry_run=True).facts))
            labelled = [(*fact, "true") for fact in learned]
            for task, test in (("link", learned), ("relation", learned), ("triple", labelled)):
                with pytest.raises(InputError, match="has learned 50 of its facts"):
                    base.evaluate(task, test=test)

            later = stored_triples(base)
            with pytest.raises(InputError, match=r"later loads.*--force"):
                base.undo()
            base.undo(force=True)
            assert stored_triples(base) == sorted([*given.rows(), first, second])
            base.undo(force=True)
            assert stored_triples(base) == later
        finally:
            base.stop()
