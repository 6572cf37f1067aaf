"""People's decisions on findings. They name entities by id, so they outlive runs and reloads."""

from datetime import UTC, datetime
from typing import Any

import polars as pl

from kbinfer.graph import Graph
from kbinfer.store import runs
from kbinfer.store.database import Database
from kbinfer.store.session import quoted

_TRIPLE = ["subject", "relation", "object"]


def listed(database: Database) -> list[dict[str, Any]]:
    """`holds` says whether the fact was judged true."""
    query = "MATCH (d:KbinferDecision) WHERE d.holds IS NOT NULL RETURN collect(properties(d))"
    return database.read(query)[0][0]


def store(database: Database, decisions: list[dict[str, Any]]) -> None:
    """Save decisions, each in place of an earlier one on the same fact."""
    query = """
        MATCH (d:KbinferDecision) WHERE [d.subject, d.relation, d.object] IN $facts DELETE d
        WITH count(*) AS replaced
        UNWIND $decisions AS decision CREATE (d:KbinferDecision) SET d = decision
    """
    facts = [[decision[part] for part in _TRIPLE] for decision in decisions]
    database.write(query, facts=facts, decisions=decisions)


def record(database: Database, rows: pl.DataFrame) -> None:
    """Save rows of a triple, `decision` and `holds`, and then act on them."""
    runs.check_names(database)
    at = pl.lit(datetime.now(UTC).isoformat())
    store(database, rows.select(*_TRIPLE, "decision", "holds", at=at, pending=True).to_dicts())
    apply_pending(database)


def apply_pending(database: Database) -> None:
    """Make facts of those judged true, and remove the edges that asked for a decision."""
    pending = [decision for decision in listed(database) if decision.get("pending")]
    if not pending:
        return
    rows = pl.DataFrame(pending)
    ends = database.scope.localise("""
        UNWIND range(0, size($subject) - 1) AS i
        MATCH (s:Entity {id: $subject[i]})
        MATCH (o:Entity {id: $object[i]})
    """)
    for (relation, holds), group in rows.group_by("relation", "holds"):
        edge = f"(s)-[r:{quoted(str(relation))}]->(o)"
        # Only a fact that an earlier review made is kbinfer's to delete.
        change = f"MERGE {edge} ON CREATE SET r.origin = $origin" if holds else f"MATCH {edge} WHERE r.origin = $origin DELETE r"
        columns = group.select("subject", "object").to_dict(as_series=False)
        database.connection.write(ends + change, origin="kbinfer review", **columns)
    decided = Graph.from_triples(*(rows[part].to_list() for part in _TRIPLE))
    for kind in ("infer", "anomalies"):
        runs.drop_edges(database, kind, decided)
    database.write("MATCH (d:KbinferDecision) WHERE d.pending REMOVE d.pending")
