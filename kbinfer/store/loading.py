"""Puts content into the database, so that a load is finished or never begun, whatever happens.

The content goes into a journal first. `finish` then adds whatever the database still lacks, and
can be run any number of times. A bulk import carries its journal inside the new store.
"""

import itertools
import shutil
from dataclasses import replace as replaced
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from kbinfer.errors import InputError, StoreError
from kbinfer.graph import Graph
from kbinfer.parallel import batches
from kbinfer.store import decisions, findings, importer, provenance, runs, snapshot
from kbinfer.store.connecting import is_loaded
from kbinfer.store.content import Content, Journal, check_relation_count, merged
from kbinfer.store.database import Database
from kbinfer.store.results import Run

_BATCH = 10_000
_BYTES_PER_FACT, _BYTES_PER_ENTITY, _BYTES_FIXED = 160, 250, 50 << 20
_CONSTRAINT = (
    f"CREATE CONSTRAINT {provenance.CONSTRAINT} IF NOT EXISTS FOR (e:Entity) REQUIRE e.id IS UNIQUE"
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


def _has_others_entities(database: Database) -> bool:
    """A user's own graph may happen to be laid out like a loaded one."""
    own = provenance.notes(database) or database.journal.exists() or is_loaded(database.connection)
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
    return not database.server.has_store() or not (
        database.read("MATCH (n) RETURN 1 LIMIT 1") or provenance.others_schema(database)
    )


def _check_replaceable(database: Database) -> None:
    if work := provenance.others_work(database):
        raise InputError(f"The graph holds {work}. Add --force to replace it all the same.")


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
        stored = snapshot.current(database)
        check_relation_count(len({*relations, *stored.relations.tolist()}))
        own = stored.size == 0 or provenance.is_as_loaded(database)
        dataset = provenance.notes(database).get("dataset") or dataset
        size = provenance.size_after(database, stored, graph) if own else None
        Journal(database.store_folder).write(
            content, {"dataset": dataset, "own": own, "size": size}
        )
        return finish(database)
    if not graph.size:
        raise InputError(
            "There are no facts in the input, so nothing was loaded. "
            "--dry-run shows what was left out."
        )
    had_store = database.server.has_store()
    before = had_store and database.connection.change_token()
    if not blank and not force:
        _check_replaceable(database)
    with database.progress.task("Importing into Neo4j"):
        store = importer.build(database.server, graph)
    if had_store and database.connection.change_token() != before:  # another client has written
        blank = False
        if not force:
            _check_replaceable(database)
    carried = [] if blank else decisions.history(database)
    notes = {"dataset": dataset, "own": True, "size": [graph.size, len(graph.facts)]}
    Journal(store).write(content, notes | {"decisions": carried, "replaced": not blank})
    _swap_in(database, store)
    return finish(database, imported=True)


def _changes_since(database: Database, run: Run) -> str | None:
    """Describe what has come into the store since a run swapped it in."""
    if work := provenance.others_work(database):
        return work
    loaded = provenance.as_loaded(database, snapshot.current(database))
    added = provenance.notes(database).get("added", len(loaded.facts) != run.count)
    return "what later loads have added" if added else None


def undo_replace(database: Database, run: Run, force: bool) -> None:
    """Swap the previous store back in. Decisions made since then go with it.

    If that drops anything else, it takes `force`, and is itself a run that can be undone.
    """
    previous = database.server.previous
    if database.connected or not previous.exists():
        raise StoreError("The store that this load replaced is gone, so the load cannot be undone.")
    changes = _changes_since(database, run)
    if changes and not force:
        raise InputError(
            f"Undoing {run.id} would drop {changes}. Add --force to do so all the same; "
            "a second `kbinfer undo --force` would then bring it back."
        )
    if Journal(previous).folder.exists():
        Journal(previous).clear()
    Journal(previous).write(
        Content.empty(), {"decisions": decisions.history(database), "replaced": bool(changes)}
    )
    _swap_in(database, previous)
    finish(database)


def _add_entities(database: Database, content: Content, stored: Graph) -> None:
    graph = content.graph
    fresh = np.flatnonzero(graph.ids.positions_in(stored.ids) < 0)
    create = (
        "UNWIND range(0, size($ids) - 1) AS i MERGE (e:Entity {id: $ids[i]}) ON "
        "CREATE SET e.name = $names[i] RETURN count(*)"
    )
    for part in batches(len(fresh), _BATCH):
        ids, names = graph.ids.take(fresh[part]), graph.names.take(fresh[part])
        database.write_all(len(ids), create, ids=ids, names=names)
    each = "UNWIND $rows AS row MATCH (e:Entity {id: row[0]}) "
    if len(content.names):
        places = stored.ids.find_all(content.names["id"].to_list())
        shown = pl.Series(stored.names.take(places[places >= 0]), dtype=pl.String)
        renamed = content.names.filter(places >= 0).filter(pl.col("name") != shown)
        for batch in renamed.select("id", "name").iter_slices(_BATCH):
            rename = each + "SET e.name = row[1] RETURN count(*)"
            database.write_all(len(batch), rename, rows=batch.rows())
    for described in itertools.batched(content.node_properties(), _BATCH, strict=False):
        found = database.read(
            each + "RETURN row[0], properties(e)", rows=[r[:1] for r in described]
        )
        old = dict(map(tuple, found))
        rows = [(id_, merged(old.get(id_, {}), new)) for id_, new in described]
        database.write_all(len(rows), each + "SET e += row[1] RETURN count(*)", rows=rows)


def _add_facts(database: Database, graph: Graph, stored: Graph) -> None:
    fresh = graph.without(stored.has(graph.facts_in(stored)))
    query = """
        UNWIND range(0, size($s) - 1) AS i
        MATCH (s:Entity {id: $s[i]})
        MATCH (o:Entity {id: $o[i]})
        CREATE (s)-[:TYPE]->(o) RETURN count(*)
    """
    with database.progress.task("Adding facts", len(fresh.facts)) as advance:
        for relation, name in enumerate(graph.relations.tolist()):
            own = fresh.facts_of(relation)
            for part in batches(len(own), _BATCH):
                subjects, objects = graph.ids.take(own[part, 0]), graph.ids.take(own[part, 2])
                database.write_all(len(subjects), query, {"TYPE": name}, s=subjects, o=objects)
                advance(len(subjects))


def _note_swap(database: Database, notes: dict[str, Any], facts: int) -> None:
    """Give a store that was swapped in its run, if `undo` may swap it out, and the decisions."""
    for run in runs.listed(database):
        if run.kind == "replace":
            runs.remove(database, run)
    if notes["replaced"]:
        runs.begin(database, "replace", "", facts, status="complete")
    if notes["decisions"]:
        decisions.carry_over(database, notes["decisions"])


def _apply_decisions(database: Database, loaded: Graph, stored: Graph) -> None:
    decisions.hand_over(database, loaded)
    decisions.retry_unplaced(database)
    added, unplaced = decisions.apply_pending(database, stored)
    if added:
        database.progress.note(f"Added {added:,} fact(s) that reviews judged true.")
    if unplaced:
        database.progress.note(
            f"{len(unplaced):,} fact(s) that reviews judged true wait for a load with their "
            "entities. `kbinfer decisions` lists them."
        )


def finish(database: Database, imported: bool = False) -> None:
    """Finish the load in the journal. The caller holds the writer's lock.

    A store that was `imported` a moment ago holds the journal's graph, and is not read back.
    """
    journal = Journal(database.store_folder)
    content, notes = journal.read()
    graph, swapped = content.graph, "replaced" in notes
    if not database.read(
        "SHOW CONSTRAINTS YIELD labelsOrTypes AS l, properties AS p, type "
        "WHERE l = ['Entity'] AND p = ['id'] AND (type CONTAINS 'UNIQUE' OR type CONTAINS 'KEY')"
    ):
        database.connection.write(_CONSTRAINT)
    if imported:
        database.keys = {}
    stored = graph if imported else snapshot.current(database)
    if swapped:
        _note_swap(database, notes, len(graph.facts) or len(stored.facts))
    _add_entities(
        database, replaced(content, names=content.names[:0]) if imported else content, stored
    )
    if stored.digest != graph.digest:
        _add_facts(database, graph, stored)
    findings.retire_outdated(database)
    _apply_decisions(database, graph, stored)
    if imported:
        snapshot.adopt(database, graph)
    known: dict[str, Any] = {"added": not swapped}
    if "own" in notes:
        keys = {key for _, own in content.node_properties() for key in own}
        keys.update(provenance.notes(database).get("keys", []))
        known |= {"dataset": notes["dataset"], "digest": None, "keys": sorted(keys)}
        now = provenance.fingerprint(database, sorted(keys)) if notes["own"] else None
        if now and notes.get("size") in (None, now["size"]):  # or another client wrote meanwhile
            known |= now
    provenance.update(database, **known)
    journal.clear()
