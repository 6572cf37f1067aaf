"""Parsed sentences: read from CoNLL-U, or made from raw text by spaCy."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple
from urllib.parse import unquote

from kbinfer_loaders.batch import MOST_ID_BYTES
from kbinfer_loaders.errors import LoadError

PIPELINE = "KBINFER_SPACY"
MOST_TOKENS = 2000  # in a sentence
_COLUMNS = 10
_BRACKETS = re.compile(r"\(([^()]+)(\)?)|([^()]+)\)")
_USUAL_FIELDS = ("eid", "etype", "head", "other", "identity")

Lines = Iterable[tuple[int, str]]


class Token(NamedTuple):
    """`head` is the position of the governing token, or -1."""

    form: str
    lemma: str
    tag: str
    head: int
    relation: str


class Mention(NamedTuple):
    start: int
    stop: int
    entity: str


class Sentence(NamedTuple):
    """`given` has the mentions whose entity the input names. `opens` is true for a new document."""

    text: str
    tokens: list[Token]
    given: list[Mention]
    opens: bool


class Bad(NamedTuple):
    line: int
    cause: str
    text: str


def _given(miscs: list[str], fields: list[str]) -> list[Mention]:
    """Read `Entity=ID` on a token, or CorefUD's brackets with an `identity` field."""
    mentions, opened = [], {}
    for at, misc in enumerate(miscs):
        value = next((part[7:] for part in misc.split("|") if part.startswith("Entity=")), "")
        if value and not _BRACKETS.match(value):
            mentions.append(Mention(at, at + 1, unquote(value)))
        for opening, closed, closing in _BRACKETS.findall(value):
            parts = dict(zip(fields, opening.split("-", len(fields) - 1), strict=False))
            key = closing or parts[fields[0]]
            if opening:
                opened[key] = at, unquote(parts.get("identity", ""))
            if (closed or closing) and key in opened:
                start, identity = opened.pop(key)
                mentions += [Mention(start, at + 1, identity)] * bool(identity)
    return mentions


def _problem(rows: list[tuple[int, list[str]]]) -> Bad | None:
    for place, (line, row) in enumerate(rows, 1):
        cause = None
        if len(row) != _COLUMNS:
            cause = f"expected 10 tab-separated fields, found {len(row)}. Write _ for an empty one"
        elif row[0] != str(place):
            cause = f"expected token {place}, found {row[0]!r}. Put a blank line between sentences"
        elif not row[6].isdecimal() or int(row[6]) > len(rows):
            cause = f"the head {row[6]!r} is no token of this sentence. Give its number, or 0"
        elif (
            place > MOST_TOKENS
            or max(len(row[i].encode()) for i in (1, 2, 3, 7)) > MOST_ID_BYTES // 2
        ):
            cause = f"the limit is {MOST_TOKENS:,} tokens of {MOST_ID_BYTES // 2:,} bytes. Split it"
        if cause:
            return Bad(line, cause, "\t".join(row))
    return None


def conllu(lines: Lines) -> Iterator[Sentence | Bad]:
    """Multiword ranges and empty nodes are passed over."""
    rows: list[tuple[int, list[str]]] = []
    text, opens, fields = "", True, list(_USUAL_FIELDS)
    for number, line in chain(lines, [(0, "")]):
        if line.startswith("#"):
            key, _, value = (part.strip() for part in line[1:].partition("="))
            text, opens = value if key == "text" else text, opens or key.startswith("newdoc")
            fields = value.split("-") if key == "global.Entity" else fields
        elif line.strip():
            rows += [] if re.match(r"\d+[-.]\d+\t", line) else [(number, line.strip().split("\t"))]
        elif rows:
            if bad := _problem(rows):
                yield bad
            else:
                tokens = [
                    Token(r[1], r[1] if r[2] == "_" else r[2], r[3], int(r[6]) - 1, r[7])
                    for _, r in rows
                ]
                text = text or " ".join(token.form for token in tokens)
                yield Sentence(text, tokens, _given([r[9] for _, r in rows], fields), opens)
            rows, text, opens = [], "", False


def raw(lines: Lines) -> Iterator[Sentence]:
    """Each line is a document."""
    name = os.environ.get(PIPELINE) or "en_core_web_sm"
    try:
        import spacy

        parser = spacy.load(name, exclude=["ner"])
    except (ImportError, OSError) as error:
        raise LoadError(
            f"Raw text needs spaCy and its pipeline {name}. In the clone, run "
            "`pip install '.[text]'` and "
            f"`python -m spacy download en_core_web_sm`, or name another pipeline in {PIPELINE}."
        ) from error
    for document in parser.pipe(" ".join(line.split()) for _, line in lines if line.strip()):
        for span in document.sents:
            tokens = [
                Token(
                    t.text,
                    t.lemma_ or t.text,
                    t.pos_,
                    -1 if t.head == t else t.head.i - span.start,
                    t.dep_.lower(),
                )
                for t in span
            ]
            yield Sentence(span.text, tokens, [], span.start == 0)
