"""What runs leave in the graph, and how it is taken out again without touching people's work.

To *retire* an edge or node is to delete it, unless someone has added to it. Then it stays, marked
`kbinfer_retired`, and no longer counts as a result.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

from kbinfer.store.database import Database

RETIRED = "kbinfer_retired"
_BATCH = 20_000


class Kind(NamedTuple):
    """The scope's settings that name a kind's edges and nodes, and the properties that they get.

    `fixed` is a Cypher test that a node `n` still has the values that people like to edit.
    """

    type_setting: str
    edge_properties: tuple[str, ...]
    label_setting: str | None = None
    node_properties: tuple[str, ...] = ()
    fixed: str = "true"


KINDS = {
    "infer": Kind(
        "inferred_type",
        ("relation", "probability", "walk_probability", "embedding_score", "reasons"),
    ),
    "anomalies": Kind("suspect_type", ("relation", "probability", "verdict", "reasons")),
    "communities": Kind(
        "member_type",
        ("strength",),
        "community_label",
        ("number", "size", "description", "written_description"),
        "(n.written_description IS NULL OR coalesce(n.description = n.written_description, false))",
    ),
    "vectors": Kind("vector_type", (), "vector_label", ("vector",)),
}


@dataclass(frozen=True)
class Run:
    """A run's node. `type` and `label` are what its edges and nodes are called.

    status: "writing" while its edges go in or out, then "complete", and "retired" if it stays only
    for what people have added to it. replacing: the relations whose older findings are to go.
    """

    id: str
    kind: str
    status: str
    created: str
    model: str
    count: int
    workspace: str
    type: str | None = None
    label: str | None = None
    replacing: list[str] | None = None

    @property
    def names(self) -> dict[str, str]:
        return {"TYPE": self.type or "", "LABEL": self.label or ""}


def has_others(item: str, properties: tuple[str, ...]) -> str:
    """Return the Cypher test of whether an edge or node has any property but these."""
    return f"any(key IN keys({item}) WHERE NOT key IN {list(properties)})"


def _is_annotated_edge(kind: Kind) -> str:
    return has_others("r", (*kind.edge_properties, "run", RETIRED))


def _is_annotated_node(kind: Kind) -> str:
    """A node stays whole, with all its edges, if anything was added to it or to one of them."""
    return f"""(
        size(labels(n)) > 1 OR {has_others("n", (*kind.node_properties, "run", RETIRED))}
        OR NOT {kind.fixed} OR EXISTS {{
            (n)-[r]-() WHERE NOT (r:TYPE AND coalesce(r.run = n.run, false))
              OR {_is_annotated_edge(kind)}
        }})"""


def is_annotated(database: Database, run: Run) -> bool:
    """Return whether anyone has added to what this run wrote."""
    if not (kind := KINDS.get(run.kind)):
        return False
    found = (
        f"(n:LABEL {{run: $run}}) WHERE {_is_annotated_node(kind)}"
        if run.label
        else f"()-[r:TYPE {{run: $run}}]->() WHERE {_is_annotated_edge(kind)}"
    )
    return bool(database.read(f"MATCH {found} RETURN 1 LIMIT 1", run.names, run=run.id))


def has_edges(database: Database, run: Run, retired: bool) -> bool:
    test = f"r.{RETIRED} IS {'NOT NULL' if retired else 'NULL'}"
    query = f"MATCH ()-[r:TYPE {{run: $run}}]->() WHERE {test} RETURN 1 LIMIT 1"
    return run.kind in KINDS and bool(database.read(query, run.names, run=run.id))


def retire_edges(
    database: Database, run: Run, condition: str = "true", **parameters: Any
) -> tuple[int, int]:
    """Retire the run's edges (s)-[r]->(o) that meet a condition. Return how many went, and stay."""
    stays = f"o.{RETIRED} IS NOT NULL" if run.label else _is_annotated_edge(KINDS[run.kind])
    query = f"""
        MATCH (s)-[r:TYPE]->(o) WHERE r.run = $run AND {condition}
        WITH r, r.{RETIRED} IS NULL AS live, {stays} AS stays WHERE live OR NOT stays
        WITH r, live, stays LIMIT {_BATCH}
        FOREACH (_ IN CASE WHEN stays THEN [1] ELSE [] END | SET r.{RETIRED} = true)
        FOREACH (_ IN CASE WHEN stays THEN [] ELSE [1] END | DELETE r)
        WITH count(*) AS done, sum(toInteger(stays)) AS kept, sum(toInteger(live)) AS lost
        OPTIONAL MATCH (run:KbinferRun {{id: $run}}) WHERE lost > 0
        SET run.count = run.count - lost
        RETURN done, kept
    """
    deleted, kept, done = 0, 0, _BATCH
    while done == _BATCH:
        done, staying = database.write(query, run.names, run=run.id, **parameters)[0]
        deleted, kept = deleted + done - staying, kept + staying
    return deleted, kept


def retire_all(database: Database, run: Run) -> tuple[int, bool]:
    """Retire all that a run wrote. Return how many edges went, and whether anything stays."""
    if run.kind not in KINDS:
        return 0, False
    if not run.label:
        return retire_edges(database, run)[0], has_edges(database, run, retired=True)
    nodes = "MATCH (n:LABEL {run: $run})"
    mark = f"""
        {nodes} WITH n, {_is_annotated_node(KINDS[run.kind])} AS stays
        WHERE stays <> (n.{RETIRED} IS NOT NULL) SET n.{RETIRED} = CASE WHEN stays THEN true END
    """
    database.write(mark, run.names, run=run.id)
    deleted, _ = retire_edges(database, run)
    delete = f"""
        {nodes} WHERE n.{RETIRED} IS NULL AND NOT EXISTS {{ (n)--() }}
        WITH n LIMIT {_BATCH} DELETE n RETURN count(*)
    """
    database.drain(delete, run.names, run=run.id)
    return deleted, bool(database.read(f"{nodes} RETURN 1 LIMIT 1", run.names, run=run.id))


def take_over(database: Database, run: Run, older: Run) -> None:
    """Where `run` found again what a retired edge of `older` says, let that edge be the finding.

    So people's notes stay with a finding for as long as it is found.
    """
    query = f"""
        MATCH (s)-[old:TYPE {{run: $older}}]->(o) WHERE old.{RETIRED} IS NOT NULL
        MATCH (s)-[r:TYPE {{run: $run, relation: old.relation}}]->(o)
        WHERE NOT {_is_annotated_edge(KINDS[run.kind])}
        WITH r, head(collect(old)) AS old
        SET old += properties(r) REMOVE old.{RETIRED} DELETE r
    """
    database.write(query, run.names, run=run.id, older=older.id)
