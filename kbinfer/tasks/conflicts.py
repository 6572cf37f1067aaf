"""Finds what a graph says against a fact, in counts that anyone can check with Cypher."""

from collections import deque
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from kbinfer.graph import Graph
from kbinfer.walks.lookup import fans
from kbinfer.wording import arrow, percent, short_names

WRONG_KIND, SECOND_VALUE, REVERSED = "wrong-kind", "second-value", "reversed"
_FEWEST = 10  # facts or entities behind a statement
_RARE = 0.05
_USUAL, _NEARLY_ALL = 0.9, 0.98
_MOSTLY = 0.7
_MISFITS = 0.25  # of an entity's facts may be errors themselves
_CYCLE_SEARCH = 100  # entities
_SAMPLED_FACTS = 200
_ROLES = ("subject", "object")


class Conflict(NamedTuple):
    """`end` is the one of the wrong kind: 0 for the subject, 1 for the object."""

    verdict: str
    text: str
    end: int | None = None
    path: Sequence[str] = ()  # names, with arrows between them


class Conflicts:
    """A fact that is stored never counts as evidence about itself."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.labels = short_names(graph.relations.tolist())
        self._holders = cache(graph.holders)
        self._shared = cache(self._count_shared)
        self._cycles = cache(self._count_cycles)

    def stated(self, fact: np.ndarray) -> list[str]:
        """Return a fact as a path: two names with an arrow between them."""
        names = self.graph.names
        return [names[fact[0]], arrow(self.labels[fact[1]], False), names[fact[2]]]

    def _count_shared(self, held: int, step: int) -> tuple[int, int]:
        """Return how many holders of `held` also have `step`, and their edges of it."""
        holders, counts = self._holders(step)
        both = fans(self.graph.adjacency, holders, np.full(len(holders), held)) > 0
        return int(both.sum()), int(counts[both].sum())

    def _way_back(self, subject: int, relation: int, object_: int) -> list[int]:
        """Return a chain of this relation from the object back to the subject, or []."""
        before, queue = {object_: object_}, deque([object_])
        while queue and len(before) < _CYCLE_SEARCH and subject not in before:
            node = queue.popleft()
            for target in self.graph.neighbours(node, 2 * relation)[:_CYCLE_SEARCH].tolist():
                if target not in before:
                    before[target] = node
                    queue.append(target)
        chain = [subject] if subject in before else []
        while chain and chain[0] != object_:
            chain.insert(0, before[chain[0]])
        return chain

    def _count_cycles(self, relation: int) -> tuple[int, int]:
        facts = self.graph.facts_of(relation)
        sample = facts[:: 1 + len(facts) // _SAMPLED_FACTS].tolist()
        return sum(bool(self._way_back(*fact)) for fact in sample), len(sample)

    def is_one_way(self, relation: int) -> bool:
        cycles, sampled = self._cycles(relation)
        return sampled >= _FEWEST and cycles <= max(2, _RARE * sampled)

    def cycle(self, subject: int, relation: int, object_: int) -> Conflict | None:
        chain = self.is_one_way(relation) and self._way_back(subject, relation, object_)
        if not chain:
            return None
        label, (cycles, sampled) = self.labels[relation], self._cycles(relation)
        path = [part for node in chain for part in (arrow(label, False), self.graph.names[node])][
            1:
        ]
        way = " ".join(path)
        way = (
            f"{way} is stored too, which makes a cycle"
            if len(chain) > 1
            else f"this joins {way} to itself"
        )
        return Conflict(
            REVERSED,
            f"{way}; {cycles} of {sampled} sampled [{label}] facts lie on a cycle",
            None,
            path,
        )

    def _others(self, entity: int, step: int, target: int) -> np.ndarray:
        values = self.graph.neighbours(entity, step)
        return values[values != target]

    def wrong_kind(self, entity: int, step: int, target: int) -> Conflict | None:
        """Object if nearly all facts of the entity have steps that rarely go with this one."""
        first, steps, start = self.graph.adjacency[:3]
        values, facts = self.graph.neighbours(entity, step), len(self.graph.facts_of(step // 2))
        if (values != target).any():
            return None
        records, fitting, others = [], 0, 0
        for run in range(first[entity], first[entity + 1]):
            held, size = int(steps[run]), start[run + 1] - start[run]
            peers = len(self._holders(held)[0]) - 1
            if held == step or peers < _FEWEST:
                continue
            both, edges = (count - len(values) for count in self._shared(held, step))
            others += size
            if both > _RARE * peers or edges > _RARE * facts:
                fitting += size
            else:
                records.append(((both + 1) / peers, both, peers, held))
        if not records or fitting > _MISFITS * others:
            return None
        _, both, peers, held = min(records)
        text = (
            f"{self.graph.names[entity]} is the {_ROLES[held % 2]} of [{self.labels[held // 2]}]; "
            f"{both:,} of the {peers:,} other such entities {'is' if both == 1 else 'are'} "
            f"the {_ROLES[step % 2]} of [{self.labels[step // 2]}]"
        )
        return Conflict(WRONG_KIND, text, step % 2)

    def second_value(self, entity: int, step: int, target: int) -> Conflict | None:
        others, counts = self._others(entity, step, target), self._holders(step)[1]
        single = int((counts == 1).sum())
        usual = (
            _USUAL if len(others) == 1 else _NEARLY_ALL
        )  # a third value is no rival to the first
        if len(others) == 0 or len(counts) < _FEWEST or single < usual * len(counts):
            return None
        names = self.graph.names
        hop = arrow(self.labels[step // 2], bool(step % 2))
        text = (
            f"{names[entity]} {hop} {', '.join(names.take(others[:3]))} is stored too; "
            f"{percent(single, len(counts))} of this relation's {len(counts):,} "
            f"{_ROLES[step % 2]}s have just one"
        )
        return Conflict(SECOND_VALUE, text, None, [names[entity], hop, names[others[0]]])

    def takes_one(self, step: int) -> bool:
        """Return whether most slots of `step` have one value, so that another would replace it."""
        counts = self._holders(step)[1]
        return bool((counts == 1).sum() >= _MOSTLY * len(counts))

    def could_turn(self, subject: int, relation: int, object_: int) -> bool:
        """Return whether the relation has a direction, and each end suits the other's place."""
        ends = (object_, 2 * relation, subject), (subject, 2 * relation + 1, object_)
        return self.is_one_way(relation) and not any(self.wrong_kind(*end) for end in ends)

    def find(self, subject: int, relation: int, object_: int) -> list[Conflict]:
        ends = (subject, 2 * relation, object_), (object_, 2 * relation + 1, subject)
        found = [self.cycle(subject, relation, object_)]
        found += [check(*end) for check in (self.wrong_kind, self.second_value) for end in ends]
        return [conflict for conflict in found if conflict]
