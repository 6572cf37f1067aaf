"""Runs the whole pipeline on a generated graph whose truth is known."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from kbinfer.api.knowledge_base import KnowledgeBase
from kbinfer.errors import InputError
from kbinfer.graph import Graph
from kbinfer.options import Effort, ErrorKind
from kbinfer.progress import Progress
from kbinfer.tasks.planting import plant
from kbinfer.workspace import Workspace
from kbinfer_loaders.people import generate

_WITHHELD = 0.1
_PLANTED = 0.005  # of each of two kinds
_TRIPLE = ["subject", "relation", "object"]
QUERY = (
    "MATCH (s)-[i:INFERRED]->(o) RETURN s.name, i.relation, o.name, i.probability, i.reasons "
    "ORDER BY i.probability DESC LIMIT 5"
)


def damaged(truth: pl.DataFrame, withheld: float, planted: float, seed: int) -> pl.DataFrame:
    """Return the truth less a share of its facts, and with two kinds of false ones."""
    rng = np.random.default_rng([seed, 11])
    graph = Graph.from_triples(*(truth[part].to_list() for part in _TRIPLE))
    graph = graph.without(rng.random(len(graph.facts)) < withheld)
    for kind in (ErrorKind.HARD, ErrorKind.EASY) if planted else ():
        graph, _ = plant(graph, kind, planted, rng)
    return pl.DataFrame(dict(zip(_TRIPLE, graph.decode(graph.facts), strict=True)))


def demo(
    path: str | Path, people: int, seed: int, threads: int | None, progress: Progress
) -> dict[str, Any]:
    workspace = Workspace(path)
    if workspace.exists() and not workspace.settings().get("demo"):
        raise InputError(
            f"{workspace.path} holds a graph of yours, which the demo would replace. "
            "Use another --workspace."
        )
    workspace.create()
    workspace.update(demo=True)
    truth, names = generate(people, seed)
    given = damaged(truth, _WITHHELD, _PLANTED, seed)
    withheld, planted = (
        truth.join(given, _TRIPLE, how="anti"),
        given.join(truth, _TRIPLE, how="anti"),
    )
    base = KnowledgeBase(workspace.path, threads=threads, progress=progress)
    try:
        loaded = base.load(given, names=names, replace=True)
        trained, inferred = base.train(effort=Effort.QUICK, seed=seed), base.infer()
        doubted = base.anomalies(top=len(planted), write=True)
    finally:
        base.stop()
    return {
        "workspace": str(workspace.path),
        **loaded,
        "train": trained,
        "withheld": len(withheld),
        "inferred": inferred.count,
        "withheld_found": len(inferred.facts.join(withheld, _TRIPLE, how="semi")),
        "planted": len(planted),
        "planted_found": len(doubted.join(planted, _TRIPLE, how="semi")),
        "best_inferred": inferred.facts.unique("relation", keep="first", maintain_order=True)
        .head(4)
        .to_dicts(),
        "most_doubtful": doubted.unique("verdict", keep="first", maintain_order=True)
        .head(3)
        .to_dicts(),
        "query": QUERY,
    }
