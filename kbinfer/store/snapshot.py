"""Keeps a copy of the graph in a memory-mapped file, and knows when that copy is stale."""

import contextlib
from dataclasses import asdict

from kbinfer.files import load_arrays, save_arrays
from kbinfer.graph import Graph
from kbinfer.store.database import Database
from kbinfer.store.scope import Keys

_FORMAT = 2
_TRIES = 3


def stamp(database: Database) -> dict[str, object]:
    """Return what a snapshot must have been made from, to be current."""
    connection = database.connection
    return {
        "format": _FORMAT,
        "source": list(connection.address) if database.connected else None,
        "token": connection.change_token(),
        "scope": asdict(database.scope),
    }


def saved(database: Database, made_from: dict[str, object]) -> Graph | None:
    """Return the snapshot, unless it is missing, damaged or of another stamp."""
    with contextlib.suppress(OSError, ValueError, KeyError):
        content = load_arrays(database.workspace.snapshot)
        if content["stamp"] == made_from:
            database.keys = {label: Keys(keys) for label, keys in content["keys"].items()}
            return Graph.restore(content["graph"])
    return None


def _save(database: Database, made_from: dict[str, object], graph: Graph) -> None:
    content = {"stamp": made_from, "keys": database.keys, "graph": graph.state()}
    save_arrays(database.workspace.snapshot, content)


def current(database: Database, refresh: bool = False) -> Graph:
    """Return the graph as it is now, reading it from Neo4j only if anything was written there."""
    made_from = stamp(database)
    if not refresh and (graph := saved(database, made_from)):
        return graph
    from kbinfer.store.reading import read_graph  # imports polars

    for _ in range(_TRIES):
        read = read_graph(database)
        # Neo4j reuses the internal numbers of deleted nodes, so a read beside writes is repeated.
        before, made_from = made_from, stamp(database)
        if before == made_from:
            break
    _save(database, before, read)
    return read


def adopt(database: Database, graph: Graph) -> None:
    """Take `graph` as the snapshot of a store that was just made from it, unless that has grown."""
    made_from = stamp(database)
    queries = "MATCH (n:Entity) RETURN count(n)", "MATCH ()-[r]->() RETURN count(r)"
    counts = [database.read(query)[0][0] for query in queries]
    if counts == [graph.size, len(graph.facts)] and database.scope.evidence is None:
        _save(database, made_from, graph)
