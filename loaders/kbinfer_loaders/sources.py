"""Chooses the reader for a source: a named set, a file, standard input or an object in memory."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from kbinfer_loaders import datasets, objects, rdf, sentences
from kbinfer_loaders.batch import Batch, ReadOptions
from kbinfer_loaders.errors import LoadError
from kbinfer_loaders.header import LABELLED, TRIPLE, Roles
from kbinfer_loaders.linking import Linker
from kbinfer_loaders.tables import read_frame, read_text
from kbinfer_loaders.text import STDIN, opened, suffix_of

Source = Any  # a path, a set's name, a data frame, a list of triples, or a graph object
_PARQUET_ROWS = 1_000_000
_UNREAD = {
    ".xlsx": "Save the sheet as CSV",
    ".xls": "Save the sheet as CSV",
    ".zip": "Unpack it first",
    ".tar": "Unpack it first",
    ".tgz": "Unpack it first",
}


def origin_of(source: Source) -> str:
    if isinstance(source, str | Path):
        return "standard input" if str(source) == STDIN else str(source)
    return f"the {type(source).__name__}"


def _parquet(path: Path, options: ReadOptions, roles: Roles, optional: bool) -> Iterator[Batch]:
    try:
        table = pl.scan_parquet(path, glob=False)
        for at in range(0, table.select(pl.len()).collect().item(), _PARQUET_ROWS):
            yield read_frame(
                table.slice(at, _PARQUET_ROWS).collect(),
                str(path),
                options,
                roles,
                optional,
                at + 1,
            )
    except (OSError, pl.exceptions.PolarsError) as error:
        raise LoadError(f"{path}: cannot be read as Parquet ({error}). Export it again.") from error


def _kind(path: Path, options: ReadOptions) -> str:
    return f".{options.format}" if options.format else suffix_of(path)


def is_text(source: Source, options: ReadOptions) -> bool:
    """Return whether the source is sentences, which are linked to the entities of the others."""
    named = isinstance(source, str) and datasets.named_split(source)
    if named or not isinstance(source, str | Path):
        return bool(named) and named[0] == datasets.CORPUS  # type: ignore[index]
    return _kind(Path(source), options) in sentences.FORMATS


def read(
    source: Source,
    options: ReadOptions,
    roles: Roles = TRIPLE,
    optional: bool = False,
    linker: Linker | None = None,
) -> Iterator[Batch]:
    """With `optional`, a table's rows may leave fields empty."""
    origin, linker = origin_of(source), linker or Linker(())
    if not isinstance(source, str | Path):
        yield from objects.read(source, origin, options, roles, optional)
        return
    if named := isinstance(source, str) and datasets.named_split(source):
        yield from datasets.labelled(*named) if roles is LABELLED else datasets.read(*named, linker)
        return
    path = Path(source).expanduser()
    kind = _kind(path, options)
    if str(source) != STDIN and not path.exists():
        raise LoadError(
            f"{path}: there is no such file. Give a file of triples, or one of: "
            f"{', '.join(datasets.NAMES)}."
        )
    if kind in _UNREAD:
        raise LoadError(f"{path}: {kind} files are not read. {_UNREAD[kind]}.")
    if kind == ".parquet":
        yield from _parquet(path, options, roles, optional)
        return
    with opened(path) as stream:
        if kind in sentences.FORMATS and roles is TRIPLE:
            yield from sentences.read(stream, origin, kind, options.encoding, linker)
            return
        if kind not in (*rdf.FORMATS, ".tsv", ".csv"):
            kind = rdf.sniff(stream.peek(4096)) or kind  # type: ignore[attr-defined]
        if kind in rdf.FORMATS and roles is TRIPLE:
            yield from rdf.read(stream, origin, kind, options)
        else:
            yield from read_text(stream, origin, options, roles, optional)


def reject_message(origin: str, rejects: pl.DataFrame) -> str:
    line, cause, _ = rejects.row(0)
    return f"{origin}:{line}: {cause}."


def read_table(
    source: Source,
    roles: Roles = TRIPLE,
    optional: bool = False,
    encoding: str = "utf-8",
    extras: tuple[str, ...] = (),
) -> pl.DataFrame:
    """Read a small source whole, stopping at its first bad line. Tables keep their `line`."""
    frames = []
    for batch in read(source, ReadOptions(encoding=encoding, extras=extras), roles, optional):
        if batch.rejects is not None and len(batch.rejects):
            raise LoadError(reject_message(origin_of(source), batch.rejects))
        frames += [frame for frame in (batch.edges, batch.statements) if frame is not None]
    if not sum(map(len, frames)):
        raise LoadError(f"{origin_of(source)}: there are no rows in it. Write one triple a line.")
    return pl.concat(frames, how="diagonal_relaxed")
