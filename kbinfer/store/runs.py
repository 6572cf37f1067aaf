"""Writes findings as a *run*, which is there whole or not at all, and belongs to one workspace.

A run's node is 'writing' while its edges go in, and also while `undo` takes them out. So repair
is one rule: remove what is 'writing', and let a complete run finish replacing older edges.
"""

import itertools
import uuid
from collections.abc import Iterable
from dataclasses import asdict, fields, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from kbinfer.errors import InputError, StoreError
from kbinfer.store import results, snapshot, vector_index
from kbinfer.store.database import Database, miscount
from kbinfer.store.results import KINDS, Run
from kbinfer.store.scope import OWN_NAMES, is_result

if TYPE_CHECKING:
    import polars as pl

_BATCH = 5000
_FIELDS = tuple(field.name for field in fields(Run))
_LIST = (
    "MATCH (run:KbinferRun) WHERE run.workspace IS NOT NULL "
    "RETURN properties(run) ORDER BY run.created DESC"
)
_RUN = "MATCH (run:KbinferRun {id: $run}) "
_IS_ANNOTATED = (
    f"(size(labels(run)) > 1 OR EXISTS {{ (run)--() }} OR {results.has_others('run', _FIELDS)})"
)


def _names(database: Database, kind: str) -> dict[str, Any]:
    """Return what the scope calls the edges and nodes of this kind of run."""
    if kind not in KINDS:
        return {}
    settings = {"type": KINDS[kind].type_setting, "label": KINDS[kind].label_setting}
    return {key: setting and getattr(database.scope, setting) for key, setting in settings.items()}


def every(database: Database) -> list[Run]:
    """Return the runs of all workspaces, newest first. One that has no names uses the scope's."""
    return [
        Run(**_names(database, node["kind"]) | {key: node[key] for key in _FIELDS if key in node})
        for (node,) in database.read(_LIST)
    ]


def listed(database: Database) -> list[Run]:
    """Return this workspace's runs that are not retired, newest first."""
    own = database.workspace.id
    return [run for run in every(database) if run.workspace == own and run.status != "retired"]


def is_annotated(database: Database, run: Run) -> bool:
    """Return whether anyone has added to the run's node, or to what it wrote."""
    query = f"{_RUN} WHERE {_IS_ANNOTATED} RETURN 1"
    return bool(database.read(query, run=run.id)) or results.is_annotated(database, run)


def check_names(database: Database, kind: str = "infer") -> None:
    """Refuse to write under a name that the user's own data has."""
    foreign = f"WHERE NOT {is_result('r')}"
    patterns = {
        "inferred_type": f"()-[r:INFERRED]->() {foreign}",
        "suspect_type": f"()-[r:SUSPECT]->() {foreign}",
        "run_label": "(n:KbinferRun) WHERE n.workspace IS NULL",
        "decision_label": "(n:KbinferDecision) WHERE n.decision IS NULL",
        "past_decision_label": "(n:KbinferPastDecision) WHERE n.decision IS NULL",
    }
    if label := KINDS[kind].label_setting:
        edge = KINDS[kind].type_setting
        patterns[edge] = f"()-[r:{OWN_NAMES[edge]}]->() {foreign}"
        patterns[label] = f"(r:{OWN_NAMES[label]}) {foreign}"
    for setting, pattern in patterns.items():
        if database.read(f"MATCH {pattern} RETURN 1 LIMIT 1"):
            raise name_taken(database, setting)
    if kind == "vectors" and any(
        (run.label, run.status) == (database.scope.vector_label, "complete")
        and run.workspace != database.workspace.id
        for run in every(database)
    ):
        raise StoreError(
            "Another workspace has stored its vectors under the same names, and one index cannot "
            f'compare the two. Set "vector_label" and "vector_type" in {database.workspace.scope}.'
        )


def name_taken(database: Database, setting: str) -> StoreError:
    name = getattr(database.scope, setting)
    return StoreError(
        f"Your data uses the name {name}, which kbinfer needs for its own results. Give kbinfer "
        f'another: set "{setting}" in {database.workspace.scope}.'
    )


def begin(database: Database, kind: str, model: str, count: int, status: str = "writing") -> Run:
    now = datetime.now(UTC)
    id_ = f"{kind}-{now:%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}"
    run = Run(id_, kind, status, now.isoformat(), str(model), count, database.workspace.id)
    run = replace(run, **_names(database, kind))
    database.write("CREATE (run:KbinferRun) SET run = $properties", properties=asdict(run))
    return run


def _check_count(database: Database, run: Run, written: int, ends: list[list[str]]) -> None:
    """Remove the run and fail, unless only edges of entities that are gone by now are missing.

    `ends` has a column of ids for each end of the edges that is an entity.
    """
    wanted = len(ends[0])
    if written == wanted:
        return
    ids = snapshot.current(database).ids
    possible = sum(map(all, zip(*(ids.find_all(column) >= 0 for column in ends), strict=True)))
    if not possible <= written < wanted:
        remove(database, run)
        raise miscount(written, wanted)
    database.progress.note(f"Left out {wanted - written:,} edges of entities that are gone by now.")


