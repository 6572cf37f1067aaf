"""`load` into the real Neo4j, by both routes."""

import csv
import json
from datetime import date

import numpy as np
import pytest
from conftest import cli, stored_triples
from hypothesis import given, settings
from hypothesis import strategies as st
from test_rdf import MARRIAGE, dump
from test_tables import AWKWARD

from kbinfer import InputError, StoreError
from kbinfer.graph import Graph
from kbinfer.report import files
from kbinfer.store.content import MOST_RELATIONS
from kbinfer.tasks.findings import fact_table, text_lists

texts = st.text(
    st.characters(exclude_categories=["Cs"], exclude_characters="\0"), min_size=1
).filter(lambda t: t == t.strip())


def hard_triples():
    found = [
        *AWKWARD,
        "a\nb",
        "a\r\nb",
        "a\tb",
        "a,b",
        '""',
        "\\u0060",
        '\\"',
        "x`]->() DELETE s //",
        "n.id",
        "x" * 8000,
    ]

    @settings(max_examples=150)
    @given(texts)
    def collect(text):
        found.append(text)

    collect()
    return sorted({(text, found[i - 1], found[i - 2]) for i, text in enumerate(found)})


def test_any_text_survives_both_routes_and_loading_twice_changes_nothing(fresh):
    _, base = fresh
    imported = hard_triples()
    added = [(o, f"{r}."[-8000:].strip(), f".{s}"[:8000].strip()) for s, r, o in imported]
    base.load(imported)
    assert stored_triples(base) == imported
    totals = base.load(added, imported)
    assert stored_triples(base) == sorted({*imported, *added})
    assert base.load(added) == totals
    assert base.cypher("MATCH (e) WHERE e.name <> e.id RETURN e") == []
    for s, r, o in imported[:20]:
        steps = [kind["steps"] for kind in base.paths(s, o)["path_types"]]
        assert s == o or [{"relation": r, "backward": False}] in steps


def test_any_text_survives_each_output_format(tmp_path):
    triples = hard_triples()
    graph = Graph.from_triples(*map(list, zip(*triples, strict=True)))
    table = fact_table(graph, graph.facts, np.full(len(triples), 0.1 + 0.2))
    table = table.with_columns(reasons=text_lists([["<script>x</script>"]] * len(triples)))
    for suffix in (".csv", ".json", ".html"):
        files.save(table, tmp_path / f"out{suffix}", "Title")
    assert json.loads((tmp_path / "out.json").read_text()) == table.to_dicts()
    with (tmp_path / "out.csv").open(newline="") as file:
        cells = [row[:3] for row in csv.reader(file)][1:]
    assert not [cell for row in cells for cell in row if cell[0] in "=+-@"]
    plain = [
        tuple(
            cell[1:] if cell[0] == "'" and cell.lstrip("'")[:1] in tuple("=+-@\t\r") else cell
            for cell in row
        )
        for row in cells
    ]
    assert sorted(plain) == triples
    assert (tmp_path / "out.html").read_text().count("<script>") == 1


def test_names_properties_replace_and_undo(fresh, tmp_path):
    path, base = fresh
    (tmp_path / "dump.nt").write_text(MARRIAGE)
    assert base.load(tmp_path / "dump.nt", dry_run=True)["domains"] == {"people": 4, "film": 1}
    assert not base.server_status()["running"]
    base.load(tmp_path / "dump.nt")
    born = (
        "MATCH (e {id: '/m/a'}) RETURN e.name AS name, e.`/people/person/date_of_birth` = $day "
        "AS right"
    )
    assert base.cypher(born, {"day": date(1879, 3, 14)}) == [
        {"name": 'Albert "A" É', "right": True}
    ]
    (tmp_path / "more.nt").write_text(dump(("m.a", "type.object.type", "music.artist")))
    base.load(tmp_path / "more.nt")
    base.load(tmp_path / "dump.nt")
    kept = base.cypher("MATCH (e {id: '/m/a'}) RETURN e.types AS types")
    assert kept == [{"types": ["/people/person", "/music/artist"]}]
    assert base.cypher(born, {"day": date(1879, 3, 14)})[0]["right"]
    cli(path, "load", "-", input="/m/a,knows,z\n")
    base.load(names={"z": "Zed", "stranger": "Nobody"})
    assert base.paths("zed", "/m/b")["path_types"]
    base.review([("/m/a", "knows", "z", "false")])
    before = stored_triples(base)

    assert base.load([("x", "r", "y")], replace=True)["triples"] == 1
    assert len(base.cypher("MATCH (d:KbinferDecision) RETURN d")) == 1
    assert base.undo()["kind"] == "replace"
    assert stored_triples(base) == before
    assert base.status()["runs"] == []

    base.cypher("MATCH (e {id: 'z'}) SET e.note = 'mine'", write=True)
    with pytest.raises(InputError, match="--force"):
        base.load([("x", "r", "y")], replace=True)
    with pytest.raises(StoreError, match="inferred_type"):
        base.load([("x", "INFERRED", "y")])
    with pytest.raises(InputError, match="at most 65,000"):
        base.load([("x", f"r{i}", "y") for i in range(MOST_RELATIONS + 1)])
    (tmp_path / "bad.tsv").write_text("p\tr\tq\nshort\n")
    assert "bad.tsv:2" in cli(path, "load", tmp_path / "bad.tsv", code=1).stderr
    assert stored_triples(base) == before
    report = base.load(tmp_path / "bad.tsv", skip_bad=True)
    assert report["triples"] == len(before) + 1
    assert "short" in (path / "rejected.tsv").read_text()


def test_the_snapshot_sees_an_outside_write_that_keeps_the_counts(own_server, fresh):
    _, base = fresh
    base.connect(own_server[0], allow_writes=True)
    base.load([("a", "r", "b"), ("c", "r", "d")])
    assert base.paths("a", "b")["target"] == "b"
    base.cypher("MATCH (e {id: 'b'}) SET e.id = 'renamed'", write=True)
    assert base.paths("a", "b")["target"] == "renamed"
