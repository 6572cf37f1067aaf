"""A workspace's database, private or connected, seen through its scope."""

import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import neo4j

from kbinfer.errors import StoreError
from kbinfer.progress import Progress
from kbinfer.store.scope import Scope
from kbinfer.store.server import USER, Server
from kbinfer.store.session import Address, Connection
from kbinfer.workspace import Workspace

JOURNAL = "pending-load"
Password = Callable[[Address], str]


def password_from_environment(address: Address) -> str:
    if "NEO4J_PASSWORD" not in os.environ:
        raise StoreError(f"Set NEO4J_PASSWORD to the password of {address.user} at {address.uri}.")
    return os.environ["NEO4J_PASSWORD"]


class Database:
    """Connects on first use, and starts the private server for that if need be."""

    def __init__(self, workspace: Workspace, password: Password, progress: Progress) -> None:
        self.workspace, self.progress, self._password = workspace, progress, password
        self.server = Server(workspace, progress)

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
        return Connection(address, self._password(address), writable, patience)

    @cached_property
    def scope(self) -> Scope:
        return Scope.read(self.workspace.scope)

    @cached_property
    def connection(self) -> Connection:
        self.workspace.require()
        if chosen := self.connected:
            address = Address(chosen["uri"], chosen["user"], chosen["database"])
            return self.reach(address, chosen["allow_writes"])
        address = Address(self.server.start()["uri"], USER, "neo4j")
        return Connection(address, self.server.password(), writable=True)

    def refresh(self) -> None:
        """Begin a command: read the scope again, and let go of a connection that has died."""
        self.__dict__.pop("scope", None)
        if "connection" in self.__dict__ and not self.connection.answers():
            self.close()

    def close(self) -> None:
        if connection := self.__dict__.pop("connection", None):
            connection.close()

    def read(self, query: str, **parameters: Any) -> list[neo4j.Record]:
        """Run a query that is written for the default scope."""
        return self.connection.read(self.scope.localise(query), **parameters)

    def write(self, query: str, **parameters: Any) -> list[neo4j.Record]:
        return self.connection.write(self.scope.localise(query), **parameters)

    def drain(self, query: str, **parameters: Any) -> int:
        """Repeat a write that handles a bounded batch and returns its size, until that is 0."""
        total = 0
        while done := self.write(query, **parameters)[0][0]:
            total += done
        return total
