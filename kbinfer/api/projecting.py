"""`project`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kbinfer.analysis import projection
from kbinfer.analysis.projection import Origin
from kbinfer.api.context import Context
from kbinfer.api.loading import totals
from kbinfer.errors import InputError
from kbinfer.files import load_arrays, save_arrays
from kbinfer.store import loading, repair
from kbinfer.store.content import Content
from kbinfer.store.database import Database, password_from_environment
from kbinfer.tasks.naming import Directory
from kbinfer.workspace import Workspace

_FILE, _FORMAT = "projection.arrays", 1


def origin(context: Context) -> Origin | None:
    """Return what this workspace's graph was projected from, unless it has been replaced since."""
    path = context.database.store_folder / _FILE
    return Origin.restore(load_arrays(path)["origin"]) if path.exists() else None


def _store(context: Context, workspace: Workspace, made: Origin) -> None:
    workspace.create()
    database = Database(workspace, password_from_environment, context.progress)
    nothing = Content.empty()
    try:
        with repair.writing(database):
            workspace.update(projected=True)
            loading.load(
                database, Content(made.whole, nothing.names, nothing.properties), None, True, False
            )
            save_arrays(database.store_folder / _FILE, {"format": _FORMAT, "origin": made.state()})
    finally:
        database.close()


def project(
    context: Context,
    into: str | Path | None,
    people: str | None,
    group: int | None,
    include: Sequence[str],
    exclude: Sequence[str],
    drop_frequent: int,
    dry_run: bool,
) -> dict[str, Any]:
    own = context.database.workspace.path
    graph, workspace = context.view().graph, Workspace(into or own.with_name(f"{own.name}-people"))
    if workspace.path == own or (workspace.exists() and not workspace.settings().get("projected")):
        raise InputError(f"{workspace.path} holds another graph. Choose a new folder with --into.")
    graph = graph.without_text()
    directory, step = Directory(graph), None
    if people is not None:
        step = 2 * directory.relation(people.removesuffix(":object")) + people.endswith(":object")
    chosen, step = projection.find_people(graph, step)
    kept, dropped = (
        np.array([directory.relation(text) for text in texts], int) for texts in (include, exclude)
    )
    recipe, rows = projection.plan(graph, chosen, group, kept, dropped, drop_frequent)
    report = {
        "workspace": None if dry_run else str(workspace.path),
        "people": int(chosen.sum()),
        "people_like": graph.relations[step // 2] + ":object" * (step % 2),
        "group": recipe.group,
        "edges_at_most": sum(row["edges"] for row in rows if row["use"] in ("direct", "shared")),
        "types": rows,
    }
    if dry_run:
        return report
    projection.check_size(report["edges_at_most"])  # type: ignore[arg-type]
    made = Origin.of(graph, recipe)
    _store(context, workspace, made)
    return report | totals(made.whole)
