"""Compares the probabilities of inferred facts with how often those facts are true."""

import argparse
from itertools import pairwise

import polars as pl
from measure import header, row, workspace

from kbinfer import KnowledgeBase
from kbinfer.demo import damaged
from kbinfer_loaders.people import generate
from kbinfer_loaders.sources import read_table

TRIPLE = ["subject", "relation", "object"]
BANDS = (0.5, 0.7, 0.9, 1.0)


def report(label: str, source: object, truth: pl.DataFrame) -> None:
    with workspace() as path, KnowledgeBase(path) as base:
        base.load(source)
        missing, inferred = base.train()["missing"], base.infer(dry_run=True).facts
    inferred = inferred.join(
        truth.select(*TRIPLE, true=True).unique(), TRIPLE, how="left"
    ).fill_null(False)
    cells, gap = [], 0.0
    for low, high in pairwise(BANDS):
        band = inferred.filter(pl.col("probability").is_between(low, high, "left"))
        claimed, true = band["probability"].mean() or 0, band["true"].mean() or 0
        cells.append(f"{len(band):,}: {claimed:.2f} / {true:.2f}")
        gap += abs(claimed - true) * len(band) / len(inferred)
    row(label, f"{missing:.1%}", *cells, gap)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", nargs="*", default=["people", "family", "fb15k-237"])
    parser.add_argument("--seed", type=int, default=100)
    options = parser.parse_args()
    header("Graph", "Estimated missing", ".5 to .7", ".7 to .9", "Above .9", "Mean gap")
    for name in options.graphs:
        if name == "people":
            truth = generate(3000, options.seed).edges
        else:
            truth = pl.concat(
                read_table(f"{name}:{split}").select(TRIPLE) for split in ("train", "valid", "test")
            )
        if name in ("people", "family"):  # their whole truth is known
            for withheld in (0.05, 0.3):
                report(
                    f"{name}, {withheld:.0%} withheld",
                    damaged(truth, withheld, 0, options.seed),
                    truth,
                )
        else:
            report(name, name, truth)


if __name__ == "__main__":
    main()
