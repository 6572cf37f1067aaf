"""Answers queries: rows (subject, relation, object) in which one part may be UNKNOWN."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from kbinfer.graph import Questions, owners
from kbinfer.models.base import Reasoner
from kbinfer.parallel import Workers, batches
from kbinfer.progress import Advance
from kbinfer.tasks import verdicts
from kbinfer.tasks.asking import absent_probability, allowed, ask_all, facts_of
from kbinfer.tasks.findings import fact_table, with_reasons
from kbinfer.tasks.relations import relate
from kbinfer.walks.between import PathSource

UNKNOWN = -1
_CANDIDATES = 200_000  # facts in one batch of pairs


class Wanted(NamedTuple):
    """excluded: facts that are never offered as answers. paths: the source for a single pair."""

    top: int
    reasons: bool
    error_rate: float
    excluded: np.ndarray
    threads: int
    paths: PathSource | None = None


def stored_probability(odds_ratio: np.ndarray, error_rate: float) -> np.ndarray:
    return 1 / (1 + odds_ratio * error_rate / (1 - error_rate))


def _first(query: np.ndarray, count: int) -> np.ndarray:
    """Return the mask of the first `count` rows of each query, whose rows stand together."""
    return np.arange(len(query)) - np.searchsorted(query, query) < count


Rows = tuple[np.ndarray, np.ndarray, np.ndarray]  # query, fact, probability


def _entities(
    reasoner: Reasoner, queries: np.ndarray, wanted: Wanted, advance: Advance
) -> Iterator[Rows]:
    numbers = np.flatnonzero((queries[:, ::2] == UNKNOWN).any(1))
    subject, relation, object_ = queries[numbers].T
    questions = Questions.open(np.maximum(subject, object_), 2 * relation + (subject == UNKNOWN))
    for which, batch, answers in ask_all(reasoner, questions, wanted.threads, wanted.top + 1):
        facts = facts_of(batch, answers)
        rows = np.flatnonzero(allowed(facts, wanted.excluded))
        rows = rows[_first(owners(answers.start)[rows], wanted.top)]
        yield numbers[which][owners(answers.start)[rows]], facts[rows], answers.probability[rows]
        advance(len(which))


def _relations(
    reasoner: Reasoner, queries: np.ndarray, wanted: Wanted, advance: Advance
) -> Iterator[Rows]:
    numbers = np.flatnonzero(queries[:, 1] == UNKNOWN)
    paths = wanted.paths if len(numbers) == 1 else None
    for part in batches(len(numbers), 1 + _CANDIDATES // len(reasoner.model.targets)):
        pairs = queries[numbers[part], ::2]
        pair, *found = relate(reasoner, pairs, wanted.top, wanted.excluded, paths, wanted.threads)
        yield numbers[part][pair], found[0], found[1]
        advance(len(pairs))


def _checks(reasoner: Reasoner, queries: np.ndarray, wanted: Wanted) -> pl.DataFrame:
    numbers = np.flatnonzero((queries != UNKNOWN).all(1))
    facts = queries[numbers]
    stored, chance = reasoner.graph.has(facts), np.zeros(len(facts))
    chance[~stored] = absent_probability(reasoner, facts[~stored], wanted.threads)
    judged = stored | (wanted.reasons and reasoner.model.audits)
    ratio = np.ones(len(facts))
    if judged.any():
        ratio[judged] = reasoner.doubt(facts[judged], facts[judged])
    chance[stored] = stored_probability(ratio[stored], wanted.error_rate)
    table = fact_table(reasoner.graph, facts, chance)
    if wanted.reasons:
        table = with_reasons(table, reasoner, facts, Workers(wanted.threads))
    if wanted.reasons and reasoner.model.audits:
        table = verdicts.judge(
            table,
            reasoner,
            facts,
            (ratio > 1) & (chance < 0.5) | (ratio > verdicts.DOUBTFUL),
            wanted.excluded,
            wanted.threads,
        )
    return table.with_columns(stored=stored, query=numbers)


def predict(
    reasoner: Reasoner, queries: np.ndarray, wanted: Wanted, advance: Advance
) -> pl.DataFrame:
    """Return the answers by query, best first."""
    whole = (queries != UNKNOWN).all(1)
    tables = [_checks(reasoner, queries, wanted)] if whole.any() else []
    if not (whole.all() and tables):
        found = [
            *_entities(reasoner, queries, wanted, advance),
            *_relations(reasoner, queries, wanted, advance),
        ]
        query, facts, chance = map(np.concatenate, zip(*found, strict=True))
        table = fact_table(reasoner.graph, facts, chance)
        if wanted.reasons:
            table = with_reasons(table, reasoner, facts, Workers(wanted.threads))
        tables.append(table.with_columns(query=query))
    table = pl.concat(tables, how="diagonal").sort("query", maintain_order=True)
    return table if wanted.reasons else table.with_columns(reasons=pl.lit([], pl.List(pl.String)))
