"""Puts the evidence for a fact into words: real paths, or else counts that anyone can check."""

import re
import threading
from collections import Counter
from functools import cached_property

import numpy as np

from kbinfer.graph import Graph
from kbinfer.walks import reasons
from kbinfer.walks.lookup import fans, int32, stored
from kbinfer.walks.rules import RuleBook
from kbinfer.walks.trails import Trails

_CONVINCING = 0.2  # below this precision, a path alone says too little


def _shortenings(relation: str) -> list[str]:
    """Return ever longer readable forms of a name such as /people/person/place_of_birth."""
    steps = [re.split("[/#:]", part.strip("/")) for part in relation.split("./")]
    forms = [
        " / ".join(dict.fromkeys(" ".join(part[-depth:]) for part in steps)) for depth in (1, 2, 3)
    ]
    return [*(form.replace("_", " ").strip() or relation for form in forms), relation]


def short_names(relations: list[str]) -> list[str]:
    """Return for each relation its shortest readable form that no other relation shares."""
    forms = [_shortenings(relation) for relation in relations]
    uses = Counter(form for own in forms for form in set(own))
    return [next((form for form in own if uses[form] == 1), own[-1]) for own in forms]


def arrow(label: str, backward: bool) -> str:
    return f"<-[{label}]-" if backward else f"-[{label}]->"


def percent(part: float, whole: float) -> str:
    """Round a share, but never to 0% or 100% unless it is that."""
    if 0 < part < whole / 100:
        return "under 1%"
    return f"{min(round(100 * part / whole), 100 - (part < whole))}%"


class Explainer:
    def __init__(self, graph: Graph, book: RuleBook, fact_steps: np.ndarray) -> None:
        self._graph, self._book, self._fact_steps = graph, book, fact_steps
        self._local = threading.local()

    @cached_property
    def _labels(self) -> list[str]:
        return short_names(self._graph.relations.tolist())

    def explain(self, facts: np.ndarray) -> tuple[list[list[str]], np.ndarray]:
        """Return each fact's reasons, and the walk probability along its first path."""
        graph, found = self._graph, reasons.Found.of(len(facts))
        if not hasattr(self._local, "desk"):
            self._local.desk = Trails.of(reasons.BUDGET), reasons.Search.of(graph.size)
        trails, search = self._local.desk
        reasons.find(graph.adjacency, trails, search, self._book, int32(facts), found)
        texts: list[list[str]] = [[] for _ in facts]
        strongest = np.zeros(len(facts))
        shown = found.probability > 0
        owner = np.nonzero(shown)[0].tolist()
        names = iter(graph.names.take(found.nodes[shown][np.insert(found.paths[shown] >= 0, 0, True, 1)]))
        for i, rule, path in zip(owner, found.rule[shown].tolist(), found.paths[shown].tolist(), strict=True):
            hops = [arrow(self._labels[step // 2], step % 2) for step in path if step >= 0]
            text = next(names) + "".join(f" {hop} {next(names)}" for hop in hops)
            if rule < 0:
                texts[i].append(f"{text}; a shortest link between the two, but no learned pattern")
                continue
            pairs, right = self._book.record[rule].tolist()
            texts[i].append(f"{text}; this pattern holds for {percent(right, pairs)} of {pairs:,} sampled pairs")
            strongest[i] = max(strongest[i], right / pairs)
        weak = np.flatnonzero(strongest < _CONVINCING)
        for i, text in zip(weak.tolist(), self._frequencies(facts[weak]), strict=True):
            texts[i].append(text)
        return texts, found.probability[:, 0].clip(max=1)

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
