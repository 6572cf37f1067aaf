"""The samples that stand for all entities, and the questions that `infer` chooses from them."""

import numpy as np
import pytest
from conftest import edges_of, random_graph

from kbinfer.graph import Questions
from kbinfer.models.default.evidence import Gatherer
from kbinfer.models.default.idle import sample_idle
from kbinfer.parallel import Workers
from kbinfer.tasks import leads
from kbinfer.tasks.asking import ask_all
from kbinfer.walks import survey as surveying
from kbinfer.walks.slots import Slots, vacancy
from kbinfer.walks.survey import survey


@pytest.mark.parametrize("seed", range(3))
def test_weights_are_one_over_the_chance_of_being_drawn(seed):
    graph, steps = random_graph(seed), np.array([-1, 1, 4])
    chances, spans = np.array([0.05, 0.3, 0.1]), graph.relation_start[steps[:, None] // 2 + [0, 1]]
    spans[0], everyone = (0, graph.size), np.arange(graph.size, dtype=np.int32)
    missed = np.full(graph.size, 1 - chances[0])
    for entity, step, _ in edges_of(graph):
        missed[entity] *= 1 - chances[steps == step].sum()
    weights = surveying._weights(graph.adjacency, everyone, steps, chances)
    np.testing.assert_allclose(weights, 1 / (1 - missed))
    draws = [surveying._draw(graph.facts, spans, steps, chances, key) for key in range(3000)]
    seen = np.mean([np.isin(everyone, drawn) for drawn in draws], axis=0)
    np.testing.assert_allclose(seen, 1 - missed, atol=0.04)


def test_a_survey_is_small_finds_the_hubs_and_stands_for_everyone(people):
    slots, totals = Slots.of(people), []
    for step in range(people.steps):
        some, everyone = survey(people, step, 400), survey(people, step, people.size)
        holders, counts = people.holders(step)
        assert len(some.entity) < 440
        assert np.isin(holders[counts > 0.1 * counts.sum()], some.entity).all()
        sampled, exact = (vacancy(people.adjacency, slots, step, own) for own in (some, everyone))
        totals.append([some.weight.sum() / people.size, sampled @ some.weight / exact.sum()])
    np.testing.assert_allclose(np.median(totals, axis=0), 1, atol=0.1)


def test_answers_and_idle_questions_hardly_change_with_surveys(model, people, monkeypatch):
    questions = Questions.of(people.facts[::20] * [1, 2, 1]).without_answers()

    def results():
        found = [a.entity[a.start[:-1]] for _, _, a in ask_all(model.on(people), questions, 1)]
        view = Gatherer(people, model.parts, model.plan, np.arange(people.size))
        shared = np.arange(len(questions.step)), model.targets, model.fact_steps
        idle, asked = sample_idle(view, questions, *shared, np.random.default_rng(0))
        return np.concatenate(found), asked, idle.weight[idle.inferred].sum()

    exact = results()
    monkeypatch.setattr(surveying, "FEWEST", 500)
    monkeypatch.setattr(surveying, "MOST", 500)
    sampled = results()
    assert (sampled[0] == exact[0]).mean() > 0.8
    assert (sampled[1] == exact[1]).mean() > 0.9
    assert sampled[2] == pytest.approx(exact[2], rel=0.2)


def test_a_pilot_finds_the_questions_with_the_best_facts(model, people, monkeypatch):
    reasoner, steps = model.on(people), model.fact_steps.tolist()

    def asked():
        jobs = leads.jobs_of(steps, leads.choose(reasoner, steps, 0.5, 200, Workers(1)), 0.5)
        chances = np.concatenate([leads.ask_batch(reasoner, job)[1] for job in jobs])
        return sum(len(job[1]) for job in jobs), np.sort(chances)

    every, chances = asked()
    monkeypatch.setattr(leads, "_QUESTIONS", 0)
    monkeypatch.setattr(leads, "_PILOT", 2)
    count, found = asked()
    assert count <= 600 < every / 4
    assert (found >= chances[-200]).sum() > 130
