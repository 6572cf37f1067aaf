"""What `recommend` and `expand` share: their table, and real paths as reasons."""

import numpy as np
import polars as pl

from kbinfer.graph import Graph
from kbinfer.models.base import Quote
from kbinfer.models.reasons import quoted
from kbinfer.tasks.findings import text_lists
from kbinfer.walks.mass import EXACT, Strategy, Walker, walk
from kbinfer.walks.trails import NOTHING
from kbinfer.wording import arrow, short_names

SHOWN = 3  # reasons


class Tracer:
    """One backward walk gives the chance of reaching its start from everywhere on the way."""

    def __init__(self, graph: Graph, quote: Quote | None) -> None:
        self.graph, self.walker, self._quote = graph, Walker.of(graph.size), quote
        self.labels = short_names(graph.relations.tolist())

    def towards(self, path: np.ndarray, end: int) -> tuple[np.ndarray, np.ndarray]:
        target, exact = (np.array([end], np.int32), np.ones(1)), Strategy(EXACT, 1)
        return walk(self.graph.adjacency, self.walker, *target, path, NOTHING, exact, True, 0)

    def described(
        self, nodes: np.ndarray, weights: np.ndarray, path: np.ndarray, end: int, note: str
    ) -> tuple[float, str]:
        """Return the chance that a walk from the nodes ends at `end`, and a likely way in words."""
        self.towards(path, end)
        graph, walker, steps, chance = self.graph, self.walker, path[path >= 0].tolist(), 0.0
        way: list[int] = []
        for depth in range(len(steps), -1, -1):
            level = walker.node[depth, : walker.size[depth]]
            shared, mine, theirs = np.intersect1d(nodes, level, True, True)
            if not len(shared):
                return 0, ""
            mass = walker.mass[depth, theirs] * (1 if way else weights[mine])
            chance = chance or mass.sum()
            way.append(
                int(shared[(mass * np.where(np.isin(shared, [*way, end]), 1e-9, 1)).argmax()])
            )
            nodes = graph.neighbours(way[-1], steps[-depth]) if depth else nodes
        names = graph.names.take(np.array(way))
        hops = (f" {arrow(self.labels[step // 2], step % 2)} " for step in steps)
        text = names[0] + "".join(hop + name for hop, name in zip(hops, names[1:], strict=True))
        return chance, text + note + quoted(graph, self._quote, np.array([way]), path[None])[0]


def listed(
    graph: Graph, entities: np.ndarray, scores: np.ndarray, reasons: list[list[str]] | None
) -> pl.DataFrame:
    texts = {"id": graph.ids.take(entities), "name": graph.names.take(entities)}
    return pl.DataFrame(texts, dict.fromkeys(texts, pl.String)).with_columns(
        score=scores.astype(float),
        reasons=text_lists(reasons) if reasons else pl.lit([], pl.List(pl.String)),
    )
