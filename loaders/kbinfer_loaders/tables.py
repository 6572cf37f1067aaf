"""Reads triples and names from delimited text, Parquet files and data frames."""

import csv
import io
import itertools
from collections.abc import Iterator, Sequence
from typing import IO, Any

import polars as pl

from kbinfer_loaders import dialects
from kbinfer_loaders.batch import MOST_ID_BYTES, Batch, ReadOptions
from kbinfer_loaders.errors import LoadError
from kbinfer_loaders.header import (
    NAMING,
    SAMPLE_LINES,
    TRIPLE,
    Layout,
    Roles,
    find_extras,
    find_layout,
    find_separator,
    split,
)
from kbinfer_loaders.text import MOST_LINE_CHARACTERS, blocks

Blocks = Iterator[tuple[int, str]]
_GAP = "\0"  # joins parsed fields; `blocks` lets none through
_ABSENT = pl.lit(None, pl.String)
_CSV_ROWS = 100_000
_SHOWN = {"\t": "tab", ",": "comma", ";": "semicolon", "|": "bar", " ": "space"}


def _plain_rows(text: Blocks, separator: str) -> Iterator[pl.DataFrame]:
    for first, block in text:
        line = pl.Series("text", [block]).str.split("\n").explode(empty_as_null=False)
        tidy = line.str.strip_chars().str.replace_all(" +", " ") if separator == " " else line
        rows = pl.DataFrame({"text": line, "fields": tidy.str.split(separator)})
        yield rows.with_row_index("line", first)


def _quoted_rows(text: Blocks, separator: str, origin: str) -> Iterator[pl.DataFrame]:
    csv.field_size_limit(max(csv.field_size_limit(), MOST_LINE_CHARACTERS))
    for first, block in text:  # up to the first quote, splitting is all that there is to do
        if '"' in block:
            break
        yield from _plain_rows(iter([(first, block)]), separator)
    else:
        return
    rest = itertools.chain([block], (own for _, own in text))
    lines = itertools.chain.from_iterable(io.StringIO(own + "\n") for own in rest)
    reader, ended = csv.reader(lines, delimiter=separator, skipinitialspace=True), first - 1
    while True:
        numbers, joined = [], []
        try:
            for row in itertools.islice(reader, _CSV_ROWS):
                numbers.append(ended + 1)
                joined.append(_GAP.join(row))
                ended = first - 1 + reader.line_num
        except csv.Error as error:
            raise LoadError(f"{origin}:{ended + 1}: {error}. Close the quote.") from error
        if not numbers:
            return
        whole = pl.Series(joined)
        shown = whole.str.replace_all(_GAP, separator, literal=True)
        yield pl.DataFrame({"line": numbers, "text": shown, "fields": whole.str.split(_GAP)})


def _problems(roles: Roles, optional: bool, grouped: bool = False) -> list[pl.Expr]:
    """Return, for each way in which a value can be unusable, its description or null."""
    problems: list[pl.Expr] = []
    for role in roles:
        value = pl.col(role)
        if not optional and role != "name":
            cause = f"the {role} is empty. Fill it in, or remove the row"
            problems.append(pl.when(value.fill_null("") == "").then(pl.lit(cause)))
        cause = f"the {role} is longer than {MOST_ID_BYTES:,} bytes, the limit. Shorten it"
        size = (
            value.str.split(" ").list.eval(pl.element().str.len_bytes()).list.max()
            if grouped
            else value.str.len_bytes()
        )
        problems.append(pl.when(size > MOST_ID_BYTES).then(pl.lit(cause)))
    return problems


def _checked(
    rows: pl.DataFrame, roles: Roles, problems: list[pl.Expr], extras: Sequence[str]
) -> Batch:
    rows = rows.with_columns(cause=pl.coalesce(problems))
    good = rows.filter(pl.col("cause").is_null()).select("line", *roles, *extras)
    rejects = rows.filter(pl.col("cause").is_not_null()).select("line", "cause", "text")
    if roles is NAMING:
        return Batch(names=good.drop("line").filter(pl.col("name") != ""), rejects=rejects)
    return Batch(edges=good, rejects=rejects)


def _shape_problems(layout: Layout, roles: Roles, separator: str, optional: bool) -> list[pl.Expr]:
    fields, needed = pl.col("fields"), max(layout.positions) + 1
    kind = f"{_SHOWN.get(separator, separator)}-separated"
    short = pl.format(
        f"expected {needed} {kind} fields, found {{}}. Each row needs: {', '.join(roles)}",
        fields.list.len(),
    )
    problems: list[pl.Expr] = [pl.when(fields.list.len() < needed - optional).then(short)]
    if layout.width is not None:
        beyond = fields.list.slice(layout.width).list.join("").str.strip_chars()
        remedy = (
            "Quote a field that holds the separator"
            if layout.skip
            else (
                "A further column could mean that the row is false, so add a header or choose the "
                "columns with --columns, such as 1,2,3"
            )
        )
        long = pl.format(
            f"expected {layout.width} {kind} fields, found {{}}. {remedy}", fields.list.len()
        )
        problems.append(pl.when(beyond != "").then(long))
    return problems


