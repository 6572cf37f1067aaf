"""Writes what a model has learned as rules, each with the Cypher that finds its instances."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kbinfer.errors import ModelError
from kbinfer.graph import Graph
from kbinfer.models.base import ANYWHERE, Model, Rule
from kbinfer.walks.mass import ANY_STEP
from kbinfer.wording import arrow, short_names

Entity = Callable[[str, str], str]  # the Cypher that binds a variable to the node with an id


def _chain(
    start: str, path: tuple[int, ...], end: str, inner: str, hop: Callable[[int], str]
) -> str:
    nodes = [*(inner.format(i) for i in range(1, len(path))), end]
    return start + "".join(hop(step) + node for step, node in zip(path, nodes, strict=True))


def _written(
    rule: Rule, names: list[str], types: list[str], constant: tuple[str, str]
) -> tuple[str, str]:
    """Return a rule's body in words, and as Cypher. `constant` has its name and its own Cypher."""
    asked, answer = "os" if rule.step % 2 else "so"
    if rule.paths == ((),):
        return f"{answer} is {constant[0]}", f"{constant[1]} WITH c AS {answer}"
    if rule.paths[0][0] == ANY_STEP:
        length = len(rule.paths[0])
        cypher = f"MATCH (s)-[facts*{length}]-(o) WHERE all(r IN facts WHERE r.run IS NULL)"
        return f"any path of {length} other fact(s) joins them", cypher
    start = asked if rule.constant is None else "c"
    words = " and ".join(
        _chain(
            constant[0] if rule.constant is not None else start,
            path,
            answer,
            inner + "{}",
            lambda step: f" {arrow(names[step // 2], bool(step % 2))} ",
        )
        for path, inner in zip(rule.paths, "xy", strict=False)
    )
    clauses = [
        "MATCH "
        + _chain(
            f"({start})",
            path,
            f"({answer})",
            # Cypher uses no edge twice in one MATCH.
            f"({inner}{{0}}) MATCH ({inner}{{0}})"
            if rule.revisits and len({step // 2 for step in path}) < len(path)
            else "()",
            lambda step: arrow(f":{types[step // 2]}", bool(step % 2)),
        )
        for path, inner in zip(rule.paths, "xy", strict=False)
    ]
    return words, " ".join([constant[1], *clauses]).strip()


def rules(
    model: Model, graph: Graph, relations: np.ndarray, top: int, types: list[str], entity: Entity
) -> list[dict[str, Any]]:
    """`types` has the model's relations as Cypher names."""
    names, rows = short_names(model.relations.tolist()), []
    for relation in relations.tolist():
        learned = model.rules(relation)
        if learned is None:
            raise ModelError(
                "This model learns no rules. Use --model default, pra, foil or naive-bayes."
            )
        for rule in learned[:top]:
            constant = "anything", ""
            if rule.constant not in (None, ANYWHERE):
                id_ = model.ids[rule.constant]
                now = graph.ids.find(id_)
                constant = graph.names[now] if now >= 0 else id_, entity("c", id_)
            words, clauses = _written(rule, names, types, constant)
            found = "s, o" if rule.constant is None else "s" if rule.step % 2 else "o"
            rows.append(
                {
                    "relation": model.relations[relation],
                    "rule": f"s {arrow(names[relation], False)} o if {words}",
                    "weight": rule.weight,
                    "precision": rule.precision,
                    "support": rule.support,
                    "cypher": f"{clauses} RETURN DISTINCT {found} LIMIT 100",
                }
            )
    return rows
