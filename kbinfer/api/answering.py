"""`predict`, `infer`, `anomalies`, `rules` and `paths`."""

import contextlib
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from kbinfer.api import reported
from kbinfer.api.context import Context, View
from kbinfer.api.writing import writer
from kbinfer.errors import InputError, ModelError, UsageError
from kbinfer.options import ModelName
from kbinfer.store import runs
from kbinfer.store.decisions import PARTS, Decision, fact_of
from kbinfer.store.session import quoted
from kbinfer.store.traversals import ALL
from kbinfer.tasks import anomalies as auditing
from kbinfer.tasks import infer as inferring
from kbinfer.tasks import predict as predicting
from kbinfer.tasks import rules as wording
from kbinfer.tasks.naming import Directory
from kbinfer.tasks.verdicts import REFUTED, SUPPORTED
from kbinfer.walks.between import Bounds
from kbinfer.wording import arrow, short_names

Query = tuple[str | None, str | None, str | None]


class Inference(NamedTuple):
    """`run` is None if nothing was written."""

    run: str | None
    count: int  # type: ignore[assignment]
    facts: pl.DataFrame


def read_queries(source: Any, encoding: str) -> dict[int, Query]:
    """Return queries by their 0-based line."""
    from kbinfer_loaders.sources import read_table

    table = read_table(source, optional=True, encoding=encoding).select("line", *PARTS)
    return {line - 1: (s, r, o) for line, s, r, o in table.iter_rows()}


def predict(
    context: Context,
    name: ModelName,
    queries: dict[int, Query],
    strict: bool,
    top: int,
    reasons: bool,
    error_rate: float,
) -> pl.DataFrame:
    """Unless `strict`, a query that names something unknown gets a note, and the rest go on."""
    for line, query in queries.items():
        if sum(not (part or "").strip() for part in query) > 1:
            place = "" if strict else f"Line {line + 1}: "
            raise (UsageError if strict else InputError)(
                f"{place}Give at least two of subject, relation and object."
            )
    view, reasoner, directory = context.reasoner(name)

    @cache
    def number(text: str | None, is_relation: bool) -> int:
        if not (text and text.strip()):
            return predicting.UNKNOWN
        return (
            int(context.learned(view, reasoner, [text])[0])
            if is_relation
            else directory.entity(text, strict)
        )

    lines, rows = [], []
    for line, query in queries.items():
        try:
            rows.append([number(part, place == 1) for place, part in enumerate(query)])
            lines.append(line)
        except (InputError, ModelError) as error:
            if strict:
                raise
            context.progress.note(f"Line {line + 1} is left out. {error}")
    if not rows:
        raise InputError("No line could be answered. Name loaded entities and relations.")
    facts, refuted = np.array(rows, np.int32), view.judged(reasoner.graph, False)
    source = context.paths(view, reasoner.graph)
    wanted = predicting.Wanted(top, reasons, error_rate, refuted, context.threads, source)
    with (
        contextlib.nullcontext(lambda _: None)
        if strict
        else context.progress.task("Answering", len(rows)) as advance
    ):
        table = predicting.predict(reasoner, facts, wanted, advance)
    table = _as_decided(table, view, reasons)
    return table.with_columns(query=np.array(lines)[table["query"].to_numpy()])


def _review_reason(decision: Decision) -> str:
    by = f" by {decision['by']}" if decision["by"] else ""
    comment = f": {decision['comment']}" if decision["comment"] else ""
    return f"judged {str(decision['holds']).lower()}{by} on {decision['at'][:10]}{comment}"


def _as_decided(table: pl.DataFrame, view: View, reasons: bool) -> pl.DataFrame:
    """Let a person's decision on a fact stand in place of the model's opinion of it."""
    asked = set(table.select(PARTS).iter_rows()) if view.decided else set()
    decided = [view.decided[fact] for fact in asked & view.decided.keys()]
    if not decided:
        return table
    changes = pl.DataFrame(
        {part: [decision[part] for decision in decided] for part in PARTS}
        | {
            "holds": [decision["holds"] for decision in decided],
            "why": [[_review_reason(decision)] for decision in decided],
            "is_stored": view.stored.has(view.stored.encode_rows([*map(fact_of, decided)])),
        }
    )
    table = table.join(changes, PARTS, "left", maintain_order="left")
    holds = pl.col("holds")
    values = {"probability": holds.cast(pl.Float64), "stored": pl.col("is_stored")}
    if reasons:
        verdict = pl.when(holds).then(pl.lit(SUPPORTED)).otherwise(pl.lit(REFUTED))
        values |= {"reasons": pl.col("why"), "verdict": verdict, "correction": pl.lit(None)}
        values["evidence"] = pl.col("evidence").list.head(0)
    table = table.with_columns(
        pl.when(holds.is_null()).then(pl.col(name)).otherwise(value).alias(name)
        for name, value in values.items()
        if name in table.columns
    )
    return table.sort("query", holds.is_null(), maintain_order=True).drop(
        "holds", "why", "is_stored"
    )


