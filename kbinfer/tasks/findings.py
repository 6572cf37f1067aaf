"""The table in which every task reports facts."""

from typing import Any

import numpy as np
import polars as pl

from kbinfer.graph import Graph
from kbinfer.models.base import Explanations, Reasoner
from kbinfer.parallel import Workers, batches

_BATCH = 2048


def fact_table(graph: Graph, facts: np.ndarray, probability: np.ndarray) -> pl.DataFrame:
    texts: list[Any] = [*graph.decode(facts), *(graph.names.take(facts[:, end]) for end in (0, 2))]
    columns = ("subject", "relation", "object", "subject_name", "object_name")
    table = pl.DataFrame(dict(zip(columns, texts, strict=True)), dict.fromkeys(columns, pl.String))
    return table.with_columns(probability=pl.Series(probability, dtype=pl.Float64))


def text_lists(lists: list[list[str]]) -> pl.Series:
    """Build a column of lists from one flat column, which is many times as fast as from lists."""
    sizes = np.array([len(own) for own in lists], np.int64)
    flat = pl.DataFrame(
        {
            "row": np.repeat(np.arange(len(lists)), sizes),
            "text": pl.Series([t for own in lists for t in own], dtype=pl.String),
        }
    )
    return flat.group_by("row", maintain_order=True).agg("text")["text"]


def _explain(reasoner: Reasoner, facts: np.ndarray) -> Explanations:
    return reasoner.explain(facts)


def with_reasons(
    table: pl.DataFrame, reasoner: Reasoner, facts: np.ndarray, workers: Workers
) -> pl.DataFrame:
    parts = [facts[part] for part in batches(len(facts), _BATCH) or [slice(0)]]
    if len(parts) == 1 or reasoner.graph.is_text.any():  # sentences are quoted from the database
        workers = Workers(min(workers.threads, len(parts)))
    found = list(workers.map(_explain, reasoner, parts))
    return table.with_columns(
        walk_probability=np.concatenate([part.walk_probability for part in found]),
        embedding_score=np.concatenate([part.embedding_score for part in found]),
        reasons=text_lists([own for part in found for own in part.reasons]),
    )


class Best:
    """Keeps the `count` facts of the highest score among batches, in bounded memory."""

    def __init__(self, count: int) -> None:
        self._count, self._held = count, 0
        self._facts, self._scores = [np.zeros((0, 3), np.int32)], [np.zeros(0)]

    def add(self, facts: np.ndarray, scores: np.ndarray) -> None:
        self._facts.append(facts)
        self._scores.append(scores)
        self._held += len(scores)
        if self._held > 2 * self._count + 100_000:
            facts, scores = self.result()
            self._facts, self._scores, self._held = [facts], [scores], len(scores)

    def result(self) -> tuple[np.ndarray, np.ndarray]:
        """Return them best first. Ties go by the fact, so the order of batches does not matter."""
        facts, scores = np.concatenate(self._facts), np.concatenate(self._scores)
        order = np.lexsort((*facts.T, -scores))[: self._count]
        return facts[order], scores[order]
