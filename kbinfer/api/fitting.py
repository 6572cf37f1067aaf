"""`train` and `evaluate`."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from kbinfer.api import projecting
from kbinfer.api.context import Context
from kbinfer.capacity import TRAINING
from kbinfer.errors import InputError, ModelError, UsageError
from kbinfer.graph import Graph
from kbinfer.models.base import Model, Options
from kbinfer.models.holdout import Holdout
from kbinfer.models.learned_facts import LearnedFacts
from kbinfer.models.registry import fit_model, fit_relater, load_learned, save_model
from kbinfer.options import ErrorKind, ModelName, Task
from kbinfer.store import provenance
from kbinfer.tasks.evaluate import Triples, evaluate_links, widened
from kbinfer.tasks.evaluate_errors import Labelled, evaluate_anomalies, evaluate_triples
from kbinfer.tasks.relations import evaluate_relations
from kbinfer.walks.between import CompiledPaths
from kbinfer_loaders.batch import EDGE_COLUMNS
from kbinfer_loaders.header import LABELLED, TRUTHS
from kbinfer_loaders.sources import Source, origin_of, read_table

NONE = "none"  # as --valid: do not use a named set's validation split
_TEST_SHARE = 0.05
_MOST_TEST_FACTS = 20_000
Fit = Callable[..., Model]
_LABELS = TRUTHS | {"+": True, "-": False, "-1": False}


class Files(NamedTuple):
    """The sources that `train` and `evaluate` may be given, and the encoding of them all."""

    test: Source | None = None
    known: Sequence[Source] = ()
    graph: Source | None = None
    valid: Source | None = None
    encoding: str = "utf-8"

    def triples(self, source: Source) -> Triples:
        return _columns(read_table(source, encoding=self.encoding))


def _columns(table: pl.DataFrame) -> Triples:
    return table["subject"].to_list(), table["relation"].to_list(), table["object"].to_list()


def _split(context: Context, given: Source | None, split: str) -> Source | None:
    """Return the source that was given, or else that split of the named set that is loaded."""
    if given is not None:
        return None if isinstance(given, str) and given == NONE else given
    dataset = provenance.notes(context.database).get("dataset")
    return dataset and f"{dataset}:{split}"


def _examples(context: Context, graph: Graph, files: Files) -> np.ndarray | None:
    source = _split(context, files.valid, "valid")
    if source is None:
        return None
    facts = graph.encode(*files.triples(source))
    facts = facts[(facts >= 0).all(1) & ~graph.has(facts)]
    if len(facts) == 0 and files.valid is not None:
        raise InputError(
            f"{origin_of(source)}: no row is a missing fact between loaded entities. "
            "--valid takes examples of such facts."
        )
    return facts


def train(
    context: Context,
    name: ModelName,
    options: Options,
    files: Files,
    relations: Sequence[str],
) -> dict[str, Any]:
    began, view, workspace = time.monotonic(), context.view(), context.database.workspace
    targets = context.relations(view.graph, relations)
    options = replace(options, valid=_examples(context, view.graph, files), targets=targets)
    TRAINING.require(len(view.graph.facts), view.graph.size)
    origin = projecting.origin(context) if name == ModelName.DEFAULT else None
    if origin and origin.whole.digest == view.graph.digest:
        options = replace(options, views=origin.lessons(options.seed))
    model = fit_model(name, view.graph, context.paths(view, view.graph), options, context.progress)
    model.summary.update(
        trained=datetime.now(UTC).isoformat(timespec="seconds"),
        seconds=round(time.monotonic() - began, 1),
    )
    workspace.models.mkdir(exist_ok=True)
    save_model(model, workspace.model_file(name), LearnedFacts.of(view.graph))
    return {"model": str(name), **model.summary}


def _temporary(
    context: Context, fit: Fit, name: ModelName, options: Options, files: Files
) -> tuple[Model, Graph, Triples]:
    """Fit a model on the graph less a sample of its facts. Return it, that graph and the sample."""
    graph = context.view().graph
    options = replace(
        options, valid=_examples(context, graph, files), targets=context.relations(graph, ())
    )
    TRAINING.require(len(graph.facts), graph.size)
    holdout = Holdout.of(graph, options.targets, options.valid)
    # Whole pairs are drawn, so that no reverse or duplicate of a test fact gives it away.
    share = min(_TEST_SHARE, _MOST_TEST_FACTS / max(1, int(holdout.eligible.sum())))
    drawn = (np.random.default_rng([options.seed, 10]).random(len(graph.facts)) < share)[
        holdout.pair
    ]
    if not (drawn & holdout.eligible).any():
        raise ModelError("The graph is too small to set test facts aside. Load more triples.")
    rest = graph.without(drawn)
    model = fit(name, rest, CompiledPaths(rest), options, context.progress)
    return model, rest, graph.decode(graph.facts[drawn & holdout.eligible])


def _learned_count(context: Context, name: ModelName, model: Model, triples: Triples) -> int:
    """Return how many of the triples the saved model has learned from."""
    if learned := load_learned(context.database.workspace.model_file(name)):
        vocabularies = model.ids, model.relations, model.ids
        columns = [own.find_all(texts) for own, texts in zip(vocabularies, triples, strict=True)]
        return learned.count(np.stack(columns, axis=1))
    view = context.view()
    for graph in (view.graph, provenance.as_loaded(context.database, view.stored)):
        if graph.digest == model.summary["graph"]:
            return int(graph.has(graph.encode(*triples)).sum())
    raise ModelError(
        "The graph has changed since this model was trained, and the model is too old to say which "
        "facts it learned. Run `kbinfer train` again."
    )


def _require_relevant(graph: Graph, test: Source, triples: Triples) -> None:
    if not (graph.encode(*triples) >= 0).all(1).any():
        raise InputError(
            f"{origin_of(test)}: no row is about this graph's entities and relations. "
            "Give ids, as subject, relation, object."
        )


def _require_unseen(
    context: Context, name: ModelName, model: Model, graph: Graph, test: Source, triples: Triples
) -> None:
    """Refuse true facts that the graph holds, or that the model learned from an earlier one."""
    if stored := int(graph.has(graph.encode(*triples)).sum()):
        raise InputError(
            f"{origin_of(test)}: {stored:,} of its facts are in the graph, so the result "
            "would be too good. Give facts that were not loaded. For links and relations, "
            f"--test {NONE} sets some aside."
        )
    if learned := _learned_count(context, name, model, triples):
        raise InputError(
            f"{origin_of(test)}: the model has learned {learned:,} of its facts from an earlier "
            "graph, so the result would be too good. Run `kbinfer train` again."
        )


def evaluate_missing(
    context: Context, task: Task, name: ModelName, options: Options, files: Files
) -> dict[str, Any]:
    other, known = files.graph, files.known
    if other is not None and files.test is None:
        raise UsageError("--graph needs --test, the facts that this graph lacks.")
    graph = context.view().graph if other is None else Graph.from_triples(*files.triples(other))
    test = _split(context, files.test, "test")
    if not known and other is None and test is not None:
        known = [source for split in ("valid", "test") if (source := _split(context, None, split))]
    true = [files.triples(source) for source in known]
    if test is None:
        fit = fit_model if task == Task.LINK else fit_relater
        model, graph, triples = _temporary(context, fit, name, options, files)
    else:
        model, triples = context.model(name), files.triples(test)
        _require_relevant(graph, test, triples)
        _require_unseen(context, name, model, graph, test, triples)
    reasoner = model.on(widened(graph, triples, *true))
    if task == Task.LINK:
        return evaluate_links(reasoner, triples, true, context.threads, context.progress)
    every = [reasoner.graph.encode(*own) for own in (triples, *true)]
    return evaluate_relations(
        reasoner, every[0], np.concatenate(every), context.threads, context.progress
    )


def evaluate_withheld(
    context: Context, name: ModelName, options: Options, share: float
) -> dict[str, Any]:
    """Project the source less a share of its facts, and ask for the pairs that this loses."""
    origin = projecting.origin(context)
    if origin is None:
        raise InputError("--withhold needs a workspace that `kbinfer project` made.")
    rest = origin.less(share, np.random.default_rng([options.seed, 19]))
    lost = origin.lost(rest)
    if not len(lost):
        raise InputError("No pair is lost by withholding so little. Raise --withhold.")
    if name == ModelName.DEFAULT:
        options = replace(options, views=rest.lessons(options.seed))
    model = fit_relater(name, rest.whole, CompiledPaths(rest.whole), options, context.progress)
    return evaluate_relations(model.on(rest.whole), lost, lost, context.threads, context.progress)


def _labelled(source: Source, encoding: str) -> pl.DataFrame:
    """Return rows of a triple and whether it is true."""
    table = read_table(source, LABELLED, encoding=encoding)
    labels = [_LABELS.get(label.lower()) for label in table["label"]]
    if None in labels:
        row = table.row(labels.index(None), named=True)
        raise InputError(
            f"{origin_of(source)}:{row['line']}: {row['label']!r} is no label. "
            "Write true or false, or 1 or 0."
        )
    return table.with_columns(label=pl.Series(labels))


def evaluate_triple(context: Context, name: ModelName, files: Files) -> dict[str, Any]:
    _, reasoner, _ = context.reasoner(name)
    test, valid = files.test, files.valid
    if test is None:
        test, valid = _split(context, test, "test"), _split(context, valid, "valid")
    if test is None:
        raise UsageError(
            "--task triple needs --test: triples with true or false in a fourth column."
        )

    def encoded(table: pl.DataFrame) -> Labelled:
        return Labelled(reasoner.graph.encode(*_columns(table)), table["label"].to_numpy())

    tested, examples = _labelled(test, files.encoding), None
    _require_relevant(reasoner.graph, test, _columns(tested))
    true = _columns(tested.filter("label"))  # a false one that was learned only makes it harder
    _require_unseen(context, name, reasoner.model, reasoner.graph, test, true)
    if valid is not None and not (isinstance(valid, str) and valid == NONE):
        apart = _labelled(valid, files.encoding).join(
            tested, EDGE_COLUMNS, "anti", maintain_order="left"
        )
        if not len(apart):
            raise InputError(f"{origin_of(valid)}: its rows are all in --test. Give other triples.")
        examples = encoded(apart)
    with context.progress.task("Checking triples"):
        return evaluate_triples(reasoner, encoded(tested), examples, context.threads)


def evaluate_anomaly(
    context: Context, options: Options, kinds: Sequence[ErrorKind]
) -> dict[str, Any]:
    kinds = list(kinds) or [ErrorKind.EASY, ErrorKind.HARD, ErrorKind.SWAPPED]
    return evaluate_anomalies(context.view().graph, kinds, options, context.progress)
