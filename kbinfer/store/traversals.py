"""Runs the traversals in `cypher/` on the stored graph."""

from collections.abc import Iterable, Sequence
from functools import cache
from importlib import resources
from typing import Any

import numpy as np

from kbinfer.graph import Graph, offsets
from kbinfer.store.database import Database
from kbinfer.walks.between import Bounds, FlowGraphs, PairTypes, PathType, code_of

ALL = 10**9  # as a limit


@cache
def cypher_file(name: str) -> str:
    return (resources.files("kbinfer_cypher") / f"{name}.cypher").read_text("utf-8")


def _stacked(lists: list[list[Any]], width: int) -> tuple[np.ndarray, np.ndarray]:
    rows = np.array([row for own in lists for row in own], np.int64).reshape(-1, width)
    return offsets(np.array([len(own) for own in lists], np.int64)), rows


class CypherPaths:
    """The path source for the stored graph less the `hidden` triples, as `graph` numbers it."""

    def __init__(self, database: Database, graph: Graph, hidden: Iterable[Sequence[str]]) -> None:
        self._database, self._graph = database, graph
        self._relation = {name: r for r, name in enumerate(graph.relations.tolist())}
        self._hidden = [list(triple) for triple in hidden]

    def _run(self, name: str, bounds: Bounds, **parameters: Any) -> list[Any]:
        shared = {
            # Naming the types leaves out the results of workspaces that call theirs otherwise.
            "types": list(filter(self._database.scope.is_evidence, self._relation)),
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
        ]

    def flow_graph(self, source: int, sink: int, bounds: Bounds) -> list[dict[str, Any]]:
        ends = {"a": self._graph.ids[source], "b": self._graph.ids[sink]}
        return [record.data() for record in self._run("flow_graph", bounds, **ends)]

    def pair_types(self, pairs: np.ndarray, bounds: Bounds) -> PairTypes:
        found = [
            sorted((code_of(kind.steps), kind.paths) for kind in self.path_types(pair, bounds, ALL))
            for pair in pairs[:, None]
        ]
        start, rows = _stacked(found, 2)
        return PairTypes(start, *rows.T)

    def flow_graphs(self, pairs: np.ndarray, bounds: Bounds) -> FlowGraphs:
        def numbered(edge: dict[str, Any]) -> tuple[int, ...]:
            ends = (self._graph.ids.find(edge[end]) for end in ("source", "target"))
            return *ends, 2 * self._relation[edge["relation"]] + edge["backward"]

        found = [map(numbered, self.flow_graph(a, b, bounds)) for a, b in pairs.tolist()]
        start, rows = _stacked([sorted(e for e in edges if min(e) >= 0) for edges in found], 3)
        return FlowGraphs(start, rows[:, [0, 2, 1]].astype(np.int32))