def infer(
    context: Context, name: ModelName, relations: Sequence[str], floor: float, top: int, write: bool
) -> Inference:
    version = context.require_model(name)
    with writer(context, write, "infer"):
        view, reasoner, _ = context.reasoner(name)
        chosen = context.learned(view, reasoner, relations)
        decided = view.judged(reasoner.graph, True, False)
        work = version, view.graph.digest, chosen.tolist(), floor, top, decided.tolist()
        key = repr((inferring.FORMAT, *work))
        saved = inferring.Checkpoint(context.database.workspace.path / "infer.arrays", key)
        table = inferring.infer(
            reasoner, chosen, floor, top, decided, context.workers, context.progress, saved
        )
        table = reported.tagged(context.database.workspace, "inferred", table)
        covered = reasoner.graph.relations.take(chosen)
        run, count = (
            runs.write(context.database, "infer", name, table, covered)
            if write
            else (None, len(table))
        )
        saved.path.unlink(missing_ok=True)
        return Inference(run, count, table)


def anomalies(
    context: Context,
    name: ModelName,
    relations: Sequence[str],
    top: int,
    error_rate: float,
    write: bool,
) -> pl.DataFrame:
    context.require_model(name)
    with writer(context, write, "anomalies"):
        view, reasoner, _ = context.reasoner(name)
        graph, chosen = reasoner.graph, context.learned(view, reasoner, relations)
        audited = np.isin(graph.facts[:, 1], chosen) & ~graph.mask(view.judged(graph, True))
        table = auditing.anomalies(
            reasoner,
            graph.facts[audited],
            top,
            error_rate,
            context.workers,
            context.progress,
            refuted=view.judged(graph, False),
        )
        table = reported.tagged(context.database.workspace, "suspect", table)
        if write:
            run, count = runs.write(
                context.database, "anomalies", name, table, graph.relations.take(chosen)
            )
            context.progress.note(
                f"Wrote {count:,} {context.database.scope.suspect_type} edges as run {run}."
            )
        return table


def rules(
    context: Context, name: ModelName, relations: Sequence[str], top: int
) -> list[dict[str, Any]]:
    view, reasoner, _ = context.reasoner(name)
    chosen, model = context.learned(view, reasoner, relations), reasoner.model
    types = [quoted(relation) for relation in model.relations.tolist()]
    return wording.rules(model, view.graph, chosen, top, types, context.database.binding)


def paths(context: Context, first: str, second: str, hub: int, fanout: int) -> dict[str, Any]:
    view = context.view()
    graph, directory, bounds = view.stored, Directory(view.stored), Bounds(hub, fanout)
    ends = np.array([directory.entity(first), directory.entity(second)])
    source, labels = context.paths(view, graph), short_names(graph.relations.tolist())
    label_of = dict(zip(graph.relations.tolist(), labels, strict=True))
    types = sorted(
        source.path_types(ends[None], bounds, ALL),
        key=lambda kind: (len(kind.steps), -kind.paths),
    )
    flow = source.flow_graph(ends[0], ends[1], bounds)
    for edge in flow:
        edge |= {
            f"{end}_name": graph.names[graph.ids.find(edge[end])] for end in ("source", "target")
        }
        edge["text"] = (
            f"{edge['source_name']} {arrow(label_of[edge['relation']], edge['backward'])} "
            f"{edge['target_name']}"
        )
    described = [
        {
            "steps": [
                {"relation": graph.relations[step // 2], "backward": bool(step % 2)}
                for step in kind.steps
            ],
            "text": " ".join(arrow(labels[step // 2], bool(step % 2)) for step in kind.steps),
            "paths": kind.paths,
        }
        for kind in types
    ]
    return {
        "source": graph.ids[ends[0]],
        "target": graph.ids[ends[1]],
        "path_types": described,
        "flow_graph": flow,
    }
