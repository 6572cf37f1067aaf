"""Lays entity vectors out in a plane."""

import numpy as np
import polars as pl

from kbinfer.errors import ModelError
from kbinfer.graph import Graph
from kbinfer.models.base import Model, Vectors
from kbinfer.wording import arrow, short_names

_FEWEST = 10
_DIMENSIONS = 32  # that t-SNE starts from
_INTERPOLATED = 5000  # points from which t-SNE's grid beats its tree


def salient(model: Model, graph: Graph, top: int) -> Vectors:
    """Return the vectors of greatest mean plus standard deviation, as `graph` numbers them."""
    vectors = model.vectors()
    if vectors is None:
        raise ModelError(
            "This model has no entity vectors. Use --model default, embedding or flow."
        )
    entity = model.ids.positions_in(graph.ids)[vectors.entity]
    order = np.argsort(-vectors.values.mean(1) - vectors.values.std(1), kind="stable")
    order = order[entity[order] >= 0][:top]
    if len(order) < min(top, _FEWEST):
        raise ModelError("Hardly any entity has a vector. Run `kbinfer train` again.")
    return Vectors(entity[order], vectors.values[order])


def _kinds(graph: Graph, entities: np.ndarray) -> list[str]:
    """Name each entity's kind by its step that the most entities have."""
    first, steps = graph.adjacency[:2]
    labels = [*short_names(graph.relations.tolist()), "no facts"]
    holders = np.bincount(steps, minlength=graph.steps)
    own = (steps[first[entity] : first[entity + 1]] for entity in entities.tolist())
    usual = (int(held[holders[held].argmax()]) if len(held) else -2 for held in own)
    return [arrow(labels[step // 2], bool(step % 2)) for step in usual]


def lay_out(graph: Graph, vectors: Vectors, seed: int, threads: int) -> pl.DataFrame:
    """Run t-SNE on the directions of the vectors."""
    from openTSNE import TSNE

    x = vectors.values / np.linalg.norm(vectors.values, axis=1, keepdims=True).clip(1e-9)
    x = x - x.mean(0)
    x = x @ np.linalg.eigh(x.T @ x)[1][:, -_DIMENSIONS:]
    points = TSNE(
        perplexity=min(15, (len(x) - 1) / 3),
        early_exaggeration_iter=125,
        n_iter=300,
        negative_gradient_method="fft" if len(x) > _INTERPOLATED else "bh",
        n_jobs=threads,
        random_state=seed,
    ).fit(x)
    texts = {"id": graph.ids.take(vectors.entity), "name": graph.names.take(vectors.entity)}
    place = dict(zip("xy", np.asarray(points).T, strict=True))
    return pl.DataFrame(texts | {"kind": _kinds(graph, vectors.entity)} | place)
