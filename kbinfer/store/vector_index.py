"""The index on the vectors that `map --write` stores."""

from kbinfer.store.database import Database
from kbinfer.store.results import Run
from kbinfer.store.session import quoted

_NAME = "kbinfer_vectors"


def names(database: Database, run: Run) -> list[str]:
    """Return kbinfer's indexes on the label of this run."""
    query = """
        SHOW VECTOR INDEXES YIELD name, labelsOrTypes
        WHERE name IN [$name, $name + '_' + $label] AND labelsOrTypes = [$label]
    """
    return [record["name"] for record in database.read(query, name=_NAME, label=run.label)]


def drop(database: Database, run: Run) -> None:
    for name in names(database, run):
        database.connection.write(f"DROP INDEX {quoted(name)} IF EXISTS")


def rebuild(database: Database, run: Run) -> None:
    """Make the index anew. If its usual name is taken, the label is added to that."""
    drop(database, run)
    taken = database.read("SHOW INDEXES YIELD name WHERE name = $name", name=_NAME)
    name = f"{_NAME}_{run.label}" if taken else _NAME
    query = "MATCH (v:LABEL {run: $run}) RETURN size(v.vector) LIMIT 1"
    for (size,) in database.read(query, run.names, run=run.id):
        settings = f"`vector.dimensions`: {size}, `vector.similarity_function`: 'cosine'"
        database.connection.write(
            f"CREATE VECTOR INDEX {quoted(name)} IF NOT EXISTS FOR (v:{quoted(run.label or '')}) "
            f"ON v.vector OPTIONS {{indexConfig: {{{settings}}}}}"
        )
    for made in names(database, run):  # none, if people have an index of their own on the vectors
        database.read("CALL db.awaitIndex($name, 3600)", name=made)
