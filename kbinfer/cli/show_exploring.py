"""The results of the exploring commands, for people."""

import shlex
from collections import Counter
from pathlib import Path

from kbinfer.cli.show import Result
from kbinfer.report.terminal import say, table

_SHOWN = 20
_MEMBERS = 5


def rules(rows: list[Result]) -> None:
    columns = ["weight", "precision", "support"]
    cells = (
        [*(round(row[key], 3) for key in columns), [row["rule"], f"  {row['cypher']}"]]
        for row in rows
    )
    table([*columns, "rule, and its Cypher"], cells) if rows else say("It has learned no rule.")


def suggestions(rows: list[Result]) -> None:
    def described(row: Result) -> list[str]:
        title = row["id"] if row["id"] == row["name"] else f"{row['name']} ({row['id']})"
        return [title, *(f"  - {reason}" for reason in row["reasons"])]

    cells = ([round(row["score"], 2), described(row)] for row in rows)
    table(["score", "entity and reasons"], cells) if rows else say("There is nothing to suggest.")


def projected(result: Result) -> None:
    say(f"{result['people']:,} entities count as people (--people {result['people_like']}).")
    say(f"One value joins at most {result['group']:,} of them (--group).")
    table(["relation", "use", "edges"], (row.values() for row in result["types"]))
    if result["workspace"] is None:
        return say(f"This would make up to {result['edges_at_most']:,} edges. Nothing was made.")
    say(f"The people graph has {result['entities']:,} people and {result['triples']:,} edges. Try:")
    return say(f"  kbinfer --workspace {shlex.quote(result['workspace'])} evaluate --task relation")


def _doubling(rows: list[Result], key: str) -> list[tuple[str, int]]:
    counts: Counter[int] = Counter()
    for row in rows:
        counts[row[key].bit_length()] += row["count"]
    return [
        (f"{2 ** (b - 1):,} to {2**b - 1:,}" if b > 1 else str(b), n) for b, n in counts.items()
    ]


def statistics(result: Result) -> None:
    bound = f"at least {result['diameter']}, at most {result['diameter_at_most']}"
    shown: Result = {
        k: v for k, v in result.items() if isinstance(v, int | float) and "diameter" not in k
    }
    shown["mean_degree"] = round(result["mean_degree"], 2)
    shown["diameter"] = result["diameter"] if result["diameter_exact"] else bound
    for header, rows in (
        (["measure", "value"], ((key.replace("_", " "), value) for key, value in shown.items())),
        (["commonest types", "facts"], list(result["types"].items())[:_SHOWN]),
        (["degree", "entities"], _doubling(result["degrees"], "degree")),
        (["component size", "components"], _doubling(result["component_sizes"], "size")),
    ):
        table(header, rows)
        say()


def communities(rows: list[Result]) -> None:
    def described(row: Result) -> list[str]:
        return [
            row["description"],
            "  " + ", ".join(one["name"] for one in row["members"][:_MEMBERS]),
        ]

    if rows:
        table(
            ["size", "what they share, and some members"],
            ([r["size"], described(r)] for r in rows[:_SHOWN]),
        )
    say(f"Found {len(rows):,} communities." + " --json has them all." * (len(rows) > _SHOWN))


def mapped(rows: list[Result], output: Path | None) -> None:
    if output is None:
        table(list(rows[0]), (list(row.values()) for row in rows[:_MEMBERS]))
    where = f"Wrote them to {output}." if output else "--output map.html draws them."
    say(f"Placed {len(rows):,} entities. {where}")
