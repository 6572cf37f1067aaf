"""A model that only says which relation joins two entities, and its saved form."""

from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from kbinfer.errors import ModelError
from kbinfer.graph import Graph, Questions
from kbinfer.models.base import Explanations, Quote, Rule, Vectors
from kbinfer.models.reasons import Explainer
from kbinfer.models.relations.base import Relater, Scene
from kbinfer.models.relations.bayes import Majority, NaiveBayes
from kbinfer.models.relations.flow import Flow
from kbinfer.options import ModelName
from kbinfer.vocabulary import Packed, Vocabulary
from kbinfer.walks.between import CompiledPaths, PathSource
from kbinfer.walks.rules import RuleBook

RELATERS: dict[str, Any] = {
    ModelName.MAJORITY: Majority,
    ModelName.NAIVE_BAYES: NaiveBayes,
    ModelName.FLOW: Flow,
}


@dataclass(frozen=True)
class RelationModel:
    name: str
    ids: Vocabulary
    relations: Vocabulary
    targets: np.ndarray
    fact_steps: np.ndarray
    mirrors: np.ndarray
    relater: Relater
    book: RuleBook
    summary: dict[str, Any]

    audits = links = False

    def on(self, graph: Graph, quote: Quote | None = None) -> RelationReasoner:
        return RelationReasoner(self, graph.with_relations(self.relations), quote)

    def rules(self, relation: int) -> list[Rule] | None:
        return self.relater.rules(relation) if isinstance(self.relater, NaiveBayes) else None

    def vectors(self) -> Vectors | None:
        if not isinstance(self.relater, Flow):
            return None
        known = np.flatnonzero(self.relater.known)
        return Vectors(known, self.relater.entities[known])

    def state(self) -> dict[str, Any]:
        return vars(self) | {"ids": self.ids.packed, "relations": self.relations.packed}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> RelationModel:
        texts = {key: Vocabulary(Packed(**state[key])) for key in ("ids", "relations")}
        relater, book = RELATERS[state["name"]](**state["relater"]), RuleBook(**state["book"])
        fields: dict[str, Any] = state | texts | {"relater": relater, "book": book}
        return cls(**fields)


class RelationReasoner:
    def __init__(self, model: RelationModel, graph: Graph, quote: Quote | None) -> None:
        self.graph, self.model = graph, model
        self._scene = Scene(graph, CompiledPaths(graph), graph.ids.positions_in(model.ids))
        self._explainer = Explainer(graph, model.book, model.fact_steps, quote)

    def __reduce__(self) -> tuple[type, tuple[RelationModel, Graph, None]]:
        return RelationReasoner, (self.model, self.graph, None)

    def relate(self, pairs: np.ndarray, paths: PathSource | None = None) -> np.ndarray:
        scene = self._scene._replace(paths=paths or self._scene.paths)
        return self.model.relater.scores(scene, pairs)

    def explain(self, facts: np.ndarray) -> Explanations:
        return Explanations(*self._explainer.explain(facts), np.zeros(len(facts)))

    def _refuse(self) -> NoReturn:
        raise ModelError(
            f"The {self.model.name} model only says which relation joins two entities, as in "
            "`predict -s A -o B` and `evaluate --task relation`. Use --model default."
        )

    def ask(self, questions: Questions, at_least: int = 0) -> NoReturn:
        self._refuse()

    def promising(self, step: int, among: int) -> NoReturn:
        self._refuse()

    def doubt(self, facts: np.ndarray, hidden: np.ndarray) -> NoReturn:
        self._refuse()
