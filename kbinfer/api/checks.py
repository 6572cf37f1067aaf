"""Checks of a caller's arguments, and the errors that a caller sees."""

import functools
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Any

from kbinfer.errors import InputError, StoreError, UsageError
from kbinfer.options import MOST_ANSWERS
from kbinfer_loaders.errors import LoadError


def command[**Arguments, Result](
    method: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Let a caller see every expected failure as a KbinferError."""

    @functools.wraps(method)
    def run(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        try:
            return method(*arguments, **keywords)
        except LoadError as error:
            raise InputError(str(error)) from error
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            raise StoreError(
                f"{place}{error.strerror or error}. Check the path, its permissions and the free "
                "disk space."
            ) from error

    return run


def choice[Choice: StrEnum](kind: type[Choice], value: str) -> Choice:
    if value not in list(kind):
        raise UsageError(f"{value!r} is not one of: {', '.join(kind)}.")
    return kind(value)


def require(valid: bool, rule: str) -> None:
    if not valid:
        raise UsageError(f"{rule}.")


def several(value: Any) -> list[Any]:
    return [value] if isinstance(value, str | Path) or hasattr(value, "columns") else list(value)


def require_top(top: int) -> None:
    require(1 <= top <= MOST_ANSWERS, f"top must be from 1 to {MOST_ANSWERS:,}")


def require_seed(seed: int) -> None:
    require(0 <= seed < 2**32, "The seed must be from 0 to 4294967295")
