"""People's decisions on facts. They name entities by id, so they outlive runs and reloads.

A fact has one current decision; earlier ones keep their nodes under another label. Decisions are
saved in one transaction, marked `pending`, and then acted on in steps that can be done again.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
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
UNWIND $pairs AS pair
MATCH (s:Entity {id: pair[0]})
MATCH (o:Entity {id: pair[1]})
"""
_MADE = _ENDS + "MATCH (s)-[r:TYPE]->(o) WHERE r.origin = $origin "
_NODES = "MATCH (d:KbinferDecision|KbinferPastDecision) WHERE d.holds IS NOT NULL "
_STORE = """
CALL () {
  MATCH (d:KbinferDecision)
  WHERE [d.subject, d.relation, d.object] IN $facts
    AND NOT [d.subject, d.relation, d.object, d.at] IN $current
  REMOVE d:KbinferDecision, d.pending, d.unplaced SET d:KbinferPastDecision
}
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


def listed(database: Database) -> list[Decision]:
    """Return each fact's current decision. `holds` says whether the fact was judged true."""
    query = "MATCH (d:KbinferDecision) WHERE d.holds IS NOT NULL RETURN collect(properties(d))"
    nodes = sorted(database.read(query)[0][0], key=lambda node: node["at"])
    return list({fact_of(node): _whole(node) for node in nodes}.values())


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


def _store(database: Database, current: list[Decision], new: list[Decision]) -> None:
    """Create the `new` nodes, and let `current` supersede any other decisions on their facts."""
    database.write(
        _STORE,
        facts=[fact_of(decision) for decision in current],
        current=[_key(decision) for decision in current],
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
    current = [decision for decision in decisions if not decision.get("superseded")]
    _store(database, current, [decision for decision in decisions if _key(decision) not in known])


def _for_each(
    database: Database, query: str, facts: Iterable[Triple], write: bool
) -> Iterator[Any]:
    """Run a query on the pairs of each relation, and yield its rows with the relation in front."""
    pairs = defaultdict(list)
    for subject, relation, object_ in facts:
        pairs[relation].append((subject, object_))
    run = database.write if write else database.read
    for relation, own in pairs.items():
        for batch in itertools.batched(own, _BATCH, strict=False):
            for record in run(query, {"TYPE": relation}, pairs=batch, origin=ORIGIN):
                yield relation, *record


def made_facts(database: Database) -> list[Triple]:
    """Return the facts that are in the graph only because of a decision."""
    rows = _for_each(database, _MADE + "RETURN pair", map(fact_of, listed(database)), write=False)
    return [(subject, relation, object_) for relation, (subject, object_) in rows]


def hand_over(database: Database, loaded: Graph) -> None:
    """Let the facts that a load states count as loaded, though a decision made them first."""
    made = made_facts(database)
    stated = itertools.compress(made, loaded.has(loaded.encode_rows(made)))
    list(_for_each(database, _MADE + "REMOVE r.origin", stated, write=True))


def retry_unplaced(database: Database) -> None:
    """A load may have brought the entities that true facts were waiting for."""
    query = "MATCH (d:KbinferDecision) WHERE d.unplaced SET d.pending = $workspace"
    database.write(query, workspace=database.workspace.id)


def settle_findings(database: Database, decisions: list[Decision], graph: Graph) -> None:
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
    true, false = ([fact_of(d) for d in pending if d["holds"] == holds] for holds in (True, False))
    unchanged = f"NOT {results.has_others('r', ('origin',))}"
    list(_for_each(database, f"{_MADE} AND {unchanged} DELETE r", false, write=True))
    create = """
        WITH pair, s, o, NOT EXISTS { (s)-[:TYPE]->(o) } AS absent
        MERGE (s)-[r:TYPE]->(o) ON CREATE SET r.origin = $origin RETURN pair, absent
    """
    placed = {
        (subject, relation, object_): added
        for relation, (subject, object_), added in _for_each(database, _ENDS + create, true, True)
    }
    unplaced = [fact for fact in true if fact not in placed]
    done = """
        SET d.unplaced = CASE WHEN [d.subject, d.relation, d.object] IN $unplaced THEN true END
        REMOVE d.pending
    """
    database.write(own + done, workspace=workspace, unplaced=unplaced)
    return sum(placed.values()), unplaced
