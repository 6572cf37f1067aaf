"""Finds entities and relations by id or by name, and suggests some when that fails."""

import itertools
from collections import defaultdict
from functools import cached_property

from kbinfer.errors import InputError
from kbinfer.graph import Graph
from kbinfer.wording import short_names, shortenings
from kbinfer_loaders import TEXT

_SUGGESTIONS = 5


def _folded(text: str) -> str:
    return " ".join(text.replace("_", " ").casefold().split())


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
    def _by_name(self) -> dict[str, list[int]]:
        found = defaultdict(list)
        for entity, name in enumerate(self._graph.names.tolist()):
            found[_folded(name)].append(entity)
        return dict(found)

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
        alike = self._by_name.get(_folded(text), [])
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
        close = suggest and (
            _similar(text, self._graph.names.tolist()) or _similar(text, self._graph.ids.tolist())
        )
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
