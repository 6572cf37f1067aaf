"""The people graph: direct relations, and an edge between any two who share an attribute."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kbinfer.errors import InputError
from kbinfer.graph import Graph, group_starts, offsets, oriented, owners, pair_keys, sort_order
from kbinfer.models.base import Projected
from kbinfer.models.relations.base import mirrors
from kbinfer.vocabulary import Vocabulary

MOST_EDGES = 50_000_000
_PAIRS_PER_FACT = 2  # the default group limit makes at most so many
_LARGEST_GROUP = 1000
_UBIQUITOUS = 0.01  # a smaller share of an attribute's facts is in groups within the limit
_SPARSE = 0.0002  # of all pairs
_FEWEST_PAIRS = 10
_PERSONAL = 0.5  # of a step's holders are people
_LESSONS, _LESSON_EDGES = 5, 10_000_000
_REVERSE = "reverse of "


class Recipe(NamedTuple):
    """attributes: steps from a person to a value. direct: relations between people.

    reverses: by direct relation, the name of its edges the other way round.
    """

    people: np.ndarray
    attributes: np.ndarray
    direct: np.ndarray
    reverses: list[str]
    group: int


def find_people(graph: Graph, step: int | None) -> tuple[np.ndarray, int]:
    """Return the mask of the holders of `step`, by default the commonest, and of their like."""
    holder, steps = owners(graph.adjacency.first), graph.adjacency.step
    sizes = np.bincount(steps, minlength=graph.steps)
    step = int(sizes.argmax()) if step is None else step
    people = np.zeros(graph.size, bool)
    people[graph.holders(step)[0]] = True
    for _ in range(2):
        personal = np.bincount(steps[people[holder]], minlength=graph.steps) >= _PERSONAL * sizes
        people[holder[personal[steps]]] = True
    return people, step


def _groups(graph: Graph, people: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the people who share each value of an attribute, as a list of lists."""
    edges = oriented(graph.facts_of(step // 2), np.full(len(graph.relations), step))
    edges = edges[people[edges[:, 0]]]
    edges = edges[sort_order(edges[:, 2])]
    return np.append(group_starts(edges[:, 2]), len(edges)), edges[:, 0]


def _pairs(sizes: np.ndarray, group: int) -> int:
    return int((sizes * (sizes - 1) // 2)[sizes <= group].sum())


def plan(
    graph: Graph,
    people: np.ndarray,
    group: int | None,
    include: np.ndarray,
    exclude: np.ndarray,
    drop_frequent: int,
) -> tuple[Recipe, list[dict[str, Any]]]:
    """Choose what to keep, by counting alone. Also return each relation's fate and edges."""
    names, mirror = graph.relations.tolist(), mirrors(graph)
    rows: dict[int, dict[str, Any]] = {}
    sizes: dict[int, np.ndarray] = {}
    for relation, name in enumerate(names):
        ends = people[graph.facts_of(relation)[:, ::2]]
        personal = ends.sum(0) >= _PERSONAL * max(1, len(ends))
        if personal.all():
            rows[relation] = {
                "relation": name,
                "use": "direct",
                "edges": 2 * int(ends.all(1).sum()),
            }
        elif personal.any():
            step = 2 * relation + int(personal[1])
            sizes[step] = np.diff(_groups(graph, people, step)[0])
            rows[relation] = {"relation": name, "use": "shared"}
    if group is None:
        wanted = [own for step, own in sizes.items() if step // 2 not in exclude]
        every = np.concatenate([np.zeros(0, np.int64), *wanted])
        allowed = _PAIRS_PER_FACT * len(graph.facts)
        fitting = [
            g for g in np.unique(every[every <= _LARGEST_GROUP]) if _pairs(every, g) <= allowed
        ]
        group = int(max([2, *fitting]))
    floor = max(_FEWEST_PAIRS, _SPARSE * sum(_pairs(own, group) for own in sizes.values()))
    for step, own in sizes.items():
        row, pairs = rows[step // 2], _pairs(own, group)
        row["edges"] = 2 * pairs
        if step // 2 not in include and own[own <= group].sum() < _UBIQUITOUS * own.sum():
            row["use"] = "ubiquitous"
        elif step // 2 not in include and pairs < floor:
            row["use"] = "sparse"
    for relation in rows.keys() & set(exclude.tolist()):
        rows[relation]["use"] = "excluded"
    kept = [r for r, row in rows.items() if row["use"] in ("direct", "shared")]
    kept.sort(key=lambda relation: -rows[relation]["edges"])
    for relation in kept[:drop_frequent]:
        rows[relation]["use"] = "frequent"
    kept = kept[drop_frequent:]
    direct = [r for r in kept if rows[r]["use"] == "direct"]
    reverses = [names[mirror[r]] if mirror[r] in direct else _REVERSE + names[r] for r in direct]
    attributes = np.array([step for step in sizes if step // 2 in kept], np.int64)
    recipe = Recipe(people, attributes, np.array(direct, np.int64), reverses, group)
    return recipe, sorted(rows.values(), key=lambda row: -row["edges"])


def check_size(edges: int) -> None:
    if edges > MOST_EDGES:
        raise InputError(
            f"The projection would have up to {edges:,} edges, and {MOST_EDGES:,} is the most. "
            "Lower --group, or --exclude a relation."
        )
    if not edges:
        raise InputError(
            "No two people are joined. Choose others with --people, or raise --group. "
            "--dry-run shows what was left out."
        )


def project(graph: Graph, recipe: Recipe) -> Graph:
    """Return the people graph, over all of the source's entities. Each edge goes both ways."""
    names, people = graph.relations.tolist(), recipe.people
    edges: list[tuple[str, np.ndarray]] = []
    for relation, reverse in zip(recipe.direct.tolist(), recipe.reverses, strict=True):
        ends = graph.facts_of(relation)[:, ::2]
        ends = ends[people[ends].all(1) & (ends[:, 0] != ends[:, 1])]
        edges += [(names[relation], ends), (reverse, ends[:, ::-1])]
    for step in recipe.attributes.tolist():
        start, member = _groups(graph, people, step)
        size, begin = (own[owners(start)] for own in (np.diff(start), start))
        partners = offsets(size * (size <= recipe.group))
        first = owners(partners)
        second = begin[first] + np.arange(len(first)) - partners[first]
        ends = np.column_stack([member[first], member[second]])[first != second]
        edges.append((names[step // 2], ends))
    types = Vocabulary.of(sorted({name for name, _ in edges}))
    facts = [np.insert(ends, 1, types.find(name), axis=1) for name, ends in edges]
    return Graph.build(graph.ids, graph.names, types, np.concatenate(facts))


@dataclass(frozen=True)
class Origin:
    """A source graph and its recipe. `shown` is the mask of the entities that are in the result."""

    source: Graph
    recipe: Recipe
    shown: np.ndarray

    @classmethod
    def of(cls, source: Graph, recipe: Recipe) -> Origin:
        return cls(source, recipe, project(source, recipe).degree > 0)

    @cached_property
    def whole(self) -> Graph:
        return project(self.source, self.recipe).among(self.shown)

    def less(self, share: float, rng: np.random.Generator) -> Origin:
        return replace(self, source=self.source.without(rng.random(len(self.source.facts)) < share))

    def lost(self, rest: Origin) -> np.ndarray:
        """Return the facts of the pairs that `rest` does not join."""
        facts = self.whole.facts
        return facts[~np.isin(pair_keys(facts), pair_keys(rest.whole.facts))]

    def _view(self, facts: np.ndarray) -> Projected:
        holder, adjacency = owners(self.source.adjacency.first), self.source.adjacency
        shown = self.shown[holder]
        steps = np.sort(
            [*self.recipe.attributes, *2 * self.recipe.direct, *2 * self.recipe.direct + 1]
        )
        runs = np.flatnonzero(shown & np.isin(adjacency.step, steps))
        traits = np.zeros((self.shown.sum(), len(steps)), np.uint8)
        places = (
            (self.shown.cumsum() - 1)[holder[runs]],
            np.searchsorted(steps, adjacency.step[runs]),
        )
        traits[places] = np.diff(adjacency.start)[runs].clip(max=255)
        return Projected(self.whole, facts, traits)

    def lessons(self, seed: int) -> tuple[Projected, ...]:
        """Return this projection, and those of less of the source with the facts that they lack.

        A pair that is really missing lacks a source fact, and so closes no triangle of its type.
        """
        rng = np.random.default_rng([seed, 20])
        count = min(_LESSONS, 1 + _LESSON_EDGES // len(self.whole.facts))
        smaller = (
            rest._view(self.lost(rest)) for rest in (self.less(0.2, rng) for _ in range(count))
        )
        return self._view(self.whole.facts), *(own for own in smaller if len(own.facts))

    def state(self) -> dict[str, Any]:
        return {"source": self.source.state(), "recipe": self.recipe, "shown": self.shown}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Origin:
        return cls(Graph.restore(state["source"]), Recipe(**state["recipe"]), state["shown"])
