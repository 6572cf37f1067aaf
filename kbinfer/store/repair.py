"""Finishes or rolls back what an interrupted command left."""

from collections.abc import Iterator
from contextlib import contextmanager

from kbinfer.store import decisions, findings, runs
from kbinfer.store.database import Database

_UNFINISHED = """
MATCH (run:KbinferRun) WHERE run.workspace = $own
  AND (run.status = 'writing' OR run.replacing IS NOT NULL)
RETURN 1 UNION MATCH (d:KbinferDecision) WHERE d.pending IN [true, $own] RETURN 1
"""


def _is_needed(database: Database) -> bool:
    return database.journal.exists() or bool(database.read(_UNFINISHED, own=database.workspace.id))


def finish(database: Database) -> None:
    """The caller holds the writer's lock."""
    if database.journal.exists():
        from kbinfer.store import loading  # imports polars, which most commands can do without

        database.progress.note("Finishing a load that was interrupted.")
        loading.finish(database)
    runs.repair(database)
    decisions.apply_pending(database)


def before_reading(database: Database, changed: bool) -> bool:
    """Repair the private store if no command is writing to it. A user's server is only read.

    If the graph has `changed` since the snapshot, findings that this has outdated go as well.
    Return whether anything may have been written.
    """
    broken = _is_needed(database)
    if not (broken or (changed and not database.connected)):
        return False
    with database.workspace.writing_if_free() as free:
        if free and not database.connected:
            if broken:
                finish(database)
            findings.retire_outdated(database)
            return True
    if broken:
        database.progress.note(
            "A write was interrupted. The next command that writes will repair it."
            if free
            else "Another kbinfer command is writing, so this may see part of its work."
        )
    return False


@contextmanager
def writing(database: Database) -> Iterator[None]:
    """Be the only writer, on a repaired store."""
    database.workspace.require()
    with database.workspace.writing(database.progress):
        database.refresh()
        if database.has_store:
            database.connection.require_writable()
            if _is_needed(database):
                finish(database)
            findings.retire_outdated(database)
        yield
