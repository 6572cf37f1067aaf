"""Runs the traversals in `cypher/` on the stored graph."""

from functools import cache
from importlib import resources
from typing import Any

import numpy as np

from kbinfer.graph import Graph
from kbinfer.store.database import Database
from kbinfer.walks.between import Bounds, PathType


@cache
def cypher_file(name: str) -> str:
    return (resources.files("kbinfer_cypher") / f"{name}.cypher").read_text("utf-8")


class CypherPaths:
    """The path source for the stored graph, less the facts where `hidden` is true."""

    def __init__(self, database: Database, graph: Graph, hidden: np.ndarray | None = None) -> None:
        self._database, self._graph = database, graph
        self._relation = {name: r for r, name in enumerate(graph.relations.tolist())}
        facts = graph.facts[:0] if hidden is None else graph.facts[hidden]
        self._hidden = [list(fact) for fact in zip(*graph.decode(facts), strict=True)]

    def _run(self, name: str, bounds: Bounds, **parameters: Any) -> list[Any]:
        shared = {
            "types": self._database.scope.evidence,
            "hidden": self._hidden,
            **bounds._asdict(),
        }
        return self._database.read(cypher_file(name), **shared, **parameters)

    def path_types(self, pairs: np.ndarray, bounds: Bounds, limit: int) -> list[PathType]:
        named = [self._graph.ids.take(pair) for pair in pairs]
        return [
            PathType(
                tuple(
                    2 * self._relation[name] + back
                    for name, back in zip(steps[::2], steps[1::2], strict=True)
                ),
                joined,
                paths,
            )
            for steps, joined, paths in self._run("path_types", bounds, pairs=named, limit=limit)
            if all(
                name in self._relation for name in steps[::2]
            )  # another client may have added one
        ]

    def flow_graph(self, source: int, sink: int, bounds: Bounds) -> list[dict[str, Any]]:
        ends = {"a": self._graph.ids[source], "b": self._graph.ids[sink]}
        return [record.data() for record in self._run("flow_graph", bounds, **ends)]
