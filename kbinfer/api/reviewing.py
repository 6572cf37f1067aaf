"""`review`. To accept is to agree with kbinfer: an inferred fact is true, a suspect one false.

So `accept` means nothing without the finding, and that is never guessed from the present graph.
"""

import getpass
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from kbinfer.api import reported
from kbinfer.api.context import Context, View
from kbinfer.errors import InputError, StoreError
from kbinfer.graph import Graph
from kbinfer.report.files import unguarded
from kbinfer.store import decisions, findings, repair, runs
from kbinfer.store.decisions import PARTS, Decision, fact_of
from kbinfer.store.findings import KINDS, Triple
from kbinfer_loaders.header import DECIDED, TRUTHS
from kbinfer_loaders.sources import Source, origin_of, read_table

_ACCEPTS = {"accept": True, "accepted": True, "reject": False, "rejected": False}
#: Columns that are read if a table has them. The last three tell its kind without the tag.
_EXTRAS = ("comment", "by", "finding", "kind", "verdict", "walk_probability")
_SUSPECT, _INFERRED, _STATED = "suspect", "inferred", "stated"
_MOST_ROWS = 1_000_000
_AS_TEXT = "A spreadsheet changes ids such as 007, unless it opens their columns as text."


class Case(NamedTuple):
    """A decided row, and what is known of its fact.

    numbers: the fact in the stored graph's numbers, -1 for a part that it lacks. kinds: the kinds
    of finding that it has been. earlier: its current decision.
    """

    row: dict[str, Any]
    numbers: np.ndarray
    stored: bool
    kinds: set[str]
    earlier: Decision | None


def waiting(context: Context, top: int) -> list[dict[str, Any]]:
    """Return the written findings: suspect ones first, and the surest first."""
    graph, workspace = context.view().stored, context.database.workspace
    rows = findings.waiting(context.database, top)
    for kind in KINDS.values():
        own = [row for row in rows if row["kind"] == kind]
        for row, tag in zip(own, reported.tags(workspace, kind, map(fact_of, own)), strict=True):
            row["finding"] = tag
    return [row | _names(graph, row) for row in rows]


def _names(graph: Graph, row: dict[str, Any]) -> dict[str, str]:
    entities = {end: graph.ids.find(row[end]) for end in ("subject", "object")}
    return {f"{end}_name": graph.names[at] if at >= 0 else row[end] for end, at in entities.items()}


def decided(context: Context, history: bool) -> list[dict[str, Any]]:
    """Return the decisions, oldest first."""
    graph = context.view(allow_empty=True).stored
    rows = [row for row in decisions.history(context.database) if history or not row["superseded"]]
    stored = graph.has(graph.encode_rows([fact_of(row) for row in rows])).tolist()
    return [
        row | _names(graph, row) | {"stored": has} for row, has in zip(rows, stored, strict=True)
    ]


def _read(source: Source, encoding: str) -> list[dict[str, Any]]:
    """Return the rows that have a decision, with "" for each value that they lack."""
    table = read_table(source, DECIDED, optional=True, encoding=encoding, extras=_EXTRAS)
    if not isinstance(source, list | pl.DataFrame):
        table = table.with_columns(unguarded(pl.col(PARTS)))
    table = table.with_columns(pl.col(*DECIDED, *_EXTRAS).fill_null(""))
    table = table.with_columns(pl.col("decision", "kind").str.to_lowercase())
    table = table.filter(pl.col("decision") != "")
    if len(table) > _MOST_ROWS:
        raise InputError(f"{origin_of(source)}: a review takes {_MOST_ROWS:,} decisions. Split it.")
    return table.to_dicts()


def _cases(context: Context, view: View, rows: list[dict[str, Any]]) -> list[Case]:
    facts = [fact_of(row) for row in rows]
    numbers = view.stored.encode_rows(facts)
    written = findings.written_kinds(
        context.database, [fact_of(row) for row in rows if not row["finding"]]
    )
    remembered = reported.remembered_kinds(context.database.workspace, facts)
    cases = []
    for i, (fact, stored) in enumerate(zip(facts, view.stored.has(numbers).tolist(), strict=True)):
        kinds, earlier = remembered[i] | written.get(fact, set()), view.decided.get(fact)
        if earlier and earlier["kind"] != _STATED:
            kinds.add(earlier["kind"])
        cases.append(Case(rows[i], numbers[i], stored, kinds, earlier))
    return cases


def _possible_kinds(case: Case) -> set[str]:
    """Return the kinds of finding that a row can be: by its tag, or else by what was reported."""
    row = case.row
    if row["finding"]:
        if kind := reported.kind_in(row["finding"], fact_of(row)):
            return {kind}
        raise InputError(
            f"{' '.join(fact_of(row))} is not the fact that kbinfer wrote in this row. {_AS_TEXT} "
            "To state another fact, empty the row's `finding`, and write true or false."
        )
    claimed = {row["kind"], row["verdict"] and _SUSPECT, row["walk_probability"] and _INFERRED}
    claimed &= set(KINDS.values())
    return case.kinds & claimed if claimed else case.kinds


