"""Asks a model many questions at once."""

from collections.abc import Iterator

import numpy as np

from kbinfer.graph import Questions, as_facts, oriented, owners
from kbinfer.models.base import Answers, Reasoner
from kbinfer.parallel import batches, in_parallel

_BATCH = 128


def ask_all(
    reasoner: Reasoner,
    questions: Questions,
    threads: int,
    at_least: int = 0,
    own_answers: bool = True,
) -> Iterator[tuple[np.ndarray, Questions, Answers]]:
    """Yield batches of the questions, as their numbers, themselves and their answers."""
    order = np.argsort(questions.step, kind="stable")

    def ask(part: slice) -> tuple[np.ndarray, Questions, Answers]:
        batch = questions.take(order[part])
        return (
            order[part],
            batch,
            reasoner.ask(batch if own_answers else batch.without_answers(), at_least),
        )

    parts = batches(len(order), _BATCH)
    return in_parallel(ask, parts, min(threads, max(1, len(parts))))


def facts_of(questions: Questions, answers: Answers) -> np.ndarray:
    owner = owners(answers.start)
    return as_facts(questions.entity[owner], questions.step[owner], answers.entity)


def allowed(facts: np.ndarray, excluded: np.ndarray) -> np.ndarray:
    """Return which facts are not among the excluded ones."""
    if len(excluded) == 0:
        return np.ones(len(facts), bool)
    asked, known = (np.ascontiguousarray(rows, np.int32).view("V12") for rows in (facts, excluded))
    return ~np.isin(asked.ravel(), known.ravel())


def absent_probability(reasoner: Reasoner, facts: np.ndarray, threads: int) -> np.ndarray:
    """Return the chance of each fact that is not stored: the number that `infer` gives it."""
    edges = oriented(facts, reasoner.model.fact_steps)
    known, chances = [np.zeros((0, 3), np.int32)], [np.zeros(0)]
    for _, batch, answers in ask_all(reasoner, Questions.of(edges), threads):
        known.append(facts_of(batch, answers))
        chances.append(answers.probability)
    _, which = np.unique(np.concatenate([*known, facts]), axis=0, return_inverse=True)
    chance = np.zeros(len(which))
    chance[which[: len(which) - len(facts)]] = np.concatenate(chances)
    return chance[which[len(which) - len(facts) :]]
