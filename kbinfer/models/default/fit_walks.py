"""Trains the learned walks: each round hides some facts, and learns to find them from the rest."""

import threading
from collections.abc import Iterator

import numpy as np

from kbinfer.graph import Graph, Questions, both_ways, group_starts
from kbinfer.models.default.plan import Plan
from kbinfer.models.holdout import Holdout
from kbinfer.parallel import batches, in_parallel
from kbinfer.progress import Advance
from kbinfer.walks.learned.network import Network, Weights
from kbinfer.walks.learned.tape import Tape
from kbinfer.walks.learned.training import GUESTS, Decoys, Lesson, Moments, learn
from kbinfer.walks.slots import Slots, vacancy
from kbinfer.walks.survey import survey, usual_size

_RATE = 0.15
_OWN_RATE = 0.5
_BATCH = 4
_GRADIENT_FLOOR = 0.03
_CHUNK = 128
_MOST_DECOYS = 2_000_000
_EVEN_SHARE = 0.15  # of the decoys are drawn evenly from all entities
_FLATTENING = 0.7

Job = tuple[Graph, Slots, Questions, float]


def _in_small_groups(questions: Questions, rng: np.random.Generator) -> np.ndarray:
    """Return a random order in which up to _BATCH questions of one step stay together."""
    order = np.lexsort((rng.random(len(questions.step)), questions.step))
    heads = group_starts(questions.step[order])
    within = np.arange(len(order)) - np.repeat(heads, np.diff(heads, append=len(order)))
    group = np.cumsum(within % _BATCH == 0)
    return order[np.argsort(rng.permutation(len(order) + 1)[group], kind="stable")]


def _decoys(graph: Graph, holdout: Holdout, rng: np.random.Generator) -> Decoys:
    """Draw mostly entities that are likely to lack a step, since questions are offered those."""
    shape = graph.steps, int(np.clip(_MOST_DECOYS // graph.steps, 256, 4 * graph.size))
    decoys, slots = Decoys(np.zeros(shape, np.int32), np.ones(shape, np.float32)), Slots.of(graph)
    for relation in holdout.targets.tolist():
        for step in (2 * relation, 2 * relation + 1):
            surveyed = survey(graph, step ^ 1, usual_size(graph))
            chance = vacancy(graph.adjacency, slots, step ^ 1, surveyed) ** _FLATTENING
            scale = (1 - _EVEN_SHARE) / (chance * surveyed.weight).sum()
            chance = scale * chance + _EVEN_SHARE / graph.size
            mass = chance * surveyed.weight
            drawn = rng.choice(len(mass), shape[1], p=mass / mass.sum())
            decoys.entity[step], decoys.chance[step] = surveyed.entity[drawn], chance[drawn]
    return decoys


def _jobs(
    graph: Graph, holdout: Holdout, spare: np.ndarray, plan: Plan, rng: np.random.Generator
) -> Iterator[Job]:
    folds, done = round(1 / plan.hidden_share), 0
    while True:
        fold = rng.permuted(np.tile(np.arange(folds, dtype=np.int8), len(spare) // folds + 1))
        for number in range(folds):
            hidden = holdout.hide((fold[: len(spare)] == number) & ~spare)
            view = graph.without(hidden)
            slots, questions = Slots.of(view), Questions.of(both_ways(graph.facts[hidden]))
            order = _in_small_groups(questions, rng)[: plan.visits - done]
            for chunk in batches(len(order), _CHUNK):
                yield view, slots, questions.take(order[chunk]), 1 - done / plan.visits
                done += chunk.stop - chunk.start
            if done == plan.visits:
                return


def fit_walks(
    graph: Graph, holdout: Holdout, spare: np.ndarray, plan: Plan, threads: int, advance: Advance
) -> Network:
    """Return a network that has never been asked for a `spare` fact."""
    rng = np.random.default_rng([plan.seed, 1])
    net = Network.initial(graph.steps, plan.pushes, rng)
    moments, decoys, local = Moments.of(net), _decoys(graph, holdout, rng), threading.local()

    def study(job: Job) -> int:
        view, slots, questions, remaining = job
        if not hasattr(local, "desk"):
            local.desk = Weights.of(net), Tape.of(net, graph.size, plan.budget, GUESTS)
        rate, seed = _RATE * remaining, plan.seed + int(remaining * 2**40)
        lesson = Lesson(
            plan.budget, plan.negatives, _BATCH, rate, rate * _OWN_RATE, _GRADIENT_FLOOR, seed
        )
        weights, tape = local.desk
        learn(view.adjacency, slots, decoys, net, moments, weights, tape, questions, lesson)
        return len(questions.entity)

    for count in in_parallel(study, _jobs(graph, holdout, spare, plan, rng), threads):
        advance(count)
    return net
