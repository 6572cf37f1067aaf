"""Puts content into the database, so that a load is finished or never begun, whatever happens.

The content goes into a journal first. `finish` then adds whatever the database still lacks, and
can be run any number of times. A bulk import carries its journal inside the new store.
"""

import itertools
import json
import shutil
import zlib
from dataclasses import replace as replaced
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from kbinfer.errors import InputError, StoreError
from kbinfer.files import write_text
from kbinfer.graph import Graph
from kbinfer.parallel import batches
from kbinfer.store import decisions, importer, runs, snapshot
from kbinfer.store.connecting import is_loaded
from kbinfer.store.content import Content, Journal, check_relation_count, merged
from kbinfer.store.database import Database
from kbinfer.store.session import quoted

_BATCH = 10_000
_BYTES_PER_FACT, _BYTES_PER_ENTITY, _BYTES_FIXED = 160, 250, 50 << 20
_CONSTRAINT = (
    "CREATE CONSTRAINT kbinfer_entity_id IF NOT EXISTS FOR (e:Entity) REQUIRE e.id IS UNIQUE"
)


def disk_needed(content: Content) -> int:
    """Estimate the bytes of the store, the snapshot, the journal and the importer's files."""
    graph = content.graph
    text = (
        len(graph.ids.packed.data)
        + len(graph.names.packed.data)
        + int(content.properties.estimated_size())
    )
    return (
        _BYTES_FIXED
        + _BYTES_PER_FACT * len(graph.facts)
        + _BYTES_PER_ENTITY * graph.size
        + 5 * text
    )


def provenance(database: Database) -> dict[str, Any]:
    """Return the named set that was loaded, and the graph's digest if loads alone made it."""
    path = database.store_folder / "loaded.json"
    return json.loads(path.read_bytes()) if path.exists() else {}


def _has_others_entities(database: Database) -> bool:
    """A user's own graph may happen to be laid out like a loaded one."""
    own = provenance(database) or database.journal.exists() or is_loaded(database.connection)
    return not own and bool(database.read("MATCH (:Entity) RETURN 1 LIMIT 1"))


def check_loadable(database: Database, replace: bool) -> None:
    if database.connected:
        if replace:
            raise InputError(
                "--replace would delete data on your own server, so it is refused. "
                "Load without it, or use a workspace of its own."
            )
        database.connection.require_writable()
    if not database.scope.loaded or (database.connected and _has_others_entities(database)):
        raise InputError(
            "This graph was not made by `kbinfer load`, so nothing is loaded into it. "
            "Use another --workspace."
        )


def _is_blank(database: Database) -> bool:
    if not database.server.has_store():
        return True
    schema = "SHOW INDEXES YIELD type, name WHERE type <> 'LOOKUP' AND name <> 'kbinfer_entity_id'"
    return not database.read("MATCH (n) RETURN 1 LIMIT 1") and not database.read(schema)


def _has_foreign_data(database: Database) -> bool:
    query = """
        MATCH (n) WHERE n:!KbinferRun&!KbinferDecision&!KbinferCommunity&!KbinferVector
          AND (labels(n) <> ['Entity'] OR any(key IN keys(n) WHERE NOT key IN $keys))
        RETURN 1 LIMIT 1
        UNION MATCH ()-[r:!INFERRED&!SUSPECT&!KBINFER_MEMBER_OF&!KBINFER_VECTOR]->()
        WHERE keys(r) <> [] RETURN 1 LIMIT 1
    """
    known = provenance(database)
    if known.get("digest") != _digest(snapshot.current(database)):
        return True
    return bool(database.read(query, keys=["id", "name", *known.get("keys", [])]))


def _digest(graph: Graph) -> str:
    return f"{graph.digest}-{zlib.crc32(graph.names.packed.data.data):x}"


def _swap_in(database: Database, store: Path) -> None:
    with database.server.lock:
        database.close()
        store.rename(database.server.incoming)
        database.server.start()


def load(
    database: Database, content: Content, dataset: str | None, replace: bool, force: bool
) -> None:
    """The caller holds the writer's lock."""
    graph, relations = content.graph, content.graph.relations.tolist()
    for name, setting in database.scope.own_types.items():
        if name in relations:
            raise runs.name_taken(database, setting)
    needed, free = disk_needed(content), shutil.disk_usage(database.workspace.path).free
    if needed > free:
        raise StoreError(
            f"This load needs about {needed >> 20:,} MB of disk, and {free >> 20:,} MB are free. "
            "Make room, or choose another --workspace."
        )
    blank = not database.connected and _is_blank(database)
    if not blank and not replace:
        stored, known = snapshot.current(database), provenance(database)
        check_relation_count(len({*relations, *stored.relations.tolist()}))
        own = stored.size == 0 or known.get("digest") == _digest(stored)
        Journal(database.store_folder).write(
            content, {"dataset": known.get("dataset") or dataset, "own": own}
        )
        return finish(database)
    if not graph.size:
        raise InputError(
            "There are no facts in the input, so nothing was loaded. "
            "--dry-run shows what was left out."
        )
    if not blank and not force and _has_foreign_data(database):
        raise InputError(
            "The graph holds data that `kbinfer load` did not put there. "
            "Add --force to replace it all the same."
        )
    kept = [] if blank else decisions.listed(database)
    with database.progress.task("Importing into Neo4j"):
        store = importer.build(database.server, graph)
    Journal(store).write(
        content, {"dataset": dataset, "own": True, "decisions": kept, "replaced": not blank}
    )
    _swap_in(database, store)
    return finish(database, imported=True)


