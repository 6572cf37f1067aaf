"""`predict`, `infer`, `anomalies` and `paths`."""

import contextlib
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from kbinfer.api.context import Context
from kbinfer.errors import InputError, ModelError, UsageError
from kbinfer.options import ModelName
from kbinfer.store import repair, runs
from kbinfer.store.traversals import CypherPaths
from kbinfer.tasks import anomalies as auditing
from kbinfer.tasks import infer as inferring
from kbinfer.tasks import predict as predicting
from kbinfer.tasks.naming import Directory
from kbinfer.walks.between import Bounds
from kbinfer.wording import arrow, short_names

Query = tuple[str | None, str | None, str | None]


class Inference(NamedTuple):
    """`run` is None if nothing was written."""

    run: str | None
    count: int  # type: ignore[assignment]
    facts: pl.DataFrame


def read_queries(source: Any) -> dict[int, Query]:
    """Return queries by their 0-based line."""
    from kbinfer_loaders.sources import read_table

    table = read_table(source, optional=True).select("line", "subject", "relation", "object")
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
    wanted = predicting.Wanted(top, reasons, error_rate, refuted, context.threads)
    with (
        contextlib.nullcontext(lambda _: None)
        if strict
        else context.progress.task("Answering", len(rows)) as advance
    ):
        table = predicting.predict(reasoner, facts, wanted, advance)
    return table.with_columns(query=np.array(lines)[table["query"].to_numpy()])


def _writer(context: Context, write: bool) -> contextlib.AbstractContextManager[None]:
    return repair.writing(context.database) if write else contextlib.nullcontext()


def _write(
    context: Context, kind: str, name: ModelName, table: pl.DataFrame, covered: list[str]
) -> tuple[str, int]:
    written = runs.write(context.database, kind, name, table, covered)
    context.view()  # spares the next command the new snapshot
    return written


def infer(
    context: Context, name: ModelName, relations: Sequence[str], floor: float, top: int, write: bool
) -> Inference:
    context.require_model(name)
    with _writer(context, write):
        view, reasoner, _ = context.reasoner(name)
        if write:
            runs.check_names(context.database)
        chosen, rejected = (
            context.learned(view, reasoner, relations),
            view.judged(reasoner.graph, False),
        )
        table = inferring.infer(
            reasoner, chosen, floor, top, rejected, context.threads, context.progress
        )
        if not write:
            return Inference(None, len(table), table)
        return Inference(
            *_write(context, "infer", name, table, reasoner.graph.relations.take(chosen)), table
        )


def anomalies(
    context: Context,
    name: ModelName,
    relations: Sequence[str],
    top: int,
    error_rate: float,
    write: bool,
) -> pl.DataFrame:
    context.require_model(name)
    with _writer(context, write):
        view, reasoner, _ = context.reasoner(name)
        graph, chosen = reasoner.graph, context.learned(view, reasoner, relations)
        audited = np.isin(graph.facts[:, 1], chosen) & ~graph.mask(view.judged(graph, True))
        table = auditing.anomalies(
            reasoner, graph.facts[audited], top, error_rate, context.threads, context.progress
        )
        if write:
            run, count = _write(context, "anomalies", name, table, graph.relations.take(chosen))
            context.progress.note(
                f"Wrote {count:,} {context.database.scope.suspect_type} edges as run {run}."
            )
        return table


def paths(context: Context, first: str, second: str, hub: int, fanout: int) -> dict[str, Any]:
    view = context.view()
    graph, directory, bounds = view.stored, Directory(view.stored), Bounds(hub, fanout)
    ends = np.array([directory.entity(first), directory.entity(second)])
    source, labels = (
        CypherPaths(context.database, graph, view.refuted),
        short_names(graph.relations.tolist()),
    )
    label_of = dict(zip(graph.relations.tolist(), labels, strict=True))
    types = sorted(
        source.path_types(ends[None], bounds, 10**6),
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
