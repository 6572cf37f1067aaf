"""Reads N-Triples, N-Quads and Turtle.

Oxigraph parses the text and writes it back as canonical lines, which are then sorted in bulk.
"""

import itertools
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from typing import IO

import polars as pl
import pyoxigraph
from pyoxigraph import RdfFormat

from kbinfer_loaders import terms
from kbinfer_loaders.batch import MOST_ID_BYTES, REJECT_COLUMNS, Batch, ReadOptions
from kbinfer_loaders.text import blocks

FORMATS = {".nt": RdfFormat.N_TRIPLES, ".nq": RdfFormat.N_QUADS, ".ttl": RdfFormat.TURTLE}
_TURTLE_BATCH = 50_000
_SPACE_IN_IRI = r"(?m)^(?:(?:<[^> ]*>|_:\S+) ){0,2}<[^>\n ]*[ \n]"
_OBJECT = (
    r"^(?:<(?P<iri>[^<>]*)>|(?P<blank>_:\S+)"
    r'|(?P<text>"(?:[^"\\]|\\.)*")(?:@[\w-]+|\^\^<[^>]*?(?P<datatype>\w*)>)?)'
)

Reject = tuple[int, str, str]


def sniff(start: bytes) -> str | None:
    """Return the suffix of the format that a file begins like. Dumps often have none."""
    text = re.sub(rb"(?m)^\s*#.*", b"", start.removeprefix(b"\xef\xbb\xbf")).lstrip()
    if re.match(rb"(?i)@?prefix\s+[\w.-]*:\s*<|@?base\s+<", text):
        return ".ttl"
    return (
        ".nq" if re.match(rb"(<[^>\s]*>|_:\S+)\s*<[^>\s]*>\s*[<_\"].*\.\s*(\n|$)", text) else None
    )


def _canonical(quads: Iterator[pyoxigraph.Quad]) -> str:
    text = (pyoxigraph.serialize(quads, format=RdfFormat.N_QUADS) or b"").decode()
    if pl.Series([text]).str.contains(_SPACE_IN_IRI).item():
        raise SyntaxError("an IRI holds a space")
    return text


def _cause(error: SyntaxError) -> str:
    return re.sub(r"^Parser error [^:]*: ", "", str(error.msg)).rstrip(".") + ". Mend the line"


