"""Writes findings as a *run*, which is there whole or not at all.

A run's node is 'writing' while its edges go in, and also while `undo` takes them out. So repair
is one rule: remove what is 'writing', and let a complete run finish replacing older edges.
"""

import itertools
import uuid
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from kbinfer.errors import InputError, StoreError
from kbinfer.graph import Graph
from kbinfer.parallel import batches
from kbinfer.store.database import Database
from kbinfer.store.scope import OWN_NAMES

if TYPE_CHECKING:
    import polars as pl

VECTOR_INDEX = "kbinfer_vectors"
_TYPES = {
    "infer": "INFERRED",
    "anomalies": "SUSPECT",
    "communities": "KBINFER_MEMBER_OF",
    "vectors": "KBINFER_VECTOR",
}
_LABELS = {"communities": "KbinferCommunity", "vectors": "KbinferVector"}
_PROPERTIES = {
    "infer": ("relation", "probability", "walk_probability", "embedding_score", "reasons"),
    "anomalies": ("relation", "probability", "verdict", "reasons"),
}
_BATCH = 5000
_LIST = (
    "MATCH (run:KbinferRun) WHERE run.workspace IS NOT NULL "
    "RETURN properties(run) ORDER BY run.created DESC"
)
_RUN = "MATCH (run:KbinferRun {id: $run}) "


def listed(database: Database) -> list[dict[str, Any]]:
    """Return the runs, newest first."""
    return [record[0] for record in database.read(_LIST)]


def check_names(database: Database, kind: str = "infer") -> None:
    """Refuse to write under a name that the user's own data has."""
    runs = [run["id"] for run in listed(database)]
    foreign = "r.run IS NULL OR NOT r.run IN $runs RETURN 1 LIMIT 1"
    queries = {
        "inferred_type": f"MATCH ()-[r:INFERRED]->() WHERE {foreign}",
        "suspect_type": f"MATCH ()-[r:SUSPECT]->() WHERE {foreign}",
        "run_label": "MATCH (n:KbinferRun) WHERE n.workspace IS NULL RETURN 1 LIMIT 1",
        "decision_label": "MATCH (n:KbinferDecision) WHERE n.decision IS NULL RETURN 1 LIMIT 1",
    }
    if kind in _LABELS:
        setting_of = {name: setting for setting, name in OWN_NAMES.items()}
        queries[setting_of[_TYPES[kind]]] = f"MATCH ()-[r:{_TYPES[kind]}]->() WHERE {foreign}"
        queries[setting_of[_LABELS[kind]]] = f"MATCH (r:{_LABELS[kind]}) WHERE {foreign}"
    for setting, query in queries.items():
        if database.read(query, runs=runs):
            raise name_taken(database, setting)


def name_taken(database: Database, setting: str) -> StoreError:
    name = getattr(database.scope, setting)
    return StoreError(
        f"Your data uses the name {name}, which kbinfer needs for its own results. Give kbinfer "
        f'another: set "{setting}" in {database.workspace.scope}.'
    )


def begin(database: Database, kind: str, model: str, count: int, status: str = "writing") -> str:
    now = datetime.now(UTC)
    run = f"{kind}-{now:%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}"
    properties = {"id": run, "kind": kind, "status": status, "model": model, "count": count}
    properties |= {"created": now.isoformat(), "workspace": database.workspace.settings()["id"]}
    database.write("CREATE (run:KbinferRun) SET run = $properties", properties=properties)
    return run


def write(
    database: Database, kind: str, model: str, rows: "pl.DataFrame", covered: list[str]
) -> tuple[str, int]:
    """Write `rows` as edges, which replace older ones of the `covered` relations."""
    check_names(database)
    properties = ", ".join(f"{name}: ${name}[i]" for name in _PROPERTIES[kind])
    query = f"""
        UNWIND range(0, size($subject) - 1) AS i
        MATCH (s:Entity {{id: $subject[i]}})
        MATCH (o:Entity {{id: $object[i]}})
        CREATE (s)-[:{_TYPES[kind]} {{run: $run, {properties}}}]->(o)
        RETURN count(*)
    """
    run, count = begin(database, kind, model, len(rows)), 0
    with database.progress.task("Writing to Neo4j", len(rows)) as advance:
        for batch in rows.select("subject", "object", *_PROPERTIES[kind]).iter_slices(_BATCH):
            count += database.write(query, run=run, **batch.to_dict(as_series=False))[0][0]
            advance(len(batch))
        _complete(database, run, kind, count, covered)
    return run, count


def _complete(database: Database, run: str, kind: str, count: int, covered: list[str]) -> None:
    done = "SET run.status = 'complete', run.count = $count, run.replacing = $covered"
    database.write(_RUN + done, run=run, count=count, covered=covered)
    _replace_older(database, {"id": run, "kind": kind, "replacing": covered})


def attach(
    database: Database, kind: str, model: str, nodes: Iterable[dict[str, Any]], size: int
) -> tuple[str, int]:
    """Write nodes of kbinfer's own, `size` at a time, in place of any older ones of this kind.

    Each has `properties`, and an edge from each of its `members`: an id and the edge's properties.
    """
    check_names(database, kind)
    query = f"""
        UNWIND $nodes AS node
        CREATE (own:{_LABELS[kind]}) SET own = node.properties, own.run = $run
        WITH own, node UNWIND node.members AS member
        MATCH (e:Entity {{id: member[0]}})
        CREATE (e)-[r:{_TYPES[kind]}]->(own) SET r = member[1], r.run = $run
        RETURN count(*)
    """
    run, count, nodes = begin(database, kind, model, 0), 0, iter(nodes)
    with database.progress.task("Writing to Neo4j"):
        while batch := list(itertools.islice(nodes, size)):
            count += database.write(query, run=run, nodes=batch)[0][0]
        _complete(database, run, kind, count, [])
    return run, count


