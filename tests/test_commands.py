"""The command line and the Python API, on a trained workspace."""

import csv
import json
import re
import shlex
import subprocess
import sys

import polars as pl
import pytest
from conftest import ROOT, TRIPLE, cli, cli_json, stored_triples, triples_of

from kbinfer import InputError, KnowledgeBase

ANSWER = {"subject", "relation", "object", "subject_name", "object_name", "probability", "reasons"}


def written(base, kind="INFERRED"):
    query = f"MATCH (s)-[r:{kind}]->(o) RETURN s.id AS s, r.relation AS r, o.id AS o"
    return sorted(tuple(row.values()) for row in base.cypher(query))


@pytest.fixture
def base(trained):
    yield trained[1]
    while trained[1].status()["runs"]:
        trained[1].undo()


@pytest.fixture(scope="module")
def withheld(world, given):
    return world.edges.join(given, TRIPLE, how="anti").sort(TRIPLE)


def test_predict_in_each_direction_by_id_or_name(trained, base, given, world):
    subject, relation, object_ = (
        given.join(world.edges, TRIPLE).filter(relation="married_to").sort(TRIPLE).row(0)
    )
    name = dict(world.names.rows())[subject]
    objects = cli_json(trained[0], "predict", "-s", name.upper(), "-r", "Married to", "--top", 3)
    assert [
        set(row) >= ANSWER and row["subject"] == subject and row["object"] != object_
        for row in objects
    ] == [True] * 3
    assert objects == base.predict(subject, relation, top=3).to_dicts()
    assert base.predict(relation=relation, object=object_)["object"].unique().to_list() == [object_]
    assert base.predict(subject, relation, object_).select(
        "stored", pl.col("probability") > 0.9
    ).row(0) == (True, True)
    joining = triples_of(base.predict(subject, None, object_, top=2))
    assert [{s, o} for s, _, o in joining] == [{subject, object_}] * 2
    assert (subject, relation, object_) not in joining
    assert base.predict(subject, relation, reasons=False)["reasons"].to_list() == [[]] * 10


def test_a_file_of_queries_goes_on_past_an_unknown_entity(trained, withheld, tmp_path):
    s, r, o = withheld.filter(relation="married_to").row(0)
    (tmp_path / "queries").write_text(
        f"{s}\t{r}\t\nnobody\t{r}\t\n\n\t{r}\t{o}\n{s}\t{r}\t{o}\n{s}\t{r}\n"
    )
    done = cli(trained[0], "--json", "predict", "--file", tmp_path / "queries", "--top", 1)
    assert [(row["query"], row["subject"], row["object"]) for row in json.loads(done.stdout)] == [
        (line, s, o) for line in (0, 3, 4, 5)
    ]
    assert "Line 2" in done.stderr


def test_a_run_replaces_only_its_relations_and_undo_removes_it(trained, base):
    facts = stored_triples(base)
    assert base.infer(dry_run=True).run is None
    assert written(base) == []
    first = cli_json(trained[0], "infer")
    every = written(base)
    assert first["count"] == len(every) > 300
    second = base.infer(relations=["speaks"], top=3)
    others = [row for row in every if row[1] != "speaks"]
    assert written(base) == sorted([*others, *triples_of(second.facts)])
    assert [(run["id"], run["count"]) for run in base.status()["runs"]] == [
        (second.run, 3),
        (first["run"], len(others)),
    ]
    assert cli_json(trained[0], "undo")["run"] == second.run
    assert written(base) == others
    base.undo(first["run"])
    assert (written(base), stored_triples(base)) == ([], facts)


def test_anomalies_as_table_json_and_edges(trained, base):
    rows = cli_json(trained[0], "anomalies", "--top", 5, "--write")
    assert all(ANSWER | {"verdict"} <= set(row) and row["reasons"] for row in rows)
    assert written(base, "SUSPECT") == sorted(tuple(row[part] for part in TRIPLE) for row in rows)
    assert rows[0]["subject_name"] in cli(trained[0], "anomalies", "--top", 1).stdout
    assert (
        base.predict(*(rows[0][part] for part in TRIPLE))["probability"][0]
        == rows[0]["probability"]
    )


