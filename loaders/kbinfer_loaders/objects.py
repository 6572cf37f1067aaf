"""Reads what a Python program holds: data frames, lists of triples, NetworkX and py2neo graphs."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import polars as pl

from kbinfer_loaders.batch import Batch, ReadOptions
from kbinfer_loaders.errors import LoadError
from kbinfer_loaders.header import NAMING, TRIPLE, Roles
from kbinfer_loaders.tables import read_frame


def _frame(
    rows: Iterable[Any], roles: Roles, origin: str, extras: tuple[str, ...] = ()
) -> pl.DataFrame:
    """A row is a dict, or has a value for each role, and then maybe for the first extra column."""
    texts, columns = [], (*roles, *extras)
    for number, row in enumerate(rows, 1):
        if isinstance(row, Mapping) and row.keys() >= roles.keys():
            row = [row.get(column) for column in columns]
        elif (
            isinstance(row, str | Mapping)
            or not hasattr(row, "__len__")
            or len(row) not in (len(roles), len(roles) + bool(extras))
        ):
            raise LoadError(f"{origin}:{number}: expected ({', '.join(roles)}), found {row!r:.80}.")
        values = [None if value is None else str(value) for value in row]
        texts.append(values + [None] * (len(columns) - len(values)))
    return pl.DataFrame(texts, dict.fromkeys(columns, pl.String), orient="row")


def _from_networkx(graph: Any, origin: str) -> tuple[list[Any], list[Any]]:
    triples = []
    edges = graph.edges(keys=True, data=True) if graph.is_multigraph() else graph.edges(data=True)
    for subject, object_, *key, data in edges:
        named = [data[word] for word in (*TRIPLE["relation"], "label") if word in data]
        named += [text for text in key if isinstance(text, str)]
        if not named:
            raise LoadError(
                f"{origin}: the edge {subject} - {object_} has no relation. "
                "Give it a `relation` attribute."
            )
        triples.append((subject, named[0], object_))
        if not graph.is_directed():
            triples.append((object_, named[0], subject))
    return triples, list(graph.nodes(data="name"))


def _from_py2neo(graph: Any, origin: str) -> tuple[list[Any], list[Any]]:
    ids = {node: node.get("id", node.get("name")) for node in graph.nodes}
    if None in ids.values() or len(set(map(str, ids.values()))) < len(ids):
        raise LoadError(
            f"{origin}: its nodes cannot be told apart. Give each a unique `id` property."
        )
    triples = [
        (ids[edge.start_node], type(edge).__name__, ids[edge.end_node])
        for edge in graph.relationships
    ]
    return triples, [(id_, node.get("name")) for node, id_ in ids.items()]


def read(
    source: Any, origin: str, options: ReadOptions, roles: Roles, optional: bool
) -> Iterator[Batch]:
    if isinstance(source, pl.LazyFrame):
        source = source.collect()
    elif hasattr(source, "is_multigraph") or hasattr(source, "relationships"):
        convert = _from_networkx if hasattr(source, "is_multigraph") else _from_py2neo
        source, names = convert(source, origin)
        yield read_frame(_frame(names, NAMING, origin), origin, ReadOptions(), NAMING)
    elif isinstance(source, Mapping):
        source = source.items()
    if not hasattr(source, "columns"):
        if not isinstance(source, Iterable):
            raise LoadError(
                f"{origin} holds no triples. Give a file, a data frame, a list of triples or a "
                "graph."
            )
        source = _frame(source, roles, origin, options.extras)
    yield read_frame(source, origin, options, roles, optional)
