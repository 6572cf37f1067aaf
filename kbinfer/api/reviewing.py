"""`review`. To accept is to agree with kbinfer: an inferred fact is true, a suspect one false."""

from typing import Any

import polars as pl

from kbinfer.api.context import Context
from kbinfer.errors import InputError
from kbinfer.report.files import unguarded
from kbinfer.store import decisions, repair
from kbinfer_loaders.header import DECIDED
from kbinfer_loaders.sources import Source, origin_of, read_table

_ACCEPTS = {"accept": True, "accepted": True, "reject": False, "rejected": False}
_TRUTHS = {"true": True, "false": False}
_TRIPLE = ["subject", "relation", "object"]
_WAITING = """
CALL {
  MATCH (s)-[r:SUSPECT]->(o) RETURN s, r, o, 'suspect' AS kind, 1 - r.probability AS urgency
  UNION ALL
  MATCH (s)-[r:INFERRED]->(o) RETURN s, r, o, 'inferred' AS kind, r.probability AS urgency
}
WITH s, r, o, kind, urgency WHERE r.run IS NOT NULL
RETURN kind, s.id AS subject, r.relation AS relation, o.id AS object,
       r.probability AS probability, r.verdict AS verdict, r.reasons AS reasons
ORDER BY kind DESC, urgency DESC LIMIT $top
"""


def waiting(context: Context, top: int) -> list[dict[str, Any]]:
    """Return the written findings: suspect ones first, and the surest first."""
    graph = context.view().stored
    rows = [record.data() for record in context.database.read(_WAITING, top=top)]
    return [
        row
        | {f"{end}_name": graph.names[graph.ids.find(row[end])] for end in ("subject", "object")}
        for row in rows
        if row["subject"] and row["object"]
    ]


def review(context: Context, source: Source) -> dict[str, int]:
    origin, table = origin_of(source), read_table(source, DECIDED, optional=True)
    if not isinstance(source, list | pl.DataFrame):
        table = table.with_columns(unguarded(pl.col(_TRIPLE)))
    table = table.with_columns(
        pl.col(_TRIPLE).fill_null(""), pl.col("decision").str.to_lowercase()
    ).filter(pl.col("decision") != "")
    with repair.writing(context.database):
        view = context.view()
        facts = view.stored.encode(*(table[part].to_list() for part in _TRIPLE))
        before = {tuple(own[part] for part in _TRIPLE): own["suspect"] for own in view.decided}
        rows: dict[tuple[str, ...], dict[str, Any]] = {}
        for row, fact, stored in zip(
            table.to_dicts(), facts, view.stored.has(facts).tolist(), strict=True
        ):
            place, word, triple = (
                f"{origin}:{row['line']}",
                row["decision"],
                tuple(row[part] for part in _TRIPLE),
            )
            if word not in _ACCEPTS | _TRUTHS:
                raise InputError(
                    f"{place}: {word!r} is no decision. Write accept, reject, true or false, or "
                    "leave it empty."
                )
            if (fact < 0).any():
                raise InputError(
                    f"{place}: the graph has no {triple[fact.argmin()]!r}. "
                    "Keep the ids as kbinfer wrote them."
                )
            # An accepted inference is stored by now, and must not be mistaken for a suspect.
            suspect = before.get(triple, stored)
            holds = _TRUTHS[word] if word in _TRUTHS else _ACCEPTS[word] != suspect
            decision = {
                "decision": "accept" if holds != suspect else "reject",
                "holds": holds,
                "suspect": suspect,
            }
            decision |= dict(zip(_TRIPLE, triple, strict=True))
            if rows.setdefault(triple, decision) != decision:
                raise InputError(
                    f"{place}: an earlier row decides this fact the other way. Keep one of them."
                )
        decisions.record(context.database, list(rows.values()))
    accepted = sum(row["decision"] == "accept" for row in rows.values())
    return {"accepted": accepted, "rejected": len(rows) - accepted}
