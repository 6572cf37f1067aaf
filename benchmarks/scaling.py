"""Times every command on generated graphs of growing size, as a process and warm from Python."""

import argparse
import json
import shlex
from collections import defaultdict
from functools import partial
from pathlib import Path

import generated
from matplotlib.figure import Figure
from measure import header, kbinfer, row, seconds, workspace

from kbinfer import KnowledgeBase

A, B, QUERY = "person-3000-0", "person-3001-0", "MATCH ()-[i:INFERRED]->() RETURN count(i)"
#: Each command's arguments, and the same as a call. {r} is the relation that is asked about.
COMMANDS = {
    "load": ("load {train}", lambda kb, at: kb.load(at["train"], replace=True, force=True)),
    "train": ("train --effort {effort}", lambda kb, at: kb.train(effort=at["effort"])),
    "evaluate": ("evaluate --test {test}", lambda kb, at: kb.evaluate(test=at["test"])),
    "infer": ("infer", lambda kb, at: kb.infer()),
    "infer one relation": ("infer --relation {r}", lambda kb, at: kb.infer(relations=[at["r"]])),
    "anomalies": ("anomalies", lambda kb, at: kb.anomalies()),
    "predict": ("predict -s {a} -r {r}", lambda kb, at: kb.predict(at["a"], at["r"])),
    "predict a pair": ("predict -s {a} -o {b}", lambda kb, at: kb.predict(at["a"], None, at["b"])),
    "paths": ("paths {a} {b}", lambda kb, at: kb.paths(at["a"], at["b"])),
    "rules": ("rules", lambda kb, at: kb.rules()),
    "expand": ("expand {a} {b}", lambda kb, at: kb.expand(at["a"], at["b"])),
    "recommend": ("recommend --node {b} -r {r}", lambda kb, at: kb.recommend([at["b"]], at["r"])),
    "status": ("status", lambda kb, at: kb.status()),
    "cypher": (f"cypher '{QUERY}'", lambda kb, at: kb.cypher(QUERY)),
    "analyze": ("analyze", lambda kb, at: kb.analyze()),
    "communities": ("communities", lambda kb, at: kb.communities()),
    "map": ("map --top 5000", lambda kb, at: kb.map(top=5000)),
    "project": ("project --dry-run", lambda kb, at: kb.project(dry_run=True)),
    "report": ("report --output {page}", lambda kb, at: kb.report(at["page"])),
    **{
        f"train {name}": (
            f"train --model {name} --effort quick",
            lambda kb, at, name=name: kb.train(name, effort="quick"),
        )
        for name in ("naive-bayes", "flow", "pra")
    },
    "undo": ("undo", None),  # these three change what a second call would find
    "review": ("review --file {decisions}", None),
    "load more": ("load {test}", None),
}
_QUALITIES = ("held_out_mrr", "held_out_accuracy", "mrr", "count")


def measure(size: int, options: argparse.Namespace, costs: dict) -> None:
    with workspace() as path, KnowledgeBase(path) as base:
        generated.write(folder := path.parent, size, options)
        at = {name: folder / f"{name}.txt" for name in ("train", "test", "decisions")}
        at |= {"a": generated.HUB if options.hub else A, "b": B, "page": folder / "report.html"}
        at["effort"], at["r"] = options.effort, "speaks_0" if options.split > 1 else "speaks"
        at["decisions"].write_text(f"subject,relation,object,decision\n{A},{at['r']},{B},true\n")
        for name in options.only:
            line, call = COMMANDS[name]
            cost = kbinfer(path, *(word.format(**at) for word in shlex.split(line)))
            warm = ""
            if call and cost.seconds < options.python_below:
                repeats = 2 if cost.seconds < 5 else 1
                warm = [seconds(partial(call, base, at)) for _ in range(repeats)][-1]
            result = cost.json() if isinstance(cost.json(), dict) else {}
            quality = next((result[key] for key in _QUALITIES if key in result), "")
            row(f"{size:,}", name, f"{cost.seconds:.1f}", round(cost.megabytes), warm, quality)
            costs[name][str(size)] = cost[:2]


def plot(costs: dict, path: Path) -> None:
    figure = Figure(figsize=(12, 6), layout="constrained")
    for column, axes in enumerate(figure.subplots(1, 2)):
        for i, (name, own) in enumerate(costs.items()):
            points = sorted((int(size), cost[column]) for size, cost in own.items())
            axes.loglog(*zip(*points, strict=True), ["o-", "s--", "^:"][i // 10], label=name)
        axes.set(xlabel="facts", ylabel=["seconds", "peak MB"][column])
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right")
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("facts", nargs="*", type=int, default=[40_000, 400_000, 4_000_000])
    generated.add_options(parser)
    parser.add_argument("--effort", default="standard", help="of the default model")
    usual = [name for name in COMMANDS if name != "infer one relation"]
    parser.add_argument("--only", nargs="*", choices=COMMANDS, default=usual)
    parser.add_argument(
        "--python-below",
        type=float,
        default=float("inf"),
        metavar="SECONDS",
        help="repeat only the quicker commands from Python",
    )
    parser.add_argument("--plot", type=Path, help="a PNG file")
    parser.add_argument(
        "--keep", type=Path, help="a JSON file that gathers costs over several runs"
    )
    options = parser.parse_args()
    kept = options.keep and options.keep.exists() and json.loads(options.keep.read_text())
    costs = defaultdict(dict, kept or {})
    header("Facts", "Command", "Seconds", "Peak MB", "From Python, seconds", "Quality or count")
    for size in options.facts:
        measure(size, options, costs)
        if options.keep:
            options.keep.write_text(json.dumps(costs))
    if options.plot:
        plot(costs, options.plot)


if __name__ == "__main__":
    main()
