"""`status`, `undo` and `cypher`."""

from typing import Any

from kbinfer.api.context import Context, staleness
from kbinfer.errors import ModelError
from kbinfer.options import ModelName
from kbinfer.store import findings, repair, runs, snapshot


def status(context: Context) -> dict[str, Any]:
    database = context.database
    database.workspace.require()
    graph, listed = None, []
    if database.has_store:
        graph, listed = context.view(allow_empty=True).stored, runs.listed(database)
    server = None if database.connected else database.server.status()
    report: dict[str, Any] = {
        "workspace": str(database.workspace.path),
        "server": server,
        "connection": database.connected,
    }
    report |= (
        {"entities": graph.size, "relations": len(graph.relations), "triples": len(graph.facts)}
        if graph
        else {"entities": 0, "relations": 0, "triples": 0}
    )
    report["models"] = []
    for name in ModelName:
        if database.workspace.model_file(name).exists():
            try:
                model = context.model(name)
                model.summary.pop("per_relation", None)
                report["models"].append(
                    {"model": str(name), **model.summary, "note": graph and staleness(model, graph)}
                )
            except ModelError as error:
                report["models"].append({"model": str(name), "note": str(error)})
    shown = ("id", "kind", "status", "created", "model", "count")
    return report | {"runs": [{key: getattr(run, key) for key in shown} for run in listed]}


def undo(context: Context, wanted: str | None, force: bool) -> dict[str, Any]:
    database = context.database
    database.workspace.require()
    with database.workspace.writing(context.progress):
        database.refresh()
        database.connection.require_writable()
        if database.journal.exists():  # an unfinished --replace has no run yet
            repair.finish(database)
        run = runs.choose(database, wanted, force)  # before the repair, which may remove this run
        with repair.writing(database):
            if run.kind == "replace":
                from kbinfer.store.loading import undo_replace

                undo_replace(database, run, force)
                count = run.count
            else:
                count = runs.remove(database, run)
    return {"run": run.id, "kind": run.kind, "count": count}


def cypher(
    context: Context, query: str, parameters: dict[str, Any], write: bool
) -> list[dict[str, Any]]:
    database = context.database
    database.workspace.require()
    if write:
        with repair.writing(database):
            rows = database.connection.rows(query, parameters, write=True)
            findings.retire_outdated(database)
            return rows
    database.refresh()
    repair.before_reading(database, not snapshot.saved(database, snapshot.stamp(database)))
    return database.connection.rows(query, parameters, write=False)
