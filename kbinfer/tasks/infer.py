"""Finds the facts that the graph most probably lacks."""

import numpy as np
import polars as pl

from kbinfer.graph import Questions
from kbinfer.models.base import Reasoner
from kbinfer.parallel import batches, in_parallel
from kbinfer.progress import Progress
from kbinfer.tasks.asking import allowed, facts_of
from kbinfer.tasks.findings import Best, fact_table, with_reasons

_BATCH = 256


def infer_batch(
    reasoner: Reasoner, step: int, entities: np.ndarray, floor: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the new facts of at least this probability that `step` has from these entities."""
    questions = Questions.open(entities, np.full(len(entities), step))
    answers = reasoner.ask(questions)
    kept = answers.probability >= floor
    return facts_of(questions, answers)[kept], answers.probability[kept]


def infer(
    reasoner: Reasoner,
    relations: np.ndarray,
    floor: float,
    top: int,
    excluded: np.ndarray,
    threads: int,
    progress: Progress,
) -> pl.DataFrame:
    """Ask only the promising questions, each relation from the end that has fewer answers."""
    best, steps = Best(top), reasoner.model.fact_steps[relations].tolist()
    with progress.task("Choosing questions"):
        promising = list(in_parallel(reasoner.promising, steps, threads))
    jobs = [
        (step, entities[part])
        for step, entities in zip(steps, promising, strict=True)
        for part in batches(len(entities), _BATCH)
    ]
    with progress.task("Inferring", sum(map(len, promising))) as advance:
        results = in_parallel(lambda job: infer_batch(reasoner, *job, floor), jobs, threads)
        for (_, entities), (facts, chance) in zip(jobs, results, strict=True):
            kept = allowed(facts, excluded)
            best.add(facts[kept], chance[kept])
            advance(len(entities))
    facts, chance = best.result()
    with progress.task("Finding reasons"):
        return with_reasons(fact_table(reasoner.graph, facts, chance), reasoner, facts, threads)