def write(
    database: Database, kind: str, model: str, rows: pl.DataFrame, covered: list[str]
) -> tuple[str, int]:
    """Write `rows` as edges, which replace this workspace's older ones of `covered` relations."""
    columns = KINDS[kind].edge_properties
    properties = ", ".join(f"{name}: ${name}[i]" for name in columns)
    query = f"""
        UNWIND range(0, size($subject) - 1) AS i
        MATCH (s:Entity {{id: $subject[i]}})
        MATCH (o:Entity {{id: $object[i]}})
        CREATE (s)-[:TYPE {{run: $run, {properties}}}]->(o)
        RETURN count(*)
    """
    run, count = begin(database, kind, model, len(rows)), 0
    with database.progress.task("Writing to Neo4j", len(rows)) as advance:
        for batch in rows.select("subject", "object", *columns).iter_slices(_BATCH):
            values = batch.to_dict(as_series=False)
            count += database.write(query, run.names, run=run.id, **values)[0][0]
            advance(len(batch))
        _check_count(database, run, count, [rows[end].to_list() for end in ("subject", "object")])
        _complete(database, run, count, covered)
    return run.id, count


def attach(
    database: Database, kind: str, model: str, nodes: Iterable[dict[str, Any]], size: int
) -> tuple[str, int]:
    """Write nodes of kbinfer's own, `size` at a time, in place of this workspace's older ones.

    Each has `properties`, and an edge from each of its `members`: an id and the edge's properties.
    """
    query = """
        UNWIND $nodes AS node
        CREATE (own:LABEL) SET own = node.properties, own.run = $run
        WITH own, node UNWIND node.members AS member
        MATCH (e:Entity {id: member[0]})
        CREATE (e)-[r:TYPE]->(own) SET r = member[1], r.run = $run
        RETURN count(*)
    """
    run, count, members = begin(database, kind, model, 0), 0, []
    with database.progress.task("Writing to Neo4j"):
        for batch in itertools.batched(nodes, size, strict=False):
            count += database.write(query, run.names, run=run.id, nodes=batch)[0][0]
            members += [id_ for node in batch for id_, _ in node["members"]]
        _check_count(database, run, count, [members])
        _complete(database, run, count, [])
    return run.id, count


def _complete(database: Database, run: Run, count: int, covered: list[str]) -> None:
    done = "SET run.status = 'complete', run.count = $count, run.replacing = $covered"
    database.write(_RUN + done, run=run.id, count=count, covered=covered)
    _replace_older(database, replace(run, replacing=covered))


def _replace_older(database: Database, run: Run) -> None:
    for older in every(database):
        if (older.kind, older.workspace) != (run.kind, run.workspace) or older.id == run.id:
            continue
        if not run.label:
            results.retire_edges(database, older, "r.relation IN $covered", covered=run.replacing)
            if older.type == run.type and results.has_edges(database, older, retired=True):
                results.take_over(database, run, older)
        if run.label or not results.has_edges(database, older, retired=False):
            remove(database, older)
    if run.kind == "vectors":
        vector_index.rebuild(database, run)
    database.write(_RUN + "REMOVE run.replacing", run=run.id)


def remove(database: Database, run: Run) -> int:
    """Retire what a run wrote, and then its node. Return how many edges were deleted."""
    if run.status != "retired":
        database.write(_RUN + "SET run.status = 'writing' REMOVE run.replacing", run=run.id)
    count, stays = results.retire_all(database, run)
    if run.kind == "vectors" and not any(
        (other.label, other.status) == (run.label, "complete") for other in every(database)
    ):
        vector_index.drop(database, run)
    if not stays:
        database.write(f"{_RUN} WHERE NOT {_IS_ANNOTATED} DELETE run", run=run.id)
    database.write(_RUN + "SET run.status = 'retired', run.count = 0", run=run.id)
    if stays and run.status != "retired":
        database.progress.note(
            f"Kept the parts of run {run.id} that people have added to, marked {results.RETIRED}."
        )
    return count


def choose(database: Database, wanted: str | None, force: bool) -> Run:
    """Return the run to undo. Another workspace's takes both its id and `force`."""
    own = listed(database)
    if run := next((run for run in own if wanted in (None, run.id)), None):
        return run
    if run := next((r for r in every(database) if r.id == wanted and r.status != "retired"), None):
        if force and run.kind != "replace":
            return run
        remedy = "" if run.kind == "replace" else ", or add --force if that workspace is gone"
        raise InputError(f"Run {wanted} is another workspace's. Undo it there{remedy}.")
    if not own:
        others = ", ".join(run.id for run in every(database) if run.status != "retired")
        remedy = f"Other workspaces have: {others}" if others else "`kbinfer infer` makes one"
        raise InputError(f"There is no run to undo in this workspace. {remedy}.")
    raise InputError(
        f"There is no run called {wanted}. The runs are: {', '.join(run.id for run in own)}."
    )


def repair(database: Database) -> None:
    """Finish what this workspace's commands left. The caller holds the writer's lock."""
    for run in listed(database):
        if run.status == "writing":
            remove(database, run)
            database.progress.note(f"Removed the unfinished run {run.id}.")
    for run in listed(database):
        if run.replacing is not None:
            _replace_older(database, run)
