"""Times every command on generated graphs of growing size, as a process and warm from Python."""

import argparse
from collections import defaultdict
from pathlib import Path

from matplotlib.figure import Figure
from measure import header, kbinfer, row, seconds, workspace

from kbinfer import KnowledgeBase
from kbinfer_loaders import regions

A, B = "person-3000-0", "person-3001-0"
COMMANDS = {
    "train": (["train"], None),
    "infer": (["infer"], None),
    "anomalies": (["anomalies"], None),
    "predict": (["predict", "-s", A, "-r", "speaks"], lambda base: base.predict(A, "speaks")),
    "predict a relation": (["predict", "-s", A, "-o", B], lambda base: base.predict(A, None, B)),
    "paths": (["paths", A, B], lambda base: base.paths(A, B)),
    "rules": (["rules"], lambda base: base.rules()),
    "expand": (["expand", A, B], lambda base: base.expand(A, B)),
    "analyze": (["analyze"], None),
    "communities": (["communities", "--count", 10_000], None),
    "map": (["map"], None),
    "naive-bayes": (["train", "--model", "naive-bayes"], None),
    "flow": (["train", "--model", "flow"], None),
    "pra": (["train", "--model", "pra"], None),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "sizes", nargs="*", type=int, default=[40_000, 400_000, 4_000_000], help="facts"
)
parser.add_argument("--entities", type=int, help="default: 7 for 40 facts")
parser.add_argument("--only", nargs="*", default=list(COMMANDS))
parser.add_argument("--plot", type=Path, help="a PNG file")
options, costs = parser.parse_args(), defaultdict(list)

header("Facts", "Command", "Seconds", "Peak MB", "Warm, ms", "Held-out quality")
for size in options.sizes:
    with workspace() as path, KnowledgeBase(path) as base:
        regions.write(file := path.with_name("facts.tsv"), options.entities or size * 7 // 40, size)
        chosen = {"load": (["load", file], None)} | {name: COMMANDS[name] for name in options.only}
        for name, (arguments, call) in chosen.items():
            costs[name].append(cost := kbinfer(path, *arguments))
            warm = [seconds(lambda call=call: call(base)) for _ in range(2)] if call else []
            result = cost.json() if arguments[0] == "train" else {}
            quality = result.get("held_out_mrr") or result.get("held_out_accuracy") or ""
            shown = (
                f"{cost.seconds:.1f}",
                round(cost.megabytes),
                round(1000 * warm[1]) if warm else "",
            )
            row(f"{size:,}", name, *shown, quality)

if options.plot:
    figure = Figure(figsize=(11, 4.5), layout="constrained")
    for axes, field in zip(figure.subplots(1, 2), ("seconds", "megabytes"), strict=True):
        for i, (name, own) in enumerate(costs.items()):
            axes.loglog(
                options.sizes,
                [getattr(cost, field) for cost in own],
                "os"[i // 10] + "-",
                label=name,
            )
        axes.set(xlabel="facts", ylabel=field)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right")
    figure.savefig(options.plot, dpi=90)
