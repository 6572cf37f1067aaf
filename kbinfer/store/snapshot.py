"""Keeps a copy of the graph in a memory-mapped file, and knows when that copy is stale."""

import contextlib
from dataclasses import asdict

from kbinfer.files import load_arrays, save_arrays
from kbinfer.graph import Graph
from kbinfer.store.database import Database

_FORMAT = 1
_TRIES = 3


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
    from kbinfer.store.reading import read_graph  # imports polars

    for _ in range(_TRIES):
        read = read_graph(database)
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
