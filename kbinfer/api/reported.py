"""Remembers what kbinfer has reported as what, so that a decision can be matched to its finding.

Each reported row gets a *tag*, such as inferred-9f2c61d07ab34e58: its kind, and a hash of that and
its fact. The workspace also keeps all those hashes, for rows that come back without their tag.
"""

import contextlib
import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import polars as pl
from filelock import FileLock

from kbinfer.files import load_arrays, save_arrays
from kbinfer.store.findings import KINDS, Triple
from kbinfer.workspace import Workspace


def _hash(kind: str, fact: Triple) -> int:
    return int.from_bytes(
        hashlib.blake2b("\0".join((kind, *fact)).encode(), digest_size=8).digest()
    )


def _hashes(kind: str, facts: Iterable[Triple]) -> np.ndarray:
    return np.array([_hash(kind, fact) for fact in facts], np.uint64)


def _file(workspace: Workspace) -> Path:
    return workspace.path / "reported.arrays"


def _remembered(workspace: Workspace) -> np.ndarray:
    with contextlib.suppress(OSError, ValueError, KeyError):
        return load_arrays(_file(workspace))["hashes"]
    return np.zeros(0, np.uint64)


def tags(workspace: Workspace, kind: str, facts: Iterable[Triple]) -> list[str]:
    """Remember these facts as findings of this kind, and return their tags."""
    hashes = _hashes(kind, facts)
    # If nothing can be written here, the tags still serve.
    with contextlib.suppress(OSError), FileLock(workspace.path / "reported.lock"):
        known = _remembered(workspace)
        if len(every := np.union1d(known, hashes)) > len(known):
            save_arrays(_file(workspace), {"hashes": every})
    return [f"{kind}-{number:016x}" for number in hashes.tolist()]


def tagged(workspace: Workspace, kind: str, table: pl.DataFrame) -> pl.DataFrame:
    """Return a table of findings with their tags in the column `finding`."""
    facts = table.select("subject", "relation", "object").iter_rows()
    return table.with_columns(finding=pl.Series(tags(workspace, kind, facts), dtype=pl.String))


def kind_in(tag: str, fact: Triple) -> str | None:
    """Return the kind that a tag names, or None if it is not this fact's tag."""
    kind, _, number = tag.lower().partition("-")
    return kind if kind in KINDS.values() and number == f"{_hash(kind, fact):016x}" else None


def remembered_kinds(workspace: Workspace, facts: list[Triple]) -> list[set[str]]:
    """Return, for each fact, the kinds of finding that this workspace has reported it as."""
    known = _remembered(workspace)
    was = {kind: np.isin(_hashes(kind, facts), known) for kind in KINDS.values()}
    return [{kind for kind in was if was[kind][i]} for i in range(len(facts))]