def _parse_lines(text: str, first: int, kind: str, rejects: list[Reject]) -> str:
    """Parse leniently, which admits relative IRIs. Halve a block that fails, down to its lines."""
    try:
        return _canonical(pyoxigraph.parse(text, FORMATS[kind], lenient=True))
    except SyntaxError as error:
        middle = text.find("\n", len(text) // 2)
        middle = text.rfind("\n") if middle < 0 else middle
        if middle < 0:
            rejects.append((first, _cause(error), text))
            return ""
    head, tail = text[:middle], text[middle + 1 :]
    return _parse_lines(head, first, kind, rejects) + _parse_lines(
        tail, first + head.count("\n") + 1, kind, rejects
    )


def _turtle(stream: IO[bytes], rejects: list[Reject]) -> Iterator[pyoxigraph.Quad]:
    if stream.peek(3).startswith(b"\xef\xbb\xbf"):  # type: ignore[attr-defined]
        stream.read(3)
    parser = pyoxigraph.parse(stream, RdfFormat.TURTLE, lenient=True)
    while True:
        try:
            yield from parser
            return
        except SyntaxError as error:
            rejects.append((error.lineno or 0, _cause(error), ""))


def _texts(
    stream: IO[bytes], origin: str, kind: str, encoding: str, rejects: list[Reject]
) -> Iterator[str]:
    if kind != ".ttl":
        for first, text in blocks(stream, origin, encoding, allow_nul=True):
            yield _parse_lines(text, first, kind, rejects)
        return
    quads = _turtle(stream, rejects)
    while batch := list(itertools.islice(quads, _TURTLE_BATCH)):
        text = (pyoxigraph.serialize(batch, format=RdfFormat.N_QUADS) or b"").decode()
        yield _parse_lines(text, 0, ".nq", rejects)
    yield ""


def _kept(rows: pl.DataFrame, column: str, left_out: Counter[str]) -> pl.DataFrame:
    """Drop and count the rows whose `column` names a cause for leaving them out."""
    dropped = ~pl.col(column).is_in([terms.NAME, terms.TYPE, terms.SCHEMA, terms.FACT])
    left_out.update(dict(rows.filter(dropped)[column].value_counts().iter_rows()))
    return rows.filter(~dropped)


def _sorted(text: str, blank_prefix: str, options: ReadOptions) -> Batch:
    left_out: Counter[str] = Counter()
    lines = pl.Series([text]).str.split("\n").explode(empty_as_null=False)
    rows = (
        lines.filter(lines != "")
        .str.splitn(" ", 3)
        .struct.rename_fields(["s", "p", "o"])
        .struct.unnest()
    )
    predicates = (
        rows.select("p")
        .unique()
        .with_columns(relation=terms.short(pl.col("p").str.strip_chars("<>")))
    )
    roles = pl.Series(
        "role", [terms.role_of(name, options) for name in predicates["relation"]], pl.String
    )
    rows = _kept(
        rows.join(predicates.with_columns(roles), "p", maintain_order="left"), "role", left_out
    )

    s, role = pl.col("s"), pl.col("role")
    tag = pl.col("o").str.extract(r'"@([\w-]+) (?:[^" ]+ )?\.$').str.to_lowercase() + "-"
    foreign = ~tag.str.starts_with(f"{options.language.lower()}-")
    rows = _kept(
        rows.with_columns(role=pl.when(foreign).then(pl.lit("in other languages")).otherwise(role)),
        "role",
        left_out,
    )
    rows = rows.with_columns(pl.col("o").str.extract_groups(_OBJECT).struct.unnest()).select(
        "relation",
        "role",
        "datatype",
        subject=pl.when(s.str.starts_with("_:"))
        .then(blank_prefix + s)
        .otherwise(terms.short(s.str.strip_chars("<>"))),
        object=pl.coalesce(terms.short(pl.col("iri")), blank_prefix + pl.col("blank")),
        text=pl.col("text").str.json_decode(pl.String),
    )
    classes = rows.filter(role == terms.TYPE)["object"].drop_nulls().unique().to_list()
    fates = {name: fate for name in classes if (fate := terms.fate_of(name, options)) != terms.FACT}
    size = pl.max_horizontal(pl.col("subject", "relation", "object").str.len_bytes())
    smallest = pl.min_horizontal(pl.col("subject", "relation", "object").str.len_bytes())
    class_fate = pl.col("object").replace_strict(fates, default=terms.TYPE, return_dtype=pl.String)
    role_now = (
        pl.when((size > MOST_ID_BYTES) | (smallest == 0))
        .then(pl.lit("with an empty or overlong id"))
        .when(pl.col("object").is_null() & pl.col("text").is_null())
        .then(pl.lit("about other statements"))
        .when(role == terms.TYPE)
        .then(class_fate)
        .otherwise(role)
    )
    rows = _kept(rows.with_columns(role=role_now), "role", left_out)
    literal, value = pl.col("object").is_null(), pl.coalesce("object", "text")
    named, linked = (
        (role == terms.NAME) & literal,
        (role == terms.SCHEMA) | (~literal & (role != terms.TYPE)),
    )
    key = pl.when(role == terms.TYPE).then(pl.lit("types")).otherwise("relation")
    return Batch(
        statements=rows.filter(linked).select("subject", "relation", object=value),
        names=rows.filter(named, pl.col("text").str.strip_chars() != "").select(
            id="subject", name="text"
        ),
        properties=rows.filter(~named, ~linked).select(
            "datatype", id="subject", key=key, value=value
        ),
        left_out=left_out,
    )


def read(stream: IO[bytes], origin: str, kind: str, options: ReadOptions) -> Iterator[Batch]:
    rejects: list[Reject] = []
    blank_prefix = (
        f"_:{zlib.crc32(origin.encode(errors='replace')):x}"  # a label counts within its file
    )
    for text in _texts(stream, origin, kind, options.encoding, rejects):
        bad = pl.DataFrame(
            rejects,
            dict(zip(REJECT_COLUMNS, (pl.Int64, pl.String, pl.String), strict=True)),
            orient="row",
        )
        yield _sorted(text, blank_prefix, options)._replace(rejects=bad)
        rejects.clear()
