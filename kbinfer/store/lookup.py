"""Finds the nodes that ids stand for, in a graph that is not laid out as `load` does it.

One small query for each label does so before a larger one runs. That query then needs no branch
for each label, which Neo4j would take long to plan.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from kbinfer.store.scope import Keys, Scope, as_text, key_values, stored_value
from kbinfer.store.session import Connection, quoted


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


class Lookup:
    """Remembers what it has found, so it serves one command. Neo4j reuses element ids."""

    def __init__(self, connection: Connection, scope: Scope) -> None:
        self._connection, self._scope = connection, scope
        self._found: dict[str, str] = {}
        self._scanned: set[str] = set()

    def element_ids(self, parameters: dict[str, Any], keys: Mapping[str, Keys]) -> dict[str, str]:
        """Return the element id for each text in a query's parameters that is an entity's id."""
        wanted = set(_texts(parameters))
        for label in self._scope.labels:
            prefix = self._scope.prefix(label)
            new = [id_ for id_ in wanted if id_.startswith(prefix) and id_ not in self._found]
            if new:
                self._find(label, [id_.removeprefix(prefix) for id_ in new], keys.get(label))
        return {id_: self._found[id_] for id_ in wanted if id_ in self._found}

    def _find(self, label: str, texts: list[str], keys: Keys | None) -> None:
        """Use the index for text and numbers. No other key can be made again from its text."""
        key = self._scope.labels[label]["key"]
        values = f"UNWIND $texts AS text UNWIND {key_values('text')} AS value"
        query = f"CALL () {{ {values} RETURN collect(value) AS values }} MATCH (n:{quoted(label)})"
        if keys == Keys.OTHER and label not in self._scanned:
            self._scanned.add(label)
        else:
            query += f" WHERE n.{quoted(key)} IN values"
        query += f" RETURN $prefix + {as_text(stored_value('n', key))}, elementId(n)"
        rows = self._connection.read(query, texts=texts, prefix=self._scope.prefix(label))
        self._found.update(map(tuple, rows))
