"""The default model and the tasks, on arrays, with no database."""

import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch
from conftest import TRIPLE, graph_of, random_graph, triples_of

from kbinfer.errors import ModelError
from kbinfer.graph import Graph, Questions, both_ways, owners
from kbinfer.models.base import Options
from kbinfer.models.default import fit_calibrator, fit_embedding
from kbinfer.models.default.fit_calibrator import ceiling_for, missing_for
from kbinfer.models.default.heads import truth_odds
from kbinfer.models.holdout import Holdout
from kbinfer.models.registry import fit_model, load_model, save_model
from kbinfer.options import Effort, ErrorKind, ModelName
from kbinfer.parallel import Workers
from kbinfer.progress import SILENT
from kbinfer.tasks.anomalies import anomalies
from kbinfer.tasks.evaluate import evaluate_links, widened
from kbinfer.tasks.infer import infer
from kbinfer.tasks.planting import plant
from kbinfer.tasks.predict import UNKNOWN, Wanted, predict
from kbinfer.walks.between import CompiledPaths
from kbinfer.walks.tokens import FOLDS, HEADS, learn_tokens, score_tokens
from kbinfer.wording import short_names
from kbinfer_loaders.people import generate

NONE = np.zeros((0, 3), np.int32)
QUICK = Options(Effort.QUICK)


def fit(graph, options=QUICK, name=ModelName.DEFAULT):
    return fit_model(name, graph, CompiledPaths(graph), options, SILENT)


def columns(table):
    return tuple(table[part].to_list() for part in TRIPLE)


def answer(reasoner, queries, top=5, threads=2):
    return predict(
        reasoner,
        np.array(queries, np.int32),
        Wanted(top, True, 0.01, NONE, threads),
        lambda _: None,
    )


def mrr(model, graph, table):
    return evaluate_links(model.on(widened(graph, columns(table))), columns(table), [], 2, SILENT)


@pytest.fixture(scope="module")
def reasoner(model, people):
    return model.on(people)


@pytest.fixture(scope="module")
def inferred(reasoner, model):
    return infer(reasoner, model.targets, 0.5, 10**6, NONE, Workers(2), SILENT)


def test_inferred_facts_are_new_and_as_true_as_they_claim(inferred, world, given, model):
    true = np.array([row in triples_of(world.edges) for row in inferred.select(TRIPLE).iter_rows()])
    assert true.sum() > 0.6 * len(world.edges.join(given, TRIPLE, how="anti"))
    assert abs(true.mean() - inferred["probability"].mean()) < 0.1
    assert len(triples_of(inferred)) == len(inferred)
    assert triples_of(inferred).isdisjoint(triples_of(given))
    assert (inferred["subject"] != inferred["object"]).all()
    assert 0.05 < model.summary["missing"] < 0.17
    assert model.summary["held_out_mrr"] > 3 * model.summary["baseline_mrr"]


def test_every_path_in_a_reason_is_in_the_graph(inferred, given, people):
    relation = dict(
        zip(short_names(people.relations.tolist()), people.relations.tolist(), strict=True)
    )
    stored, checked = triples_of(given), 0
    for row in inferred.iter_rows(named=True):
        assert row["reasons"]
        assert (0 < row["walk_probability"] <= 1) == ("; " in row["reasons"][0])
        for reason in (text for text in row["reasons"] if "; " in text):
            parts = re.split(r" (<?-\[.*?\]->?) ", reason.split("; ")[0])
            assert (parts[0], parts[-1]) == (row["subject"], row["object"])
            for a, hop, b in zip(parts[::2], parts[1::2], parts[2::2], strict=False):
                name = relation[hop.strip("<->[]")]
                assert ((b, name, a) if hop.startswith("<") else (a, name, b)) in stored
                checked += 1
    assert checked > len(inferred)


def test_a_whole_fact_gets_the_probability_that_infer_gave_it(inferred, reasoner, people):
    checked = answer(reasoner, people.encode(*columns(inferred[::7])))
    assert checked["probability"].to_list() == inferred[::7]["probability"].to_list()


def test_answers_do_not_depend_on_batch_or_threads(model, people, tmp_path):
    queries = people.facts[::40].copy()
    queries[::2, 0] = queries[1::2, 2] = UNKNOWN
    together = answer(model.on(people), queries)
    save_model(model, tmp_path / "model")
    restored = load_model(tmp_path / "model").on(people)
    alone = [
        answer(restored, [query], threads=1).with_columns(query=pl.lit(i, pl.Int64))
        for i, query in enumerate(queries)
    ]
    assert pl.concat(alone).equals(together)


