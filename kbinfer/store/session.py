"""A connection to Neo4j that turns the driver's failures into clear messages."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import neo4j
from neo4j import exceptions, graph

from kbinfer.errors import InputError, StoreError

_CONNECT_SECONDS = 3
_RETRY_SECONDS = 5
_SERVER_REMEDY = "Check the server's free disk space, memory and log, and try again."


class Address(NamedTuple):
    uri: str
    user: str
    database: str | None = None


def quoted(name: str) -> str:
    """Return a label, type or property name as Cypher text. Cypher unescapes \\u inside names."""
    return "`" + name.replace("\\", "\\u005C").replace("`", "``") + "`"


def _root(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return (str(error) or type(error).__name__).splitlines()[0]


def _plain(value: Any) -> Any:
    if isinstance(value, graph.Path):
        hops = zip(value.relationships, value.nodes[1:], strict=True)
        return _plain([value.start_node, *(part for hop in hops for part in hop)])
    if isinstance(value, graph.Relationship):
        return {"type": value.type, "properties": _plain(dict(value))}
    if isinstance(value, graph.Node | dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value.iso_format() if hasattr(value, "iso_format") else value


class Connection:
    """A connection that is not `writable` sends read transactions only.

    `patience` is how many seconds a server may take over its handshake.
    """

    def __init__(
        self, address: Address, password: str, writable: bool, patience: float = 60
    ) -> None:
        self.address, self.writable = address, writable
        with self._explained():
            try:
                self._driver = neo4j.GraphDatabase.driver(
                    address.uri,
                    auth=(address.user, password),
                    connection_timeout=_CONNECT_SECONDS,
                    connection_acquisition_timeout=patience,
                    max_transaction_retry_time=_RETRY_SECONDS,
                    initial_retry_delay=0.1,
                    notifications_min_severity="OFF",
                    telemetry_disabled=True,
                )
            except (exceptions.ConfigurationError, ValueError):
                raise InputError(
                    "That is no Neo4j address. Write it as bolt://HOST:7687, with no user or "
                    "password."
                ) from None

    def close(self) -> None:
        self._driver.close()

    def answers(self) -> bool:
        try:
            self.read("RETURN 1")
        except StoreError:
            return False
        return True

    @contextmanager
    def _explained(self) -> Iterator[None]:
        uri, user, database = self.address
        try:
            yield
        except exceptions.AuthError as error:
            raise StoreError(
                f"{uri} refused the password of user {user}. Check NEO4J_PASSWORD and --user."
            ) from error
        except exceptions.Neo4jError as error:
            if error.code == "Neo.ClientError.Database.DatabaseNotFound":
                raise StoreError(
                    f"{uri} has no database called {database}. Check --database."
                ) from error
            if error.code == "Neo.ClientError.Statement.AccessMode":
                raise InputError(
                    "This query writes to the database. Add --write to allow that."
                ) from error
            remedy = "" if isinstance(error, exceptions.ClientError) else f" {_SERVER_REMEDY}"
            raise StoreError(f"Neo4j says: {error.message}{remedy}") from error
        except (exceptions.DriverError, ValueError) as error:
            raise StoreError(
                f"Cannot reach Neo4j at {uri}: {_root(error)}. "
                "Check the address, its TLS setting (+s or +ssc) and that the server runs."
            ) from error

    def require_writable(self) -> None:
        if not self.writable:
            raise StoreError(
                "This database is connected read-only. "
                "Run `kbinfer connect` again with --allow-writes."
            )

    def _session(self, write: bool) -> neo4j.Session:
        if write:
            self.require_writable()
        return self._driver.session(
            database=self.address.database,
            default_access_mode=neo4j.WRITE_ACCESS if write else neo4j.READ_ACCESS,
            bookmark_manager=self._driver.execute_query_bookmark_manager,
            fetch_size=-1,
        )

    def run(self, query: str, parameters: dict[str, Any], write: bool = False) -> neo4j.EagerResult:
        """Run one statement with no retries, so that it may manage its own transactions."""
        with self._explained(), self._session(write) as session:
            return session.run(query, parameters).to_eager_result()

    def rows(self, query: str, parameters: dict[str, Any], write: bool) -> list[dict[str, Any]]:
        """Run a user's query. A relationship comes back as its type and its properties."""
        return [
            {key: _plain(value) for key, value in record.items()}
            for record in self.run(query, parameters, write).records
        ]

    def read(self, query: str, **parameters: Any) -> list[neo4j.Record]:
        return self.run(query, parameters).records

    def write(self, query: str, **parameters: Any) -> list[neo4j.Record]:
        """Run one transaction, again if it deadlocks with another client's."""
        with self._explained(), self._session(True) as session:
            return session.execute_write(lambda tx: list(tx.run(query, parameters)))

    def change_token(self) -> str:
        """Return text that differs after any client has committed a write.

        This is the bookmark of an empty read, which names the last transaction that it could see.
        """
        with self._explained(), self._session(False) as session:
            session.run("RETURN 1").consume()
            return " ".join(sorted(session.last_bookmarks().raw_values))
