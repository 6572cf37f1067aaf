"""Each command's result, for people."""

import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

from kbinfer.report.terminal import findings, say, table

Result = dict[str, Any]
_SHOWN_PATHS = 25


def _totals(result: Result) -> str:
    return "{triples:,} facts, {entities:,} entities and {relations:,} relations".format(**result)


def loaded(result: Result) -> None:
    if "domains" in result:
        say(
            f"The input has {_totals(result)}, and needs about {result['disk_bytes'] >> 20:,} MB "
            "of disk. Nothing was loaded."
        )
        table(["domain", "facts"], result["domains"].items())
    else:
        say(f"The graph has {_totals(result)}.")
    if result["left_out"]:
        table(["folded or left out", "count"], result["left_out"].items())
    if "rejected" in result:
        say(f"The bad lines are in {result['rejected']}.")


def connected(result: Result) -> None:
    say(
        f"Connected to {result['uri']}, "
        f"{'with writes allowed' if result['allow_writes'] else 'read-only'}."
    )
    say(f"The graph has {_totals(result)}. To change what counts, edit {result['scope']}.")


def server(result: Result) -> None:
    if not result["running"]:
        return say("Neo4j is not running. Any command that needs it starts it.")
    say(f"Neo4j is running at {result['uri']} (pid {result['pid']}).")
    return say(f"The user is {result['user']}, and the password is in {result['password_file']}.")


def status(result: Result) -> None:
    say(f"Workspace {result['workspace']} has {_totals(result)}.")
    if chosen := result["connection"]:
        say(
            f"It uses {chosen['uri']}, "
            f"{'with writes allowed' if chosen['allow_writes'] else 'read-only'}."
        )
    else:
        server(result["server"])
    for name, columns in (
        ("models", ["model", "effort", "trained", "held_out_mrr", "held_out_accuracy", "note"]),
        ("runs", ["id", "status", "model", "count"]),
    ):
        say(f"{name.capitalize()}:" if result[name] else f"There are no {name}.")
        if result[name]:
            table(columns, ([row.get(column) for column in columns] for row in result[name]))


def rows(result: list[Result]) -> None:
    table(list(result[0]), (list(row.values()) for row in result)) if result else say("No rows.")


def paths(result: Result) -> None:
    types, flow = result["path_types"], result["flow_graph"]
    if not types:
        return say("No path of up to three facts joins them. A higher --hub would search further.")
    table(["paths", "path type"], ([kind["paths"], kind["text"]] for kind in types[:_SHOWN_PATHS]))
    say()
    table(["flow graph"], ([edge["text"]] for edge in flow[:_SHOWN_PATHS]))
    more = " --json has them all." if max(len(types), len(flow)) > _SHOWN_PATHS else ""
    return say(f"{len(types):,} path types, and {len(flow):,} edges in the flow graph.{more}")


def reviewed(result: Result) -> None:
    say(f"Accepted {result['accepted']:,} findings, and rejected {result['rejected']:,}.")


def decisions(result: list[Result]) -> None:
    def state(row: Result) -> str:
        if row["superseded"]:
            return "superseded"
        return "stored" if row["stored"] else "not stored"

    if not result:
        return say("There are no decisions. `kbinfer review` makes them.")
    return table(
        ["when (UTC)", "who", "judged", "fact", "now", "comment"],
        (
            [
                row["at"][:16].replace("T", " "),
                row["by"],
                str(row["holds"]).lower(),
                f"{row['subject_name']}  {row['relation']}  {row['object_name']}",
                state(row),
                row["comment"],
            ]
            for row in result
        ),
    )


def undone(result: Result) -> None:
    effect = (
        "the graph before it is back"
        if result["kind"] == "replace"
        else f"{result['count']:,} edges are gone"
    )
    say(f"Undid run {result['run']}: {effect}.")


def trained(result: Result) -> None:
    say(
        f"Trained the {result['model']} model on {result['facts']:,} facts in "
        f"{result['seconds']:.0f} s."
    )
    if "held_out_accuracy" in result:
        say(
            f"On {result['held_out_queries']:,} held-out pairs its accuracy is "
            f"{result['held_out_accuracy']:.3f}; the commonest relation gives "
            f"{result['baseline_accuracy']:.3f}."
        )
        return
    say(
        f"On {result['held_out_queries']:,} held-out queries its MRR is "
        f"{result['held_out_mrr']:.3f}; ranking by popularity gives {result['baseline_mrr']:.3f}."
    )
    say(
        f"Probabilities assume that {result['missing']:.1%} of the true facts are missing; "
        "--missing sets this."
    )


def answers(result: list[Result]) -> None:
    findings(result) if result else say("There is nothing to report.")


def inferred(result: Result, best: list[Result]) -> None:
    if best:
        findings(best)
    where = (
        f"Wrote them as run {result['run']}" if result["run"] else "Nothing was written to Neo4j"
    )
    say(f"Inferred {result['count']:,} facts. {where}.")


def whole_run(result: Result) -> None:
    loaded(result["load"])
    trained(result["train"])
    inferred(result["infer"], [])
    say("The most doubtful stored facts:")
    answers(result["anomalies"])


def evaluated(result: Result) -> None:
    if "errors" in result:
        columns = ["planted", "precision@1%", "precision@5%", "caught"]
        table(
            ["errors", *columns],
            ([kind, *map(own.get, columns)] for kind, own in result["errors"].items()),
        )
    else:
        table(
            ["measure", "value"],
            (item for item in result.items() if isinstance(item[1], int | float)),
        )


def demo(result: Result) -> None:
    say(f"Generated a graph of people with {_totals(result)}.")
    trained(result["train"])
    say()
    say(
        f"Withheld {result['withheld']:,} true facts. "
        f"Of {result['inferred']:,} inferred facts, {result['withheld_found']:,} are among them:"
    )
    findings(result["best_inferred"])
    say()
    say(
        f"Planted {result['planted']:,} false facts. "
        f"Of as many most doubtful facts, {result['planted_found']:,} are among them:"
    )
    findings(result["most_doubtful"])
    on_path = Path(shutil.which("kbinfer") or "").parent == Path(sys.executable).parent
    on_path &= "UV_RUN_RECURSION_DEPTH" not in os.environ  # or PATH is not the shell's own
    program = ["kbinfer"] if on_path else [sys.executable, "-m", "kbinfer"]
    say()
    say("The demo's server is stopped. This starts it again, and queries the results:")
    say(
        f"  {shlex.join([*program, '--workspace', result['workspace'], 'cypher', result['query']])}"
    )
