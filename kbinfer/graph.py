"""An immutable typed graph in compressed sparse rows, with its vocabulary.

A *fact* is a row (subject, relation, object) of positions in the vocabulary. A *step* is a
relation with a direction: 2r follows relation r from subject to object and 2r + 1 goes back,
so `step ^ 1` reverses a step.
"""

import hashlib
import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kbinfer.vocabulary import Packed, Vocabulary
from kbinfer_loaders import TEXT

_TEXTS = ("ids", "names", "relations")
NO_FACTS = np.zeros((0, 3), np.int32)
BUCKETS = 16
#: The smallest count in each bucket: exact up to 4, then about 1.6 times the one before.
BUCKET_FLOORS = np.array([0, 1, 2, 3, 4, 6, 9, 14, 22, 35, 56, 90, 150, 260, 480, 1000])
BUCKET_OF = (np.searchsorted(BUCKET_FLOORS, np.arange(1001), "right") - 1).astype(np.uint8)


def sort_order(*columns: np.ndarray) -> np.ndarray:
    """Return the stable order of rows of non-negative integers, first column first."""
    count = len(columns[0])
    sizes = [int(column.max(initial=0)) + 1 for column in columns]
    if not 0 < math.prod(sizes) * count < 2**63:
        return np.lexsort(columns[::-1])
    packed = np.ravel_multi_index((*columns, np.arange(count)), (*sizes, count))
    return np.sort(packed) % count  # sorting values is ten times as fast as sorting indices


def group_heads(*columns: np.ndarray) -> np.ndarray:
    """Return the mask of the first rows of the groups of equal, adjacent rows."""
    differs = np.zeros(len(columns[0]), bool)
    differs[:1] = True
    for column in columns:
        differs[1:] |= column[1:] != column[:-1]
    return differs


def group_starts(*columns: np.ndarray) -> np.ndarray:
    return np.flatnonzero(group_heads(*columns))


