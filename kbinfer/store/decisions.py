"""People's decisions on facts. They name entities by id, so they outlive runs and reloads.

A fact has one current decision; earlier ones keep their nodes under another label. Decisions are
saved in one transaction, marked `pending`, and then acted on in steps that can be done again.
"""

import itertools
from collections.abc import Callable, Collection, Iterable
from datetime import UTC, datetime
from typing import Any

from kbinfer.graph import Graph
from kbinfer.store import findings, results, snapshot
from kbinfer.store.database import Database
from kbinfer.store.findings import Triple

Decision = dict[str, Any]
#: The `origin` of a fact that only a decision has put in the graph.
ORIGIN = "kbinfer review"
PARTS = ("subject", "relation", "object")
PROPERTIES = (*PARTS, "decision", "holds", "suspect", "kind", "by", "at", "comment")
#: pending: the workspace that has still to act. unplaced: a true fact lacks an entity for now.
_MARKS = ("pending", "unplaced")
_BATCH = 5000
_ENDS = """
UNWIND $facts AS fact
MATCH (s:Entity {id: fact[0]})
MATCH (o:Entity {id: fact[2]})
"""
_MADE = _ENDS + "MATCH (s)-[r]->(o) WHERE type(r) = fact[1] AND r.origin = $origin "
_MAKE = """
WITH fact, s, o, NOT EXISTS { (s)-[r]->(o) WHERE type(r) = fact[1] } AS absent
CALL (fact, s, o, absent) { WITH s WHERE absent CREATE (s)-[:$(fact[1]) {origin: $origin}]->(o) }
RETURN fact, absent
"""
_NODES = "MATCH (d:KbinferDecision|KbinferPastDecision) WHERE d.holds IS NOT NULL "
#: A decision's fact as one text, by which a map finds it at once. A list would be searched.
_JOINED = r"d.subject + '\u0000' + d.relation + '\u0000' + d.object"
_STORE = f"""
CALL () {{
  MATCH (d:KbinferDecision) WHERE $latest[{_JOINED}] <> d.at
  REMOVE d:KbinferDecision, d.pending, d.unplaced SET d:KbinferPastDecision
}}
FOREACH (decision IN $new | CREATE (d:KbinferDecision) SET d = decision, d.pending = $workspace)
FOREACH (decision IN $past | CREATE (d:KbinferPastDecision) SET d = decision)
"""


def fact_of(decision: Decision) -> Triple:
    return decision["subject"], decision["relation"], decision["object"]


def _key(decision: Decision) -> tuple[str, ...]:
    return *fact_of(decision), decision["at"]


def _whole(node: Decision) -> Decision:
    """A decision of workspace format 1 has no `kind`, `by` or `comment`."""
    kind = node.get("kind") or ("suspect" if node["suspect"] else "inferred")
    return {key: node.get(key) for key in PROPERTIES} | {"kind": kind}


def current(database: Database) -> dict[Triple, Decision]:
    """Return each fact's current decision. `holds` says whether the fact was judged true."""
    query = "MATCH (d:KbinferDecision) WHERE d.holds IS NOT NULL RETURN collect(properties(d))"
    nodes = sorted(database.read(query)[0][0], key=lambda node: node["at"])
    return {fact_of(node): _whole(node) for node in nodes}


def history(database: Database) -> list[Decision]:
    """Return all decisions, oldest first, each with whether a later one has `superseded` it."""
    query = _NODES + "RETURN properties(d), d:KbinferPastDecision ORDER BY d.at"
    return [_whole(node) | {"superseded": past} for node, past in database.read(query)]


def is_annotated(database: Database) -> bool:
    extra = results.has_others("d", PROPERTIES + _MARKS)
    query = (
        f"{_NODES} AND (size(labels(d)) > 1 OR {extra} OR EXISTS {{ (d)--() }}) RETURN 1 LIMIT 1"
    )
    return bool(database.read(query))


