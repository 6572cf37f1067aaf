"""Chooses the questions that `infer` asks, and asks them in batches."""

from collections.abc import Iterable

import numpy as np

from kbinfer.graph import Questions, offsets
from kbinfer.models.base import GRADES, Reasoner
from kbinfer.parallel import Workers, batches
from kbinfer.tasks.asking import facts_of
from kbinfer.walks.survey import FEWEST

_BATCH = 256
_QUESTIONS, _QUESTIONS_PER_FACT = 300_000, 3  # the most that are asked: this, or so many a fact
_LOOKED_AT = 100  # entities, for each question that may be asked
_ALL_ASKED = 0.5  # of those that may be: so few are asked with no pilot
_PILOT = 0.05  # of the questions that may be asked
_FEWEST_FOUND = 200  # facts that the pilot is judged by
_COVERED = 0.98  # of the best facts; the last few would take as many questions as all others
_PRIOR = 5  # imagined questions, which keep a short record close to a wider one

Job = tuple[int, np.ndarray, float]  # a step, the entities that it is asked from, and a floor


def jobs_of(steps: list[int], entities: Iterable[np.ndarray], floor: float) -> list[Job]:
    return [
        (step, own[part], floor)
        for step, own in zip(steps, entities, strict=True)
        for part in batches(len(own), _BATCH)
    ]


def ask_batch(reasoner: Reasoner, job: Job) -> tuple[np.ndarray, np.ndarray]:
    """Return the new facts whose probability reaches the floor, and that probability."""
    step, entities, floor = job
    questions = Questions.open(entities, np.full(len(entities), step))
    answers = reasoner.ask(questions)
    kept = answers.probability >= floor
    return facts_of(questions, answers)[kept], answers.probability[kept]


def _promising(reasoner: Reasoner, job: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    return reasoner.promising(*job)


def _yields(reasoner: Reasoner, jobs: list[Job], top: float, workers: Workers) -> np.ndarray:
    """Return how many of the `top` facts each question of the jobs finds."""
    asked, chances, count = [], [], 0
    for (step, entities, _), (facts, chance) in zip(
        jobs, workers.map(ask_batch, reasoner, jobs), strict=True
    ):
        asked.append(count + np.searchsorted(entities, facts[:, 2 * (step % 2)]))
        chances.append(chance)
        count += len(entities)
    best = np.argsort(-np.concatenate(chances), kind="stable")[: round(top)]
    return np.bincount(np.concatenate(asked)[best], minlength=count)


def _mean_by_grade(grade: np.ndarray, found: np.ndarray, wider: np.ndarray) -> np.ndarray:
    total, count = np.bincount(grade, found, GRADES), np.bincount(grade, None, GRADES)
    return ((total + _PRIOR * wider) / (count + _PRIOR)).astype(np.float32)


def choose(
    reasoner: Reasoner, steps: list[int], floor: float, top: int, workers: Workers
) -> list[np.ndarray]:
    """Return for each step the entities to ask it from: all that are promising, if they are few.

    Otherwise a pilot sample is asked, to see which steps and grades give the most probable facts.
    """
    most = max(_QUESTIONS, _QUESTIONS_PER_FACT * top)
    among = max(FEWEST, _LOOKED_AT * most // max(1, len(steps)))
    leads = list(workers.map(_promising, reasoner, [(step, among) for step in steps]))
    start = offsets(np.array([len(entities) for entities, _ in leads], np.int64))
    if start[-1] <= _ALL_ASKED * most:
        return [entities for entities, _ in leads]
    rng, share = np.random.default_rng(0), _PILOT * most / start[-1]
    drawn = [np.flatnonzero(rng.random(len(entities)) < share) for entities, _ in leads]
    pilot, grades = ([lead[i][own] for lead, own in zip(leads, drawn, strict=True)] for i in (0, 1))
    found = _yields(
        reasoner, jobs_of(steps, pilot, floor), max(share * top, _FEWEST_FOUND), workers
    )
    usual = _mean_by_grade(np.concatenate(grades), found, found.mean())
    by_step = np.split(found, np.cumsum([len(own) for own in drawn])[:-1])
    expected = np.concatenate(
        [
            _mean_by_grade(grade, own, usual)[lead[1]]
            for lead, grade, own in zip(leads, grades, by_step, strict=True)
        ]
    )
    order, asked = np.argsort(-expected, kind="stable"), np.zeros(start[-1], bool)
    covered = np.cumsum(expected[order[:most]], dtype=float)
    asked[order[:most][covered <= _COVERED * expected.sum(dtype=float)]] = True
    return [lead[0][own] for lead, own in zip(leads, np.split(asked, start[1:-1]), strict=True)]
