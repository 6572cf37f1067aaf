"""A workspace's database, private or connected, seen through its scope."""

import os
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import neo4j

from kbinfer.errors import StoreError
from kbinfer.progress import Progress
from kbinfer.store.lookup import Lookup
from kbinfer.store.scope import ELEMENT_IDS, Keys, Scope
from kbinfer.store.server import USER, Server
from kbinfer.store.session import Address, Connection, is_out_of_order
from kbinfer.workspace import Workspace

JOURNAL = "pending-load"
Password = Callable[[Address], str]


def password_from_environment(address: Address) -> str:
    if "NEO4J_PASSWORD" not in os.environ:
        raise StoreError(f"Set NEO4J_PASSWORD to the password of {address.user} at {address.uri}.")
    return os.environ["NEO4J_PASSWORD"]


def miscount(written: int, wanted: int) -> StoreError:
    return StoreError(
        f"Neo4j found the entities of {written:,} rows, and not of {wanted:,}. Check that no other "
        "client is changing their keys, and run the command again."
    )


class Database:
    """Connects on first use, and starts the private server for that if need be."""

    def __init__(self, workspace: Workspace, password: Password, progress: Progress) -> None:
        self.workspace, self.progress, self._password = workspace, progress, password
        self.server = Server(workspace, progress)
        #: By label, what its keys are. The snapshot knows, and sets this when it is opened.
        self.keys: dict[str, Keys] = {}

    @property
    def connected(self) -> dict[str, Any] | None:
        """The user's own server, if `connect` has chosen one."""
        return self.workspace.settings().get("connection")

    @property
    def store_folder(self) -> Path:
        """Where notes on the stored graph are kept. Those of a private store move with it."""
        return self.workspace.path if self.connected else self.server.data

    @property
    def journal(self) -> Path:
        return self.store_folder / JOURNAL

    def reach(self, address: Address, writable: bool, patience: float = 60) -> Connection:
        return Connection(address, self._password(address), writable, patience, self.progress)

    @cached_property
    def scope(self) -> Scope:
        return Scope.read(self.workspace.scope)

    @cached_property
    def connection(self) -> Connection:
        self.workspace.require()
        if chosen := self.connected:
            address = Address(chosen["uri"], chosen["user"], chosen["database"])
            return self.reach(address, chosen["allow_writes"])
        try:
            return self._private_connection()
        except StoreError as error:
            if not is_out_of_order(error.__cause__):
                raise
        self.progress.note("Neo4j's database has failed, so the server is started again.")
        self.server.stop(gently=False)  # in stopping, it would garble its transaction log
        return self._private_connection()

    def _private_connection(self) -> Connection:
        address = Address(self.server.start()["uri"], USER, "neo4j")
        return Connection(
            address,
            self.server.password(),
            writable=True,
            progress=self.progress,
            is_running=lambda: self.server.status()["running"],
        )

    @property
    def has_store(self) -> bool:
        return bool(self.connected) or self.server.has_store()

    def refresh(self) -> None:
        """Begin a command: read the scope again, and let go of a connection that has died."""
        self.__dict__.pop("scope", None)
        self.__dict__.pop("_lookup", None)
        if "connection" in self.__dict__ and not self.connection.is_current():
            self.close()

    def close(self) -> None:
        self.__dict__.pop("_lookup", None)
        if connection := self.__dict__.pop("connection", None):
            connection.close()

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self.connection, self.scope)

    def _localised(
        self, query: str, names: Mapping[str, str] | None, parameters: dict[str, Any]
    ) -> str:
        """Return the query for this scope, and add to `parameters` what that needs."""
        query = self.scope.localise(query, self.keys, names or {})
        if f"${ELEMENT_IDS}" in query:
            parameters[ELEMENT_IDS] = self._lookup.element_ids(parameters, self.keys)
        return query

    def binding(self, node: str, id_: str) -> str:
        """Return Cypher for people to paste, which binds `node` to the entity with this id."""
        return self.scope.binding(node, id_, self.keys)

    def read(
        self, query: str, names: Mapping[str, str] | None = None, /, **parameters: Any
    ) -> list[neo4j.Record]:
        """Run a query that is written for the default scope. `names` are for :TYPE and :LABEL."""
        query = self._localised(query, names, parameters)
        return self.connection.read(query, **parameters)

    def write(
        self, query: str, names: Mapping[str, str] | None = None, /, **parameters: Any
    ) -> list[neo4j.Record]:
        query = self._localised(query, names, parameters)
        return self.connection.write(query, **parameters)

    def write_all(
        self, count: int, query: str, names: Mapping[str, str] | None = None, /, **parameters: Any
    ) -> None:
        """Run a write that returns how many rows it handled, and fail unless that is `count`."""
        written = self.write(query, names, **parameters)[0][0]
        if written != count:
            raise miscount(written, count)

    def drain(
        self, query: str, names: Mapping[str, str] | None = None, /, **parameters: Any
    ) -> int:
        """Repeat a write that handles a bounded batch and returns its size, until that is 0."""
        total = 0
        while done := self.write(query, names, **parameters)[0][0]:
            total += done
        return total
