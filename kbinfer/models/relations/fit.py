"""Fits a model of which relation joins two entities."""

import numpy as np

from kbinfer.graph import Graph
from kbinfer.models.base import Options
from kbinfer.models.default.plan import Plan
from kbinfer.models.fit_book import discovered, empty_book, fit_book
from kbinfer.models.fit_mlp import torch_threads
from kbinfer.models.holdout import Holdout
from kbinfer.models.relations.base import Examples, Relater, Scene, mirrors, pairs_keep_edges
from kbinfer.models.relations.bayes import Majority, NaiveBayes
from kbinfer.models.relations.fit_flow import fit_flow
from kbinfer.models.relations.fit_head import fit_head
from kbinfer.models.relations.head import RelationHead
from kbinfer.models.relations.model import RelationModel
from kbinfer.options import ModelName
from kbinfer.progress import Advance, Progress
from kbinfer.walks.between import CompiledPaths, PathSource

_CHECKED = 0.03  # of the pairs are not learned from, and give the printed accuracy
_MOST_CHECKED = 2000
_SLOW_SOURCE = 5000  # facts; a pair whose subject has more is drawn less often


def fit_relation_head(
    graph: Graph, facts: np.ndarray, plan: Plan, options: Options, threads: int, advance: Advance
) -> RelationHead:
    rng = np.random.default_rng([plan.seed, 11])
    traits = [own.traits for own in options.views] or [np.zeros((graph.size, 0), np.uint8)]
    sources = [(graph, facts), *((own.graph, own.facts) for own in options.views[1:])]
    views = [Examples.of(*own, plan.related_pairs // len(sources), rng) for own in sources]
    whole_pair = not pairs_keep_edges(graph, options.valid)
    longest = 2 if options.views or not plan.sparse else 6
    return fit_head(views, traits, whole_pair, longest, plan.seed, threads, advance)


def _accuracy(relater: Relater, examples: Examples) -> float:
    graph = examples.graph
    scene = Scene(graph, CompiledPaths(graph), np.arange(graph.size))
    top = relater.scores(scene, examples.pairs).argmax(1)
    return float(graph.has(np.insert(examples.pairs, 1, top, axis=1)).mean())


def fit(
    name: ModelName, graph: Graph, paths: PathSource, options: Options, progress: Progress
) -> RelationModel:
    """For the default model, this fits only the part that answers this question."""
    holdout, rng = (
        Holdout.of(graph, options.targets, options.valid),
        np.random.default_rng([options.seed, 16]),
    )
    plan, mirror = Plan.of(graph, holdout, options, ()), mirrors(graph)
    drawn = rng.random(len(graph.facts))[holdout.pair]
    spare = drawn <= drawn[holdout.eligible].min() + min(_CHECKED, _MOST_CHECKED / len(drawn))
    facts = graph.facts[holdout.eligible & ~spare]
    relater: Relater = Majority.of(graph)
    bulk, book = paths if options.cypher else CompiledPaths(graph), empty_book(len(mirror))
    with torch_threads(1):
        if name == ModelName.DEFAULT:
            with progress.task("Learning which relation joins a pair", 100) as advance:
                relater = fit_relation_head(graph, facts, plan, options, options.threads, advance)
        elif name != ModelName.MAJORITY:
            quick = rng.random(len(facts)) * graph.degree[facts[:, 0]] < _SLOW_SOURCE
            examples = Examples.of(graph, facts[quick], plan.related_pairs, rng)
            with progress.task("Learning from paths", len(examples.pairs)) as advance:
                relater = (
                    fit_flow(examples, mirror, bulk, plan.seed, options.threads, advance)
                    if name == ModelName.FLOW
                    else NaiveBayes.fit(examples, bulk, options.threads, advance)
                )
            with progress.task("Finding path types", len(mirror)) as advance:
                types = discovered(graph, facts, bulk, plan.pairs, plan.seed)
                book = fit_book(graph, types, plan.seed, options.workers, advance)
    checked = Examples.of(graph, graph.facts[holdout.eligible & spare], _MOST_CHECKED, rng)
    summary = options.summary(graph) | {
        "held_out_accuracy": _accuracy(relater, checked),
        "baseline_accuracy": _accuracy(Majority.of(graph), checked),
        "held_out_queries": len(checked.pairs),
    }
    shared = graph.ids, graph.relations, holdout.targets, graph.fact_steps, mirror
    return RelationModel(str(name), *shared, relater, book, summary)