def offsets(sizes: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def owners(start: np.ndarray) -> np.ndarray:
    """Return, for each item of a list of lists, the list that holds it."""
    return np.repeat(np.arange(len(start) - 1), np.diff(start))


def take_lists(start: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pick from a list of lists. Return where the `chosen` now start, and their items' places."""
    sizes = start[chosen + 1] - start[chosen]
    begins = offsets(sizes)
    return begins, np.repeat(start[chosen] - begins[:-1], sizes) + np.arange(begins[-1])


def pair_keys(facts: np.ndarray) -> np.ndarray:
    """Return one number for the two ends of each row, whichever comes first."""
    first, last = facts[:, 0].astype(np.int64), facts[:, -1].astype(np.int64)
    return np.minimum(first, last) << 32 | np.maximum(first, last)


def distinct_facts(facts: np.ndarray) -> np.ndarray:
    """Return each fact once, sorted by relation, subject and object: int32 (n, 3)."""
    facts = np.asarray(facts, np.int32).reshape(-1, 3)
    ends, relations = int(facts.max(initial=0)) + 1, int(facts[:, 1].max(initial=0)) + 1
    if relations * ends**2 >= 2**63:
        return np.unique(facts[:, [1, 0, 2]], axis=0).take([1, 0, 2], axis=1)
    keys = facts[:, 1].astype(np.int64)
    for column in (0, 2):
        keys *= ends
        keys += facts[:, column]
    keys.sort()
    keys = keys[group_heads(keys)]
    facts = np.empty((len(keys), 3), np.int32)
    for column in (2, 0):
        np.divmod(keys, ends, out=(keys, facts[:, column]))
    facts[:, 1] = keys
    return facts


def both_ways(facts: np.ndarray) -> np.ndarray:
    """Return rows (entity, step, target): every fact forwards, then every fact backwards."""
    forward = facts * np.array([1, 2, 1], np.int32)
    return np.concatenate([forward, forward[:, ::-1] + np.array([0, 1, 0], np.int32)])


def oriented(facts: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return facts as rows (entity, step, target), each along its relation's entry in `steps`."""
    step = steps[facts[:, 1]]
    edges = np.where(step[:, None] % 2, facts[:, ::-1], facts).astype(np.int32)
    edges[:, 1] = step
    return edges


def as_facts(entity: np.ndarray, step: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the facts that these directed edges state."""
    back = step % 2 == 1
    columns = np.where(back, target, entity), step // 2, np.where(back, entity, target)
    return np.stack(columns, axis=1).astype(np.int32)


class Adjacency(NamedTuple):
    """Edges in both directions, grouped into *runs* that share an entity and a step.

    Entity v owns runs first[v]:first[v + 1], sorted by step. Run j leads to the sorted entities
    target[start[j]:start[j + 1]]. far_fan[e] is the bucketed size of the run that holds the
    reverse of edge e.
    """

    first: np.ndarray
    step: np.ndarray
    start: np.ndarray
    target: np.ndarray
    far_fan: np.ndarray

    @classmethod
    def of(cls, facts: np.ndarray, entities: int) -> Adjacency:
        """Index `facts`, which are in the order of `distinct_facts`."""
        from kbinfer.indexing import adjacency

        return cls(*adjacency(facts, entities, BUCKET_OF))


class Questions(NamedTuple):
    """Question i asks where `step[i]` leads from `entity[i]`.

    It comes with the entities answer[start[i]:start[i + 1]]: its right answers in training, or
    ones that must be scored whatever the model thinks of them.
    """

    entity: np.ndarray
    step: np.ndarray
    start: np.ndarray
    answer: np.ndarray

    @classmethod
    def open(cls, entity: np.ndarray, step: np.ndarray) -> Questions:
        start = np.zeros(len(entity) + 1, np.int64)
        return cls(entity.astype(np.int32), step.astype(np.int32), start, np.zeros(0, np.int32))

    @classmethod
    def of(cls, edges: np.ndarray) -> Questions:
        """Group rows (entity, step, answer) into questions, sorted by step and entity."""
        entity, step, answer = distinct_facts(edges).T
        heads = group_starts(step, entity)
        return cls(entity[heads], step[heads], np.append(heads, len(answer)), answer.copy())

    def take(self, chosen: np.ndarray) -> Questions:
        start, items = take_lists(self.start, chosen)
        return Questions(self.entity[chosen], self.step[chosen], start, self.answer[items])

    def without_answers(self) -> Questions:
        return Questions.open(self.entity, self.step)


@dataclass(frozen=True, eq=False)
class Graph:
    """Facts over sorted ids and relation names, so nothing depends on a database's own ids."""

    ids: Vocabulary
    names: Vocabulary
    relations: Vocabulary
    facts: np.ndarray
    adjacency: Adjacency
    labels: np.ndarray | None = None  # by entity, a number for its label, if labels differ

    @classmethod
    def build(
        cls,
        ids: Vocabulary,
        names: Vocabulary,
        relations: Vocabulary,
        facts: np.ndarray,
        labels: np.ndarray | None = None,
    ) -> Graph:
        facts = distinct_facts(facts)
        return cls(ids, names, relations, facts, Adjacency.of(facts, len(ids)), labels)

    @classmethod
    def from_triples(cls, subjects: list[str], relations: list[str], objects: list[str]) -> Graph:
        ids = Vocabulary.of(sorted({*subjects, *objects}))
        types = Vocabulary.of(sorted(set(relations)))
        columns = ids.find_all(subjects), types.find_all(relations), ids.find_all(objects)
        return cls.build(ids, ids, types, np.stack(columns, axis=1))

    def state(self) -> dict[str, Any]:
        texts = {name: getattr(self, name).packed for name in _TEXTS}
        return {
            **texts,
            "facts": self.facts,
            "adjacency": self.adjacency,
            "labels": self.labels,
            "digest": self.digest,
        }

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Graph:
        ids, names, relations = (Vocabulary(Packed(**state[name])) for name in _TEXTS)
        if np.may_share_memory(ids.packed.data, names.packed.data):
            names = ids  # so that they are saved and sent once
        graph = cls(
            ids, names, relations, state["facts"], Adjacency(**state["adjacency"]), state["labels"]
        )
        graph.__dict__["digest"] = state["digest"]
        return graph

    @property
    def size(self) -> int:
        return len(self.ids)

    @property
    def steps(self) -> int:
        return 2 * len(self.relations)

    @cached_property
    def degree(self) -> np.ndarray:
        return np.diff(self.adjacency.start[self.adjacency.first])

    @cached_property
    def relation_start(self) -> np.ndarray:
        """Relation r owns facts[relation_start[r]:relation_start[r + 1]]."""
        column = self.facts[:, 1]  # np.searchsorted would copy it
        return np.array([bisect_left(column, r) for r in range(len(self.relations) + 1)])

    @cached_property
    def digest(self) -> str:
        """A fingerprint of the facts, ids and relations."""
        total = hashlib.sha256()
        for array in (*self.ids.packed, *self.relations.packed, self.facts):
            total.update(array.reshape(-1).data)
        return total.hexdigest()

    @cached_property
    def has_loops(self) -> np.ndarray:
        """By relation, whether it joins any entity to itself."""
        loops = self.facts[self.facts[:, 0] == self.facts[:, 2], 1]
        return np.bincount(loops, minlength=len(self.relations)) > 0

    @cached_property
    def fact_steps(self) -> np.ndarray:
        """By relation, the step that starts at the end with more entities, so fewer answers."""
        holders = np.zeros((len(self.relations), 2), np.int64)
        np.add.at(holders.reshape(-1), self.adjacency.step, 1)
        return (2 * np.arange(len(holders)) + (holders[:, 1] > holders[:, 0])).astype(np.int32)

    @cached_property
    def _labelled_steps(self) -> np.ndarray:
        assert self.labels is not None
        used = np.zeros((self.labels.max(initial=0) + 1, self.steps), bool)
        used[self.labels[owners(self.adjacency.first)], self.adjacency.step] = True
        return used

    @cached_property
    def is_text(self) -> np.ndarray:
        """By relation, whether its edges come from text."""
        text = np.zeros(len(self.relations), bool)
        text[self.relations.starting(TEXT)] = True
        return text

    @cached_property
    def text_nodes(self) -> slice:
        return self.ids.starting(TEXT)

    def suits(self, entity: np.ndarray, step: np.ndarray | int) -> np.ndarray:
        """Return whether each `entity` is no piece of text, and has a label that has its step."""
        real = (entity < self.text_nodes.start) | (entity >= self.text_nodes.stop)
        return (
            real if self.labels is None else real & self._labelled_steps[self.labels[entity], step]
        )

    def neighbours(self, entity: int, step: int) -> np.ndarray:
        first, steps, start, target, _ = self.adjacency
        runs = first[entity] + np.flatnonzero(steps[first[entity] : first[entity + 1]] == step)
        return target[start[runs[0]] : start[runs[0] + 1]] if len(runs) else target[:0]

    def holders(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the entities that have `step`, and how often."""
        return np.unique(self.ends_of(step), return_counts=True)

    def ends_of(self, step: int) -> np.ndarray:
        """Return the entity that each edge of `step` leaves."""
        return self.facts_of(step // 2)[:, 2 * (step % 2)]

    def facts_of(self, relation: int) -> np.ndarray:
        return self.facts[self.relation_start[relation] : self.relation_start[relation + 1]]

    def without(self, hidden: np.ndarray) -> Graph:
        """Return the view that lacks the facts where the mask `hidden` is true."""
        facts = self.facts.compress(~hidden, axis=0)
        return replace(self, facts=facts, adjacency=Adjacency.of(facts, self.size))

    def without_text(self) -> Graph:
        return self.without(self.is_text[self.facts[:, 1]]) if self.is_text.any() else self

    def within(self, kept: np.ndarray) -> np.ndarray:
        """Return the mask of the facts that have both ends in the mask `kept`."""
        return kept[self.facts[:, 0]] & kept[self.facts[:, 2]]

    def among(self, kept: np.ndarray) -> Graph:
        """Return the graph of the entities where the mask `kept` is true, numbered anew."""
        facts, chosen = self.facts[self.within(kept)], np.flatnonzero(kept)
        facts[:, ::2] = (kept.cumsum(dtype=np.int32) - 1)[facts[:, ::2]]
        ids, names = (Vocabulary.of(texts.take(chosen)) for texts in (self.ids, self.names))
        return Graph(ids, names, self.relations, facts, Adjacency.of(facts, len(chosen)))

    def with_relations(self, relations: Vocabulary) -> Graph:
        """Return the view that numbers relations as `relations` does, and has no others."""
        if self.relations.same_as(relations):
            return self
        facts = self.facts.copy()
        facts[:, 1] = self.relations.positions_in(relations)[facts[:, 1]]
        return Graph.build(self.ids, self.names, relations, facts[facts[:, 1] >= 0], self.labels)

    def facts_in(self, other: Graph) -> np.ndarray:
        """Return these facts as `other` numbers them, with -1 for each part that it lacks."""
        facts = np.empty_like(self.facts)
        facts[:, ::2] = self.ids.positions_in(other.ids)[self.facts[:, ::2]]
        facts[:, 1] = self.relations.positions_in(other.relations)[self.facts[:, 1]]
        return facts

    def find(self, facts: np.ndarray) -> np.ndarray:
        """Return where each fact stands in `self.facts`, or -1. Parts may be -1."""
        places = np.full(len(facts), -1, np.int32)
        whole = np.flatnonzero((facts >= 0).all(1))
        whole = whole[sort_order(facts[whole, 1])]
        for rows in np.split(whole, group_starts(facts[whole, 1])[1:]) if len(whole) else ():
            relation = facts[rows[0], 1]
            known, wanted = (
                f[:, 0].astype(np.int64) << 32 | f[:, 2]
                for f in (self.facts_of(relation), facts[rows])
            )
            at = np.searchsorted(known, wanted)
            found = np.append(known, -1)[at] == wanted
            places[rows[found]] = self.relation_start[relation] + at[found]
        return places

    def has(self, facts: np.ndarray) -> np.ndarray:
        return self.find(facts) >= 0

    def mask(self, facts: np.ndarray) -> np.ndarray:
        """Return which of `self.facts` are among `facts`."""
        chosen = np.zeros(len(self.facts) + 1, bool)
        chosen[self.find(facts)] = True
        return chosen[:-1]

    def decode(self, facts: np.ndarray) -> tuple[list[str], list[str], list[str]]:
        """Return the subjects' ids, the relations and the objects' ids."""
        return (
            self.ids.take(facts[:, 0]),
            self.relations.take(facts[:, 1]),
            self.ids.take(facts[:, 2]),
        )

    def encode_rows(self, triples: Sequence[Sequence[str]]) -> np.ndarray:
        """Encode rows of a subject's id, a relation and an object's id."""
        return self.encode(*([triple[part] for triple in triples] for part in range(3)))

    def encode(self, subjects: list[str], relations: list[str], objects: list[str]) -> np.ndarray:
        """Return triples as facts, with -1 for each part that this graph lacks."""
        ends = self.ids.find_all(subjects + objects).reshape(2, -1)
        return np.stack([ends[0], self.relations.find_all(relations), ends[1]], axis=1)