def test_probability_rises_strictly_with_the_score(reasoner, people):
    answers = reasoner.ask(Questions.of(both_ways(people.facts[::30])).without_answers())
    within = np.diff(owners(answers.start)) == 0
    assert np.array_equal(
        np.sign(np.diff(answers.probability))[within], np.sign(np.diff(answers.score))[within]
    )
    assert ((answers.probability > 0) & (answers.probability < 1)).all()


def test_a_long_list_has_every_new_answer(reasoner, people):
    subject, relation, _ = people.facts_of(people.relations.find("speaks"))[0]
    answers = answer(reasoner, [[subject, relation, UNKNOWN]], top=5000)
    assert people.size - 10 < len(answers) < people.size
    assert triples_of(answers).isdisjoint(zip(*people.decode(people.facts), strict=True))


def test_new_entities_get_answers_without_retraining(model):
    other = generate(400, seed=77).edges.with_columns(pl.col("subject", "object") + "-new")
    test = other.sample(200, seed=0)
    assert mrr(model, graph_of(other.join(test, TRIPLE, how="anti")), test)["mrr"] > 0.7


def test_evaluation_counts_unseen_entities_and_relations(model, people):
    test = pl.DataFrame(
        [("nobody", "gender", "nothing"), ("nobody", "unheard_of", "nothing")], TRIPLE, orient="row"
    )
    result = mrr(model, people, test)
    assert result["queries"] == 4
    assert result["per_relation"]["unheard_of"]["mrr"] == pytest.approx(2 / (people.size + 3))


def test_planted_errors_come_first_with_verdicts(reasoner, people, world):
    found = anomalies(reasoner, people.facts, 40, 0.01, Workers(2), SILENT)
    assert len(triples_of(found) - triples_of(world.edges)) >= 34
    assert found["probability"].is_sorted()
    assert {"wrong-kind", "second-value"} <= set(found["verdict"])


@pytest.mark.parametrize(
    ("relation", "verdict"),
    [("located_in", "reversed"), ("born_in", "second-value"), ("child_of", "reversed")],
)
def test_verdicts_on_facts_that_are_not_stored(reasoner, people, world, relation, verdict):
    facts = people.encode(*columns(world.edges.filter(relation=relation)))
    facts = facts[people.has(facts)][-30:]
    wrong = (
        facts[:, ::-1]
        if verdict == "reversed"
        else np.column_stack([facts[:, :2], np.roll(facts[:, 2], 15)])
    )
    verdicts = answer(reasoner, wrong[~people.has(wrong)])["verdict"].to_list()
    assert verdicts.count(verdict) > 0.6 * len(verdicts)
    assert answer(reasoner, facts)["verdict"].to_list().count("supported") >= 25


def test_a_swapped_value_gets_its_correction(model, people, world):
    true = (
        world.edges.filter(relation="nationality")
        .join(pl.DataFrame(dict(zip(TRIPLE, people.decode(people.facts), strict=True))), TRIPLE)
        .sample(20, seed=0)
    )
    countries = world.edges.filter(relation="nationality")["object"].unique().sort().to_list()
    wrong = true.with_columns(pl.col("object").replace(countries, countries[1:] + countries[:1]))
    facts = np.concatenate(
        [people.facts[~people.mask(people.encode(*columns(true)))], people.encode(*columns(wrong))]
    )
    swapped = Graph.build(people.ids, people.names, people.relations, facts)
    corrections = answer(model.on(swapped), people.encode(*columns(wrong)))["correction"].struct[
        "object"
    ]
    assert (corrections == true["object"]).sum() >= 12


