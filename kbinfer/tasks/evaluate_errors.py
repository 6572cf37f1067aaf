"""Measures how well true facts are told from false ones."""

from typing import Any, NamedTuple

import numpy as np

from kbinfer.graph import Graph
from kbinfer.models.base import Options, Reasoner
from kbinfer.models.registry import fit_doubter
from kbinfer.options import ERROR_RATE, ErrorKind
from kbinfer.progress import Progress
from kbinfer.tasks.anomalies import most_doubtful
from kbinfer.tasks.asking import absent_probability
from kbinfer.tasks.planting import plant
from kbinfer.tasks.predict import stored_probability

_PLANTED = 0.05
_PULL = 3.0  # of a relation's weights towards the common ones


def _caught(graph: Graph, kind: ErrorKind, options: Options, progress: Progress) -> dict[str, Any]:
    planted, errors = plant(graph, kind, _PLANTED, np.random.default_rng([options.seed, 9]))
    if len(errors) == 0:
        return {"planted": 0}
    doubter, size = fit_doubter(planted, options, progress), len(planted.facts)
    facts, _ = most_doubtful(
        doubter, planted.facts, max(1, round(_PLANTED * size)), options.workers, progress
    )
    wrong = planted.mask(errors)[planted.find(facts)]
    return {
        "planted": len(errors),
        "precision@1%": float(wrong[: max(1, round(size / 100))].mean()),
        "precision@5%": float(wrong.mean()),
        "caught": float(wrong.sum() / len(errors)),
    }


def evaluate_anomalies(
    graph: Graph, kinds: list[ErrorKind], options: Options, progress: Progress
) -> dict[str, Any]:
    """For each kind, plant errors in a copy, fit an audit to that copy, and see what it finds."""
    results = {str(kind): _caught(graph, kind, options, progress) for kind in kinds}
    caught = [result["caught"] for result in results.values() if result["planted"]]
    return {
        "accuracy": float(np.mean(caught)) if caught else 0.0,
        "facts": len(graph.facts),
        "errors": results,
    }


class Labelled(NamedTuple):
    """Facts, in which -1 marks an unknown part, and whether each is true."""

    facts: np.ndarray
    true: np.ndarray


def _is_answerable(reasoner: Reasoner, facts: np.ndarray) -> np.ndarray:
    return (facts >= 0).all(1) & np.isin(facts[:, 1], reasoner.model.targets)


def _evidence(reasoner: Reasoner, facts: np.ndarray, threads: int) -> np.ndarray:
    """Return rows of 1, the audit's log-odds for the fact, and those of its being a missing one."""
    x = np.zeros((len(facts), 3))
    x[:, 0] = 1
    known = _is_answerable(reasoner, facts)
    x[known, 1] = -np.log(reasoner.doubt(facts[known], facts[known]))
    chance = absent_probability(reasoner, facts[known], threads).clip(1e-12)
    x[known, 2] = np.log(chance / (1 - chance))
    return x


def _logistic(x: np.ndarray, true: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Fit a logistic regression that is pulled towards `prior`, by damped Newton steps."""
    weights = prior.copy()
    for _ in range(60):
        chance = 1 / (1 + np.exp(-(x @ weights).clip(-30, 30)))
        curvature = (x.T * (chance * (1 - chance) + 0.01)) @ x + _PULL * np.eye(len(prior))
        weights -= np.linalg.solve(curvature, x.T @ (chance - true) + _PULL * (weights - prior)) / 2
    return weights


def evaluate_triples(
    reasoner: Reasoner, test: Labelled, valid: Labelled | None, threads: int
) -> dict[str, Any]:
    """Measure two ways to call a triple true.

    `accuracy` is that of a logistic regression for each relation, fitted to `valid`, or without
    that of the audit's odds. `predict_accuracy` takes the probability of `predict` from .5 up.
    """
    relations = reasoner.graph.relations
    weights = np.tile([0.0, 1.0, 0.0], (len(relations) + 1, 1))
    if valid is not None:
        x = _evidence(reasoner, valid.facts, threads)
        weights[:] = common = _logistic(x, valid.true, np.zeros(3))
        for relation in np.unique(valid.facts[:, 1]):
            own = valid.facts[:, 1] == relation
            weights[relation] = _logistic(x[own], valid.true[own], common)
    relation, x = test.facts[:, 1], _evidence(reasoner, test.facts, threads)
    right = ((x * weights[relation]).sum(1) > 0) == test.true
    as_stored = stored_probability(np.exp(-x[:, 1]), ERROR_RATE) >= 0.5
    called = np.where(reasoner.graph.has(test.facts), as_stored, x[:, 2] >= 0)
    predicted = (called & _is_answerable(reasoner, test.facts)) == test.true
    per_relation = {
        relations[r]: {
            "accuracy": float(right[relation == r].mean()),
            "predict_accuracy": float(predicted[relation == r].mean()),
            "triples": int((relation == r).sum()),
        }
        for r in np.unique(relation[relation >= 0])
    }
    return {
        "accuracy": float(right.mean()),
        "predict_accuracy": float(predicted.mean()),
        "triples": len(right),
        "thresholds_from_valid": valid is not None,
        "per_relation": per_relation,
    }