def read_text(
    stream: IO[bytes],
    origin: str,
    options: ReadOptions,
    roles: Roles = TRIPLE,
    optional: bool = False,
) -> Iterator[Batch]:
    """Read a delimited table. With `optional`, a row may leave fields empty."""
    text = blocks(stream, origin, options.encoding)
    head = next(text, (1, ""))
    text = itertools.chain([head], text)
    sample = head[1].split("\n", SAMPLE_LINES)[:SAMPLE_LINES]
    separator = options.separator or find_separator(sample, roles, origin)
    shown = [(i, row) for i, line in enumerate(sample, 1) if any(row := split(line, separator))]
    layout = find_layout(
        [row for _, row in shown], [i for i, _ in shown], roles, options.columns, origin
    )
    first_line = shown[layout.skip - 1][0] + 1 if layout.skip else 1
    data = [row for _, row in shown[layout.skip :]] if roles is TRIPLE else []
    finish, dotted = dialects.finisher(data), dialects.has_closing_dots(data)
    fields = [field for _, row in shown[layout.skip :] for field in row if field]
    quoted = separator not in "\t " or all(len(f) > 2 and f[0] == f[-1] == '"' for f in fields)
    problems = _shape_problems(layout, roles, separator, optional) + _problems(
        roles, optional, dialects.is_grouped(data)
    )
    if quoted:
        runaway = (
            "a quoted field runs over several lines. Close the quote, or remove the line break"
        )
        used = pl.any_horizontal(pl.col(role).str.contains("\n", literal=True) for role in roles)
        problems.insert(0, pl.when(used).then(pl.lit(runaway)))
    header = shown[layout.skip - 1][1] if layout.skip else []
    positions = find_extras(header, options.extras) | dict(
        zip(roles, layout.positions, strict=True)
    )
    values = {
        name: _ABSENT
        if at is None
        else pl.col("fields").list.get(at, null_on_oob=True).str.strip_chars()
        for name, at in positions.items()
    }
    blank = pl.col("text").str.strip_chars(f"{separator} \t\xa0") == ""
    repeated_header = pl.col("text") == (sample[first_line - 2] if layout.skip else "")
    for rows in _quoted_rows(text, separator, origin) if quoted else _plain_rows(text, separator):
        rows = rows.filter(pl.col("line") >= first_line, ~blank, ~repeated_header)
        if dotted:
            closed = pl.col("text").str.strip_chars_end().str.ends_with(f"{separator}.")
            rows = rows.with_columns(
                fields=pl.col("fields").list.head(pl.col("fields").list.len() - closed)
            )
        yield finish(_checked(rows.with_columns(**values), roles, problems, options.extras))


def read_frame(
    data: Any,
    origin: str,
    options: ReadOptions,
    roles: Roles = TRIPLE,
    optional: bool = False,
    first: int = 1,
) -> Batch:
    """Read a polars or pandas frame. Its column names are its header, if they are one."""
    if not isinstance(data, pl.DataFrame):
        columns = {
            str(name): column.astype(object).where(column.notna(), None)
            for name, column in data.items()
        }
        data = pl.DataFrame(
            {name: column.tolist() for name, column in columns.items()}, strict=False
        )
    layout = find_layout([data.columns], [1], roles, options.columns, origin)
    if max(layout.positions) >= data.width or (layout.width or data.width) < data.width:
        raise LoadError(
            f"{origin}: expected the columns {', '.join(roles)}, found {', '.join(data.columns)}. "
            "Rename them, or choose them with --columns."
        )
    values = {}
    for role, at in zip(roles, layout.positions, strict=True):
        column = data.to_series(at)
        if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
            raise LoadError(f"{origin}: the {role} column holds {column.dtype}. Give it as text.")
        if column.dtype.is_float() and (column.drop_nulls() % 1 == 0).all():
            column = column.cast(pl.Int64)  # pandas turns whole numbers with gaps into floats
        values[role] = column.cast(pl.String).str.strip_chars().fill_null("")
    extras = {
        name: _ABSENT if at is None else data.to_series(at).cast(pl.String)
        for name, at in find_extras(data.columns, options.extras).items()
    }
    rows = pl.DataFrame(values).with_columns(**extras).with_row_index("line", first)
    rows = rows.with_columns(text=pl.concat_str(list(roles), separator="\t"))
    nul = pl.when(pl.col("text").str.contains("\0")).then(
        pl.lit("there is a NUL character. Remove it")
    )
    return _checked(
        rows.filter(pl.col("text").str.strip_chars() != ""),
        roles,
        [nul, *_problems(roles, optional)],
        options.extras,
    )
