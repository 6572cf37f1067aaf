"""What `recommend` and `expand` share: their table, and real paths as reasons."""

import numpy as np
import polars as pl

from kbinfer.graph import Graph
from kbinfer.models.base import Quote
from kbinfer.models.reasons import quoted
from kbinfer.tasks.findings import text_lists
from kbinfer.walks.lookup import fans, int32
from kbinfer.walks.mass import EXACT, Strategy, Walker, walk
from kbinfer.walks.trails import NOTHING
from kbinfer.wording import arrow, short_names

SHOWN = 3  # reasons
_EXACTLY = Strategy(EXACT, 1)
_REVISIT = 1e-9  # a way passes an entity twice only if it must


class Tracer:
    """Walks along path types, and puts their ways into words."""

    def __init__(self, graph: Graph, quote: Quote | None) -> None:
        self.graph, self.walker, self._quote = graph, Walker.of(graph.size), quote
        self.labels = short_names(graph.relations.tolist())

    def towards(self, path: np.ndarray, end: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the entities from which `path` leads to `end`, and their chances."""
        target = np.array([end], np.int32), np.ones(1)
        return walk(self.graph.adjacency, self.walker, *target, path, NOTHING, _EXACTLY, True, 0)

    def described(
        self, nodes: np.ndarray, weights: np.ndarray, path: np.ndarray, ends: np.ndarray,
        note: str, strategy: Strategy = _EXACTLY,
    ) -> list[tuple[float, str]]:  # fmt: skip
        """Walk from the nodes once. Return each end's chance, and a likely way to it in words."""
        graph, walker, steps = self.graph, self.walker, path[path >= 0].tolist()
        walk(graph.adjacency, walker, int32(nodes), weights, path, NOTHING, strategy, False, 0)
        mass = np.zeros((len(steps) + 1, graph.size))
        for depth, size in enumerate(walker.size[: len(mass)]):
            mass[depth, walker.node[depth, :size]] = walker.mass[depth, :size]
        mass[1:-1, nodes] *= _REVISIT

        def text(end: int) -> str:
            way = [end]
            for depth, step in reversed(list(enumerate(steps))):
                near = graph.neighbours(way[0], step ^ 1)
                near = near[mass[depth, near] > 0]
                flow = mass[depth, near] / fans(graph.adjacency, near, np.full(len(near), step))
                way.insert(
                    0, int(near[(flow * np.where(np.isin(near, way), _REVISIT, 1)).argmax()])
                )
            names = graph.names.take(np.array(way))
            hops = (f" {arrow(self.labels[step // 2], step % 2)} " for step in steps)
            words = names[0] + "".join(
                hop + name for hop, name in zip(hops, names[1:], strict=True)
            )
            return words + note + quoted(graph, self._quote, np.array([way]), path[None])[0]

        return [(mass[-1, end], text(end) if mass[-1, end] else "") for end in ends.tolist()]


def listed(
    graph: Graph, entities: np.ndarray, scores: np.ndarray, reasons: list[list[str]] | None
) -> pl.DataFrame:
    texts = {"id": graph.ids.take(entities), "name": graph.names.take(entities)}
    return pl.DataFrame(texts, dict.fromkeys(texts, pl.String)).with_columns(
        score=scores.astype(float),
        reasons=text_lists(reasons) if reasons else pl.lit([], pl.List(pl.String)),
    )
