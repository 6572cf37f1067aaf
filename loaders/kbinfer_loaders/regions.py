"""Generated people at any scale, a region at a time, so that memory stays flat.

Regions have their own cities, employers and families. They share countries, languages, genders,
professions and genres, which so become hubs.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from kbinfer_loaders.people import generate

_REGION = 70_000  # entities
_ENTITIES_PER_PERSON = 1.29
_SHARED = "^(country|language|gender|profession|genre)-"


def _acquaintances(edges: pl.DataFrame, count: int, rng: np.random.Generator) -> pl.DataFrame:
    """People know those who stand near them when sorted by city and employer."""
    place = edges.filter(pl.col("relation").is_in(["lives_in", "works_at"]))
    people = place.pivot("relation", index="subject").sort("lives_in", "works_at", "subject")[
        "subject"
    ]
    first = rng.integers(len(people), size=2 * count)
    second = (first + rng.geometric(len(people) / (len(people) + 2 * count), len(first))) % len(
        people
    )
    pairs = pl.DataFrame({"subject": people.gather(first), "object": people.gather(second)})
    pairs = pairs.unique(maintain_order=True).head(count)
    return pairs.select("subject", pl.lit("knows").alias("relation"), "object")


def regions(entities: int, facts: int, seed: int = 0) -> Iterator[pl.DataFrame]:
    """Yield about so many facts. Some are left out, or `knows` facts added, to make the number."""
    count, rng = max(1, round(entities / _REGION)), np.random.default_rng(seed)
    for region in range(count):
        edges, names = generate(
            round(entities / count / _ENTITIES_PER_PERSON), seed * count + region
        )
        kind, shared = pl.col("id").str.extract(_SHARED), pl.col("id").str.contains(_SHARED)
        common = pl.format("{}-{}", kind, pl.int_range(pl.len()).over(kind))
        new = names.select(
            pl.when(shared).then(common).otherwise(pl.col("id") + f"-{region}")
        ).to_series()
        if (lacking := facts // count - len(edges)) > 0:
            edges = pl.concat([edges, _acquaintances(edges, lacking, rng)])
        edges = edges[np.sort(rng.permutation(len(edges))[: facts // count])]
        yield edges.with_columns(pl.col("subject", "object").replace_strict(names["id"], new))


def write(path: Path, entities: int, facts: int, seed: int = 0) -> None:
    with path.open("wb") as file:
        for edges in regions(entities, facts, seed):
            edges.write_csv(file, separator="\t", include_header=False)
