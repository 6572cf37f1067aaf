"""Finds the facts that the graph most probably lacks."""

import contextlib
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from kbinfer.capacity import INFERRING
from kbinfer.files import load_arrays, save_arrays
from kbinfer.models.base import Reasoner
from kbinfer.parallel import Workers
from kbinfer.progress import Progress
from kbinfer.tasks.asking import allowed
from kbinfer.tasks.findings import Best, fact_table, with_reasons
from kbinfer.tasks.leads import ask_batch, choose, jobs_of

SAVE_SECONDS = 15
FORMAT = 2  # of a checkpoint, which counts batches: raise it when they are chosen differently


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
    INFERRING.require(min(top, len(reasoner.graph.facts)), 0, "Lower --top")
    best, steps = Best(top), reasoner.model.fact_steps[relations].tolist()
    with progress.task("Choosing questions"):
        jobs = jobs_of(steps, choose(reasoner, steps, floor, top, workers), floor)
    if skipped := checkpoint.restore(best) if checkpoint else 0:
        progress.note(
            f"Resuming an interrupted run, which did {skipped:,} of {len(jobs):,} batches."
        )
    with progress.task("Inferring", len(jobs) - skipped) as advance:
        results, saved = workers.map(ask_batch, reasoner, jobs[skipped:]), time.monotonic()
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
        return with_reasons(table, reasoner, facts, workers)
