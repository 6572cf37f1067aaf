"""Samples the questions that have no hidden answer, which is most of what `infer` asks."""

from typing import NamedTuple

import numpy as np

from kbinfer.graph import Questions
from kbinfer.models.default.evidence import Gatherer
from kbinfer.walks.survey import survey, usual_size

_MERGED = 32  # steps whose questions are thinned out together
_OTHER_DIRECTION = 0.3  # questions that infer never asks are sampled this much less


class Idle(NamedTuple):
    """Each question stands for `weight` of its like. `inferred`: infer would ask it."""

    questions: Questions
    weight: np.ndarray
    inferred: np.ndarray


def sample_idle(
    view: Gatherer,
    held: Questions,
    drawn: np.ndarray,
    targets: np.ndarray,
    fact_steps: np.ndarray,
    rng: np.random.Generator,
) -> tuple[Idle, np.ndarray]:
    """Favour promising questions, by priority sampling.

    Also return which of `held` infer asks, as far as they are among the sorted `drawn`.
    """
    count, size = view.plan.idle_questions, usual_size(view.graph)
    kept, held_inferred, threshold = np.zeros((0, 6)), np.zeros(len(held.step), bool), 0.0
    fresh: list[np.ndarray] = []
    steps = np.sort(np.concatenate([2 * targets, 2 * targets + 1]))
    for step, low, high in zip(
        steps.tolist(), *np.searchsorted(held.step, [steps, steps + 1]), strict=True
    ):
        own = drawn[slice(*np.searchsorted(drawn, [low, high]))]
        entity, stands_for = surveyed = survey(view.graph, step, size).including(held.entity[own])
        if step == fact_steps[step // 2]:
            promise = view.promise(step, surveyed)
            weight, inferred = np.sqrt(promise.strength.clip(max=1)), promise.asked
        else:
            weight = _OTHER_DIRECTION * np.sqrt(view.vacancy(step, surveyed).clip(max=1))
            inferred = np.zeros(len(entity), bool)
        held_inferred[own] = inferred[np.searchsorted(entity, held.entity[own])]
        weight[np.isin(entity, held.entity[low:high])] = 0
        priority = weight * stands_for / (1 - rng.random(len(entity)))
        new = priority, weight, stands_for, entity, np.full(len(entity), step), inferred
        fresh.append(np.column_stack([column[priority > threshold] for column in new]))
        if len(fresh) == _MERGED or len(fresh[-1]) > count or step == steps[-1]:
            kept, fresh = np.concatenate([kept, *fresh]), []
            threshold = (
                np.partition(kept[:, 0], -count - 1)[-count - 1] if len(kept) > count else threshold
            )
            kept = kept[kept[:, 0] > threshold]
    _, weight, stands_for, entity, step_of, inferred = kept.T
    questions = Questions.open(entity, step_of)
    return Idle(questions, np.maximum(stands_for, threshold / weight), inferred > 0), held_inferred
