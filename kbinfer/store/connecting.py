"""Points a workspace at a Neo4j server that the user runs, and derives a scope from its schema."""

import contextlib
from typing import Any

from kbinfer.addresses import check_address
from kbinfer.errors import InputError
from kbinfer.store.database import Database
from kbinfer.store.scope import OWN_NAMES, Scope
from kbinfer.store.session import Address, Connection, quoted

_NAMES = ("name", "title", "label", "displayname", "fullname")
_KEYS = """
SHOW CONSTRAINTS YIELD entityType, type, labelsOrTypes, properties
WHERE entityType = 'NODE' AND (type CONTAINS 'UNIQUE' OR type CONTAINS 'KEY')
  AND size(properties) = 1
RETURN labelsOrTypes[0], properties[0] ORDER BY properties[0]
"""


def is_loaded(connection: Connection) -> bool:
    """Return whether `load` has written to this database."""
    return bool(connection.read("SHOW CONSTRAINTS YIELD name WHERE name = 'kbinfer_entity_id'"))


def _inspect(connection: Connection, database: Database) -> Scope:
    default = Scope()
    labels = {record[0] for record in connection.read("CALL db.labels()")}
    labels -= set(OWN_NAMES.values())
    keys: dict[str, list[str]] = {}
    for label, key in connection.read(_KEYS):
        keys.setdefault(label, []).append(key)
    if not labels or (labels == {"Entity"} and "id" in keys.get("Entity", [])):
        return default
    if is_loaded(connection):
        return default
    chosen = {}
    for label in sorted(labels & set(keys)):
        sample = (
            f"MATCH (n:{quoted(label)}) WITH n LIMIT 1000 UNWIND keys(n) AS key "
            "RETURN key, count(*)"
        )
        uses = dict(map(tuple, connection.read(sample)))
        key = max(keys[label], key=lambda key: (uses.get(key, 0), key.lower() == "id"))
        named = {name.lower().replace("_", ""): name for name in uses}
        chosen[label] = {
            "key": key,
            "name": next((named[name] for name in _NAMES if name in named), key),
        }
    if skipped := sorted(labels - set(keys)):
        database.progress.note(
            f"Left out, for lack of a uniqueness constraint on one property: {', '.join(skipped)}. "
            f"To use one, give it a key in {database.workspace.scope}."
        )
    return Scope(labels=chosen)


def connect(database: Database, address: Address, allow_writes: bool) -> dict[str, Any]:
    check_address(address.uri)
    workspace = database.workspace
    if database.server.has_store():
        raise InputError(
            f"{workspace.path} has a graph of its own. Connect in another --workspace."
        )
    with contextlib.closing(database.reach(address, writable=False, patience=3.5)) as connection:
        scope = _inspect(connection, database)
    workspace.create()
    with workspace.writing(database.progress):
        before = database.connected or {}
        moved = (before.get("uri"), before.get("database")) != (address.uri, address.database)
        if moved and database.journal.exists():
            raise InputError(
                f"A load into {before['uri']} is unfinished. "
                "Run it again first, or use another --workspace."
            )
        if moved or not workspace.scope.exists():
            scope.write(workspace.scope)
            (database.store_folder / "loaded.json").unlink(missing_ok=True)
        workspace.update(connection=address._asdict() | {"allow_writes": allow_writes})
    database.close()
    return {**address._asdict(), "allow_writes": allow_writes, "scope": str(workspace.scope)}
