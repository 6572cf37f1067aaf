"""Works out a table's separator, its header, and which column plays which part.

`columns` overrides the header in one of three forms: the header's names for subject, relation
and object; their 1-based numbers; or a part for each column in turn, with `_` for one to skip.
"""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from kbinfer_loaders.errors import LoadError

Roles = dict[str, tuple[str, ...]]
TRIPLE: Roles = {
    "subject": ("subject", "head", "source", "from", "src", "start"),
    "relation": ("relation", "predicate", "type", "relationship", "rel", "property"),
    "object": ("object", "tail", "target", "to", "dst", "end"),
}
NAMING: Roles = {"id": ("id", "entity", "mid"), "name": ("name", "label", "title")}
LABELLED: Roles = TRIPLE | {"label": ("label", "true", "truth", "correct")}
DECIDED: Roles = TRIPLE | {"decision": ("decision",)}
TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
SAMPLE_LINES = 200
_SEPARATORS = "\t,;| "
_HEADER_WITHIN = 20


class Layout(NamedTuple):
    """positions: the column of each role. skip: rows up to and with the header.

    width: the most fields that a row may have, or None if any number may follow.
    """

    positions: tuple[int, ...]
    skip: int
    width: int | None


def split(line: str, separator: str) -> list[str]:
    if separator in "\t " or len(line) > csv.field_size_limit():
        fields = line.split(separator if separator != " " else None)
    else:
        fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [field.strip() for field in fields]


def _word(field: str) -> str:
    return " ".join(field.strip('"# ').lower().split())


def _role_positions(row: Sequence[str], roles: Roles) -> list[list[int]]:
    """Return each role's columns. Of several names for a role, the earliest in `roles` wins."""
    words = [_word(field) for field in row]
    found = []
    for names in roles.values():
        forms = (form for suffix in ("", "[ _]?id") for name in names for form in [name + suffix])
        matches = (
            [i for i, word in enumerate(words) if re.fullmatch(form, word)] for form in forms
        )
        found.append(next(filter(None, matches), []))
    return found


def find_extras(header: Sequence[str], extras: Sequence[str]) -> dict[str, int | None]:
    """Return the position of each extra column, or None if the header lacks it."""
    words = [_word(field) for field in header]
    return {name: words.index(name) if name in words else None for name in extras}


def find_separator(lines: list[str], roles: Roles, origin: str) -> str:
    """Return the separator of a header or else of most lines. Tabs win, and spaces come last."""
    lines = [line for line in lines if line.strip()]
    votes: Counter[str] = Counter()
    for separator in _SEPARATORS:
        rows = [split(line, separator) for line in lines]
        if separator != " " and any(
            all(_role_positions(row, roles)) for row in rows[:_HEADER_WITHIN]
        ):
            return separator
        widths = Counter(len(row) for row in rows if len(row) >= len(roles))
        votes[separator] = max(widths.values(), default=0)
    if 2 * sum("\t" in line.strip() for line in lines) >= len(lines):
        return "\t"
    spaces = votes.pop(" ")
    (best, most), (other, rival) = votes.most_common(2)
    if most == rival > 0:
        raise LoadError(
            f"{origin}: both {best!r} and {other!r} could separate the fields. "
            "Say which with --separator."
        )
    if most:
        return best
    marked = next((mark for mark in ",;|" if all(mark in line for line in lines)), None)
    return marked or (" " if spaces == len(lines) else "\t")


def _chosen(
    rows: Sequence[Sequence[str]], roles: Roles, columns: Sequence[str], origin: str
) -> Layout:
    rows = rows[:_HEADER_WITHIN]
    header = next((i + 1 for i, row in enumerate(rows) if all(_role_positions(row, roles))), 0)
    parts = _role_positions(columns, roles)
    if all(len(part) == 1 for part in parts):
        return Layout(tuple(part[0] for part in parts), header, None)
    if len(columns) == len(set(columns)) == len(roles):
        wanted = [_word(column) for column in columns]
        for i, row in enumerate(rows):
            words = [_word(field) for field in row]
            if set(wanted) <= set(words) and not all(map(str.isdecimal, wanted)):
                return Layout(tuple(map(words.index, wanted)), i + 1, len(row))
        if all(column.isdecimal() and int(column) > 0 for column in columns):
            return Layout(tuple(int(column) - 1 for column in columns), header, None)
    raise LoadError(
        f"{origin}: --columns {','.join(columns)} does not fit. Give the header's names for "
        f"{', '.join(roles)}, or their numbers, such as 1,3,2."
    )


def find_layout(
    rows: Sequence[Sequence[str]],
    numbers: Sequence[int],
    roles: Roles,
    columns: Sequence[str],
    origin: str,
) -> Layout:
    """`rows` are the first rows that are not blank, and `numbers` their lines."""
    if columns:
        return _chosen(rows, roles, columns, origin)
    for i, row in enumerate(rows[:_HEADER_WITHIN]):
        found = _role_positions(row, roles)
        if all(found):
            if any(len(positions) > 1 for positions in found):
                raise LoadError(
                    f"{origin}:{numbers[i]}: the header names a column twice. "
                    "Give the columns' numbers with --columns, such as 1,2,3."
                )
            return Layout(tuple(positions[0] for positions in found), i + 1, len(row))
        begun = sum(map(bool, row)) >= len(roles)  # so this is no title
        if sum(map(bool, found)) > 1 or (
            begun and {"relation", "predicate"} & set(map(_word, row))
        ):
            raise LoadError(
                f"{origin}:{numbers[i]}: this looks like a header, but does not name all of "
                f"{', '.join(roles)}. Rename its columns, or choose them with --columns."
            )
        if begun:
            break
    return Layout(tuple(range(len(roles))), 0, len(roles))
