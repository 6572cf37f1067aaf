"""Times each command as a whole process, and warm queries from Python and Cypher."""

import argparse
import statistics
from pathlib import Path

import polars as pl
from measure import header, kbinfer, row, seconds, workspace

from kbinfer import KnowledgeBase
from kbinfer.demo import QUERY, damaged
from kbinfer_loaders.people import generate
from kbinfer_loaders.sources import read_table


def commands(path: Path, source: str, effort: str, facts: pl.DataFrame) -> None:
    subject, relation, object_ = facts.row(0)
    for arguments in (
        ["--help"],
        ["load", source],
        ["train", "--effort", effort],
        ["infer"],
        ["anomalies"],
        ["predict", "-s", subject, "-r", relation],
        ["predict", "-s", subject, "-r", relation, "-o", object_],
        ["paths", subject, object_],
        ["cypher", QUERY],
    ):
        cost = kbinfer(path, *arguments)
        row(
            f"`{arguments[0]}`" + " of a whole fact" * ("-o" in arguments),
            f"{cost.seconds:.1f} s",
            f"{cost.megabytes:.0f} MB",
        )


def warm(path: Path, facts: pl.DataFrame) -> None:
    queries = facts.with_columns(object=pl.lit(""))
    with KnowledgeBase(path) as base:
        base.predict(queries=queries)
        for reasons in (False, True):
            rate = len(queries) / seconds(
                lambda reasons=reasons: base.predict(queries=queries, reasons=reasons)
            )
            row(
                f"Python, a batch of top-10 queries {'with' if reasons else 'without'} reasons",
                f"{rate:,.0f} a second",
                "",
            )
        single = [
            seconds(lambda query=query: base.predict(*query[:2]))
            for query in queries.head(200).rows()
        ]
        row(
            "Python, one query with reasons (median)",
            f"{1000 * statistics.median(single):.1f} ms",
            "",
        )
        row(
            "Cypher, the most probable inferred edges",
            f"{1000 * seconds(lambda: base.cypher(QUERY)):.0f} ms",
            "",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "source", nargs="?", default="fb15k-237", help="a file, a set, or a number of people"
    )
    parser.add_argument("--effort", default="standard")
    options = parser.parse_args()
    with workspace() as path:
        source = options.source
        if source.isdigit():
            source = str(path.with_name("people.csv"))
            damaged(generate(int(options.source)).edges, 0.1, 0, 0).write_csv(source)
        facts = (
            read_table(source)
            .select("subject", "relation", "object")
            .sample(5000, seed=0, shuffle=True, with_replacement=True)
        )
        header("Work", "Time", "Peak memory")
        commands(path, source, options.effort, facts)
        warm(path, facts)


if __name__ == "__main__":
    main()
