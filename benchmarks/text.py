"""Path ranking on facts alone, on text alone, and on both. The real text needs spaCy."""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from graphs import loaded, reciprocal_ranks, triples
from measure import header, row

from kbinfer.graph import Graph, distinct_facts
from kbinfer.models.ranking.fit import fit_terms
from kbinfer.models.ranking.samples import Settings
from kbinfer.models.ranking.terms import Ranker
from kbinfer.parallel import Workers
from kbinfer.walks.features import LOGGED
from kbinfer_loaders import stories
from kbinfer_loaders.datasets import fetch
from kbinfer_loaders.people import generate


def compare(label: str, whole: Graph, examples: np.ndarray, test: np.ndarray) -> None:
    """All three learn from the same examples, and none sees a test fact."""
    text, hidden, results = whole.is_text[whole.facts[:, 1]], whole.mask(test), []
    for unseen in (text, ~text, hidden):
        view = whole.without(unseen | hidden)
        terms = fit_terms(
            view, distinct_facts(examples), False, Settings(LOGGED, 3), 20_000, 0, Workers(2), id
        )
        results.append(
            reciprocal_ranks(Ranker(view, terms, np.arange(view.size)), whole, test).mean()
        )
    row(label, len(test), *results)


def generated(folder: Path) -> None:
    people = generate(3000, 100)
    (folder / "told.conllu").write_text(stories.corpus(people, 0.5, 100))
    whole = loaded(people.edges, folder / "told.conllu", names=people.names)
    told = whole.facts[np.isin(whole.facts[:, 1], whole.relations.find_all(stories.RELATIONS))]
    for share in (0.2, 0.5):
        tested = np.random.default_rng(0).random(len(told)) < share
        compare(f"generated people, {share:.0%} withheld", whole, told[~tested], told[tested])


def real(folder: Path) -> None:
    """Test on the judged-true deaths that have both ends in FB13, and learn from the others."""
    items = json.loads(fetch("google-re/pod_augment-200526.json").read_text())
    items = [item for item in items if "needs_entry" not in (item["sub"], item["obj"])]
    snippets = (" ".join(own["snippet"].split()) for item in items for own in item["evidences"])
    (folder / "snippets.text").write_text("\n".join(snippets))
    deaths = {
        (
            item["sub"].lower().replace(" ", "_"),
            "place_of_death",
            item["obj"].lower().replace(" ", "_"),
        )
        for item in items
        if item["maj_vote"] == "yes"
    }
    known = {end for column in triples("fb13")[::2] for end in column}
    whole = loaded("fb13", sorted(deaths), folder / "snippets.text")
    facts = whole.encode(*map(list, zip(*sorted(deaths), strict=True)))
    tested = np.array([s in known and o in known for s, _, o in sorted(deaths)])
    others = whole.facts_of(facts[0, 1])
    others = others[~np.isin(others[:, 0], facts[:, 0])]
    others = np.random.default_rng(0).permutation(others)[: len(facts)]
    compare("google-re with FB13", whole, np.concatenate([facts[~tested], others]), facts[tested])


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("corpora", nargs="*", default=["generated", "real"])
header("Corpus", "Queries", "Facts alone", "Text alone", "Both")
for corpus in parser.parse_args().corpora:
    with tempfile.TemporaryDirectory() as place:
        {"generated": generated, "real": real}[corpus](Path(place))
