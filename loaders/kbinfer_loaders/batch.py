"""What readers are told, and what they yield."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

EDGE_COLUMNS = ("subject", "relation", "object")
NAME_COLUMNS = ("id", "name")
PROPERTY_COLUMNS = ("id", "key", "value", "datatype")
REJECT_COLUMNS = ("line", "cause", "text")

#: Neo4j's range index takes keys of a little over 8,100 bytes, and Cypher names of 16,383.
MOST_ID_BYTES = 8000


@dataclass(frozen=True)
class ReadOptions:
    """columns: see `header.py`. include and exclude: domains of RDF predicates.

    extras: further columns of a table, which are kept if its header has them, and are else null.
    """

    columns: tuple[str, ...] = ()
    separator: str | None = None
    encoding: str = "utf-8"
    format: str | None = None
    language: str = "en"
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()


class Batch(NamedTuple):
    """Some of a source. Each frame has the columns that are named above, as text.

    An edge may also have `line`. `statements` are edges from RDF, which may still be folded or
    left out. `rejects` are lines that could not be read.
    """

    edges: pl.DataFrame | None = None
    statements: pl.DataFrame | None = None
    names: pl.DataFrame | None = None
    properties: pl.DataFrame | None = None
    rejects: pl.DataFrame | None = None
    left_out: Counter[str] | None = None
