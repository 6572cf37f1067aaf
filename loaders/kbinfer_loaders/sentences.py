"""Turns parsed sentences into edges: words, tags, dependencies, mentions and patterns."""

import hashlib
import itertools
from collections.abc import Iterable, Iterator
from typing import IO

import polars as pl

from kbinfer_loaders import ANY_WORDS, MENTION, SAYS, TEXT, parses
from kbinfer_loaders.batch import (
    EDGE_COLUMNS,
    NAME_COLUMNS,
    PROPERTY_COLUMNS,
    REJECT_COLUMNS,
    Batch,
)
from kbinfer_loaders.linking import Linker, head_of
from kbinfer_loaders.parses import Bad, Sentence
from kbinfer_loaders.text import blocks

FORMATS = (".conllu", ".text")
_BATCH = 5000
_LONGEST_LINK = 4  # dependencies between two mentions
_MARKERS = ("case", "neg")
_FEWEST_USES, _MOST_PATTERNS = 3, 200


def _ancestors(sentence: Sentence, token: int) -> list[int]:
    chain = [token]
    while len(chain) <= _LONGEST_LINK and sentence.tokens[chain[-1]].head >= 0:
        chain.append(sentence.tokens[chain[-1]].head)
    return chain


def pattern(sentence: Sentence, first: int, second: int) -> str | None:
    """Return the words on the dependency path between two tokens, such as "X born in Y"."""
    up, down = _ancestors(sentence, first), _ancestors(sentence, second)
    top = next((token for token in up if token in down), None)
    if top is None or first == second or up.index(top) + down.index(top) > _LONGEST_LINK:
        return None
    path, tokens = {*up[: up.index(top) + 1], *down[: down.index(top)]}, sentence.tokens
    marks = {
        i
        for i, token in enumerate(tokens)
        if token.head in path
        and (token.relation in _MARKERS or token.lemma.lower() in ("not", "never"))
    }
    words = [
        {first: "X", second: "Y"}.get(i) or tokens[i].form.lower() for i in sorted(path | marks)
    ]
    if len(words) == 2:
        words.insert(1, f"({tokens[first if top == second else second].relation})")
    return " ".join(words).replace("/", " ")[:200]


def _batch(sentences: list[Sentence | Bad], linker: Linker) -> Batch:
    edges, names, properties = [], {}, []
    for sentence in (own for own in sentences if isinstance(own, Sentence)):
        id_ = TEXT + hashlib.sha256(repr(sentence[:2]).encode()).hexdigest()[:16]
        names[id_] = "sentence"
        properties.append((id_, "text", sentence.text, None))
        for i, (form, lemma, tag, head, relation) in enumerate(sentence.tokens):
            if tag != "PUNCT" or head < 0:
                token, word, kind = f"{id_}/{i}", f"{TEXT}word/{lemma.lower()}", f"{TEXT}tag/{tag}"
                names |= {token: form, word: lemma.lower(), kind: tag}
                edges += [(token, f"{TEXT}word", word), (token, f"{TEXT}tag", kind)]
                governor = id_ if head < 0 else f"{id_}/{head}"
                edges.append((governor, f"{TEXT}dep/{relation.replace(':', ' ')}", token))
        heads = [(head_of(sentence, *own[:2]), own.entity) for own in linker.mentions(sentence)]
        edges += [(entity, MENTION, f"{id_}/{head}") for head, entity in heads]
        real = [own for own in heads if not own[1].startswith(TEXT)]
        for (first, subject), (second, object_) in itertools.combinations(real, 2):
            if subject != object_ and (words := pattern(sentence, first, second)):
                edges.append((subject, SAYS + words, object_))
                properties.append((f"{id_}/{first}", "says", f"{object_}\t{SAYS}{words}", None))
    names, linker.new_names = names | linker.new_names, {}
    rejects = [own for own in sentences if isinstance(own, Bad)]

    def frame(rows: Iterable[tuple], columns: tuple[str, ...]) -> pl.DataFrame:
        return pl.DataFrame(list(rows), dict.fromkeys(columns, pl.String), orient="row")

    return Batch(
        edges=frame(edges, EDGE_COLUMNS),
        names=frame(names.items(), NAME_COLUMNS),
        properties=frame(properties, PROPERTY_COLUMNS),
        rejects=frame(((str(line), *rest) for line, *rest in rejects), REJECT_COLUMNS),
    )


def read(
    stream: IO[bytes], origin: str, kind: str, encoding: str, linker: Linker
) -> Iterator[Batch]:
    lines = (
        numbered
        for first, block in blocks(stream, origin, encoding)
        for numbered in enumerate(block.split("\n"), first)
    )
    sentences = parses.conllu(lines) if kind == ".conllu" else parses.raw(lines)
    while some := list(itertools.islice(sentences, _BATCH)):
        yield _batch(some, linker)


def common_patterns_only(edges: pl.LazyFrame, stored: list[str]) -> pl.LazyFrame:
    """Give all patterns that are rare, and that the graph does not have yet, one relation."""
    relation = pl.col("relation")
    counts = edges.filter(relation.str.starts_with(SAYS)).group_by("relation").len()
    counts = counts.filter(pl.col("len") >= _FEWEST_USES).sort("len", "relation", descending=True)
    kept = [*counts.head(_MOST_PATTERNS).collect()["relation"], *stored]
    rare = relation.str.starts_with(SAYS) & ~relation.is_in(kept)
    return edges.with_columns(relation=pl.when(rare).then(pl.lit(ANY_WORDS)).otherwise(relation))
