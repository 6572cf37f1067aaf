"""A decision means what the person meant, and counts everywhere."""

import csv
import getpass

import polars as pl
import pytest
from conftest import TRIPLE, cli, cli_json, client_of, stored_triples, triples_of
from hypothesis import given
from hypothesis import strategies as st

from kbinfer import InputError
from kbinfer.store.session import Connection, quoted
from kbinfer.wording import arrow, cited

names = st.text("ab ,;:", min_size=1).filter(lambda name: name == name.strip())


@pytest.fixture
def base(trained):
    return trained[1]


def fact_of(row):
    return tuple(row[part] for part in TRIPLE)


def sheet(path, decision, edit=None, **options):
    """Fill in the first row of an output file, as a person would, and return that row."""
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    rows[0] |= {"decision": decision, **(edit or {})}
    with path.open("w", newline="", **options) as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return rows[0]


def delete(base, fact):
    edge = f"(:Entity {{id: $s}})-[r:{quoted(fact[1])}]->(:Entity {{id: $o}})"
    with client_of(base) as client:
        client.execute_query(f"MATCH {edge} DELETE r", s=fact[0], o=fact[2])


def verdict(base, fact):
    return {fact_of(row): row["holds"] for row in base.decisions()}.get(fact)


def written(base, kind):
    query = f"MATCH (s)-[r:{kind}]->(o) RETURN s.id, r.relation, o.id, r.reasons"
    return {tuple(row.values())[:3]: row["r.reasons"] for row in base.cypher(query)}


@pytest.mark.parametrize("whole_row", [True, False])
def test_a_doubt_that_is_accepted_after_its_fact_was_deleted_adds_nothing(
    base, tmp_path, whole_row
):
    base.anomalies(top=3, write=whole_row, output=tmp_path / "doubts.csv")
    fact = fact_of(sheet(tmp_path / "doubts.csv", "accept"))
    delete(base, fact)
    assert fact not in written(base, "SUSPECT")
    rows = tmp_path / "doubts.csv" if whole_row else [(*fact, "accept")]
    assert base.review(rows) == {"accepted": 1, "rejected": 0}
    assert verdict(base, fact) is False
    assert fact not in stored_triples(base)


@pytest.mark.parametrize("whole_row", [True, False])
def test_an_inference_that_is_accepted_after_a_load_stored_it_is_true(base, tmp_path, whole_row):
    base.infer(top=3, dry_run=True, output=tmp_path / "new.csv")
    fact = fact_of(sheet(tmp_path / "new.csv", "accept"))
    base.load([fact])
    base.review(tmp_path / "new.csv" if whole_row else [(*fact, "accept")])
    assert verdict(base, fact) is True
    assert stored_triples(base).count(fact) == 1


def test_a_fact_that_was_both_kinds_of_finding_needs_its_row(base):
    row = base.infer(relations=["based_in", "genre"], min_probability=0, dry_run=True).facts[-1]
    fact = row.select(TRIPLE).row(0)
    base.load([fact])
    doubt = base.anomalies(relations=[fact[1]], top=10_000).join(row.select(TRIPLE), TRIPLE)
    with pytest.raises(InputError, match="could mean either"):
        base.review([(*fact, "accept")])
    for table, holds in ((row, True), (doubt, False), (row.drop("finding"), True)):
        base.review(table.with_columns(decision=pl.lit("accept")))
        assert verdict(base, fact) is holds


@pytest.mark.parametrize("word", ["accept", "true"])
def test_an_id_that_a_spreadsheet_changed_is_refused(trained, base, tmp_path, word):
    base.infer(top=2, dry_run=True, output=tmp_path / "new.csv")
    before = stored_triples(base), base.decisions()
    sheet(tmp_path / "new.csv", word, {"subject": "person-107"})
    error = cli(trained[0], "review", "--file", tmp_path / "new.csv", code=1).stderr
    assert "new.csv:2" in error
    assert "007" in error
    assert (stored_triples(base), base.decisions()) == before


def test_accept_needs_a_finding_and_true_does_not(base):
    fact = ("person-107", "works_at", "person-108")
    for word in ("accept", "reject"):
        with pytest.raises(InputError, match="no such finding"):
            base.review([(*fact, word)])
    with pytest.raises(InputError, match="has no 'nobody'"):
        base.review([("nobody", "works_at", "person-108", "true")])
    with pytest.raises(InputError, match=r":2: an earlier row"):
        base.review([(*fact, "yes"), (*fact, "no")])
    for word, holds in [("YES", True), ("no", False), (1, True), ("0", False), (True, True)]:
        base.review([(*fact, word)])
        assert (verdict(base, fact), fact in stored_triples(base)) == (holds, holds)
    base.review([(*fact, False)])


