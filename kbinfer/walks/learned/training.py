"""Teaches the walks to find hidden facts, with a sampled softmax over hard negatives."""

from typing import NamedTuple

import numpy as np

from kbinfer.compiled import inlined, kernel, mix, routine, uniform
from kbinfer.graph import Adjacency, Questions
from kbinfer.walks.learned.layers import backward, close_push, pull, score, score_backward, spread
from kbinfer.walks.learned.network import (
    ASKED,
    STEP_ROWS,
    Network,
    Weights,
    ask,
    own_row,
    table_start,
)
from kbinfer.walks.learned.tape import MOST_PULLERS, Tape, finish, invite, level_size
from kbinfer.walks.lookup import edge_span
from kbinfer.walks.rows import WIDTH, Row, accumulate, dot, load, sqrt, store, table
from kbinfer.walks.slots import Slots

MOST_ANSWERS = 12  # answers of one question that count in one visit
_FAR_DRAWS = 64
GUESTS = MOST_ANSWERS + _FAR_DRAWS
_FIRST_GUESS_WEIGHT = 0.15
ANSWERS_POWER = 0.8  # a question weighs a little less than its number of answers
_MEMORY = 0.999  # of the squared gradients
_DAMPING = 0.1


class Moments(NamedTuple):
    """Sums of squared gradients: by weight, but only by row for the large `own` table."""

    shared: np.ndarray
    own: np.ndarray
    matrices: np.ndarray

    @classmethod
    def of(cls, net: Network) -> Moments:
        return cls(
            table(len(net.shared)), np.zeros(len(net.own), np.float32), table(len(net.matrices))
        )


class Lesson(NamedTuple):
    """What one call of `learn` does. Weights move after each `batch` questions of one step."""

    budget: int
    negatives: int
    batch: int
    rate: float
    own_rate: float
    gradient_floor: float
    seed: int


class Decoys(NamedTuple):
    """By step, entities drawn as far negatives, and the chance that one draw gives each."""

    entity: np.ndarray
    chance: np.ndarray


@inlined
def _adagrad(rows: np.ndarray, moments: np.ndarray, i: int, change: Row, rate: float) -> None:
    moment = load(moments, i) * _MEMORY + change * change + 1e-12  # never a slow denormal
    store(moments, i, moment)
    accumulate(rows, i, change * -rate / sqrt(moment + _DAMPING))


@routine
def credit_asked_rows(net: Network, weights: Weights) -> None:
    """The ASKED rows were added to the asked step's rows, so they have the same gradients."""
    for layer in range(net.pushes + 2):
        base = table_start(net, layer)
        for back in range(2):
            change = load(weights.gradient, base + STEP_ROWS + (weights.status[1] ^ back))
            store(weights.gradient, base + ASKED + back, change)


@routine
def _descend(net: Network, moments: Moments, weights: Weights, lesson: Lesson) -> None:
    """Threads share the weights without locks: collisions are rare, and do no harm."""
    credit_asked_rows(net, weights)
    for row in weights.used[: weights.status[0]]:
        change = load(weights.gradient, row)
        square = dot(change, change) / WIDTH
        if square > 0:
            own = own_row(net, weights.status[1], row)
            moments.own[own] = moment = moments.own[own] * _MEMORY + square
            accumulate(net.own, own, change * (-lesson.own_rate / np.sqrt(moment + _DAMPING)))
            _adagrad(net.shared, moments.shared, row, change, lesson.rate)
            store(weights.gradient, row, 0)
    for row in range(len(net.matrices)):
        change = load(weights.matrix_gradient, row)
        _adagrad(net.matrices, moments.matrices, row, change, lesson.rate)
        store(weights.matrix_gradient, row, 0)


@routine
def transpose(matrices: np.ndarray, into: np.ndarray) -> None:
    for base in range(0, len(matrices), WIDTH):
        for i in range(WIDTH):
            for j in range(WIDTH):
                into[base + j, i] = matrices[base + i, j]


@routine
def _softmax_gradient(scores: np.ndarray, chances: np.ndarray, right: int, weight: float) -> float:
    """Set each of the first `right` scores against the rest, which were drawn with `chances`.

    Replaces the scores by the gradient of the weighted loss, and returns the mean loss.
    """
    top = scores[0]
    for value in scores:
        top = max(top, value)
    wrong = loss = pressure = 0.0
    for i in range(len(scores)):
        scores[i] = np.exp(max(scores[i] - top, -40.0))
        if i >= right:
            scores[i] /= chances[i]
            wrong += scores[i]
    for i in range(right):
        total = scores[i] + wrong
        loss -= np.log(scores[i] / total)
        pressure += weight / total
        scores[i] = -weight * wrong / total
    for i in range(right, len(scores)):
        scores[i] *= pressure
    return loss / right


