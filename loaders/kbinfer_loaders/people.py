"""A seeded generator of made-up people, with families, employers, places and works.

It returns the whole truth, so that what is inferred from a part of it can be checked. Places and
employers are drawn from Zipf-like distributions, which makes hubs.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

_SYLLABLES = (
    "ba be da di el fa fi ga ha il jo ka ki la le lo ma mi na no or pa ra re ri sa so ta ti ur "
    "va vi ya zo"
)
_PROFESSIONS = (
    "baker banker chemist doctor engineer farmer journalist lawyer nurse pilot sailor teacher"
)
_GENRES = "biography comedy drama fantasy history mystery poetry romance satire travel"
_GENERATIONS = 3


class People(NamedTuple):
    edges: pl.DataFrame
    names: pl.DataFrame


class _World:
    """Entities are numbers, handed out kind by kind."""

    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.names: list[pl.DataFrame] = []
        self.edges: list[pl.DataFrame] = []
        self.size = 0

    def words(self, count: int, syllables: int) -> pl.Series:
        parts = pl.Series(_SYLLABLES.split())
        drawn = pl.DataFrame(
            {
                str(i): parts.gather(self.rng.integers(len(parts), size=count))
                for i in range(syllables)
            }
        )
        return drawn.select(pl.concat_str(pl.all()).str.to_titlecase()).to_series()

    def add(self, kind: str, names: pl.Series) -> np.ndarray:
        numbers = np.arange(self.size, self.size + len(names))
        self.size += len(names)
        self.names.append(
            pl.DataFrame({"id": f"{kind}-" + pl.Series(numbers).cast(pl.String), "name": names})
        )
        return numbers

    def state(
        self, subject: np.ndarray, relation: str, object_: np.ndarray, both_ways: bool = False
    ) -> None:
        self.edges.append(
            pl.DataFrame({"subject": subject, "object": object_}).with_columns(
                relation=pl.lit(relation)
            )
        )
        if both_ways:
            self.state(object_, relation, subject)

    def popular(self, among: int, count: int) -> np.ndarray:
        weight = np.arange(3, among + 3) ** -0.9
        return self.rng.choice(among, count, p=weight / weight.sum())

    def mostly(self, usual: np.ndarray, share: float, among: int) -> np.ndarray:
        return np.where(self.rng.random(len(usual)) < share, usual, self.popular(among, len(usual)))

    def one_in(self, places: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Draw for each wanted place one of the things there. Every place has some."""
        order = np.argsort(places, kind="stable")
        low, high = (np.searchsorted(places[order], wanted, side) for side in ("left", "right"))
        return order[low + (self.rng.random(len(wanted)) ** 2 * (high - low)).astype(int)]

    def spread(self, among: int, count: int) -> np.ndarray:
        return np.concatenate([np.arange(among), self.popular(among, count - among)])


def _families(
    world: _World, count: int, cities: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the people, whether each is a woman, and their cities of birth and of residence."""
    rng, size = world.rng, count // _GENERATIONS
    surname, born = world.words(size, 3), world.popular(cities, size)
    parents = np.full((size, 2), -1)
    columns = []
    for generation in range(_GENERATIONS):
        people = world.add("person", world.words(len(born), 2) + " " + surname)
        woman, lives = rng.random(len(born)) < 0.5, world.mostly(born, 0.8, cities)
        if generation:
            world.state(people.repeat(2), "child_of", parents.ravel())
            for gap in range(1, 6):  # children of one couple stand together
                kin = np.flatnonzero(parents[gap:, 0] == parents[:-gap, 0])
                world.state(people[kin], "sibling_of", people[kin + gap], both_ways=True)
        by_city = np.lexsort((rng.random(len(born)), lives))
        wife, husband = by_city[woman[by_city]], by_city[~woman[by_city]]
        wife, husband = wife[: len(husband)], husband[: len(wife)]
        wed = (rng.random(len(wife)) < 0.85) & (
            (parents[wife, 0] != parents[husband, 0]) | (generation == 0)
        )
        wife, husband = wife[wed], husband[wed]
        lives[husband] = lives[wife]
        world.state(people[wife], "married_to", people[husband], both_ways=True)
        columns.append((people, woman, born, lives))
        couple = np.sort(rng.permutation(np.arange(len(wife)).repeat(6))[:size])
        parents = np.column_stack([people[wife[couple]], people[husband[couple]]])
        surname, born = surname.gather(wife[couple]), world.mostly(lives[wife[couple]], 0.9, cities)
    people, woman, born, lives = map(np.concatenate, zip(*columns, strict=True))
    return people, woman, born, lives


def generate(count: int, seed: int = 0) -> People:
    """Return about `count` people, at least 100, and eleven facts for each."""
    world, count = _World(seed), max(count, 100)
    rng = world.rng
    countries = world.add("country", (roots := world.words(3 + int(count**0.3), 3)) + "land")
    languages = world.add("language", roots + "nese")
    cities = world.add("city", world.words(len(countries) + count // 40, 3) + "ton")
    country_of = rng.permutation(world.spread(len(countries), len(cities)))
    world.state(countries, "official_language", languages)
    world.state(cities, "located_in", countries[country_of])

    people, woman, born, lives = _families(world, count, len(cities))
    nation = world.mostly(country_of[born], 0.95, len(countries))
    world.state(
        people, "gender", world.add("gender", pl.Series(["male", "female"]))[woman.astype(int)]
    )
    world.state(people, "born_in", cities[born])
    world.state(people, "lives_in", cities[lives])
    world.state(people, "nationality", countries[nation])
    world.state(people, "speaks", languages[nation])
    moved = rng.random(len(people)) < 0.7
    world.state(people[moved], "speaks", languages[country_of[lives[moved]]])

    professions = world.add("profession", pl.Series(_PROFESSIONS.split()))
    seat = world.spread(len(cities), len(cities) + count // 25)
    employers, trade = (
        world.add("company", world.words(len(seat), 2) + " Works"),
        world.popular(len(professions), len(seat)),
    )
    employer = world.one_in(seat, world.mostly(lives, 0.9, len(cities)))
    world.state(employers, "based_in", cities[seat])
    world.state(people, "works_at", employers[employer])
    world.state(
        people, "profession", professions[world.mostly(trade[employer], 0.85, len(professions))]
    )

    genres = world.add("genre", pl.Series(_GENRES.split()))
    author = rng.permutation(len(people))[world.popular(len(people) // 10, len(people) // 5)]
    works = world.add(
        "work", "The " + world.words(len(author), 2) + " of " + world.words(len(author), 2)
    )
    world.state(people[author], "wrote", works)
    world.state(works, "written_in", languages[world.mostly(nation[author], 0.95, len(languages))])
    world.state(works, "genre", genres[world.mostly(author % len(genres), 0.8, len(genres))])

    names, edges = pl.concat(world.names), pl.concat(world.edges).unique(maintain_order=True)
    ends = {end: names["id"].gather(edges[end]) for end in ("subject", "object")}
    return People(edges.with_columns(**ends).select("subject", "relation", "object"), names)