def test_who_when_and_why_are_kept_and_so_is_the_history(trained, base, tmp_path):
    path, file = trained[0], tmp_path / "new.csv"
    base.infer(top=2, output=file)
    fact = fact_of(sheet(file, "reject", {"comment": "déjà vu"}, encoding="cp1252"))
    assert "--encoding" in cli(path, "review", "--file", file, code=1).stderr
    for _ in range(2):
        cli(path, "review", "--file", file, "--encoding", "cp1252", "--by", "steward")
    answer = base.predict(*fact).row(0, named=True)
    assert (answer["probability"], answer["verdict"], answer["stored"]) == (0, "refuted", False)
    assert answer["reasons"][0].startswith("judged false by steward on 20")
    assert base.predict(*fact, reasons=False)["probability"][0] == 0
    base.review([(*fact, "accept", "on second thoughts")])
    rows = [row for row in cli_json(path, "decisions", "--history") if fact_of(row) == fact]
    assert [(r["holds"], r["by"], r["comment"], r["superseded"]) for r in rows] == [
        (False, "steward", "déjà vu", True),
        (True, getpass.getuser(), "on second thoughts", False),
    ]
    assert rows[0]["at"] < rows[1]["at"]
    assert "déjà vu" not in cli(path, "decisions").stdout
    assert base.predict(*fact).select("probability", "verdict").row(0) == (1, "supported")
    delete(base, fact)
    assert fact not in triples_of(base.infer(dry_run=True).facts)


def test_every_file_option_takes_an_encoding(trained, base, given, world, tmp_path):
    absent = set(world.edges.rows()) - set(stored_triples(base)) - set(given.rows())
    absent -= {fact_of(row) for row in base.decisions()}
    file = tmp_path / "facts.tsv"
    file.write_text("\n".join(map("\t".join, sorted(absent)[:20])), "utf-16")
    for arguments in (
        ["predict", "--file", file],
        ["evaluate", "--test", file, "--known", file],
        ["train", "--model", "majority", "--valid", file],
    ):
        cli(trained[0], *arguments, "--encoding", "utf-16")


def test_no_written_reason_cites_a_refuted_fact(base, world):
    base.infer()
    before, name = written(base, "INFERRED"), dict(world.names.rows())
    located = [fact for fact in stored_triples(base) if fact[1] == "located_in"]
    hops = {
        fact: (
            f"{name[fact[0]]} -[located in]-> {name[fact[2]]}",
            f"<-[located in]- {name[fact[0]]}",
        )
        for fact in located
    }

    def cites(reason, fact):
        return any(hop + end in reason for hop in hops[fact] for end in " ;")

    fact = max(located, key=lambda fact: sum(cites(own[0], fact) for own in before.values()))
    base.review([(*fact, "false")])
    expected = {
        key: [reason for reason in reasons if not cites(reason, fact)]
        for key, reasons in before.items()
        if not cites(reasons[0], fact)
    }
    assert len(expected) < len(before)
    assert written(base, "INFERRED") == expected
    assert base.status()["runs"][0]["count"] == len(expected)
    assert base.predict(*fact).select("probability", "stored").row(0) == (0, True)
    base.review([(*fact, "true")])


@given(st.lists(names, min_size=2, max_size=4), st.lists(st.booleans(), min_size=3, max_size=3))
def test_each_hop_of_a_reason_is_found_whatever_the_names(path, backward):
    hops = list(zip(path, backward, path[1:], strict=False))
    text = path[0] + "".join(f" {arrow('r', back)} {last}" for _, back, last in hops)
    facts = {(last, "r", first) if back else (first, "r", last) for first, back, last in hops}
    assert facts <= set(cited(f"its own support: {text}; this pattern holds for 9% of 9 pairs"))
    listed = f"x -[r]-> {', '.join(path)} is stored too; 99% have just one"
    assert {("x", "r", name) for name in path} <= set(cited(listed))


def test_a_name_inside_another_is_not_cited():
    assert list(cited("p11 -[in]-> Paris, Texas")) == [("p11", "in", "Paris, Texas")]


def test_a_rejected_fact_is_no_correction_and_no_recommendation(base):
    fixes = base.anomalies(top=100)["correction"].drop_nulls().to_list()
    base.review([(*fact_of(fixes[0]), "false")])
    assert fixes[0] not in base.anomalies(top=100)["correction"].to_list()
    best = base.recommend(["person-100"], "works_at", top=3)["id"].to_list()
    base.review([("person-100", "works_at", best[0], "false")])
    assert best[0] not in base.recommend(["person-100"], "works_at", top=3)["id"]


def test_a_review_that_stops_at_any_write_is_whole_or_not_there(base, monkeypatch):
    real, table = Connection.write, base.infer(top=120).facts.select(TRIPLE)
    for stop in range(40):
        writes = iter(range(100))

        def failing(self, query, writes=writes, stop=stop, **parameters):
            if next(writes) == stop:
                raise KeyboardInterrupt
            return real(self, query, **parameters)

        true, false = table.row(2 * stop), table.row(2 * stop + 1)
        with monkeypatch.context() as patch:
            patch.setattr(Connection, "write", failing)
            try:
                base.review([(*true, "accept"), (*false, "reject")])
            except KeyboardInterrupt:
                pass
            else:
                break
        stored, waiting = stored_triples(base), written(base, "INFERRED")
        state = verdict(base, true), verdict(base, false), true in stored, false in waiting
        assert state in [(None, None, False, True), (True, False, True, False)]
    assert 4 < stop < 39
