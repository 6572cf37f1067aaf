"""Finishes or rolls back what an interrupted command left."""

from collections.abc import Iterator
from contextlib import contextmanager

from kbinfer.store import decisions, runs
from kbinfer.store.database import Database

_UNFINISHED = """
MATCH (run:KbinferRun) WHERE run.workspace = $own
  AND (run.status = 'writing' OR run.replacing IS NOT NULL)
RETURN 1 UNION MATCH (d:KbinferDecision) WHERE d.pending RETURN 1
"""


def _is_needed(database: Database) -> bool:
    unfinished = database.read(_UNFINISHED, own=database.workspace.settings()["id"])
    return bool(unfinished) or database.journal.exists()


def _repair(database: Database) -> None:
    if database.journal.exists():
        from kbinfer.store import loading  # imports polars, which most commands can do without

        database.progress.note("Finishing a load that was interrupted.")
        loading.finish(database)
    runs.repair(database)
    decisions.apply_pending(database)


def before_reading(database: Database) -> None:
    """Repair the private store if no command is writing to it. A user's server is only read."""
    database.refresh()
    if not _is_needed(database):
        return
    with database.workspace.writing_if_free() as free:
        if not free:
            database.progress.note(
                "Another kbinfer command is writing, so this may see part of its work."
            )
        elif database.connected:
            database.progress.note(
                "A write was interrupted. The next command that writes will repair it."
            )
        else:
            _repair(database)


@contextmanager
def writing(database: Database) -> Iterator[None]:
    """Be the only writer, on a repaired store."""
    database.workspace.require()
    with database.workspace.writing(database.progress):
        database.refresh()
        if database.connected or database.server.has_store():
            database.connection.require_writable()
            if _is_needed(database):
                _repair(database)
        yield
