"""Tab-separated forms of Freebase that need more than a table reader."""

from collections.abc import Callable, Sequence

import polars as pl

from kbinfer_loaders.batch import Batch

_SITE = "www.freebase.com/"
_LITERAL = r'^"(?P<value>.*)"(?:@[\w-]+|\^\^<[^>]*?(?P<datatype>\w*)>)?$'


def has_closing_dots(rows: Sequence[Sequence[str]]) -> bool:
    return bool(rows) and 2 * sum(len(row) == 4 and row[3] == "." for row in rows) > len(rows)


def _easy(batch: Batch) -> Batch:
    """Freebase Easy names its entities, and quotes its literals."""
    assert batch.edges is not None
    rows = batch.edges.with_columns(pl.col("object").str.extract_groups(_LITERAL).struct.unnest())
    literals = rows.drop_nulls("value").select("value", "datatype", id="subject", key="relation")
    return batch._replace(edges=rows.filter(pl.col("value").is_null()), properties=literals)


def _grouped(batch: Batch) -> Batch:
    """FB2M and FB5M put all objects of a subject and relation in one field."""
    assert batch.edges is not None
    rows = batch.edges.with_columns(pl.col("object").str.extract_all(r"\S+")).explode("object")
    return batch._replace(
        edges=rows.with_columns(
            pl.col("subject", "relation", "object").str.replace(_SITE, "/", literal=True)
        )
    )


def is_grouped(rows: Sequence[Sequence[str]]) -> bool:
    return bool(rows) and all(field.startswith(_SITE) for row in rows for field in row[:2])


def finisher(rows: Sequence[Sequence[str]]) -> Callable[[Batch], Batch]:
    """Return what must still be done to the batches of a table that begins with `rows`."""
    return (
        _easy if has_closing_dots(rows) else _grouped if is_grouped(rows) else lambda batch: batch
    )
