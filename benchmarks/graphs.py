"""Graphs in memory, for benchmarks of the engine with no database."""

import tempfile
from pathlib import Path

import numpy as np

from kbinfer.graph import Graph, Questions
from kbinfer.models.base import Model, Options
from kbinfer.models.ranking.terms import Ranker, single
from kbinfer.models.registry import fit_model
from kbinfer.options import ModelName
from kbinfer.progress import SILENT
from kbinfer.store.content import Content
from kbinfer.tasks.evaluate import Triples
from kbinfer.walks.between import CompiledPaths
from kbinfer.walks.ranks import filtered_ranks
from kbinfer.walks.select import Shortlists
from kbinfer_loaders.batch import ReadOptions
from kbinfer_loaders.sources import read_table
from kbinfer_loaders.spool import spool


def loaded(*sources: object, names: object = None) -> Graph:
    with tempfile.TemporaryDirectory() as folder:
        return Content.of(spool(sources, names, ReadOptions(), Path(folder), False, id)).graph


def triples(source: object) -> Triples:
    table = read_table(source)
    return table["subject"].to_list(), table["relation"].to_list(), table["object"].to_list()


def examples(graph: Graph, name: str) -> np.ndarray:
    facts = graph.encode(*triples(f"{name}:valid"))
    return facts[(facts >= 0).all(1)]


def fitted(name: str, graph: Graph, options: Options) -> Model:
    return fit_model(ModelName(name), graph, CompiledPaths(graph), options, SILENT)


def reciprocal_ranks(ranker: Ranker, truth: Graph, facts: np.ndarray) -> np.ndarray:
    """Ask path ranking for the object of each fact. `truth` has these facts too."""
    ranks = []
    for relation in np.unique(facts[:, 1]).tolist():
        asked = Questions.of(facts[facts[:, 1] == relation] * [1, 2, 1])
        count = len(asked.step)
        lists = Shortlists(
            100 * np.arange(count + 1), np.full(count, 100), np.full(100 * count, -1, np.int32)
        )
        scores = ranker.rank(single(2 * relation, asked.entity), lists)
        scores[(lists.entity == asked.entity.repeat(100)) | (lists.entity < 0)] = -1e9
        ranks.append(filtered_ranks(truth.adjacency, asked, lists.start, lists.entity, scores))
    return 1 / np.concatenate(ranks)


def average_precision(scores: np.ndarray, right: np.ndarray, relevant: int) -> float:
    """Ties take their expected value over all orders."""
    _, group, sizes = np.unique(-scores, return_inverse=True, return_counts=True)
    total = seen = found = 0.0
    for size, hits in zip(sizes, np.bincount(group, right), strict=True):
        before = np.arange(size)
        others = before * (hits - 1) / max(1, size - 1)
        total += hits / size * ((found + 1 + others) / (seen + before + 1)).sum()
        seen, found = seen + size, found + hits
    return total / relevant
