"""`recommend` on the citations of aan, and `expand` on the names of gum."""

import argparse
import re
from collections import Counter, defaultdict
from urllib.parse import unquote

import numpy as np
from graphs import average_precision, loaded
from measure import header, row

from kbinfer.models.ranking.terms import Ranker, restarting, weighted
from kbinfer.tasks import history
from kbinfer.tasks.expand import likeness, peers, traits
from kbinfer.tasks.fit_recommender import fit_recommender
from kbinfer.tasks.recommend import attributes, candidates, query_of, ranked
from kbinfer.tasks.suggestions import Tracer
from kbinfer.walks.mass import PARTICLES, Strategy
from kbinfer_loaders.datasets import corpus_files

TOP = 1000
CAREFUL = Strategy(PARTICLES, 100_000)  # so that sampling does not hold the baseline back


def precision(found: tuple[np.ndarray, np.ndarray], right: np.ndarray) -> float:
    return average_precision(found[1], np.isin(found[0], right), len(right))


def references(year: int) -> None:
    graph = loaded("aan")
    cites, times = (
        graph.relations.find("cites"),
        history.times_by(graph, graph.relations.find("year")),
    )
    past, same = history.without_entities(graph, times >= year), np.arange(graph.size)
    allowed, cited = candidates(past, cites), past.holders(2 * cites + 1)
    rankers = {
        "recommend": Ranker(past, fit_recommender(past, cites, times, 0), same, allowed),
        "rwr": Ranker(past, restarting(np.array([2 * cites])), same, allowed, CAREFUL),
    }
    most, results = np.argsort(-cited[1])[:TOP], defaultdict(list)
    for paper in np.random.default_rng(0).permutation(np.flatnonzero(times == year))[:600].tolist():
        right = graph.neighbours(paper, 2 * cites)
        if len(right := right[times[right] < year]):
            nodes = np.concatenate(attributes(graph, paper, cites))
            query = query_of(graph, past, cites, nodes, np.ones(len(nodes)))
            for name, ranker in rankers.items():
                results[name].append(precision(ranked(ranker, query, TOP), right))
            results["most cited"].append(precision((cited[0][most], cited[1][most]), right))
    header(f"References of {len(results['rwr'])} papers of {year}", "MAP")
    for name, own in results.items():
        row(name, float(np.mean(own)))


def names(kind: str) -> None:
    """The corpus's entity types are read here alone. They are not in the graph.

    Both methods rank all names that the corpus identifies, since only those have a known type.
    """
    graph, kinds = loaded("gum"), defaultdict(Counter)
    for _, stream in corpus_files():
        for mention in re.findall(r"\((\d+-[^()|\s]+)", stream.read().decode()):
            if len(fields := mention.split("-", 7)) == 8:
                kinds[graph.ids.find(unquote(fields[7]))][fields[1]] += 1
    right = np.array([e for e, own in kinds.items() if e >= 0 and own.most_common(1)[0][0] == kind])
    rng, results = np.random.default_rng(0), defaultdict(list)
    for _ in range(30):
        seeds = np.sort(rng.choice(right, 4, replace=False))
        allowed = np.isin(np.arange(graph.size), list(kinds))
        walker = Ranker(graph, restarting(np.array([0])), np.arange(graph.size), allowed, CAREFUL)
        others = np.setdiff1d(np.flatnonzero(allowed), seeds)
        alike = likeness(graph, traits(Tracer(graph, None), seeds, peers(graph, seeds)))
        walked = ranked(walker, weighted(0, [seeds], [np.ones(4)]), len(others))
        for name, found in (("expand", (others, alike[others])), ("rwr", walked)):
            results[name].append(precision(found, np.setdiff1d(right, seeds)))
    header(f"{len(right)} names of kind {kind}, among {allowed.sum():,}", "MAP")
    for name, own in results.items():
        row(name, float(np.mean(own)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--year", type=int, default=2011, help="2010 is for tuning")
    parser.add_argument("--kind", default="person", help="place and organization are for tuning")
    options = parser.parse_args()
    references(options.year)
    names(options.kind)