def _store(database: Database, latest: list[Decision], new: list[Decision]) -> None:
    """Create the `new` nodes, and let `latest` supersede any other decisions on their facts."""
    database.write(
        _STORE,
        latest={"\0".join(fact_of(decision)): decision["at"] for decision in latest},
        new=[_whole(decision) for decision in new if not decision.get("superseded")],
        past=[_whole(decision) for decision in new if decision.get("superseded")],
        workspace=database.workspace.id,
    )


def record(database: Database, decisions: list[Decision], graph: Graph) -> list[Triple]:
    """Save decisions that were made just now, and act on them as `apply_pending` does."""
    now = datetime.now(UTC).isoformat()
    dated = [decision | {"at": now} for decision in decisions]
    _store(database, dated, dated)
    return apply_pending(database, graph)[1]


def carry_over(database: Database, decisions: list[Decision]) -> None:
    """Save those of another store's `history` that this one lacks. They are left pending."""
    known = {_key(decision) for decision in history(database)}
    latest = [decision for decision in decisions if not decision.get("superseded")]
    _store(database, latest, [decision for decision in decisions if _key(decision) not in known])


def _in_batches(run: Callable[..., list[Any]], query: str, facts: Iterable[Triple]) -> list[Any]:
    batches = itertools.batched(facts, _BATCH, strict=False)
    return [row for batch in batches for row in run(query, facts=batch, origin=ORIGIN)]


def made_facts(database: Database) -> list[Triple]:
    """Return the facts that are in the graph only because of a decision."""
    rows = _in_batches(database.read, _MADE + "RETURN fact", current(database))
    return [tuple(fact) for (fact,) in rows]


def hand_over(database: Database, loaded: Graph) -> None:
    """Let the facts that a load states count as loaded, though a decision made them first."""
    made = made_facts(database)
    stated = itertools.compress(made, loaded.has(loaded.encode_rows(made)))
    _in_batches(database.write, _MADE + "REMOVE r.origin", stated)


def retry_unplaced(database: Database) -> None:
    """A load may have brought the entities that true facts were waiting for."""
    query = "MATCH (d:KbinferDecision) WHERE d.unplaced SET d.pending = $workspace"
    database.write(query, workspace=database.workspace.id)


def settle_findings(database: Database, decisions: Collection[Decision], graph: Graph) -> None:
    """Retire the findings that these decisions answer, or take the ground from."""
    for holds in (True, False):
        if facts := [fact_of(decision) for decision in decisions if decision["holds"] == holds]:
            findings.retire_decided(database, facts, holds)
            if not holds:
                findings.strike_reasons(database, graph, facts)


def apply_pending(database: Database, graph: Graph | None = None) -> tuple[int, list[Triple]]:
    """Make facts of those judged true, and take back those made so that are now judged false.

    Return how many facts were added, and those that could not be, for want of an entity.
    """
    own = "MATCH (d:KbinferDecision) WHERE d.pending IN [true, $workspace] "
    workspace = database.workspace.id
    pending = [row[0] for row in database.read(own + "RETURN properties(d)", workspace=workspace)]
    if not pending:
        return 0, []
    settle_findings(database, pending, graph or snapshot.current(database))
    verdicts = {fact_of(decision): decision["holds"] for decision in pending}
    true = [fact for fact, holds in verdicts.items() if holds]
    false = [fact for fact, holds in verdicts.items() if not holds]
    unchanged = f"NOT {results.has_others('r', ('origin',))}"
    _in_batches(database.write, f"{_MADE} AND {unchanged} DELETE r", false)
    placed = {tuple(fact): new for fact, new in _in_batches(database.write, _ENDS + _MAKE, true)}
    unplaced = [fact for fact in true if fact not in placed]
    marks = dict.fromkeys(map("\0".join, unplaced), True)
    done = f"SET d.unplaced = $marks[{_JOINED}] REMOVE d.pending"
    database.write(own + done, workspace=workspace, marks=marks)
    return sum(placed.values()), unplaced