def _check_statement(graph: Graph, case: Case, is_finding: bool, holds: bool) -> None:
    """A finding may be judged false after its entities are gone. All else must fit the graph."""
    fact, (subject, relation, object_) = fact_of(case.row), case.numbers.tolist()
    known = is_finding or case.earlier is not None
    if known and not holds:
        return
    lacking = [part for part, number in zip(fact, case.numbers, strict=True) if number < 0]
    if min(subject, object_) < 0 or (lacking and not known):
        raise InputError(f"the graph has no {lacking[0]!r}. Keep the ids as kbinfer wrote them.")
    if known or case.stored:
        return
    if graph.is_text[relation]:
        raise InputError("edges from text are only evidence. Name a relation of the facts.")
    for backward, (end, entity) in enumerate((("subject", subject), ("object", object_))):
        if not graph.suits(np.array([entity]), 2 * relation + backward)[0]:
            raise InputError(
                f"nothing with the label of {graph.ids[entity]} is the {end} of {fact[1]}. "
                "Check the order of the columns."
            )


def _decision(graph: Graph, case: Case, by: str, comment: str | None) -> Decision:
    """Return what a row decides, or raise an error that lacks only its place."""
    word, fact = case.row["decision"], fact_of(case.row)
    if word not in _ACCEPTS and word not in TRUTHS:
        raise InputError(
            f"{word!r} is no decision. Write accept or reject, or say whether the fact is true "
            "with true, false, yes, no, 1 or 0."
        )
    kinds = _possible_kinds(case)
    if word in _ACCEPTS and len(kinds) != 1:
        raise InputError(
            f"{' '.join(fact)} has been both inferred and suspect, so {word!r} could mean either. "
            "Write true or false, or keep the row's `finding`."
            if kinds
            else f"kbinfer has no such finding as {' '.join(fact)} to {word[:6]}. {_AS_TEXT} "
            "To state a fact of your own, write true or false."
        )
    kind = min(kinds) if len(kinds) == 1 else _STATED
    if kind != _STATED:
        suspect = kind == _SUSPECT
    else:  # only for the counts, as if kbinfer had doubted a stored fact, or offered a missing one
        suspect = case.earlier["suspect"] if case.earlier else case.stored
    holds = TRUTHS[word] if word in TRUTHS else _ACCEPTS[word] != suspect
    _check_statement(graph, case, bool(kinds), holds)
    return dict(zip(PARTS, fact, strict=True)) | {
        "decision": "accept" if holds != suspect else "reject",
        "holds": holds,
        "suspect": suspect,
        "kind": kind,
        "by": case.row["by"] or by,
        "comment": case.row["comment"] or comment,
    }


def _is_repeat(decision: Decision, case: Case) -> bool:
    """The same file may be reviewed again as it fills up, and that adds nothing to the history."""
    same = case.earlier and all(case.earlier[k] == decision[k] for k in ("holds", "by", "comment"))
    return bool(same) and (case.stored or not decision["holds"])


def _user() -> str:
    try:
        return getpass.getuser()
    except OSError:  # a container may run under a number that has no name
        return "unknown"


def review(
    context: Context, source: Source, by: str | None, comment: str | None, encoding: str
) -> dict[str, int]:
    database, rows, by = context.database, _read(source, encoding), by or _user()
    with repair.writing(database):
        view = context.view()
        runs.check_names(database)
        chosen: dict[Triple, tuple[Decision, Case]] = {}
        for case in _cases(context, view, rows):
            try:
                decision = _decision(view.stored, case, by, comment)
                first, _ = chosen.setdefault(fact_of(decision), (decision, case))
                if first["holds"] != decision["holds"]:
                    raise InputError("an earlier row decides this fact the other way. Keep one.")
            except InputError as error:
                raise InputError(f"{origin_of(source)}:{case.row['line']}: {error}") from None
        new = [decision for decision, case in chosen.values() if not _is_repeat(decision, case)]
        if unplaced := new and decisions.record(database, new, view.stored):
            raise StoreError(
                f"The decisions are saved, but {len(unplaced):,} true fact(s) could not be added, "
                f"such as {' '.join(unplaced[0])}: Neo4j no longer finds both entities. Put them "
                "back, and review again."
            )
    counts = Counter(decision["decision"] for decision, _ in chosen.values())
    true = sum(decision["holds"] for decision, _ in chosen.values())
    if len(rows) > 1:
        context.progress.note(f"Judged {true:,} fact(s) true, and {len(chosen) - true:,} false.")
    return {"accepted": counts["accept"], "rejected": counts["reject"]}
