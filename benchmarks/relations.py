"""Which relation joins a pair: on the people graph of FB13, and on the public splits."""

import argparse
import time

import numpy as np
from graphs import examples, loaded, triples
from measure import header, kbinfer, row, workspace

from kbinfer.models.base import Options
from kbinfer.models.registry import fit_relater
from kbinfer.options import ModelName
from kbinfer.progress import SILENT
from kbinfer.tasks.evaluate import widened
from kbinfer.tasks.relations import evaluate_relations
from kbinfer.walks.between import CompiledPaths

MODELS = ("majority", "naive-bayes", "flow", "default")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--sets", nargs="*", default=["fb15k-237", "wn18rr"])
parser.add_argument("--groups", nargs="*", type=int, default=[50, 10])
options = parser.parse_args()

header("Set", "Hits@1", "Seconds to fit")
for name in options.sets:
    graph, test, valid = loaded(name), triples(f"{name}:test"), triples(f"{name}:valid")
    settings, began = Options(valid=examples(graph, name)), time.perf_counter()
    model = fit_relater(ModelName.DEFAULT, graph, CompiledPaths(graph), settings, SILENT)
    took, reasoner = time.perf_counter() - began, model.on(widened(graph, test, valid))
    facts = [reasoner.graph.encode(*split) for split in (test, valid)]
    row(
        name,
        evaluate_relations(reasoner, facts[0], np.concatenate(facts), 2, SILENT)["hits@1"],
        round(took),
    )

header("FB13 people", "Pairs tested", *MODELS)
with workspace() as source:
    kbinfer(source, "load", "fb13") if options.groups else None
    for group in options.groups:
        with workspace() as path:
            kbinfer(source, "project", "--into", path, "--group", group, "--exclude", "religion")
            for test in ([], ["--withhold", 0.2])[: 1 + (group == 50)]:
                results = [
                    kbinfer(path, "evaluate", "--task", "relation", "--model", model, *test).json()
                    for model in MODELS
                ]
                label = f"G = {group}, " + (
                    "20% of source facts withheld" if test else "pairs held out"
                )
                row(label, f"{results[0]['pairs']:,}", *(own["accuracy"] for own in results))