def undo_replace(database: Database) -> None:
    """Swap the previous store back in. Decisions made since then go with it."""
    previous = database.server.previous
    if database.connected or not previous.exists():
        raise StoreError("The store that this load replaced is gone, so the load cannot be undone.")
    if Journal(previous).folder.exists():
        Journal(previous).clear()
    Journal(previous).write(
        Content.empty(), {"decisions": decisions.listed(database), "replaced": False}
    )
    _swap_in(database, previous)
    finish(database)


def _add_entities(database: Database, content: Content, stored: Graph) -> None:
    graph = content.graph
    fresh = np.flatnonzero(graph.ids.positions_in(stored.ids) < 0)
    create = (
        "UNWIND range(0, size($ids) - 1) AS i MERGE (e:Entity {id: $ids[i]}) ON "
        "CREATE SET e.name = $names[i]"
    )
    for part in batches(len(fresh), _BATCH):
        database.connection.write(
            create, ids=graph.ids.take(fresh[part]), names=graph.names.take(fresh[part])
        )
    if len(content.names):
        places = stored.ids.find_all(content.names["id"].to_list())
        shown = pl.Series(stored.names.take(places[places >= 0]), dtype=pl.String)
        renamed = content.names.filter(places >= 0).filter(pl.col("name") != shown)
        for batch in renamed.select("id", "name").iter_slices(_BATCH):
            database.write(
                "UNWIND $rows AS row MATCH (e:Entity {id: row[0]}) SET e.name = row[1]",
                rows=batch.rows(),
            )
    properties = content.node_properties()
    while described := list(itertools.islice(properties, _BATCH)):
        query = "MATCH (e:Entity) WHERE e.id IN $ids RETURN e.id, properties(e)"
        old = dict(map(tuple, database.connection.read(query, ids=[id_ for id_, _ in described])))
        rows = [(id_, merged(old[id_], new)) for id_, new in described]
        database.write(
            "UNWIND $rows AS row MATCH (e:Entity {id: row[0]}) SET e += row[1]", rows=rows
        )


def _add_facts(database: Database, graph: Graph, stored: Graph) -> None:
    fresh = graph.without(stored.has(graph.facts_in(stored)))
    with database.progress.task("Adding facts", len(fresh.facts)) as advance:
        for relation, name in enumerate(graph.relations.tolist()):
            own = fresh.facts_of(relation)
            query = f"""
                UNWIND range(0, size($s) - 1) AS i
                MATCH (s:Entity {{id: $s[i]}}) MATCH (o:Entity {{id: $o[i]}})
                CREATE (s)-[:{quoted(name)}]->(o)
            """
            for part in batches(len(own), _BATCH):
                database.connection.write(
                    query, s=graph.ids.take(own[part, 0]), o=graph.ids.take(own[part, 2])
                )
                advance(part.stop - part.start)


def finish(database: Database, imported: bool = False) -> None:
    """Finish the load in the journal. The caller holds the writer's lock.

    A store that was `imported` a moment ago holds the journal's graph, and is not read back.
    """
    journal = Journal(database.store_folder)
    content, notes = journal.read()
    graph = content.graph
    if not database.read(
        "SHOW CONSTRAINTS YIELD labelsOrTypes AS l, properties AS p, type "
        "WHERE l = ['Entity'] AND p = ['id'] AND (type CONTAINS 'UNIQUE' OR type CONTAINS 'KEY')"
    ):
        database.connection.write(_CONSTRAINT)
    if "replaced" in notes:
        for run in runs.listed(database):
            if run["kind"] == "replace":
                runs.remove(database, run)
        if notes["replaced"]:
            runs.begin(database, "replace", "", len(graph.facts), status="complete")
        if notes["decisions"]:
            decisions.store(database, notes["decisions"])
    stored = graph if imported else snapshot.current(database)
    _add_entities(
        database, replaced(content, names=content.names[:0]) if imported else content, stored
    )
    if stored.digest != graph.digest:
        _add_facts(database, graph, stored)
    runs.drop_edges(database, "infer", graph)
    if imported:
        snapshot.adopt(database, graph)
    if "own" in notes:
        keys = {
            *provenance(database).get("keys", []),
            *(key for _, own in content.node_properties() for key in own),
        }
        digest = _digest(snapshot.current(database)) if notes["own"] else None
        loaded = {"dataset": notes["dataset"], "digest": digest, "keys": sorted(keys)}
        write_text(database.store_folder / "loaded.json", json.dumps(loaded))
    journal.clear()
