"""Samples the questions that have no hidden answer, which is most of what `infer` asks."""

from typing import NamedTuple

import numpy as np

from kbinfer.graph import Questions
from kbinfer.models.default.evidence import Gatherer

_OTHER_DIRECTION = 0.3  # questions that infer never asks are sampled this much less


class Idle(NamedTuple):
    """Each question stands for `weight` of its like. `inferred`: infer would ask it."""

    questions: Questions
    weight: np.ndarray
    inferred: np.ndarray


def sample_idle(
    view: Gatherer,
    held: Questions,
    targets: np.ndarray,
    fact_steps: np.ndarray,
    rng: np.random.Generator,
) -> tuple[Idle, np.ndarray]:
    """Favour promising questions, by priority sampling. Also return which of `held` infer asks."""
    count, size = view.plan.idle_questions, view.graph.size
    kept, held_inferred = np.zeros((0, 5)), np.zeros(len(held.step), bool)
    for step in np.sort(np.concatenate([2 * targets, 2 * targets + 1])).tolist():
        if step == fact_steps[step // 2]:
            promise, inferred = view.promise(step)
            weight = np.sqrt(promise.clip(max=1))
        else:
            weight = _OTHER_DIRECTION * np.sqrt(view.vacancy(step).clip(max=1))
            inferred = np.zeros(size, bool)
        own = slice(*np.searchsorted(held.step, [step, step + 1]))
        held_inferred[own] = inferred[held.entity[own]]
        weight[held.entity[own]] = 0
        priority = weight / (1 - rng.random(size))
        entity = np.flatnonzero(priority > (kept[:, 0].min() if len(kept) > count else 0))
        new = priority[entity], weight[entity], entity, np.full(len(entity), step), inferred[entity]
        kept = np.concatenate([kept, np.column_stack(new)])
        if len(kept) > 2 * count:
            kept = kept[np.sort(np.argpartition(-kept[:, 0], count)[: count + 1])]
    threshold = np.sort(kept[:, 0])[-count - 1] if len(kept) > count else 0
    _, weight, entity, steps, inferred = kept[kept[:, 0] > threshold].T
    return Idle(
        Questions.open(entity, steps), np.maximum(1, threshold / weight), inferred > 0
    ), held_inferred
