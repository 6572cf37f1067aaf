"""The models beside the default one, and the question of which relation joins a pair."""

from collections import Counter

import numpy as np
import pytest
import torch
from conftest import TRIPLE, random_graph

from kbinfer.errors import ModelError
from kbinfer.graph import pair_keys
from kbinfer.models.base import Options
from kbinfer.models.registry import fit_model, fit_relater, load_model, save_model
from kbinfer.models.relations import bayes, fit_flow, flow
from kbinfer.models.relations.base import Examples, Scene, mirrors
from kbinfer.models.relations.head import bags_of
from kbinfer.options import Effort, ModelName
from kbinfer.parallel import Workers
from kbinfer.progress import SILENT
from kbinfer.tasks.evaluate import evaluate_links
from kbinfer.tasks.infer import infer
from kbinfer.tasks.relations import evaluate_relations, relate
from kbinfer.walks import pairs
from kbinfer.walks.between import CompiledPaths

NONE = np.zeros((0, 3), np.int32)
QUICK = Options(Effort.QUICK)


@pytest.fixture(scope="module")
def lacking(world, people):
    facts = people.encode(*(world.edges[part].to_list() for part in TRIPLE))
    return facts[(facts >= 0).all(1) & ~people.has(facts)]


def saved(model, path):
    save_model(model, path)
    return load_model(path)


def test_path_ranking_beats_its_baselines_and_is_calibrated(people, lacking, tmp_path):
    results = {}
    for name in (ModelName.RWR, ModelName.FOIL, ModelName.PRA):
        model = saved(
            fit_model(name, people, CompiledPaths(people), QUICK, SILENT), tmp_path / name
        )
        results[name] = evaluate_links(model.on(people), people.decode(lacking), [], 2, SILENT)[
            "mrr"
        ]
    assert results["pra"] > max(results["foil"], results["rwr"] + 0.15, 0.7)
    table = infer(model.on(people), model.targets, 0.5, 10**6, NONE, Workers(2), SILENT)
    found = {*map(tuple, people.encode(*(table[part].to_list() for part in TRIPLE)).tolist())}
    true = len(found & {*map(tuple, lacking.tolist())})
    assert true > 300
    assert true / len(found) == pytest.approx(table["probability"].mean(), abs=0.15)
    with pytest.raises(ModelError, match="--model default"):
        model.on(people).relate(people.facts[:1, ::2])


def test_the_default_model_beats_the_other_relation_models(people, tmp_path):
    _, pair = np.unique(pair_keys(people.facts), return_inverse=True)
    rest, test, results = people.without(pair % 15 == 0), people.facts[pair % 15 == 0], {}
    for name in (ModelName.MAJORITY, ModelName.NAIVE_BAYES, ModelName.FLOW, ModelName.DEFAULT):
        model = fit_relater(name, rest, CompiledPaths(rest), QUICK, SILENT)
        reasoner = (model if name == "default" else saved(model, tmp_path / name)).on(rest)
        result = evaluate_relations(reasoner, test, test, 2, SILENT)
        results[name] = result["accuracy"]
        assert sum(row["count"] for row in result["confusion"]) == result["queries"] == len(test)
        alone = np.concatenate([reasoner.relate(own) for own in test[::40, None, ::2]])
        assert np.array_equal(alone, reasoner.relate(test[:, ::2])[::40])
        with pytest.raises(ModelError, match="--model default"):
            reasoner.promising(0, 100)
    assert results["majority"] < 0.2
    assert min(results["naive-bayes"], results["flow"]) > 0.7
    assert results["default"] == max(results.values()) > 0.85


def test_an_answer_has_its_direction_and_strangers_get_no_sure_one(model, people, lacking):
    reasoner, child_of = model.on(people), people.relations.find("child_of")
    facts = lacking[lacking[:, 1] == child_of][:40]
    for asked in (facts[:, ::2], facts[:, ::-2]):
        _, found, chance = relate(reasoner, asked, 1, NONE, None, 2)
        assert (found == facts).all(1).mean() > 0.7
    strangers = np.column_stack([facts[:, 0], np.roll(facts[:, 2], 20)])
    assert np.median(relate(reasoner, strangers, 1, NONE, None, 2)[2]) < 0.05 < np.median(chance)


def test_mirrors_are_the_two_way_relations(people):
    found = mirrors(people)
    assert people.relations.take(np.flatnonzero(found >= 0)) == ["married_to", "sibling_of"]
    assert (found[found >= 0] == np.flatnonzero(found >= 0)).all()


