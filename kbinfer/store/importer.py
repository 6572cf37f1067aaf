"""Builds a whole store with Neo4j's bulk importer, beside the one in use."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl

from kbinfer.capacity import usable_memory
from kbinfer.graph import Graph
from kbinfer.store.server import Server

_SMALL = 1_000_000  # facts; below this, Java's optimiser costs more than it saves


def build(server: Server, graph: Graph) -> Path:
    """Return a data folder that holds `graph`."""
    data, inputs = server.home / "staged", server.home / "staged-input"
    server.clear_strays()
    for folder in (data, inputs):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
    try:
        nodes = {
            ":ID": np.arange(graph.size),
            "id": graph.ids.tolist(),
            "name": graph.names.tolist(),
        }
        pl.DataFrame(nodes).write_csv(inputs / "nodes.csv", quote_style="non_numeric")
        subject, relation, object_ = graph.facts.T.astype(np.int64)
        types = pl.Series(graph.relations.tolist(), dtype=pl.String).gather(relation)
        edges = pl.DataFrame({":START_ID": subject, ":END_ID": object_, ":TYPE": types})
        edges.write_csv(inputs / "edges.csv", quote_style="non_numeric")
        arguments = [
            *("database", "import", "full", "neo4j", "--id-type=integer"),
            *("--multiline-fields=true", "--legacy-style-quoting=false", "--input-encoding=UTF-8"),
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
