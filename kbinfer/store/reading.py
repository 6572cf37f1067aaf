"""Reads the whole graph out of Neo4j, a page of nodes at a time.

Aggregating in a query is twenty times as fast as a record for each node or edge.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from kbinfer.capacity import READING
from kbinfer.errors import StoreError
from kbinfer.graph import Graph
from kbinfer.parallel import batches, in_parallel
from kbinfer.store.database import Database
from kbinfer.store.scope import Keys, as_text, is_result
from kbinfer.store.session import quoted
from kbinfer.vocabulary import Vocabulary

_PAGE = 25_000  # nodes
#: The most edges in one query. The server holds them all at once, in about 30 MB, and managed
#: servers limit what a transaction may hold.
_PAGE_EDGES = 250_000
_QUERIES = 2  # at once, so that the server works while Python unpacks
_NODES = {"number": pl.Int64, "id": pl.String, "name": pl.String, "label": pl.Int32}
# id() is deprecated, but only numbers can be paged by range, and sent and sorted as fast.
_EDGES = f"""
UNWIND $nodes AS node
MATCH (s)-[r:!INFERRED&!SUSPECT]->(o)
WHERE id(s) = node AND ($parts = 1 OR id(r) % $parts = $part) AND NOT {is_result("r")}
WITH node, r, o LIMIT $most
RETURN type(r), collect(node), collect(id(o))
"""
_DEGREES = """
UNWIND $nodes AS node MATCH (s) WHERE id(s) = node
RETURN collect(node), collect(COUNT { (s)-->() })
"""


def _labelled(database: Database, kind: int, label: str) -> Iterator[pl.DataFrame]:
    """Yield pages of a label's entities, and tell the database what their keys are."""
    key, name = (f"n.{quoted(database.scope.labels[label][part])}" for part in ("key", "name"))
    query = f"""
        UNWIND range($low, $high) AS number
        MATCH (n) WHERE id(n) = number
        WITH n, number, {key} AS value WHERE n:{quoted(label)} AND value IS NOT NULL
        WITH n, number, {as_text("value")} AS key,
          CASE WHEN value IS :: STRING THEN {Keys.TEXT}
               WHEN value IS :: INTEGER | FLOAT THEN {Keys.NUMBERS} ELSE {Keys.OTHER} END AS keys
        WHERE key IS NOT NULL
        RETURN collect(number), collect($prefix + key),
          collect(coalesce(toStringOrNull({name}), key)), coalesce(max(keys), {Keys.TEXT})
    """
    prefix = database.scope.prefix(label)

    def read(page: list[int]) -> list[Any]:
        return list(database.connection.read(query, low=page[1], high=page[2], prefix=prefix)[0])

    pages = f"MATCH (n:{quoted(label)}) RETURN id(n) / {_PAGE}, min(id(n)), max(id(n))"
    database.keys[label] = Keys.TEXT
    for *columns, keys in in_parallel(read, map(list, database.connection.read(pages)), _QUERIES):
        database.keys[label] = max(database.keys[label], Keys(keys))
        yield pl.DataFrame([*columns, np.full(len(columns[0]), kind)], _NODES, orient="col")


def _nodes(database: Database) -> tuple[np.ndarray, Vocabulary, Vocabulary, np.ndarray | None]:
    """Return the internal numbers, ids, names and labels of the entities, sorted by id."""
    labels = database.scope.labels
    pages = (page for kind, label in enumerate(labels) for page in _labelled(database, kind, label))
    nodes = pl.concat([pl.DataFrame(schema=_NODES), *pages])
    nodes = (nodes.unique("number", keep="first") if len(labels) > 1 else nodes).sort("id")
    for repeated in nodes["id"].filter(nodes["id"] == nodes["id"].shift()).head(1):
        raise StoreError(
            f"Two nodes have the id {repeated}. Make that key unique, or choose another in "
            f"{database.workspace.scope}."
        )
    ids = Vocabulary.of(nodes["id"])
    names = ids if (nodes["id"] == nodes["name"]).all() else Vocabulary.of(nodes["name"])
    kinds = nodes["label"].to_numpy(writable=True) if len(labels) > 1 else None
    return nodes["number"].to_numpy(), ids, names, kinds


def _edges(database: Database, nodes: list[int], parts: int = 1, part: int = 0) -> list[Any]:
    """Return rows of a relation, subjects and objects, for the edges that leave `nodes`.

    Too many are read in smaller groups of nodes. One hub's are read in `parts`, by their number.
    """
    rows = database.read(_EDGES, nodes=nodes, parts=parts, part=part, most=_PAGE_EDGES + 1)
    if sum(len(subjects) for _, subjects, _ in rows) <= _PAGE_EDGES:
        return rows
    if len(nodes) == 1:
        halves = (_edges(database, nodes, 2 * parts, half) for half in (part, part + parts))
        return [row for half in halves for row in half]
    groups: list[list[int]] = []
    room = -1
    for node, degree in zip(*database.read(_DEGREES, nodes=nodes)[0], strict=True):
        if degree > room:
            groups.append([])
            room = _PAGE_EDGES
        groups[-1].append(node)
        room -= degree
    return [row for group in groups for row in _edges(database, group)]


def _facts(database: Database, numbers: np.ndarray, edges: int) -> tuple[Vocabulary, np.ndarray]:
    order = np.argsort(numbers).astype(np.int32)
    known = np.append(numbers[order], np.iinfo(np.int64).max)
    met: dict[str, int] = defaultdict(lambda: len(met))
    half_full = 1 + len(numbers) * _PAGE_EDGES // (2 * edges + 1)  # nodes, on average
    found, parts = bytearray(), batches(len(numbers), min(_PAGE, half_full))
    pages = in_parallel(lambda part: _edges(database, known[part].tolist()), parts, _QUERIES)
    with database.progress.task("Reading the graph", len(parts)) as advance:
        for page in pages:
            for relation, *columns in page:
                pairs = np.array(columns, np.int64).T
                places = np.searchsorted(known, pairs)
                places = places[known[places[:, 1]] == pairs[:, 1]]
                if len(places) and database.scope.is_evidence(relation):
                    found += np.insert(order[places], 1, met[relation], axis=1).tobytes()
            advance(1)
    facts, relations = np.frombuffer(found, np.int32).reshape(-1, 3), Vocabulary.of(sorted(met))
    facts[:, 1] = relations.find_all(list(met))[facts[:, 1]]
    return relations, facts


def _size(database: Database) -> tuple[int, int]:
    """Estimate the facts and entities in scope, from the counts that Neo4j keeps."""

    def count(pattern: str) -> int:
        return database.connection.read(f"MATCH {pattern} RETURN count(*)")[0][0]

    scope, labels = database.scope, [quoted(label) for label in database.scope.labels]
    edges = sum(count(f"(:{label})-[]->()") for label in labels)
    if scope.evidence is not None:
        edges = min(edges, sum(count(f"()-[:{quoted(name)}]->()") for name in scope.evidence))
    return edges, sum(count(f"(:{label})") for label in labels)


def read_graph(database: Database) -> Graph:
    edges, entities = _size(database)
    database.keys = {}
    READING.require(edges, entities, f"Keep fewer labels in {database.workspace.scope}")
    numbers, ids, names, labels = _nodes(database)
    return Graph.build(ids, names, *_facts(database, numbers, edges), labels)