@routine
def _invite_far(
    decoys: Decoys, net: Network, tape: Tape, step: int, key: int, chance: np.ndarray
) -> None:
    """Add negatives that no walker reached, each with the chance that it had of being drawn."""
    for draw in range(_FAR_DRAWS):
        at = (key % decoys.entity.shape[1] + draw) % decoys.entity.shape[1]
        if tape.place[decoys.entity[step, at]] < 0:
            place = invite(net, tape, decoys.entity[step, at])
            chance[place] = -np.expm1(-_FAR_DRAWS * decoys.chance[step, at])


@routine
def _draw_negatives(
    graph: Adjacency,
    net: Network,
    weights: Weights,
    tape: Tape,
    answers: np.ndarray,
    chance: np.ndarray,
    chances: np.ndarray,
    count: int,
    wanted: int,
    credit: float,
) -> int:
    """Add about `wanted` pullers after the first `count`, favouring a high first guess."""
    met, pull_of = level_size(tape, net.pushes), tape.inflow
    top = np.float32(-1e9)
    for place in range(met):
        pull_of[place] = score(net, weights, tape, net.pushes - 1, place)
        top = max(top, pull_of[place])
    for place in range(met):  # (1 + x / 32) ** 32 is close enough to exp(x), and vectorises
        x = max(np.float32(0.4), np.float32(1) + np.float32(0.7 / 32) * (pull_of[place] - top))
        for _ in range(5):
            x *= x
        pull_of[place] = x / chance[place]
    low, high = edge_span(graph, tape.node[0], weights.status[1])
    for true in (answers, graph.target[low:high]):
        for node in true:
            if tape.place[node] >= 0:
                pull_of[tape.place[node]] = 0
    total = np.float32(1e-30)
    for place in range(met):
        total += pull_of[place]
    for place in range(met):
        share = min(np.float32(1), pull_of[place] * (np.float32(wanted) / total))
        credit += float(share)
        if credit >= 1 and count < MOST_PULLERS:
            credit -= 1
            tape.pullers[count] = place
            chances[count] = share * chance[place]
            count += 1
    return count


@kernel
def learn(
    graph: Adjacency,
    slots: Slots,
    decoys: Decoys,
    net: Network,
    moments: Moments,
    weights: Weights,
    tape: Tape,
    questions: Questions,
    lesson: Lesson,
) -> float:
    """Learn from questions whose answers `graph` lacks. Return the summed loss."""
    transposed = np.empty(net.matrices.shape, np.float32)
    chance = np.empty(len(tape.node), np.float32)
    chances, scores = np.empty(MOST_PULLERS), np.empty(MOST_PULLERS)
    loss, pending = 0.0, 0
    for q in range(len(questions.entity)):
        source, step = questions.entity[q] + 0, questions.step[q] + 0
        answers = questions.answer[questions.start[q] : questions.start[q + 1]]
        key = mix(mix(lesson.seed, source), step)
        if pending == 0:
            ask(net, weights, step)
            transpose(net.matrices, transposed)
        reached = spread(graph, slots, net, weights, tape, source, lesson.budget, key)
        for place in range(reached):
            chance[place] = 1
        _invite_far(decoys, net, tape, step, key, chance)
        right = min(len(answers), MOST_ANSWERS)
        for i in range(right):
            chosen = (key % len(answers) + i * len(answers) // right) % len(answers)
            tape.pullers[i] = invite(net, tape, answers[chosen])
            chance[tape.pullers[i]] = 1
        close_push(graph, slots, net, weights, tape, net.pushes - 1)
        count = _draw_negatives(
            graph, net, weights, tape, answers, chance, chances, right, lesson.negatives,
            uniform(key, 50),
        )  # fmt: skip
        pull(graph, slots, net, weights, tape, count, reached)
        for layer in (net.pushes - 1, net.pushes + 1):
            last = layer > net.pushes
            for i in range(count):
                scores[i] = score(net, weights, tape, layer, i if last else tape.pullers[i])
            weight = len(answers) ** ANSWERS_POWER / right * (1 if last else _FIRST_GUESS_WEIGHT)
            loss += last * _softmax_gradient(scores[:count], chances, right, weight)
            for i in range(count):
                score_backward(net, weights, tape, layer, i if last else tape.pullers[i], scores[i])
        floor = lesson.gradient_floor
        backward(graph, slots, net, weights, tape, transposed, floor, uniform(key, 51))
        finish(net, tape)
        pending += 1
        if pending == lesson.batch or q + 1 == len(questions.step) or questions.step[q + 1] != step:
            _descend(net, moments, weights, lesson)
            pending = 0
    return loss
