"""Generated people of a given size and shape, as files."""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

from kbinfer_loaders.regions import regions

HUB = "hub"
_TESTED = 2000


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--entities", type=int, help="default: 7 for 40 facts")
    parser.add_argument("--hub", type=int, default=0, help="add an entity with so many facts")
    parser.add_argument("--split", type=int, default=1, help="split each relation into so many")


def _split(edges: pl.DataFrame, kinds: int, rng: np.random.Generator) -> pl.DataFrame:
    """A few kinds of each relation are common, and most are rare."""
    kind = pl.Series((rng.random(len(edges)) ** 3 * kinds).astype(int))
    return edges.with_columns(relation=pl.format("{}_{}", "relation", kind))


def write(folder: Path, facts: int, options: argparse.Namespace) -> None:
    """Write train.txt, and as test.txt some facts that it lacks."""
    rng, members = np.random.default_rng(0), pl.Series(dtype=pl.String)
    plain = {"separator": "\t", "include_header": False}
    with (folder / "train.txt").open("wb") as train, (folder / "test.txt").open("wb") as test:
        for edges in regions(options.entities or facts * 7 // 40, facts):
            edges = _split(edges, options.split, rng) if options.split > 1 else edges
            held = rng.random(len(edges)) < _TESTED / facts
            edges.filter(~held).write_csv(train, **plain)
            edges.filter(held).write_csv(test, **plain)
            members = pl.concat([members, edges["subject"].unique().sort()]).head(options.hub)
        others = "member-" + pl.int_range(options.hub - len(members), eager=True).cast(pl.String)
        joined = pl.DataFrame({"subject": pl.concat([members, others])})
        joined.with_columns(relation=pl.lit("member_of"), object=pl.lit(HUB)).write_csv(
            train, **plain
        )