def test_one_thread_and_one_seed_give_one_model(tmp_path):
    graph = graph_of(generate(100, seed=3).edges)
    for name in "ab":
        save_model(fit(graph, replace(QUICK, workers=Workers(1), seed=5)), tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_embeddings_alone_beat_popularity_and_do_not_audit(people, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)  # a CPU without bfloat16
    assert fit_embedding._fast_type(torch.device("cpu")) == torch.float32
    model = fit(people, name=ModelName.EMBEDDING)
    assert model.summary["held_out_mrr"] > 1.5 * model.summary["baseline_mrr"]
    with pytest.raises(ModelError, match="--model default"):
        model.on(people).doubt(people.facts[:1], people.facts[:1])


def test_a_graph_without_patterns_gets_no_confident_inference():
    graph = random_graph(0, entities=400, facts=3000)
    assert len(infer(fit(graph).on(graph), np.arange(3), 0.5, 10**6, NONE, Workers(2), SILENT)) < 5


@pytest.mark.parametrize(
    "triples",
    [
        [(f"a{i}", "r", f"b{i}") for i in range(120)],
        [("hub", "r", f"b{i}") for i in range(120)],
        [(f"a{i}", "r", f"a{j}") for i in range(11) for j in range(11)],
        [(f"a{i}", f"r{i}", f"a{i}") for i in range(120)],
    ],
    ids=["pairs", "star", "complete", "loops"],
)
def test_degenerate_graphs_train_and_answer(triples):
    graph = Graph.from_triples(*map(list, zip(*triples, strict=True)))
    reasoner = fit(graph).on(graph)
    assert infer(reasoner, reasoner.model.targets, 0.9, 100, NONE, Workers(2), SILENT).is_empty()
    assert (
        anomalies(reasoner, graph.facts, 3, 0.01, Workers(2), SILENT)["probability"]
        .is_between(0, 1)
        .sum()
        == 3
    )


def test_a_tiny_graph_and_a_damaged_model_are_refused(model, tmp_path):
    with pytest.raises(ModelError, match="at least 100"):
        fit(random_graph(0))
    save_model(model, path := tmp_path / "model")
    path.write_bytes(path.read_bytes()[:100_000])
    with pytest.raises(ModelError, match="damaged"):
        load_model(path)


def test_only_examples_can_make_the_holdout_avoid_linked_pairs(people):
    every, married = (
        np.arange(len(people.relations)),
        people.facts_of(people.relations.find("married_to")),
    )
    unlinked = np.column_stack([married[:100, :2], np.roll(married[:100, 2], 50)])
    assert not Holdout.of(people, every, None).strangers
    assert not Holdout.of(people, every, married[:100, ::-1]).strangers
    holdout = Holdout.of(people, every, unlinked)
    hidden = holdout.hide(np.random.default_rng(0).random(len(people.facts)) < 0.3)
    assert hidden.any()
    assert {frozenset(f[::2]) for f in people.facts[hidden]}.isdisjoint(
        frozenset(f[::2]) for f in people.facts[~hidden]
    )


def test_the_ceiling_and_the_missing_share_are_inverses():
    assert ceiling_for(0.1, 0.1) == pytest.approx(0.09 / 0.19)
    assert missing_for(ceiling_for(0.3, 0.1), 0.1) == pytest.approx(0.3)


def test_a_fold_never_learns_from_its_own_facts():
    weights, moments = np.zeros((8, FOLDS * HEADS), np.float32), np.zeros(8, np.float32)
    bags = np.zeros((FOLDS, 2, 4), np.int32)
    bags[:, 0, 0] = 5 << 4 | 4
    learn_tokens(
        weights,
        moments,
        bags,
        np.zeros(FOLDS, np.int32),
        np.full(FOLDS, 3, np.int32),
        np.arange(FOLDS),
        0.3,
    )
    scores = score_tokens(weights, bags, np.arange(FOLDS, dtype=np.int32))[:, 0]
    assert (scores > 0).tolist() == [fold != 3 for fold in range(FOLDS)]
    np.testing.assert_allclose(scores, weights[5, ::HEADS])


@pytest.mark.parametrize("kind", ErrorKind)
def test_planting_adds_exactly_the_errors_that_it_reports(people, kind):
    planted, errors = plant(people, kind, 0.05, np.random.default_rng(0))
    assert len(errors) / len(planted.facts) == pytest.approx(0.05, abs=0.005)
    assert np.array_equal(~people.has(planted.facts), planted.mask(errors))


def test_certain_candidates_stay_sure_if_the_ceiling_is_estimated_too_high():
    """Their q is .66, and c is taken to be .71. All others are hopeless."""
    rng, ceiling = np.random.default_rng(0), np.array([0.71])
    q = np.concatenate([rng.normal(0.66, 0.03, 3000), rng.uniform(0.001, 0.05, 3000)])
    hidden = rng.random(len(q)) < np.where(q > 0.5, q * 0.98, q)
    candidates = fit_calibrator._Candidates(np.log(q), hidden, np.ones(len(q)), 0 * hidden)
    odds = truth_odds(fit_calibrator._curve(candidates, ceiling), np.log(0.66 / ceiling))
    assert odds + np.log1p(-ceiling) > np.log(0.92 / 0.08)
