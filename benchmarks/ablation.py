"""What each part of the default model adds, on a set's validation split."""

import argparse

from graphs import examples, loaded, triples
from measure import header, row

from kbinfer.models.base import Options
from kbinfer.models.default.fit import fit
from kbinfer.models.default.plan import EMBEDDING, PRA, RULES, WALKS
from kbinfer.options import Effort
from kbinfer.progress import SILENT
from kbinfer.tasks.evaluate import evaluate_links, widened
from kbinfer.walks.between import CompiledPaths

PARTS = (WALKS, RULES, EMBEDDING)
VARIANTS = {
    "All parts": PARTS,
    **{f"Without {part}": tuple(own for own in PARTS if own != part) for part in PARTS},
    "With path ranking too": (*PARTS, PRA),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("sets", nargs="*", default=["fb15k-237", "wn18rr"])
parser.add_argument("--effort", type=Effort, default=Effort.QUICK)
options = parser.parse_args()
header("Set", *VARIANTS)
for name in options.sets:
    graph, valid, results = loaded(name), triples(f"{name}:valid"), []
    settings = Options(options.effort, valid=examples(graph, name))
    for parts in VARIANTS.values():
        reasoner = fit(graph, CompiledPaths(graph), settings, SILENT, parts).on(
            widened(graph, valid)
        )
        results.append(evaluate_links(reasoner, valid, [], settings.threads, SILENT)["mrr"])
    row(name, *results)
