"""`load`."""

import shutil
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from kbinfer.api.context import Context
from kbinfer.capacity import LOADING
from kbinfer.files import replacing
from kbinfer.graph import Graph
from kbinfer.store import loading, repair
from kbinfer.store.content import Content
from kbinfer.vocabulary import Vocabulary
from kbinfer_loaders import datasets
from kbinfer_loaders.batch import ReadOptions
from kbinfer_loaders.sources import Source
from kbinfer_loaders.spool import Stored, spool
from kbinfer_loaders.terms import domain_of


def totals(graph: Graph) -> dict[str, Any]:
    return {"entities": graph.size, "relations": len(graph.relations), "triples": len(graph.facts)}


def _dataset(sources: Sequence[Source]) -> str | None:
    """Return the named set whose training split is among the sources."""
    named = (datasets.named_split(source) for source in sources if isinstance(source, str))
    return next(
        (own[0] for own in named if own and own[1] == "train" and datasets.has_splits(own[0])), None
    )


def _stored(context: Context) -> Stored:
    if not context.database.has_store:
        return Stored()
    graph = context.view(allow_empty=True).stored
    entities = list(zip(graph.ids.tolist(), graph.names.tolist(), strict=True))
    return Stored(entities, graph.relations.tolist())


def _size(edges: pl.LazyFrame) -> tuple[int, int]:
    """Return the rows and about how many entities they name, in flat memory."""
    ends = pl.concat(edges.select(id=end) for end in ("subject", "object"))
    counts = ends.select(pl.len() // 2, pl.col("id").approx_n_unique())
    return counts.collect(engine="streaming").row(0)


def _preview(content: Content) -> dict[str, Any]:
    domains: Counter[str] = Counter()
    for name, count in zip(
        content.graph.relations.tolist(),
        np.diff(content.graph.relation_start).tolist(),
        strict=True,
    ):
        domains[domain_of(name) or "(none)"] += count
    return totals(content.graph) | {
        "domains": dict(domains.most_common()),
        "disk_bytes": loading.disk_needed(content),
    }


def _note_unused_names(context: Context, graph: Graph, names: pl.DataFrame) -> None:
    """A file of names often covers more than the graph, but the columns may also be swapped."""
    ids = names["id"].sort()
    unused = ids.filter(Vocabulary.of(ids).positions_in(graph.ids) < 0)
    if len(unused) == len(ids):
        example = f" Its first column must hold ids such as {graph.ids[0]!r}." if graph.size else ""
        context.progress.note(f"No row of --names matches an entity, so none was used.{example}")
    elif len(unused):
        context.progress.note(
            f"{len(unused):,} of {len(names):,} names match no entity, such as that of "
            f"{unused[0]!r}."
        )


def load(
    context: Context,
    sources: Sequence[Source],
    names: Source | None,
    options: ReadOptions,
    *,
    replace: bool,
    force: bool,
    dry_run: bool,
    skip_bad: bool,
) -> dict[str, Any]:
    database, workspace = context.database, context.database.workspace
    workspace.create()
    folder = workspace.path / "spool"
    with workspace.writing(context.progress):
        if not dry_run:
            loading.check_loadable(database, replace)
        with context.progress.task("Reading") as advance:
            stored = Stored if replace else partial(_stored, context)
            spooled = spool(sources, names, options, folder, skip_bad, advance, stored)
            LOADING.require(*_size(spooled.edges), "Choose some domains with --include")
            content = Content.of(spooled)
        report: dict[str, Any] = {"left_out": dict((+spooled.left_out).most_common())}
        if len(rejects := spooled.rejects.collect()):
            report["left_out"]["bad lines"] = len(rejects)
            report["rejected"] = str(workspace.path / "rejected.tsv")
            with replacing(Path(report["rejected"])) as file:
                rejects.select("source", "line", "cause", "text").write_csv(file, separator="\t")
        if dry_run:
            return _preview(content) | report
        with repair.writing(database):
            loading.load(database, content, _dataset(sources), replace, force)
        shutil.rmtree(folder, ignore_errors=True)
        graph = context.view(allow_empty=True).stored
        if names is not None:
            _note_unused_names(context, graph, content.names)
        return totals(graph) | report
