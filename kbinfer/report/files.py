"""Writes findings, or the points of a map, to a file, whose suffix chooses CSV, JSON or HTML."""

import os
from collections.abc import Callable
from pathlib import Path

import polars as pl

from kbinfer.errors import InputError, UsageError
from kbinfer.files import replacing

_SUFFIXES = (".csv", ".json", ".html")
_FORMULA = r"'*[=+\-@\t\r]"


def guarded(text: pl.Expr) -> pl.Expr:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return text.str.replace(f"^({_FORMULA})", "'${1}")


def unguarded(text: pl.Expr) -> pl.Expr:
    return text.str.replace(f"^'({_FORMULA})", "${1}")


def check_output(path: Path) -> None:
    """Fail before the work, and not after it."""
    if path.suffix.lower() not in _SUFFIXES:
        raise UsageError(f"{path}: the name must end in {', '.join(_SUFFIXES)}.")
    if path.is_dir() or not os.access(path.parent, os.W_OK | os.X_OK):
        raise InputError(f"{path}: no file can be written there. Choose a folder that exists.")


def _flat(table: pl.DataFrame) -> pl.DataFrame:
    if "correction" in table.columns:
        parts = {
            f"correction_{part}": pl.col("correction").struct[part]
            for part in ("subject", "object")
        }
        table = table.with_columns(**parts).drop("correction", "evidence")
    if "reasons" in table.columns:
        blank = pl.lit(None, pl.String)
        table = table.with_columns(
            pl.col("reasons").list.join(" | "), comment=blank, decision=blank
        )
    return table.with_columns(guarded(pl.col(pl.String)))


def saver(output: str | Path | None, title: str) -> Callable[[pl.DataFrame], None]:
    """Check the output file now, and return the function that writes a table to it."""
    if output is None:
        return lambda table: None
    check_output(Path(output))
    return lambda table: save(table, Path(output), title)


def save(table: pl.DataFrame, path: Path, title: str) -> None:
    suffix = path.suffix.lower()
    with replacing(path) as file:
        if suffix == ".csv":
            _flat(table).write_csv(file)
        elif suffix == ".json":
            file.write(table.write_json().encode())
        elif "reasons" not in table.columns:
            from kbinfer.report.overview import render as draw

            file.write(draw({"map": table.to_dicts()}, title).encode())
        else:
            from kbinfer.report.page import render

            file.write(render(table.to_dicts(), title).encode())
