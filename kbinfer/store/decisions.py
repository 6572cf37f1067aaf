"""People's decisions on findings. They name entities by id, so they outlive runs and reloads."""

from collections import defaultdict
from datetime import UTC, datetime
from typing import Any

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


def record(database: Database, rows: list[dict[str, Any]]) -> None:
    """Save rows of a triple, `decision`, `holds` and `suspect`, and then act on them."""
    runs.check_names(database)
    store(database, [row | {"at": datetime.now(UTC).isoformat(), "pending": True} for row in rows])
    apply_pending(database)


def apply_pending(database: Database) -> None:
    """Make facts of those judged true, and remove the edges that asked for a decision."""
    pending = [decision for decision in listed(database) if decision.get("pending")]
    if not pending:
        return
    groups = defaultdict(list)
    for decision in pending:
        groups[decision["relation"], decision["holds"]].append(
            [decision["subject"], decision["object"]]
        )
    ends = database.scope.localise("""
        UNWIND $pairs AS pair
        MATCH (s:Entity {id: pair[0]})
        MATCH (o:Entity {id: pair[1]})
    """)
    for (relation, holds), pairs in groups.items():
        edge = f"(s)-[r:{quoted(relation)}]->(o)"
        # Only a fact that an earlier review made is kbinfer's to delete.
        change = (
            f"MERGE {edge} ON CREATE SET r.origin = $origin"
            if holds
            else f"MATCH {edge} WHERE r.origin = $origin DELETE r"
        )
        database.connection.write(ends + change, origin="kbinfer review", pairs=pairs)
    decided = Graph.from_triples(*([own[part] for own in pending] for part in _TRIPLE))
    for kind in ("infer", "anomalies"):
        runs.drop_edges(database, kind, decided)
    database.write("MATCH (d:KbinferDecision) WHERE d.pending REMOVE d.pending")
