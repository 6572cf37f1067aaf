"""Audits stored facts, each with itself hidden, and reports the most doubtful."""

import numpy as np
import polars as pl

from kbinfer.graph import NO_FACTS
from kbinfer.models.base import Doubter, Reasoner
from kbinfer.parallel import Workers, batches
from kbinfer.progress import Progress
from kbinfer.tasks import verdicts
from kbinfer.tasks.findings import Best, fact_table, with_reasons
from kbinfer.tasks.predict import stored_probability

_BATCH, _MOST_BATCHES = 4096, 2000  # each batch clears an array of all entities


def _doubt(doubter: Doubter, facts: np.ndarray) -> np.ndarray:
    return doubter.doubt(facts, facts)


def most_doubtful(
    doubter: Doubter, facts: np.ndarray, top: int, workers: Workers, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `top` facts that look most like errors, and their odds ratios."""
    best, parts = Best(top), batches(len(facts), max(_BATCH, len(facts) // _MOST_BATCHES))
    with progress.task("Auditing facts", len(facts)) as advance:
        doubts = workers.map(_doubt, doubter, (facts[part] for part in parts))
        for part, doubt in zip(parts, doubts, strict=True):
            best.add(facts[part], doubt)
            advance(part.stop - part.start)
    return best.result()


def anomalies(
    reasoner: Reasoner,
    facts: np.ndarray,
    top: int,
    error_rate: float,
    workers: Workers,
    progress: Progress,
    refuted: np.ndarray = NO_FACTS,
) -> pl.DataFrame:
    """Return the most doubtful of `facts`. No `refuted` fact is offered as a correction."""
    facts, ratio = most_doubtful(reasoner, facts, top, workers, progress)
    with progress.task("Finding reasons"):
        table = fact_table(reasoner.graph, facts, stored_probability(ratio, error_rate))
        table = with_reasons(table, reasoner, facts, workers).drop(
            "walk_probability", "embedding_score"
        )
        doubted = np.ones(len(facts), bool)
        return verdicts.judge(table, reasoner, facts, doubted, refuted, workers.threads)