def test_naive_bayes_follows_its_formula():
    graph = random_graph(1, entities=25, facts=120)
    paths, examples = (
        CompiledPaths(graph),
        Examples.of(graph, graph.facts, 999, np.random.default_rng(0)),
    )

    def types(pair):
        found = paths.path_types(np.array([pair]), bayes.BOUNDS, 10**6)
        return {kind.steps for kind in found if len(kind.steps) > 1}

    seen = [
        Counter(kind for s, _, o in graph.facts_of(r) for kind in types((s, o))) for r in range(3)
    ]
    known, model = set().union(*seen), bayes.NaiveBayes.fit(examples, paths, 2, id)
    for pair in [(0, 1), (5, 9), (3, 3), tuple(graph.facts[7, ::2])]:
        wanted = [
            np.log(len(graph.facts_of(r)) + 1)
            + sum(
                np.log((own[kind] + 1) / (own.total() + len(known))) for kind in types(pair) & known
            )
            for r, own in enumerate(seen)
        ]
        np.testing.assert_allclose(
            model.scores(Scene(graph, paths, None), np.array([pair]))[0], wanted
        )


def test_both_forms_of_composition_are_the_mean_tensor_product():
    graph, rng, size = random_graph(2, entities=25, facts=90), np.random.default_rng(0), flow.SIZE
    flows = flow.sampled_flows(CompiledPaths(graph), rng.integers(25, size=(30, 2)))
    x = rng.standard_normal((25, size), np.float32)
    tensors, wanted = (
        rng.standard_normal((6, size + 1, size + 1, size), np.float32),
        np.zeros((30, size)),
    )
    for i, edges in enumerate(flows):
        for u, step, v in edges[edges[:, 1] >= 0]:
            w, share = tensors[step], 1 / (edges[:, 1] >= 0).sum()
            bilinear = np.einsum("i,ijk,j->k", x[u], w[:-1, :-1], x[v])
            wanted[i] += share * (bilinear + x[u] @ w[:-1, -1] + x[v] @ w[-1, :-1] + w[-1, -1])
    model = flow.Flow(x, None, tensors, *[None] * 4)
    np.testing.assert_allclose(model.compose(flows, np.arange(25)), wanted, atol=1e-4)
    composed = fit_flow.compose(flows, torch.from_numpy(x), torch.from_numpy(tensors))
    np.testing.assert_allclose(composed, wanted, atol=1e-4)


def test_a_flow_graph_is_the_same_with_its_pair_deleted():
    graph = random_graph(5, entities=15, facts=90)
    for fact in graph.facts[::5, None]:
        rest = graph.without(pair_keys(graph.facts) == pair_keys(fact))
        flows = [flow.sampled_flows(CompiledPaths(own), fact[:, ::2]) for own in (graph, rest)]
        assert np.array_equal(*flows)


@pytest.mark.parametrize("whole_pair", [False, True])
@pytest.mark.parametrize("longest", [2, 6])
def test_a_pair_s_bag_is_the_same_hidden_or_deleted(whole_pair, longest):
    graph = random_graph(3, entities=15, facts=90)
    for i, fact in enumerate(graph.facts[:, None]):
        gone = (
            pair_keys(graph.facts) == pair_keys(fact)
            if whole_pair
            else np.arange(len(graph.facts)) == i
        )
        deleted = bags_of(graph.without(gone), fact * [1, 0, 1] + [0, 3, 0], False, longest)
        assert sorted(bags_of(graph, fact, whole_pair, longest).item) == sorted(deleted.item)


def test_pooling_is_a_matrix_product_and_its_step_follows_the_gradient():
    graph, rng = random_graph(4), np.random.default_rng(0)
    bags, chosen = bags_of(graph, graph.facts, True, 2), np.array([5, 2, 9])
    row_of = rng.integers(-1, 500, pairs.first_hash(6) + pairs.HASHES).astype(np.int32)
    table, x = rng.standard_normal((500, 64), np.float32), np.zeros((3, 501))
    for row, i in zip(x, chosen, strict=True):
        items = bags.item[bags.start[i] : bags.start[i + 1]]
        np.add.at(row, row_of[items >> 8], (items & 255) / 64)
    np.testing.assert_allclose(
        pairs.pool(table, row_of, bags, chosen), x[:, :-1] @ table, atol=1e-4
    )
    gradient, before = rng.standard_normal((3, 64), np.float32), table.copy()
    pairs.unpool(table, np.full(500, 1e8, np.float32), row_of, bags, chosen, gradient, 1e4)
    np.testing.assert_allclose(before - table, x[:, :-1].T @ gradient, atol=1e-3)
