"""Says what kind of doubt a fact is under, and what the right fact may be."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from kbinfer.graph import Questions, as_facts, owners
from kbinfer.models.base import Reasoner
from kbinfer.tasks.asking import absent_probability, allowed, ask_all
from kbinfer.tasks.conflicts import REVERSED, WRONG_KIND, Conflict, Conflicts
from kbinfer.tasks.findings import fact_table, text_lists

BETTER_ALTERNATIVE, LITTLE_EVIDENCE, SUPPORTED = (
    "better-alternative",
    "little-evidence",
    "supported",
)
REFUTED = "refuted"  # by a person
DOUBTFUL = 10  # an odds ratio
_CLEARLY = 20  # times as likely
_LIKELY = 0.5
_PLAUSIBLE = 0.1
_OWN = "its own support: "
_PARTS = ("subject", "relation", "object", "subject_name", "object_name")
_EVIDENCE = pl.List(pl.Struct({"role": pl.String, "path": pl.List(pl.String)}))


class Correction(NamedTuple):
    fact: np.ndarray
    conflict: Conflict


def _misfits(found: list[Conflict]) -> list[int | None]:
    return [conflict.end for conflict in found if conflict.verdict == WRONG_KIND]


def _reversals(
    reasoner: Reasoner,
    view: Reasoner,
    conflicts: Conflicts,
    facts: np.ndarray,
    found: list[list[Conflict]],
    threads: int,
) -> dict[int, Correction]:
    """Find the facts that would be sound the other way round, in place of themselves."""
    turned = facts[:, ::-1].copy()
    own, other = (reasoner.doubt(rows, facts) for rows in (facts, turned))
    rows = np.flatnonzero((other < 1) & (other * _CLEARLY < own) & ~reasoner.graph.has(turned))
    chances = absent_probability(view, turned[rows], threads)
    corrections = {}
    for i, chance in zip(rows.tolist(), chances, strict=True):
        if (chance >= _PLAUSIBLE or len(_misfits(found[i])) == 2) and conflicts.could_turn(
            *facts[i].tolist()
        ):
            text = f"the graph supports the reverse, {' '.join(conflicts.stated(turned[i]))}"
            corrections[i] = Correction(turned[i], Conflict(REVERSED, text))
    return corrections


def _alternatives(
    view: Reasoner,
    conflicts: Conflicts,
    facts: np.ndarray,
    found: list[list[Conflict]],
    threads: int,
) -> dict[int, Correction]:
    """Ask each fact's question again, and keep an answer that is clearly better.

    Where a slot takes many values, a likely further one says nothing against the stored one.
    """
    steps = view.model.fact_steps[facts[:, 1]]
    for i, own in enumerate(found):
        if len(ends := _misfits(own)) == 1:
            steps[i] = 2 * facts[i, 1] + (ends == [0])
    rows = np.array([i for i, step in enumerate(steps.tolist()) if conflicts.takes_one(step)], int)
    entity, target = np.where(steps[rows] % 2, facts[rows, ::-2].T, facts[rows, ::2].T)
    questions = Questions(entity.copy(), steps[rows], np.arange(len(rows) + 1), target.copy())
    corrections = {}
    for numbers, batch, answers in ask_all(view, questions, threads):
        top, own = answers.start[:-1], answers.entity == batch.answer[owners(answers.start)]
        clear = answers.score[top] - answers.score[own] > np.log(_CLEARLY)
        clear &= answers.probability[top] >= _LIKELY
        better = as_facts(batch.entity, batch.step, answers.entity[top])
        clear &= ~conflicts.graph.has(better)
        reasons, paths, *_ = view.explain(better[clear])
        for i, fact, why, path in zip(
            rows[numbers[clear]].tolist(), better[clear], reasons, paths, strict=True
        ):
            text = f"{' '.join(conflicts.stated(fact))} has more support: {why[0]}"
            corrections[i] = Correction(fact, Conflict(BETTER_ALTERNATIVE, text, path=path))
    return corrections


def judge(
    table: pl.DataFrame,
    reasoner: Reasoner,
    facts: np.ndarray,
    doubted: np.ndarray,
    refuted: np.ndarray,
    threads: int,
) -> pl.DataFrame:
    """Add `verdict`, `correction` and `evidence`, and put objections before the reasons.

    No `refuted` fact is offered as a correction.
    """
    graph, conflicts, facts = reasoner.graph, Conflicts(reasoner.graph), facts[doubted]
    found, hidden = [conflicts.find(*fact) for fact in facts.tolist()], graph.mask(facts)
    view = reasoner.model.on(graph.without(hidden)) if hidden.any() else reasoner
    fixes = _alternatives(view, conflicts, facts, found, threads)
    fixes |= _reversals(reasoner, view, conflicts, facts, found, threads)
    fixes = {i: fix for i, fix in fixes.items() if allowed(fix.fact[None], refuted)[0]}
    support = reasoner.explain(facts)

    verdicts, reasons = [SUPPORTED] * len(table), table["reasons"].to_list()
    corrections: list[Any] = [None] * len(table)
    evidence: list[Any] = [[] for _ in range(len(table))]
    for i, row in enumerate(np.flatnonzero(doubted).tolist()):
        objections, last = found[i], []
        if fix := fixes.get(i):
            objections.insert(
                0 if fix.conflict.verdict == REVERSED else len(objections), fix.conflict
            )
            corrections[row] = (
                fact_table(graph, fix.fact[None], np.ones(1)).select(_PARTS).row(0, named=True)
            )
            last = [("correction", conflicts.stated(fix.fact))]
        if not objections and not support.patterned[i]:
            text = f"no pattern that was learned for [{conflicts.labels[facts[i, 1]]}] joins them"
            objections = [Conflict(LITTLE_EVIDENCE, text)]
        verdicts[row] = objections[0].verdict if objections else LITTLE_EVIDENCE
        reasons[row] = [c.text for c in objections] + [_OWN + text for text in reasons[row]]
        against = [("against", list(conflict.path)) for conflict in objections]
        paths = [
            ("doubted", conflicts.stated(facts[i])),
            *against,
            ("for", support.paths[i]),
            *last,
        ]
        evidence[row] = [{"role": role, "path": path} for role, path in paths if len(path) > 1]
    return table.with_columns(
        verdict=pl.Series(verdicts, dtype=pl.String),
        reasons=text_lists(reasons),
        correction=pl.Series(corrections, dtype=pl.Struct(dict.fromkeys(_PARTS, pl.String))),
        evidence=pl.Series(evidence, dtype=_EVIDENCE),
    )
