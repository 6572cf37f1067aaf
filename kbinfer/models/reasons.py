"""Puts the evidence for a fact into words: real paths, or else counts that anyone can check."""

import threading
from functools import cached_property

import numpy as np

from kbinfer.graph import Graph, as_facts
from kbinfer.models.base import Quote
from kbinfer.walks import reasons
from kbinfer.walks.lookup import fans, int32, stored
from kbinfer.walks.rules import RuleBook
from kbinfer.walks.trails import Trails
from kbinfer.wording import arrow, percent, short_names

_CONVINCING = 0.2  # below this precision, a path alone says too little


def quoted(graph: Graph, quote: Quote | None, nodes: np.ndarray, paths: np.ndarray) -> list[str]:
    """Return for each path the sentences that it runs through, as an ending for its reason."""
    path, hop = np.nonzero((paths >= 0) & graph.is_text[paths // 2])
    found: list[dict[str, None]] = [{} for _ in paths]
    if quote and len(path):
        edges = graph.decode(as_facts(nodes[path, hop], paths[path, hop], nodes[path, hop + 1]))
        for i, sentence in zip(path, quote(list(zip(*edges, strict=True))), strict=True):
            found[i][sentence] = None
    return ["".join(f'; "{sentence}"' for sentence in own if sentence) for own in found]


class Explainer:
    def __init__(
        self, graph: Graph, book: RuleBook, fact_steps: np.ndarray, quote: Quote | None
    ) -> None:
        self._quote = quote
        self._graph, self._book, self._fact_steps = graph, book, fact_steps
        self._local = threading.local()

    @cached_property
    def _labels(self) -> list[str]:
        return short_names(self._graph.relations.tolist())

    def explain(
        self, facts: np.ndarray
    ) -> tuple[list[list[str]], list[list[str]], np.ndarray, np.ndarray]:
        """Return all of `Explanations` but the embedding's scores."""
        graph, found = self._graph, reasons.Found.of(len(facts))
        if not hasattr(self._local, "desk"):
            self._local.desk = Trails.of(reasons.BUDGET), reasons.Search.of(graph.size)
        trails, search = self._local.desk
        reasons.find(graph.adjacency, trails, search, self._book, int32(facts), found)
        texts: list[list[str]] = [[] for _ in facts]
        paths: list[list[str]] = [[] for _ in facts]
        strongest = np.zeros(len(facts))
        shown = found.probability > 0
        owner = np.nonzero(shown)[0].tolist()
        names = iter(
            graph.names.take(found.nodes[shown][np.insert(found.paths[shown] >= 0, 0, True, 1)])
        )
        columns = (own[shown].tolist() for own in (found.rule, found.paths, found.instances))
        quotes = quoted(graph, self._quote, found.nodes[shown], found.paths[shown])
        for i, quote, rule, path, instances in zip(owner, quotes, *columns, strict=True):
            hops = [arrow(self._labels[step // 2], step % 2) for step in path if step >= 0]
            parts = [next(names), *(part for hop in hops for part in (hop, next(names)))]
            text, paths[i] = " ".join(parts), paths[i] or parts
            if rule < 0:
                texts[i].append(
                    f"{text}; a shortest link between the two, but no learned pattern{quote}"
                )
                continue
            text += f"; one of {instances:,} such paths" if instances > 1 else ""
            pairs, right = self._book.record[rule].tolist()
            texts[i].append(
                f"{text}; this pattern holds for {percent(right, pairs)} of {pairs:,} sampled pairs"
                + quote
            )
            strongest[i] = max(strongest[i], right / pairs)
        weak = np.flatnonzero(strongest < _CONVINCING)
        for i, text in zip(weak.tolist(), self._frequencies(facts[weak]), strict=True):
            texts[i].append(text)
        return texts, paths, found.rule[:, 0] >= 0, found.probability[:, 0].clip(max=1)

    def _frequencies(self, facts: np.ndarray) -> list[str]:
        """Say how common each fact's answer is for its relation."""
        graph, step = self._graph, self._fact_steps[facts[:, 1]]
        answer = np.where(step % 2, facts[:, 0], facts[:, 2])
        own = stored(graph.adjacency, facts)
        counts = fans(graph.adjacency, answer, step ^ 1) - own
        totals = np.diff(graph.relation_start)[facts[:, 1]] - own
        rows = zip(counts, totals, own, step, graph.names.take(answer), strict=True)
        return [
            f"{count:,} of the {total:,} {'other ' * int(other)}[{self._labels[s // 2]}] facts "
            f"{'has' if count == 1 else 'have'} {name} as {'subject' if s % 2 else 'object'}"
            for count, total, other, s, name in rows
        ]