def _index_vectors(database: Database, run: str | None) -> None:
    """Drop kbinfer's vector index, and make it anew for the vectors of `run`, if one is given."""
    own = "SHOW INDEXES YIELD name, labelsOrTypes WHERE name = $name AND labelsOrTypes = [$label]"
    if database.read(own, name=VECTOR_INDEX, label=database.scope.vector_label):
        database.write(f"DROP INDEX {VECTOR_INDEX}")
    query = "MATCH (v:KbinferVector {run: $run}) RETURN size(v.vector) LIMIT 1"
    for (size,) in database.read(query, run=run):
        settings = f"`vector.dimensions`: {size}, `vector.similarity_function`: 'cosine'"
        database.write(
            f"CREATE VECTOR INDEX {VECTOR_INDEX} FOR (v:KbinferVector) ON v.vector "
            f"OPTIONS {{indexConfig: {{{settings}}}}}"
        )
        database.read("CALL db.awaitIndex($name, 3600)", name=VECTOR_INDEX)


def _delete_edges(database: Database, kind: str, condition: str, **parameters: Any) -> int:
    query = (
        f"MATCH ()-[r:{_TYPES[kind]}]->() WHERE {condition} WITH r LIMIT {4 * _BATCH} DELETE r "
        "RETURN count(*)"
    )
    return database.drain(query, **parameters)


def _replace_older(database: Database, run: dict[str, Any]) -> None:
    runs = [
        other
        for other in listed(database)
        if (other["kind"], other["status"]) == (run["kind"], "complete")
    ]
    older = [other["id"] for other in runs if other["id"] != run["id"]]
    if run["kind"] in _LABELS:
        for other in older:
            remove(database, {"id": other, "kind": run["kind"]})
        if run["kind"] == "vectors":
            _index_vectors(database, run["id"])
    elif older:
        condition = "r.run IN $older AND r.relation IN $covered"
        _delete_edges(database, run["kind"], condition, older=older, covered=run["replacing"])
        _recount(database, run["kind"], older, drop_empty=True)
    database.write(_RUN + "REMOVE run.replacing", run=run["id"])


def _recount(database: Database, kind: str, runs: list[str], drop_empty: bool) -> None:
    counts = dict(
        map(tuple, database.read(f"MATCH ()-[r:{_TYPES[kind]}]->() RETURN r.run, count(*)"))
    )
    for run in runs:
        change = "DELETE run" if drop_empty and run not in counts else "SET run.count = $count"
        database.write(_RUN + change, run=run, count=counts.get(run, 0))


def remove(database: Database, run: dict[str, Any]) -> int:
    """Delete a run's edges, and then its node. Return how many edges there were."""
    database.write(_RUN + "SET run.status = 'writing'", run=run["id"])
    count = (
        _delete_edges(database, run["kind"], "r.run = $run", run=run["id"])
        if run["kind"] in _TYPES
        else 0
    )
    if label := _LABELS.get(run["kind"]):  # a node that a user has joined to anything stays
        alone = f"MATCH (n:{label} {{run: $run}}) WHERE NOT EXISTS {{ (n)--() }}"
        database.drain(f"{alone} WITH n LIMIT {_BATCH} DELETE n RETURN count(*)", run=run["id"])
    if run["kind"] == "vectors" and [own["kind"] for own in listed(database)].count("vectors") == 1:
        _index_vectors(database, None)
    database.write(_RUN + "DELETE run", run=run["id"])
    return count


def choose(database: Database, wanted: str | None) -> dict[str, Any]:
    runs = listed(database)
    if not runs:
        raise InputError("There is no run to undo. `kbinfer infer` makes one.")
    if run := next((run for run in runs if wanted in (None, run["id"])), None):
        return run
    raise InputError(
        f"There is no run called {wanted}. The runs are: {', '.join(run['id'] for run in runs)}."
    )


def _broken(database: Database) -> list[dict[str, Any]]:
    """Return the runs that a command of this workspace has left unfinished, or is writing now."""
    own = database.workspace.settings()["id"]
    unfinished = (
        run for run in listed(database) if run["status"] == "writing" or "replacing" in run
    )
    return [run for run in unfinished if run["workspace"] == own]


def repair(database: Database) -> None:
    """The caller holds the writer's lock."""
    for run in _broken(database):
        if run["status"] == "writing":
            remove(database, run)
            database.progress.note(f"Removed the unfinished run {run['id']}.")
        else:
            _replace_older(database, run)


def drop_edges(database: Database, kind: str, facts: Graph) -> None:
    """Delete the edges, from runs of this kind, that are about one of these facts."""
    runs = [run["id"] for run in listed(database) if run["kind"] == kind]
    if not runs:
        return
    own = f"MATCH (s)-[r:{_TYPES[kind]}]->(o) WHERE r.run IN $runs"
    query = f"{own} RETURN collect([s.id, r.relation, o.id, elementId(r)])"
    rows = [row for row in database.read(query, runs=runs)[0][0] if None not in row]
    subjects, relations, objects, edges = ([row[i] for row in rows] for i in range(4))
    doomed = list(itertools.compress(edges, facts.has(facts.encode(subjects, relations, objects))))
    delete = f"UNWIND $edges AS edge {own} AND elementId(r) = edge DELETE r"
    for part in batches(len(doomed), _BATCH):
        database.write(delete, edges=doomed[part], runs=runs)
    if doomed:
        _recount(database, kind, runs, drop_empty=False)
