"""A connection to Neo4j that outlasts passing failures, and explains the others."""

import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import neo4j
import tenacity
from neo4j import exceptions, graph

from kbinfer.addresses import no_address
from kbinfer.errors import InputError, StoreError
from kbinfer.progress import SILENT, Progress

_CONNECT_SECONDS = 3
_RETRY_SECONDS = 120  # long enough for a server to restart, or a cluster to elect a leader
_QUIET_TRIES = 3  # a deadlock is usually over by then, and is not worth a note
_LOCK_SECONDS = 2  # between looks at whether a write is blocked
_SERVER_REMEDY = "Check the server's free disk space, memory and log, and try again."
_BLOCKED = """
SHOW TRANSACTIONS YIELD metaData, status
WHERE metaData.kbinfer = $tag AND status STARTS WITH 'Blocked' RETURN status
"""
_STORE = "CALL db.info() YIELD id, creationDate RETURN id + ' ' + creationDate"
_COUNTS = """
MATCH (n) RETURN count(n) AS count UNION ALL MATCH ()-[r]->() RETURN count(r) AS count
"""


class Address(NamedTuple):
    uri: str
    user: str
    database: str | None = None


def quoted(name: str) -> str:
    """Return a label, type or property name as Cypher text. Cypher unescapes \\u inside names."""
    return "`" + name.replace("\\", "\\u005C").replace("`", "``") + "`"


def is_out_of_order(error: BaseException | None) -> bool:
    """Return whether a server answers, but its database has failed, as after a full disk."""
    return isinstance(error, exceptions.DatabaseError | exceptions.DatabaseUnavailable)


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

    `patience` is how many seconds a server may take over its handshake. `is_running` is given for a
    private server, which nobody else will bring back if it has failed.
    """

    def __init__(
        self,
        address: Address,
        password: str,
        writable: bool,
        patience: float = 60,
        progress: Progress = SILENT,
        is_running: Callable[[], bool] | None = None,
    ) -> None:
        self.address, self.writable = address, writable
        self._progress, self._is_running = progress, is_running
        self._reached, self._bookmarks = False, neo4j.GraphDatabase.bookmark_manager()
        try:
            self._driver = neo4j.GraphDatabase.driver(
                address.uri,
                auth=(address.user, password),
                connection_timeout=_CONNECT_SECONDS,
                connection_acquisition_timeout=patience,
                notifications_min_severity="OFF",
                telemetry_disabled=True,
            )
        except exceptions.ConfigurationError, ValueError:
            raise no_address() from None
        try:
            #: Names the store's files. An import makes a new store, which counts from 0 again.
            self.store: str = self.read(_STORE)[0][0]
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._driver.close()

    def is_current(self) -> bool:
        """Return whether the server still answers, and from the same store.

        No bookmark is sent, since another store would wait for a transaction that it never had.
        """
        with (
            suppress(exceptions.Neo4jError, exceptions.DriverError),
            self._driver.session(
                database=self.address.database, default_access_mode=neo4j.READ_ACCESS
            ) as session,
        ):
            return session.run(_STORE).value() == [self.store]
        return False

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
            if isinstance(error, exceptions.Forbidden):
                raise StoreError(
                    f"Neo4j says: {error.message} docs/neo4j.md lists the privileges that "
                    f"{user} needs."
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

    def _session(self, write: bool, fetch_size: int = -1) -> neo4j.Session:
        if write:
            self.require_writable()
        return self._driver.session(
            database=self.address.database,
            default_access_mode=neo4j.WRITE_ACCESS if write else neo4j.READ_ACCESS,
            bookmark_manager=self._bookmarks,
            fetch_size=fetch_size,
        )

    def _is_passing(self, error: BaseException) -> bool:
        """A commit of unknown outcome is not tried again, nor an address that never worked."""
        if isinstance(error, exceptions.Neo4jError):
            return error.is_retryable() and not (self._is_running and is_out_of_order(error))
        lost = isinstance(error, exceptions.DriverError) and error.is_retryable()
        return lost and self._reached and (self._is_running is None or self._is_running())

    def _before_retry(self, state: tenacity.RetryCallState) -> None:
        error = state.outcome and state.outcome.exception()
        if getattr(error, "code", None) == "Neo.TransientError.Transaction.BookmarkTimeout":
            self._bookmarks = neo4j.GraphDatabase.bookmark_manager()  # a backup was restored
        if error and state.attempt_number == _QUIET_TRIES:
            cause = _root(error).rstrip(".")
            self._progress.note(
                f"Neo4j failed ({cause}). Trying again for up to {_RETRY_SECONDS} s."
            )

    def _retried[Result](
        self, work: Callable[[neo4j.Session], Result], write: bool, fetch_size: int = -1
    ) -> Result:
        def attempt() -> Result:
            with self._session(write, fetch_size) as session:
                return work(session)

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(self._is_passing),
            wait=tenacity.wait_exponential_jitter(multiplier=0.1, max=5, jitter=0.1),
            stop=tenacity.stop_after_delay(_RETRY_SECONDS),
            before_sleep=self._before_retry,
            reraise=True,
        )
        with self._explained():
            result = retrying(attempt)
        self._reached = True
        return result

    @contextmanager
    def _watched(self) -> Iterator[dict[str, str]]:
        """Yield metadata for a transaction, and say so if that waits for another client's lock."""
        tag, done = uuid.uuid4().hex, threading.Event()

        def watch() -> None:
            while not done.wait(_LOCK_SECONDS):
                with suppress(exceptions.Neo4jError, exceptions.DriverError):
                    if self._driver.execute_query(
                        _BLOCKED, tag=tag, database_=self.address.database
                    ).records:
                        return self._progress.note(
                            "Waiting for a lock that another Neo4j client holds. "
                            "SHOW TRANSACTIONS tells which."
                        )
            return None

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield {"kbinfer": tag}
        finally:
            done.set()

    def rows(self, query: str, parameters: dict[str, Any], write: bool) -> list[dict[str, Any]]:
        """Run a user's query. A relationship comes back as its type and its properties.

        A write may manage its own transactions, so it is never tried again.
        """
        if write:
            with self._explained(), self._watched() as metadata, self._session(True) as session:
                records = list(session.run(neo4j.Query(query, metadata), parameters))
        else:
            records = self._retried(lambda session: list(session.run(query, parameters)), False)
        return [{key: _plain(value) for key, value in record.items()} for record in records]

    def read(self, query: str, **parameters: Any) -> list[neo4j.Record]:
        return self._retried(lambda session: list(session.run(query, parameters)), write=False)

    def total(self, query: str, measure: Callable[[neo4j.Record], int]) -> int:
        """Add up a number for each record, holding few of them at a time."""
        return self._retried(lambda s: sum(map(measure, s.run(query))), False, fetch_size=10_000)

    def write(self, query: str, **parameters: Any) -> list[neo4j.Record]:
        """Run one transaction."""

        def transact(session: neo4j.Session) -> list[neo4j.Record]:
            with self._watched() as metadata, session.begin_transaction(metadata) as transaction:
                return list(transaction.run(query, parameters))

        return self._retried(transact, write=True)

    def change_token(self) -> str:
        """Return text that differs after any client has committed a write, or replaced the store.

        A bookmark names the last transaction that a read could see. The counts tell apart most
        stores that were restored from one backup, and have gone separate ways since.
        """

        def token(session: neo4j.Session) -> str:
            counts = session.run(_COUNTS).values()
            return f"{self.store} {counts} {sorted(session.last_bookmarks().raw_values)}"

        return self._retried(token, write=False)
