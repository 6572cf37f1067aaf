"""`communities`, `map` and `report`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from kbinfer.analysis import communities as detecting
from kbinfer.analysis import maps
from kbinfer.api import answering, fitting
from kbinfer.api.context import Context
from kbinfer.api.writing import writer
from kbinfer.errors import InputError, ModelError, UsageError
from kbinfer.files import write_text
from kbinfer.models.base import Options
from kbinfer.options import ModelName, Task
from kbinfer.report.files import check_output
from kbinfer.store import runs

_REPORTED_POINTS = 4000
_REPORTED_RULES = 30


def _attach(context: Context, kind: str, model: str, nodes: Any, size: int) -> None:
    run, count = runs.attach(context.database, kind, model, nodes, size)
    context.progress.note(f"Wrote the {kind} of {count:,} entities as run {run}.")


def communities(context: Context, most: int | None, seed: int, write: bool) -> list[dict[str, Any]]:
    with writer(context, write, "communities"):
        graph = context.view().graph.without_text()
        with context.progress.task("Finding communities", detecting.ROUNDS) as advance:
            found = detecting.describe(graph, detecting.detect(graph, most, seed, advance))
        if write:
            nodes = (
                {
                    "properties": {
                        "number": own["community"],
                        "size": own["size"],
                        "description": own["description"],
                        "written_description": own["description"],  # to notice a person's edit
                    },
                    "members": [
                        [one["id"], {"strength": one["strength"]}] for one in own["members"]
                    ],
                }
                for own in found
            )
            _attach(context, "communities", "bigclam", nodes, 100)
        return found


def map_(context: Context, name: ModelName, top: int, seed: int, write: bool) -> pl.DataFrame:
    """With `write`, every vector goes to Neo4j, and not only those on the map."""
    if find_spec("openTSNE") is None:
        raise InputError("A map needs openTSNE. Run `pip install '.[map]'` in the clone.")
    model = context.model(name)
    with writer(context, write, "vectors"):
        graph = context.view().graph
        entity, values = maps.salient(model, graph, graph.size if write else top)
        with context.progress.task("Laying out the map"):
            table = maps.lay_out(
                graph, maps.Vectors(entity[:top], values[:top]), seed, context.threads
            )
        if write:
            nodes = (
                {"properties": {"vector": vector.tolist()}, "members": [[id_, {}]]}
                for id_, vector in zip(graph.ids.take(entity), values, strict=True)
            )
            _attach(context, "vectors", name, nodes, 1000)
        return table


def report(context: Context, name: ModelName, options: Options, output: Path) -> dict[str, Any]:
    """A part that this model has nothing for is left out, with the reason on the page."""
    from kbinfer.analysis.statistics import analyze
    from kbinfer.report.overview import render

    if output.suffix.lower() != ".html":
        raise UsageError(f"{output}: the name must end in .html.")
    check_output(output)
    model, graph = context.model(name), context.view().graph
    makers = {
        "relations": lambda: fitting.evaluate_missing(
            context, Task.RELATION, name, options, fitting.Files()
        ),
        "rules": lambda: answering.rules(context, name, (), 3),
        "map": lambda: map_(context, name, _REPORTED_POINTS, options.seed, False).to_dicts(),
    }
    parts: dict[str, Any] = {"statistics": analyze(graph), "model": {"name": name, **model.summary}}
    missing = {}
    for key, make in makers.items():
        try:
            parts[key] = make()
        except (ModelError, InputError) as error:
            parts[key], missing[key] = None, str(error)
    ranked = sorted(parts["rules"] or [], key=lambda r: -r["precision"] * np.log1p(r["support"]))
    write_text(output, render(parts | {"rules": ranked[:_REPORTED_RULES], "missing": missing}))
    return {"output": str(output), "left_out": missing}
