"""How fast `load` parses tables and a Freebase-style dump, and in how much memory."""

import argparse
import sys
from pathlib import Path

import polars as pl
from measure import header, row, run, workspace

from kbinfer_loaders.people import generate

READ = """
import sys, time, pathlib
from kbinfer_loaders.batch import ReadOptions
from kbinfer_loaders.spool import spool
began = time.perf_counter()
spool([sys.argv[1]], None, ReadOptions(), pathlib.Path(sys.argv[2]), False, lambda rows: None)
print(time.perf_counter() - began)
"""


def dump(edges: pl.DataFrame, path: Path, rounds: int) -> int:
    """Write each fact once, and beside it `rounds` times two lines that are left out."""
    iri = "<http://rdf.freebase.com/ns/{}>"
    fact = f"{iri.format('m.{}')}\t{iri.format('people.person.{}')}\t{iri.format('m.{}')}\t."
    key = f'{iri.format("m.{}")}\t{iri.format("type.object.key")}\t"/wikipedia/en/{{}}"\t.'
    name = f'{iri.format("m.{}")}\t{iri.format("type.object.name")}\t"{{}}"@fr\t.'
    lines = [
        pl.format(fact, *edges.columns),
        *[pl.format(form, "subject", "object") for form in (key, name)] * rounds,
    ]
    with path.open("wb") as file:
        for line in lines:
            edges.select(line).write_csv(file, include_header=False, quote_style="never")
    return len(edges) * len(lines)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--people", type=int, default=200_000)
edges = generate(parser.parse_args().people).edges
with workspace() as path:
    edges.write_csv(path.with_name("facts.csv"))
    edges.write_csv(path.with_name("facts.tsv"), separator="\t")
    lines = {"facts.tsv": len(edges), "facts.csv": len(edges)}
    few = edges.sample(fraction=0.1, seed=0)
    lines |= {
        name: dump(few, path.with_name(name), rounds)
        for name, rounds in (("dump.nt", 1), ("long-dump.nt", 10))
    }
    del edges
    header("Input", "Lines", "Lines a second", "Peak MB")
    for name, count in lines.items():
        cost = run(sys.executable, "-c", READ, path.with_name(name), path.with_name("spool"))
        row(name, f"{count:,}", f"{count / cost.json():,.0f}", round(cost.megabytes))