def test_evaluate_each_task(trained, base, withheld, given, world, tmp_path):
    withheld.write_csv(tmp_path / "test.csv")
    result = cli_json(trained[0], "evaluate", "--test", tmp_path / "test.csv")
    assert (
        result["queries"]
        == 2 * len(withheld)
        == sum(own["queries"] for own in result["per_relation"].values())
    )
    assert result["hits@1"] < result["mrr"] < result["hits@10"]
    assert result["mrr"] > 0.7
    assert 0.3 < base.evaluate(effort="quick")["mrr"] < result["mrr"]
    false = withheld.with_columns(pl.col("object").shuffle(0).over("relation")).join(
        pl.concat([given, withheld]), TRIPLE, how="anti"
    )
    false = pl.concat([false, given.join(world.edges, TRIPLE, how="anti").sort(TRIPLE)])
    labelled = pl.concat([withheld.with_columns(label=True), false.with_columns(label=False)])
    checked = base.evaluate("triple", test=labelled[::2], valid=labelled[1::2])
    assert checked["accuracy"] > 0.85
    answers = base.predict(queries=labelled[::2].select(TRIPLE), reasons=False)
    called = pl.Series(range(len(labelled[::2]))).is_in(
        answers.filter(pl.col("probability") >= 0.5)["query"].to_list()
    )  # a triple with an unknown entity gets no answer, and counts as called false
    assert checked["predict_accuracy"] == (called == labelled[::2]["label"]).mean()
    with pytest.raises(InputError, match="are in the graph"):
        base.evaluate("triple", test=given.with_columns(label=True))
    with pytest.raises(InputError, match="all in --test"):
        base.evaluate("triple", test=labelled, valid=labelled)
    assert (
        base.evaluate("anomaly", errors=["hard"], effort="quick")["errors"]["hard"]["caught"] > 0.6
    )


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("predict -s persn-100 -r speaks", 1, "Did you mean person-100"),
        ("predict -s person-100 -r speeks", 1, "Did you mean speaks"),
        ("predict -s person-100", 2, "at least two"),
        ("predict -s person-100 -r speaks --model embedding", 1, "kbinfer train --model embedding"),
        ("train --model nonsense", 2, "nonsense"),
        ("train --device cuda:99", 1, "cuda:99"),
        ("infer --min-probability 2", 2, "from 0 to 1"),
        ("infer --output nowhere/out.csv", 1, "no file can be written"),
        ("undo", 1, "no run to undo"),
        ("load nowhere.tsv", 1, "no such file"),
        ("cypher 'MATCH (n) DETACH DELETE n'", 1, "--write"),
        ("cypher 'MATCH (n'", 1, "Invalid input"),
        ("demo", 1, "graph of yours"),
    ],
)
def test_bad_input_gets_one_message(trained, base, given, arguments, code, message):
    done = cli(trained[0], *shlex.split(arguments), code=code)
    assert message in done.stderr
    assert done.stdout == ""
    assert base.status()["triples"] == len(given)


@pytest.mark.parametrize(
    "arguments", ["train", "infer", "anomalies", "evaluate", "undo", "status", "paths a b"]
)
def test_a_command_before_load_says_so_and_makes_nothing(tmp_path, arguments):
    assert "kbinfer load" in cli(tmp_path / "none", *arguments.split(), code=1).stderr
    assert not list(tmp_path.iterdir())


def test_the_terminal_shows_text_as_text(trained):
    shown = cli(trained[0], "cypher", "RETURN '[red]:smile:\\u001b[2J' AS `[bold]`").stdout
    assert "[red]:smile:\\x1b[2J" in shown
    assert "[bold]" in shown


