"""Says what kind of doubt a fact is under, and what the right fact may be."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from kbinfer.graph import Questions, as_facts, oriented, owners
from kbinfer.models.base import Reasoner
from kbinfer.tasks.asking import ask_all
from kbinfer.tasks.conflicts import REVERSED, WRONG_KIND, Conflict, Conflicts
from kbinfer.tasks.findings import text_lists
from kbinfer.wording import arrow

BETTER_ALTERNATIVE, LITTLE_EVIDENCE, SUPPORTED = (
    "better-alternative",
    "little-evidence",
    "supported",
)
DOUBTFUL = 10  # an odds ratio
_CLEARLY = 20  # times as likely
_LIKELY = 0.5
_OWN = "its own support: "
_PARTS = ("subject", "relation", "object", "subject_name", "object_name")


class Alternative(NamedTuple):
    fact: np.ndarray
    reason: str
    path: list[str]


def _alternatives(
    reasoner: Reasoner, facts: np.ndarray, steps: np.ndarray, threads: int
) -> dict[int, Alternative]:
    """Ask each fact's question again along its step, with the facts hidden, for a better answer."""
    graph = reasoner.graph
    hidden = graph.mask(facts)
    view = reasoner.model.on(graph.without(hidden)) if hidden.any() else reasoner
    entity, target = np.where(steps % 2, facts[:, ::-2].T, facts[:, ::2].T).astype(np.int32)
    questions = Questions(
        entity.copy(), steps.astype(np.int32), np.arange(len(facts) + 1), target.copy()
    )
    rows, better = [], [np.zeros((0, 3), np.int32)]
    for numbers, batch, answers in ask_all(view, questions, threads):
        top, own = answers.start[:-1], answers.entity == batch.answer[owners(answers.start)]
        found = as_facts(batch.entity, batch.step, answers.entity[top])
        clear = (answers.score[top] - answers.score[own] > np.log(_CLEARLY)) & (
            answers.probability[top] >= _LIKELY
        )
        clear &= ~graph.has(found)
        rows += numbers[clear].tolist()
        better.append(found[clear])
    chosen = np.concatenate(better)
    reasons, paths, *_ = view.explain(chosen)
    return {
        row: Alternative(fact, why[0], path)
        for row, fact, why, path in zip(rows, chosen, reasons, paths, strict=True)
    }


def _turned_round(reasoner: Reasoner, facts: np.ndarray) -> np.ndarray:
    """Return which facts would be sound the other way round, in place of themselves."""
    turned = facts[:, ::-1].copy()
    own, other = (reasoner.doubt(rows, facts) for rows in (facts, turned))
    return (other < 1) & (other * _CLEARLY < own) & ~reasoner.graph.has(turned)


def judge(
    table: pl.DataFrame, reasoner: Reasoner, facts: np.ndarray, doubted: np.ndarray, threads: int
) -> pl.DataFrame:
    """Add `verdict`, `correction` and `evidence`, and put objections before the reasons."""
    graph, rows = reasoner.graph, np.flatnonzero(doubted)
    conflicts, facts = Conflicts(graph), facts[rows]
    found = [conflicts.find(*fact) for fact in facts.tolist()]
    ends = [{c.end for c in own if c.verdict == WRONG_KIND} for own in found]
    usual = oriented(facts, reasoner.model.fact_steps)[:, 1]
    steps = np.array(
        [
            step | 1 if own == {0} else step & ~1 if own == {1} else step
            for step, own in zip(usual, ends, strict=True)
        ],
        np.int32,
    )
    alternatives = _alternatives(reasoner, facts, steps, threads) if len(facts) else {}
    turned = _turned_round(reasoner, facts)

    def stated(fact: np.ndarray) -> list[str]:
        return [graph.names[fact[0]], arrow(conflicts.labels[fact[1]], False), graph.names[fact[2]]]

    verdict, reasons = [SUPPORTED] * len(table), table["reasons"].to_list()
    corrections: list[Any] = [None] * len(table)
    evidence: list[Any] = [[] for _ in range(len(table))]
    support = reasoner.explain(facts).paths
    for i, (row, objections) in enumerate(zip(rows.tolist(), found, strict=True)):
        correction, paths = (
            None,
            [("doubted", stated(facts[i])), *(("against", c.path) for c in objections)],
        )
        if turned[i] and conflicts.could_turn(*facts[i].tolist()):
            correction = facts[i, ::-1]
            objections.insert(
                0,
                Conflict(
                    REVERSED, f"the graph supports the reverse, {' '.join(stated(correction))}"
                ),
            )
        elif i in alternatives:
            correction, why, path = alternatives[i]
            objections.append(
                Conflict(
                    BETTER_ALTERNATIVE, f"{' '.join(stated(correction))} has more support: {why}"
                )
            )
            paths.append(("against", path))
        paths.append(("for", support[i]))
        verdict[row] = objections[0].verdict if objections else LITTLE_EVIDENCE
        reasons[row] = [c.text for c in objections] + [f"{_OWN}{text}" for text in reasons[row]]
        if correction is not None:
            texts = [
                *graph.decode(correction[None]),
                *([graph.names[end]] for end in correction[::2]),
            ]
            corrections[row] = {part: text[0] for part, text in zip(_PARTS, texts, strict=True)}
            paths.append(("correction", stated(correction)))
        evidence[row] = [
            {"role": role, "path": list(path)} for role, path in paths if len(path) > 1
        ]
    return table.with_columns(
        verdict=pl.Series(verdict, dtype=pl.String),
        reasons=text_lists(reasons),
        correction=pl.Series(corrections, dtype=pl.Struct(dict.fromkeys(_PARTS, pl.String))),
        evidence=pl.Series(
            evidence, dtype=pl.List(pl.Struct({"role": pl.String, "path": pl.List(pl.String)}))
        ),
    )
