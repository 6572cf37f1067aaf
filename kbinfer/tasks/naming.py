"""Finds entities and relations by id or by name, and suggests some when that fails."""

import itertools
from functools import cached_property

import numpy as np

from kbinfer.errors import InputError
from kbinfer.graph import Graph, sort_order
from kbinfer.vocabulary import Vocabulary
from kbinfer.wording import short_names, shortenings
from kbinfer_loaders import TEXT

_SUGGESTIONS = 5
_MOST_COMPARED = 1_000_000
_LOW = 2**32 - 1


def _folded(text: str) -> str:
    return " ".join(text.replace("_", " ").casefold().split())


def _hashes(names: Vocabulary) -> np.ndarray:
    """Return a number for each name, which those that fold alike share."""
    from kbinfer.indexing import loose_hashes

    hashes, wide = loose_hashes(*names.packed)
    folded = Vocabulary.of(map(_folded, names.take(np.flatnonzero(wide))))
    hashes[wide] = loose_hashes(*folded.packed)[0]
    return hashes


def _similar(text: str, choices: list[str]) -> list[int]:
    from rapidfuzz import fuzz, process

    found = process.extract(
        text, choices, scorer=fuzz.ratio, processor=_folded, limit=_SUGGESTIONS, score_cutoff=55
    )
    containing = (i for i, choice in enumerate(choices) if _folded(text) in _folded(choice))
    return list(dict.fromkeys([*(i for _, _, i in found), *itertools.islice(containing, 2)]))


class Directory:
    """An exact id wins, then an exact name, then a name in another letter case."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    @cached_property
    def _by_name(self) -> np.ndarray:
        """The hash of each folded name, and below it the entity: sorted."""
        keys = _hashes(self._graph.names)
        return np.sort(keys << 32 | np.arange(len(keys)))

    def _alike(self, text: str) -> list[int]:
        key = int(_hashes(Vocabulary.of([text]))[0]) << 32
        low, high = np.searchsorted(self._by_name, [key, key | _LOW])
        found = (self._by_name[low:high] & _LOW).tolist()
        return [entity for entity in found if _folded(self._graph.names[entity]) == _folded(text)]

    def _close(self, text: str) -> list[int]:
        """In a very large graph, only the best-connected entities are suggested."""
        graph = self._graph
        among = np.sort(sort_order(graph.degree.max(initial=0) - graph.degree)[:_MOST_COMPARED])
        close = _similar(text, graph.names.take(among)) or _similar(text, graph.ids.take(among))
        return among[close].tolist()

    def _shown(self, entities: list[int]) -> str:
        ids, names = self._graph.ids, self._graph.names
        return ", ".join(
            ids[e] if ids[e] == names[e] else f"{ids[e]} ({names[e]})"
            for e in entities[: 2 * _SUGGESTIONS]
        )

    def entity(self, text: str, suggest: bool = True) -> int:
        text = text.strip()
        if (entity := self._graph.ids.find(text)) >= 0:
            return entity
        alike = self._alike(text)
        found = [entity for entity in alike if self._graph.names[entity] == text] or alike
        ids = self._graph.ids
        found = (  # an entity goes before a name in a text, and that before a word
            [e for e in found if not ids[e].startswith(TEXT)]
            or [e for e in alike if not ids[e].startswith(TEXT)]
            or [e for e in found if ids[e].startswith(f"{TEXT}name/")]
            or found
        )
        if len(found) == 1:
            return found[0]
        if found:
            raise InputError(
                f"{len(found)} entities are called {text!r}. Give an id: {self._shown(found)}."
            )
        close = suggest and self._close(text)
        remedy = (
            f"Did you mean {self._shown(close)}?"
            if close
            else "Give the id or name of a loaded entity."
        )
        raise InputError(f"No entity is called {text!r}. {remedy}")

    def relation(self, text: str) -> int:
        text = text.strip()
        if (relation := self._graph.relations.find(text)) >= 0:
            return relation
        relations = self._graph.relations.tolist()
        found = [
            r
            for r, name in enumerate(relations)
            if _folded(text) in map(_folded, shortenings(name))
        ]
        if len(found) == 1:
            return found[0]
        listed = ", ".join(
            relations[r]
            for r in found or _similar(text, short_names(relations)) or _similar(text, relations)
        )
        if found:
            raise InputError(f"{len(found)} relations are called {text!r}. Give one of: {listed}.")
        some = ", ".join(relations[: 2 * _SUGGESTIONS])
        raise InputError(
            f"No relation is called {text!r}. "
            + (f"Did you mean {listed}?" if listed else f"The graph has: {some}.")
        )