def test_help_and_answers_load_no_heavy_library(trained):
    def loaded(*arguments):
        program = [
            sys.executable,
            "-X",
            "importtime",
            "-m",
            "kbinfer",
            "--workspace",
            trained[0],
            *arguments,
        ]
        return set(
            re.findall(
                r"\| +(\w+)$",
                subprocess.run(program, capture_output=True, text=True, check=True).stderr,
                re.MULTILINE,
            )
        )

    assert loaded("--help").isdisjoint({"numpy", "neo4j", "polars"})
    assert loaded("predict", "-s", "person-100", "-r", "speaks") & {"numba", "torch"} == {"numba"}


def test_decisions_outlive_runs(trained, base, tmp_path):
    path = trained[0]
    cli(path, "infer", "--output", tmp_path / "inferred.csv")
    cli(path, "anomalies", "--write", "--output", tmp_path / "suspect.csv")
    decided = {}
    for name in ("inferred", "suspect"):
        with (tmp_path / f"{name}.csv").open(newline="") as file:
            rows = list(csv.DictReader(file))
        rows[0]["decision"], rows[1]["decision"] = "Accept", "reject"
        decided[name] = [tuple(row[part] for part in TRIPLE) for row in rows[:2]]
        pl.DataFrame(rows).write_csv(tmp_path / f"{name}.csv", separator=";", include_bom=True)
        for _ in range(2):
            assert cli_json(path, "review", "--file", tmp_path / f"{name}.csv") == {
                "accepted": 1,
                "rejected": 1,
            }
    (accepted, rejected), (false, true) = decided.values()
    assert {accepted, rejected}.isdisjoint(written(base))
    assert {false, true}.isdisjoint(written(base, "SUSPECT"))
    asked = base.findings(1)[0]
    assert "Accepted 1 findings" in cli(path, "review", input="what\nn\nq\n").stdout
    assert tuple(asked[part] for part in TRIPLE) not in written(base, "SUSPECT")
    base.undo()
    base.undo()

    assert {accepted, false, true} <= set(stored_triples(base))
    assert base.cypher("MATCH ()-[r]->() WHERE r.origin IS NOT NULL RETURN type(r) AS type") == [
        {"type": accepted[1]}
    ]
    assert {accepted, rejected, false}.isdisjoint(
        triples_of(base.infer(min_probability=0.01).facts)
    )
    assert {false, true}.isdisjoint(triples_of(base.anomalies(top=200)))
    direct = [{"relation": false[1], "backward": False}]
    assert direct not in [kind["steps"] for kind in base.paths(false[0], false[2])["path_types"]]


def test_a_load_removes_inferred_edges_that_became_facts_and_new_entities_get_answers(base, given):
    fact = base.infer().facts.select(TRIPLE).row(0)
    spouse = given.filter(relation="married_to")["subject"][0]
    base.load([fact, (spouse, "married_to", "newcomer")])
    assert fact not in written(base)
    assert base.status()["runs"][0]["count"] == len(written(base))
    assert base.predict("newcomer", "married_to")["object"][0] == spouse


def test_the_demo_ends_with_a_command_that_works(tmp_path):
    shown = subprocess.run(
        [sys.executable, "-m", "kbinfer", "demo", "--people", "400"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    demo = KnowledgeBase(tmp_path / ".kbinfer-demo")
    try:
        assert not demo.server_status()["running"]
        inferred, found = re.search(r"Of ([\d,]+) inferred facts, ([\d,]+)", shown).groups()
        assert int(found) > 0.7 * int(inferred) > 100
        rows = subprocess.run(
            shlex.split(shown.splitlines()[-1]), capture_output=True, text=True, check=True
        ).stdout
        assert "this pattern holds" in rows
    finally:
        demo.stop()


def test_the_manual_s_python_example_runs(tmp_path, monkeypatch):
    example = re.search(
        r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.DOTALL
    )[1]
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("KBINFER_WORKSPACE", raising=False)
    scope = {}
    try:
        exec(example, scope)
    finally:
        KnowledgeBase().stop()
    assert len(scope["answers"]) == 3
    assert scope["rows"] == [{"edges": scope["inference"].count}]
