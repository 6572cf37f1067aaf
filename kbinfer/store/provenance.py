"""Tells what loads put in a store from what people have done to it since.

The notes are in loaded.json. dataset: the named set that was loaded. digest, size: the graph's
fingerprint and its counts of entities and facts, if loads alone made it. keys, values: the
properties that loads set, and a checksum of them. added: whether a load has added to the store
since it was swapped in.
"""

import json
import zlib
from typing import Any

import numpy as np

from kbinfer.files import write_text
from kbinfer.graph import Graph
from kbinfer.store import decisions, runs, snapshot, vector_index
from kbinfer.store.database import Database
from kbinfer.store.scope import is_result
from kbinfer.vocabulary import Vocabulary

CONSTRAINT = "kbinfer_entity_id"
_FILE = "loaded.json"
_OTHER_NODES = f"""
MATCH (n) WHERE n:!KbinferRun&!KbinferDecision&!KbinferPastDecision AND NOT (
  labels(n) = ['Entity'] AND size(keys(n)) >= 2 AND all(key IN keys(n) WHERE key IN $keys)
  OR labels(n) <> ['Entity'] AND {is_result("n")})
RETURN 1 LIMIT 1
"""
_EDGES = f"""
MATCH ()-[r]->() WHERE NOT {is_result("r")}
RETURN count(*), count(CASE WHEN NOT properties(r) IN [{{}}, {{origin: $origin}}] THEN 1 END)
"""


def notes(database: Database) -> dict[str, Any]:
    path = database.store_folder / _FILE
    return json.loads(path.read_bytes()) if path.exists() else {}


def update(database: Database, **changes: Any) -> None:
    write_text(database.store_folder / _FILE, json.dumps(notes(database) | changes))


def as_loaded(database: Database, stored: Graph) -> Graph:
    """Return the graph less the facts that decisions made, and any relation that only they have."""
    made = stored.encode_rows(decisions.made_facts(database))
    if not len(made):
        return stored
    graph = stored.without(stored.mask(made))
    used = np.flatnonzero(np.diff(graph.relation_start))
    return graph.with_relations(Vocabulary.of(graph.relations.take(used)))


def fingerprint(database: Database, keys: list[str]) -> dict[str, Any]:
    """Return the notes that describe the store now, as far as loads could have made it."""
    graph = as_loaded(database, snapshot.current(database))
    query = "MATCH (e:Entity) WHERE size(keys(e)) > 2 RETURN properties(e)"

    def checksum(record: Any) -> int:
        return zlib.crc32(repr(sorted(record[0].items())).encode())

    return {
        "size": [graph.size, len(graph.facts)],
        "digest": f"{graph.digest}-{zlib.crc32(graph.names.packed.data.data):x}",
        "keys": keys,
        "values": database.connection.total(query, checksum) if keys else 0,
    }


def size_after(database: Database, stored: Graph, added: Graph) -> list[int]:
    """Return how many entities and facts loads will have made, once they have `added` these."""
    graph = as_loaded(database, stored)
    entities, facts = added.ids.positions_in(graph.ids), graph.find(added.facts_in(graph))
    return [graph.size + int((entities < 0).sum()), len(graph.facts) + int((facts < 0).sum())]


def is_as_loaded(database: Database) -> bool:
    """Return whether the facts, names and loaded properties are as the last load left them."""
    known = notes(database)
    if not known.get("digest"):
        return False
    now = fingerprint(database, known["keys"])
    return known["digest"] == now["digest"] and known.get("values") in (None, now["values"])


def others_schema(database: Database) -> str | None:
    """Name an index, constraint or user that kbinfer did not make."""
    vectors = (run for run in runs.every(database) if run.kind == "vectors")
    own = [
        CONSTRAINT,
        "neo4j",
        *(name for r in vectors for name in vector_index.names(database, r)),
    ]
    for kind, query in (
        ("constraint", "SHOW CONSTRAINTS YIELD name RETURN name"),
        ("index", "SHOW INDEXES YIELD name, type WHERE type <> 'LOOKUP' RETURN name"),
        ("user", "SHOW USERS YIELD user RETURN user"),
    ):
        for (name,) in database.read(query):
            if name not in own:
                return f"the {kind} {name}"
    return None


def others_work(database: Database) -> str | None:
    """Describe something in a private store that no load, run or decision of its workspace made."""
    if schema := others_schema(database):
        return schema
    for run in runs.every(database):
        if run.workspace != database.workspace.id:
            return f"another workspace's run {run.id}"
        if runs.is_annotated(database, run):
            return f"people's additions to run {run.id}"
    if decisions.is_annotated(database):
        return "people's additions to decisions"
    stored = snapshot.current(database)
    edited = bool(stored.size or notes(database)) and not is_as_loaded(database)
    edges, with_properties = database.read(_EDGES, origin=decisions.ORIGIN)[0]
    if edited or edges != len(stored.facts):
        return "facts, entities or values that were changed outside `kbinfer load`"
    keys = ["id", "name", *notes(database).get("keys", [])]
    if with_properties or database.read(_OTHER_NODES, keys=keys):
        return "nodes, labels or properties that `kbinfer load` did not put there"
    return None
