"""Walk strategies against exact walks, and bidirectional search against forward search."""

import argparse
import time
from pathlib import Path

import numpy as np
import polars as pl
from graphs import loaded, reciprocal_ranks
from matplotlib.figure import Figure
from measure import header, row

from kbinfer.models.ranking.fit import fit_terms
from kbinfer.models.ranking.samples import Settings
from kbinfer.models.ranking.terms import Ranker
from kbinfer.parallel import Workers
from kbinfer.walks import mass
from kbinfer.walks.features import LOGGED
from kbinfer.walks.search import Reach, search
from kbinfer.walks.trails import Hidden
from kbinfer_loaders.regions import regions

STRATEGIES = {
    "exact": (mass.EXACT, [1]),
    "fingerprinting": (mass.FINGERPRINTS, [30, 100, 1000, 10_000]),
    "particle filtering": (mass.PARTICLES, [30, 100, 1000, 10_000]),
    "fixed truncation": (mass.TRUNCATION, [100, 1000, 10_000]),
    "beam truncation": (mass.BEAM, [10, 100, 1000]),
}


def strategies(facts: int, plot: Path | None) -> None:
    whole, rng = loaded(pl.concat(regions(facts * 7 // 40, facts))), np.random.default_rng(0)
    hidden = rng.random(len(whole.facts)) < 400 / len(whole.facts)
    graph, test, figure = whole.without(hidden), whole.facts[hidden], Figure(layout="constrained")
    settings = Settings(LOGGED, 4, any_edge=2)  # as `train --model pra` sets them for this graph
    terms = fit_terms(graph, graph.facts, False, settings, 15_000, 0, Workers(2), id)
    axes, exact = figure.add_subplot(xlabel="milliseconds a query", ylabel="MRR", xscale="log"), 0.0
    header("Strategy", "Size", "Milliseconds a query", "Speed-up", "MRR")
    for name, (kind, sizes) in STRATEGIES.items():
        points = []
        for size in sizes:
            ranker = Ranker(graph, terms, np.arange(graph.size), None, mass.Strategy(kind, size))
            reciprocal_ranks(ranker, whole, test[np.unique(test[:, 1], return_index=True)[1]])
            began, mrr = time.perf_counter(), reciprocal_ranks(ranker, whole, test).mean()
            points.append((1000 * (time.perf_counter() - began) / len(test), mrr))
            exact = exact or points[0][0]
            row(name, size, points[-1][0], round(exact / points[-1][0]), mrr)
        axes.plot(*zip(*points, strict=True), "o-", label=name)
    axes.legend()
    if plot:
        figure.savefig(plot, dpi=90)


def searches(name: str) -> None:
    graph, exact = loaded(name), mass.Strategy(mass.EXACT, 1)
    walker, found = mass.Walker.of(graph.size), []
    header(f"Search to length 5 on {name}", "Milliseconds a pair", "Types")
    for label, near in (("forward", 5), ("bidirectional", 3)):
        reach, took = Reach(near, 5 - near, exact, 2**40), []
        found.append([])
        for s, r, o in np.random.default_rng(0).permutation(graph.facts)[:41].tolist():
            began, start = time.perf_counter(), (np.array([s], np.int32), np.ones(1))
            codes, _ = search(
                graph.adjacency, walker, graph.steps, *start, o, Hidden(s, 2 * r, o), reach, 0
            )
            took.append(time.perf_counter() - began)
            found[-1].append(set(codes.tolist()))
        row(label, 1000 * float(np.mean(took[1:])), sum(map(len, found[-1])))
    assert found[0] == found[1]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--facts", type=int, default=4_000_000)
parser.add_argument("--searched", nargs="*", default=["wn18rr", "family"])
parser.add_argument("--plot", type=Path, help="a PNG file")
options = parser.parse_args()
for searched in options.searched:
    searches(searched)
if options.facts:
    strategies(options.facts, options.plot)
