"""Builds a whole store with Neo4j's bulk importer, beside the one in use."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from kbinfer.capacity import usable_memory
from kbinfer.graph import Graph
from kbinfer.parallel import batches
from kbinfer.store.server import Server

_SMALL = 1_000_000  # facts; below this, Java's optimiser costs more than it saves
_ROWS = 500_000


def _nodes(graph: Graph) -> Iterator[pl.DataFrame]:
    for part in batches(graph.size, _ROWS):
        own = np.arange(part.start, part.stop)
        yield pl.DataFrame({":ID": own, "id": graph.ids.take(own), "name": graph.names.take(own)})


def _edges(graph: Graph) -> Iterator[pl.DataFrame]:
    types = pl.Series(graph.relations.tolist(), dtype=pl.String)
    for part in batches(len(graph.facts), _ROWS) or [slice(0)]:
        start, relation, end = graph.facts[part].T.astype(np.int64)
        yield pl.DataFrame({":START_ID": start, ":END_ID": end, ":TYPE": types.gather(relation)})


def _write(path: Path, frames: Iterator[pl.DataFrame]) -> None:
    with path.open("wb") as file:
        for number, frame in enumerate(frames):
            frame.write_csv(file, include_header=number == 0, quote_style="non_numeric")


def build(server: Server, graph: Graph) -> Path:
    """Return a data folder that holds `graph`."""
    data, inputs = server.home / "staged", server.home / "staged-input"
    server.clear_strays()
    for folder in (data, inputs):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
    try:
        _write(inputs / "nodes.csv", _nodes(graph))
        _write(inputs / "edges.csv", _edges(graph))
        texts = (own.packed.data for own in (graph.ids, graph.names, graph.relations))
        multiline = any(end in data for data in texts for end in b"\r\n")  # much slower to parse
        arguments = [
            *("database", "import", "full", "neo4j", "--id-type=actual"),
            *("--legacy-style-quoting=false", "--input-encoding=UTF-8"),
            f"--multiline-fields={str(multiline).lower()}",
            f"--nodes=Entity={inputs.name}/nodes.csv",
            f"--relationships={inputs.name}/edges.csv",
            f"--report-file={inputs.name}/report",
            f"--max-off-heap-memory={usable_memory() // 4}",
        ]
        server.admin(data, arguments, brief=len(graph.facts) < _SMALL)
        server.set_password(data)
    except BaseException:
        shutil.rmtree(data, ignore_errors=True)
        raise
    finally:
        shutil.rmtree(inputs, ignore_errors=True)
    return data
