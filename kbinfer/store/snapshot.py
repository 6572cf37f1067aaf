"""Copies the graph out of Neo4j into a memory-mapped file, and knows when that copy is stale."""

import contextlib
from dataclasses import asdict
from itertools import pairwise

import numpy as np

from kbinfer.errors import StoreError
from kbinfer.files import load_arrays, save_arrays
from kbinfer.graph import Graph
from kbinfer.parallel import batches
from kbinfer.store.database import Database
from kbinfer.store.session import quoted
from kbinfer.vocabulary import Vocabulary

_FORMAT = 1
_NODES_PER_QUERY = 50_000
_TRIES = 3
# Aggregating in the query is twenty times as fast as a record for each edge.
_EDGES = """
UNWIND $nodes AS node
MATCH (s)-[r:!INFERRED&!SUSPECT]->(o) WHERE id(s) = node
RETURN type(r), collect(node), collect(id(o))
"""


def _nodes(database: Database) -> tuple[np.ndarray, list[str], list[str], np.ndarray | None]:
    """Return the internal numbers, ids, names and labels of the entities, sorted by id."""
    scope = database.scope
    found: dict[int, tuple[str, str, int, int]] = {}
    for kind, (label, own) in enumerate(scope.labels.items()):
        key, name = (f"toStringOrNull(n.{quoted(own[part])})" for part in ("key", "name"))
        query = f"""
            MATCH (n:{quoted(label)}) WITH n, {key} AS key WHERE key IS NOT NULL
            RETURN id(n) / {_NODES_PER_QUERY}, collect(id(n)), collect(key),
                   collect(coalesce({name}, key))
        """
        prefix = "" if scope.loaded else f"{label}:"
        for _, numbers, keys, names in database.connection.read(query):
            for number, text, shown in zip(numbers, keys, names, strict=True):
                found.setdefault(number, (prefix + text, shown, number, kind))
    rows = sorted(found.values())
    ids = [row[0] for row in rows]
    for before, after in pairwise(ids):
        if before == after:
            raise StoreError(
                f"Two nodes have the id {after}. Make that key unique, or choose another in "
                f"{database.workspace.scope}."
            )
    labels = np.array([row[3] for row in rows], np.int32) if len(scope.labels) > 1 else None
    return np.array([row[2] for row in rows], np.int64), ids, [row[1] for row in rows], labels


def _read(database: Database) -> Graph:
    numbers, ids, names, labels = _nodes(database)
    order = np.argsort(numbers)
    known = np.append(numbers[order], np.iinfo(np.int64).max)
    ends: dict[str, list[np.ndarray]] = {}
    with database.progress.task("Reading the graph", len(numbers)) as advance:
        for part in batches(len(numbers), _NODES_PER_QUERY):
            for relation, *columns in database.read(_EDGES, nodes=known[part].tolist()):
                pairs = np.array(columns, np.int64).T
                places = np.searchsorted(known, pairs)
                places = places[known[places[:, 1]] == pairs[:, 1]]
                if len(places) and database.scope.is_evidence(relation):
                    ends.setdefault(relation, []).append(order[places].astype(np.int32))
            advance(part.stop - part.start)
    relations = sorted(ends)
    facts = [
        np.insert(pairs, 1, r, axis=1) for r, name in enumerate(relations) for pairs in ends[name]
    ]
    every = np.concatenate([np.zeros((0, 3), np.int32), *facts])
    return Graph.build(
        Vocabulary.of(ids), Vocabulary.of(names), Vocabulary.of(relations), every, labels
    )


def stamp(database: Database) -> dict[str, object]:
    """Return what a snapshot must have been made from, to be current."""
    connection = database.connection
    source = [connection.address.uri, connection.address.database] if database.connected else None
    return {
        "format": _FORMAT,
        "source": source,
        "token": connection.change_token(),
        "scope": asdict(database.scope),
    }


def _saved(database: Database, made_from: dict[str, object]) -> Graph | None:
    with contextlib.suppress(OSError, ValueError, KeyError):
        content = load_arrays(database.workspace.snapshot)
        if content["stamp"] == made_from:
            return Graph.restore(content["graph"])
    return None


def current(database: Database, refresh: bool = False) -> Graph:
    """Return the graph as it is now, reading it from Neo4j only if anything was written there."""
    made_from = stamp(database)
    if not refresh and (graph := _saved(database, made_from)):
        return graph
    for _ in range(_TRIES):
        read = _read(database)
        # Neo4j reuses the internal numbers of deleted nodes, so a read beside writes is repeated.
        before, made_from = made_from, stamp(database)
        if before == made_from:
            break
    save_arrays(database.workspace.snapshot, {"stamp": before, "graph": read.state()})
    return read


def adopt(database: Database, graph: Graph) -> None:
    """Take `graph` as the snapshot of a store that was just made from it, unless that has grown."""
    made_from = stamp(database)
    queries = "MATCH (n:Entity) RETURN count(n)", "MATCH ()-[r]->() RETURN count(r)"
    counts = [database.read(query)[0][0] for query in queries]
    if counts == [graph.size, len(graph.facts)] and database.scope.evidence is None:
        save_arrays(database.workspace.snapshot, {"stamp": made_from, "graph": graph.state()})
