"""Finds the facts that the graph most probably lacks."""

import contextlib
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from kbinfer.files import load_arrays, save_arrays
from kbinfer.graph import Questions
from kbinfer.models.base import Reasoner
from kbinfer.parallel import Workers, batches
from kbinfer.progress import Progress
from kbinfer.tasks.asking import allowed, facts_of
from kbinfer.tasks.findings import Best, fact_table, with_reasons
from kbinfer.walks.survey import FEWEST

_BATCH = 256
_QUESTIONS, _QUESTIONS_PER_FACT = 300_000, 3  # the most that are asked: this, or so many a fact
_LOOKED_AT = 100  # entities, for each question that may be asked
SAVE_SECONDS = 15


class Checkpoint(NamedTuple):
    """Where a run keeps its progress. `key` names all that its result depends on."""

    path: Path
    key: str

    def restore(self, best: Best) -> int:
        """Return how many batches an interrupted run has done, and put their facts in `best`."""
        with contextlib.suppress(OSError, ValueError, KeyError):
            saved = load_arrays(self.path)
            if saved["key"] == self.key:
                best.add(saved["facts"], saved["scores"])
                return saved["done"]
        return 0

    def save(self, best: Best, done: int) -> None:
        facts, scores = best.result()
        save_arrays(self.path, {"key": self.key, "done": done, "facts": facts, "scores": scores})


def _promise(reasoner: Reasoner, job: tuple[int, int, int]) -> tuple[np.ndarray, np.ndarray]:
    step, among, most = job
    entities, promise = reasoner.promise(step, among)
    kept = np.sort(np.argsort(-promise, kind="stable")[:most])
    return entities[kept], promise[kept]


def infer_batch(
    reasoner: Reasoner, job: tuple[int, np.ndarray, float]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the new facts of at least some probability that a step has from some entities."""
    step, entities, floor = job
    questions = Questions.open(entities, np.full(len(entities), step))
    answers = reasoner.ask(questions)
    kept = answers.probability >= floor
    return facts_of(questions, answers)[kept], answers.probability[kept]


def _questions(
    reasoner: Reasoner, steps: list[int], most: int, workers: Workers
) -> list[np.ndarray]:
    """Return for each step its share of the `most` promising entities."""
    among = max(FEWEST, _LOOKED_AT * most // max(1, len(steps)))
    found = list(workers.map(_promise, reasoner, [(step, among, most) for step in steps]))
    promise = np.concatenate([np.zeros(0), *(own for _, own in found)])
    asked = np.zeros(len(promise), bool)
    asked[np.argsort(-promise, kind="stable")[:most]] = True
    masks = np.split(asked, np.cumsum([len(own) for own, _ in found], dtype=int))
    return [entities[mask] for (entities, _), mask in zip(found, masks, strict=False)]


def infer(
    reasoner: Reasoner,
    relations: np.ndarray,
    floor: float,
    top: int,
    excluded: np.ndarray,
    workers: Workers,
    progress: Progress,
    checkpoint: Checkpoint | None = None,
) -> pl.DataFrame:
    """Ask only the promising questions, each relation from the end that has fewer answers."""
    best, steps = Best(top), reasoner.model.fact_steps[relations].tolist()
    with progress.task("Choosing questions"):
        chosen = _questions(reasoner, steps, max(_QUESTIONS, _QUESTIONS_PER_FACT * top), workers)
    jobs = [
        (step, entities[part], floor)
        for step, entities in zip(steps, chosen, strict=True)
        for part in batches(len(entities), _BATCH)
    ]
    if skipped := checkpoint.restore(best) if checkpoint else 0:
        progress.note(
            f"Resuming an interrupted run, which did {skipped:,} of {len(jobs):,} batches."
        )
    with progress.task("Inferring", len(jobs) - skipped) as advance:
        results, saved = workers.map(infer_batch, reasoner, jobs[skipped:]), time.monotonic()
        for done, (facts, chance) in enumerate(results, skipped + 1):
            kept = allowed(facts, excluded)
            best.add(facts[kept], chance[kept])
            if checkpoint and time.monotonic() - saved >= SAVE_SECONDS:
                checkpoint.save(best, done)
                saved = time.monotonic()
            advance(1)
    facts, chance = best.result()
    with progress.task("Finding reasons"):
        table = fact_table(reasoner.graph, facts, chance)
        return with_reasons(table, reasoner, facts, workers.threads)
