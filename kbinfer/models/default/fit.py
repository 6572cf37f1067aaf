"""Fits the default model, or some of its parts."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kbinfer.errors import ModelError
from kbinfer.graph import Graph
from kbinfer.models.base import Options
from kbinfer.models.default.auditor import Audit
from kbinfer.models.default.embedding import Embedding
from kbinfer.models.default.evidence import Gatherer, Parts
from kbinfer.models.default.fit_auditor import fit_auditor
from kbinfer.models.default.fit_embedding import EmbeddingTrainer, check_device
from kbinfer.models.default.fit_heads import SPARE, fit_heads
from kbinfer.models.default.fit_rules import empty_book, fact_steps, fit_rules
from kbinfer.models.default.fit_walks import fit_walks
from kbinfer.models.default.model import DefaultModel
from kbinfer.models.default.plan import AUDIT, EMBEDDING, RULES, WALKS, Plan
from kbinfer.models.fit_mlp import torch_threads
from kbinfer.models.holdout import Holdout
from kbinfer.progress import Advance, Progress
from kbinfer.walks.between import PathSource
from kbinfer.walks.slots import Slots

FEWEST_FACTS = 100
_FEWEST_SPARE = 4

Job = tuple[str, int, Callable[[Advance], Any]]  # label, units of work, function


def _side_by_side(lanes: list[dict[str, Job]], threads: int, progress: Progress) -> dict[str, Any]:
    """Run each lane's jobs in turn, and the lanes at once. The first failure stops them all."""
    stop = threading.Event()

    def run(lane: dict[str, Job]) -> dict[str, Any]:
        results = {}
        for name, (label, total, job) in lane.items():
            with progress.task(label, total) as advance:

                def step(units: int, advance: Advance = advance) -> None:
                    if stop.is_set():
                        raise CancelledError
                    advance(units)

                results[name] = job(step)
        return results

    with ThreadPoolExecutor(len(lanes) if threads > 1 else 1) as pool:
        futures = [pool.submit(run, lane) for lane in lanes]
        try:
            return {
                name: result
                for done in as_completed(futures)
                for name, result in done.result().items()
            }
        finally:
            stop.set()


def _embeddings(
    rest: Graph, whole: Graph, plan: Plan, device: str, advance: Advance
) -> list[Embedding]:
    """Return vectors that have not seen the spare facts, and the same trained on with them."""
    trainer, first = EmbeddingTrainer(whole, plan, device), plan.embedding_rows * 2 // 3
    return [
        trainer.fit(rest, first, 20, advance),
        trainer.fit(whole, plan.embedding_rows - first, 10, advance),
    ]


def _holdout(graph: Graph, options: Options) -> tuple[np.ndarray, Holdout]:
    """Return the relations to learn, and how their facts are hidden."""
    counts = np.diff(graph.relation_start)
    targets = np.flatnonzero(counts) if options.targets is None else np.unique(options.targets)
    if counts[targets].sum() < FEWEST_FACTS:
        raise ModelError(
            f"There are {counts[targets].sum()} facts to learn from, and at least {FEWEST_FACTS} "
            "are needed. Load more triples."
        )
    return targets, Holdout.of(graph, targets, options.valid)


def fit(
    graph: Graph, paths: PathSource, options: Options, progress: Progress, parts: tuple[str, ...]
) -> DefaultModel:
    check_device(options.device)
    targets, holdout = _holdout(graph, options)
    plan, rng = Plan.of(graph, holdout, options, parts), np.random.default_rng([options.seed, 0])
    candidates = rng.permutation(np.flatnonzero(holdout.eligible))
    spare = np.zeros(len(graph.facts), bool)
    spare[candidates[: round(SPARE * len(candidates))]] = True
    if holdout.hide(spare).sum() < _FEWEST_SPARE:
        holdout = replace(holdout, strangers=False)
    hidden = holdout.hide(spare)
    rest, steps = graph.without(hidden), fact_steps(graph)

    examples, audited = graph.facts[holdout.typical() & ~spare], graph.facts[holdout.eligible]
    threads = options.threads
    jobs: dict[str, Job] = {
        WALKS: (
            "Learning walks",
            plan.visits,
            partial(fit_walks, graph, holdout, spare, plan, threads),
        ),
        RULES: (
            "Finding path types",
            len(steps),
            partial(fit_rules, rest, examples, steps, paths, plan),
        ),
        EMBEDDING: (
            "Learning embeddings",
            plan.embedding_rows,
            partial(_embeddings, rest, graph, plan, options.device),
        ),
        AUDIT: (
            "Learning to spot errors",
            plan.audited_facts,
            partial(fit_auditor, graph, audited, steps, plan),
        ),
    }
    lanes = [
        {name: jobs[name] for name in lane if name in parts}
        for lane in ([WALKS], [EMBEDDING], [RULES, AUDIT])
    ]
    with torch_threads(1 if WALKS in parts else threads):
        made = _side_by_side(lanes, threads, progress)
    before, embedding = made.get(EMBEDDING, (None, None))
    fitted = Parts(made.get(WALKS), made.get(RULES) or empty_book(len(steps)), before)

    view = Gatherer(rest, fitted, plan, np.arange(graph.size))
    with torch_threads(1):
        heads, quality = fit_heads(view, graph, hidden, steps, targets, options, progress)
    summary = {
        "effort": str(options.effort),
        "facts": len(graph.facts),
        "graph": graph.digest,
        "path_types": len(fitted.rules.paths),
        "unlinked_pairs_only": holdout.strangers,
        **quality,
    }
    fitted = fitted._replace(embedding=embedding)
    return DefaultModel(
        graph.ids, graph.relations, targets, steps, plan, fitted, heads, made.get(AUDIT), summary
    )


def fit_audit(graph: Graph, options: Options, progress: Progress) -> Audit:
    """Fit the audit alone, as `fit` does it."""
    holdout, steps = _holdout(graph, options)[1], fact_steps(graph)
    plan = Plan.of(graph, holdout, options, (AUDIT,))
    with progress.task("Learning to spot errors", plan.audited_facts) as advance, torch_threads(1):
        auditor = fit_auditor(graph, graph.facts[holdout.eligible], steps, plan, advance)
    return Audit(auditor, graph, Slots.of(graph), steps, np.arange(graph.size))
