"""Reads the whole graph out of Neo4j, a page of nodes at a time.

Aggregating in a query is twenty times as fast as a record for each node or edge.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import polars as pl

from kbinfer.capacity import READING
from kbinfer.errors import StoreError
from kbinfer.graph import Graph
from kbinfer.parallel import batches, in_parallel
from kbinfer.store.database import Database
from kbinfer.store.session import quoted
from kbinfer.vocabulary import Vocabulary

_PAGE = 25_000  # nodes
_QUERIES = 2  # at once, so that the server works while Python unpacks
_NODES = {"number": pl.Int64, "id": pl.String, "name": pl.String, "label": pl.Int32}
_EDGES = """
UNWIND $nodes AS node
MATCH (s)-[r:!INFERRED&!SUSPECT]->(o) WHERE id(s) = node
RETURN type(r), collect(node), collect(id(o))
"""


def _labelled(database: Database, kind: int, label: str) -> Iterator[pl.DataFrame]:
    own, prefix = database.scope.labels[label], "" if database.scope.loaded else f"{label}:"
    key, name = (f"toStringOrNull(n.{quoted(own[part])})" for part in ("key", "name"))
    query = f"""
        UNWIND range($low, $high) AS number
        MATCH (n) WHERE id(n) = number
        WITH n, number, {key} AS key WHERE n:{quoted(label)} AND key IS NOT NULL
        RETURN collect(number), collect($prefix + key), collect(coalesce({name}, key))
    """

    def read(page: list[int]) -> pl.DataFrame:
        (columns,) = database.connection.read(query, low=page[1], high=page[2], prefix=prefix)
        return pl.DataFrame([*columns, np.full(len(columns[0]), kind)], _NODES, orient="col")

    pages = f"MATCH (n:{quoted(label)}) RETURN id(n) / {_PAGE}, min(id(n)), max(id(n))"
    return in_parallel(read, map(list, database.connection.read(pages)), _QUERIES)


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


def _facts(database: Database, numbers: np.ndarray) -> tuple[Vocabulary, np.ndarray]:
    order = np.argsort(numbers).astype(np.int32)
    known = np.append(numbers[order], np.iinfo(np.int64).max)
    met: dict[str, int] = defaultdict(lambda: len(met))
    found, parts = bytearray(), batches(len(numbers), _PAGE)
    pages = in_parallel(lambda p: database.read(_EDGES, nodes=known[p].tolist()), parts, _QUERIES)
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
    READING.require(*_size(database), f"Keep fewer labels in {database.workspace.scope}")
    numbers, ids, names, labels = _nodes(database)
    return Graph.build(ids, names, *_facts(database, numbers), labels)
