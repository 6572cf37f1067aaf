"""Fits the default model, or some of its parts."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kbinfer.graph import Graph, sort_order
from kbinfer.models.base import Options
from kbinfer.models.default.auditor import Audit
from kbinfer.models.default.embedding import Embedding
from kbinfer.models.default.evidence import Gatherer, Parts
from kbinfer.models.default.fit_auditor import fit_auditor
from kbinfer.models.default.fit_embedding import EmbeddingTrainer, check_device
from kbinfer.models.default.fit_heads import SPARE, fit_heads
from kbinfer.models.default.fit_walks import fit_walks
from kbinfer.models.default.model import DefaultModel
from kbinfer.models.default.plan import (
    AUDIT,
    EMBEDDING,
    PRA,
    RANKERS,
    RELATIONS,
    RULES,
    RWR,
    WALKS,
    Plan,
)
from kbinfer.models.fit_book import Proposal, discovered, empty_book, fit_book, turned
from kbinfer.models.fit_mlp import torch_threads
from kbinfer.models.holdout import Holdout
from kbinfer.models.ranking.terms import Terms, restarting
from kbinfer.models.relations.base import mirrors
from kbinfer.models.relations.fit import fit_relation_head
from kbinfer.parallel import Workers
from kbinfer.progress import Advance, Progress
from kbinfer.walks.between import PathSource
from kbinfer.walks.features import BINARY, LOGGED
from kbinfer.walks.mass import ANY_STEP
from kbinfer.walks.rules import RuleBook
from kbinfer.walks.slots import Slots

_PROPOSED = 12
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
    """Return vectors that have not seen the spare facts, and the same trained on with them.

    Only the entities with the most facts get vectors.
    """
    worth = whole.degree.copy()
    worth[whole.text_nodes] = 0
    kept = np.zeros(whole.size, bool)
    kept[sort_order(worth.max() - worth)[: min(plan.vectors, np.count_nonzero(worth))]] = True
    rest, whole = (graph if kept.all() else graph.among(kept) for graph in (rest, whole))
    trainer, first = EmbeddingTrainer(whole, plan, device), plan.embedding_rows * 2 // 3
    fitted = [
        trainer.fit(rest, first, 20, advance),
        trainer.fit(whole, plan.embedding_rows - first, 10, advance),
    ]
    rows = np.full((2, len(kept)), -1, np.int32)
    rows[:, kept] = [own.row for own in fitted]
    return [own._replace(row=row) for own, row in zip(fitted, rows, strict=True)]


def _terms(
    graph: Graph,
    examples: np.ndarray,
    strangers: bool,
    plan: Plan,
    workers: Workers,
    advance: Advance,
) -> Terms:
    if RWR in plan.parts:
        return restarting(np.arange(graph.steps))
    from kbinfer.models.ranking.fit import Settings, fit_terms  # imports SciPy

    longest = min(plan.pushes + 1, 6)
    settings = (
        Settings(LOGGED, longest, any_edge=2)
        if PRA in plan.parts
        else Settings(BINARY, longest, constants=False)
    )
    return fit_terms(
        graph, examples, strangers, settings, plan.ranked_queries, plan.seed, workers, advance
    )


def _own_book(graph: Graph, terms: Terms, seed: int, workers: Workers) -> RuleBook:
    """Measure the paths that weigh most, so that the reasons are the model's own."""

    def proposal(relation: int) -> Proposal:
        rules = [rule for back in (0, 1) for rule in terms.rules(2 * relation + back)[:_PROPOSED]]
        types = [
            turned(path) if rule.step % 2 else path
            for rule in rules
            if rule.constant is None and rule.weight > 0
            for path in rule.paths
            if ANY_STEP not in path
        ]
        return Proposal(relation, list(dict.fromkeys(types)), 0)

    return fit_book(
        graph, map(proposal, range(len(graph.relations))), seed, workers, lambda _: None
    )


def fit(
    graph: Graph, paths: PathSource, options: Options, progress: Progress, parts: tuple[str, ...]
) -> DefaultModel:
    check_device(options.device)
    holdout = Holdout.of(graph, options.targets, options.valid)
    plan, rng = Plan.of(graph, holdout, options, parts), np.random.default_rng([options.seed, 0])
    spare = holdout.drawn(SPARE, rng)
    if holdout.hide(spare).sum() < _FEWEST_SPARE:
        holdout = replace(holdout, strangers=False)
    hidden = holdout.hide(spare)
    rest, steps = graph.without(hidden), graph.fact_steps

    examples, audited = holdout.examples(spare), holdout.sample()
    threads, workers, targets = options.threads, options.workers, holdout.targets
    proposals = discovered(rest, examples, paths, plan.pairs, plan.seed)
    jobs: dict[str, Job] = {
        WALKS: (
            "Learning walks",
            plan.visits,
            partial(fit_walks, graph, holdout, spare, plan, threads),
        ),
        RULES: (
            "Finding path types",
            len(steps),
            partial(
                fit_book, rest, proposals, plan.seed, workers if workers.remote else Workers(1)
            ),
        ),
        RELATIONS: (
            "Learning which relation joins a pair",
            100,
            partial(fit_relation_head, graph, audited, plan, options, 1),
        ),
        **dict.fromkeys(
            RANKERS,
            (
                "Ranking paths",
                2 * len(targets),
                partial(_terms, graph, examples, holdout.strangers, plan, workers),
            ),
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
        for lane in ([WALKS], [EMBEDDING], [RULES, AUDIT, RELATIONS], RANKERS)
    ]
    with torch_threads(1 if WALKS in parts else threads):
        made = _side_by_side(lanes, threads, progress)
    before, embedding = made.get(EMBEDDING, (None, None))
    terms = next((made[name] for name in RANKERS if name in made), None)
    book = made.get(RULES) or empty_book(len(steps))
    if terms and RULES not in parts and RWR not in parts:
        book = _own_book(rest, terms, plan.seed, workers)
    fitted = Parts(made.get(WALKS), book, before, terms)
    view = Gatherer(rest, fitted, plan, np.arange(graph.size))
    with torch_threads(1):
        heads, quality = fit_heads(view, graph, hidden, steps, targets, options, progress)
    summary = options.summary(graph) | {
        "path_types": len(book.paths),
        "unlinked_pairs_only": holdout.strangers,
        **quality,
    }
    shared = graph.ids, graph.relations, targets, steps, mirrors(graph), plan
    fitted = fitted._replace(embedding=embedding)
    return DefaultModel(*shared, fitted, heads, made.get(AUDIT), made.get(RELATIONS), summary)


def fit_audit(graph: Graph, options: Options, progress: Progress) -> Audit:
    """Fit the audit alone, as `fit` does it."""
    holdout, steps = Holdout.of(graph, options.targets, options.valid), graph.fact_steps
    plan = Plan.of(graph, holdout, options, (AUDIT,))
    with progress.task("Learning to spot errors", plan.audited_facts) as advance, torch_threads(1):
        auditor = fit_auditor(graph, holdout.sample(), steps, plan, advance)
    return Audit(auditor, graph, Slots.of(graph), steps, np.arange(graph.size))
