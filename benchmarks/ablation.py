"""What each part of the default model adds, on a set's validation split."""

import argparse

import numpy as np
from measure import row

from kbinfer.graph import Graph
from kbinfer.models.base import Options
from kbinfer.models.default.fit import fit
from kbinfer.models.default.plan import EMBEDDING, RULES, WALKS
from kbinfer.options import Effort
from kbinfer.progress import SILENT
from kbinfer.tasks.evaluate import evaluate_links, widened
from kbinfer.walks.between import CompiledPaths
from kbinfer_loaders.sources import read_table

PARTS = (WALKS, RULES, EMBEDDING)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sets", nargs="*", default=["fb15k-237", "wn18rr"])
parser.add_argument("--effort", type=Effort, default=Effort.QUICK)
options = parser.parse_args()
row("Set", "All parts", *(f"Without {part}" for part in PARTS))
row(*["---"] * 5)
for name in options.sets:
    train, valid, test = (
        tuple(
            read_table(f"{name}:{split}")[part].to_list()
            for part in ("subject", "relation", "object")
        )
        for split in ("train", "valid", "test")
    )
    graph, results = Graph.from_triples(*train), []
    examples = graph.encode(*valid)
    settings = Options(options.effort, valid=examples[np.all(examples >= 0, axis=1)])
    for left_out in (None, *PARTS):
        model = fit(
            graph,
            CompiledPaths(graph),
            settings,
            SILENT,
            tuple(part for part in PARTS if part != left_out),
        )
        reasoner = model.on(widened(graph, valid, test))
        results.append(evaluate_links(reasoner, valid, [test], settings.threads, SILENT)["mrr"])
    row(name, *results)
