"""Made-up sentences about generated people, already parsed, as CoNLL-U."""

import numpy as np
import polars as pl

from kbinfer_loaders.people import People

#: Each word is form/tag/head/dependency. X and Y stand for a fact's subject and object.
_TOLD = {
    "born_in": (
        "X/PROPN/3/nsubj:pass was/AUX/3/aux:pass born/VERB/0/root in/ADP/5/case Y/PROPN/3/obl",
        "Y/PROPN/4/nsubj is/AUX/4/cop the/DET/4/det birthplace/NOUN/0/root "
        "of/ADP/6/case X/PROPN/4/nmod",
    ),
    "lives_in": (
        "X/PROPN/2/nsubj lives/VERB/0/root in/ADP/4/case Y/PROPN/2/obl",
        "X/PROPN/2/nsubj settled/VERB/0/root in/ADP/4/case Y/PROPN/2/obl",
    ),
    "works_at": (
        "X/PROPN/2/nsubj works/VERB/0/root for/ADP/4/case Y/PROPN/2/obl",
        "Y/PROPN/2/nsubj hired/VERB/0/root X/PROPN/2/obj",
    ),
    "married_to": ("X/PROPN/2/nsubj married/VERB/0/root Y/PROPN/2/obj",),
    "child_of": ("Y/PROPN/2/nsubj raised/VERB/0/root X/PROPN/2/obj",),
    "wrote": ("X/PROPN/2/nsubj wrote/VERB/0/root Y/PROPN/2/obj",),
}
#: The same for pairs that the relation does not join.
_IDLE = {
    "born_in": ("X/PROPN/2/nsubj lectured/VERB/0/root in/ADP/4/case Y/PROPN/2/obl",),
    "works_at": ("Y/PROPN/2/nsubj sued/VERB/0/root X/PROPN/2/obj",),
    "married_to": ("X/PROPN/2/nsubj met/VERB/0/root Y/PROPN/2/obj",),
    "wrote": ("X/PROPN/2/nsubj read/VERB/0/root Y/PROPN/2/obj",),
}
RELATIONS = tuple(_TOLD)


def _sentence(template: str, ends: dict[str, str], names: dict[str, str]) -> str:
    rows, words = [], []
    for number, word in enumerate(template.split(), 1):
        form, tag, head, relation = word.split("/")
        words.append(names[ends[form]] if form in ends else form)
        misc = f"Entity={ends[form]}" if form in ends else "_"
        rows.append(f"{number}\t{words[-1]}\t_\t{tag}\t_\t_\t{head}\t{relation}\t_\t{misc}\n")
    return f"# text = {' '.join(words)}.\n{''.join(rows)}\n"


def corpus(people: People, share: float, seed: int) -> str:
    """Tell a share of the true facts of some relations, among as many sentences that tell none."""
    rng, names, sentences = np.random.default_rng(seed), dict(people.names.rows()), []
    shuffled = people.edges.with_columns(pl.col("object").shuffle(seed).over("relation"))
    for edges, templates in ((people.edges, _TOLD), (shuffled, _IDLE)):
        for subject, relation, object_ in edges.iter_rows():
            if relation in templates and rng.random() < share:
                template = templates[relation][rng.integers(len(templates[relation]))]
                sentences.append(_sentence(template, {"X": subject, "Y": object_}, names))
    return "".join(sentences)
