"""A model of missing subjects and objects, with all or some parts: saved, and at work."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from kbinfer.errors import ModelError
from kbinfer.graph import Graph, Questions, offsets, owners, sort_order
from kbinfer.models.base import Answers, Explanations, Quote, Rule, Vectors
from kbinfer.models.default.auditor import Audit, Auditor
from kbinfer.models.default.embedding import Embedding
from kbinfer.models.default.evidence import Gatherer, Parts
from kbinfer.models.default.heads import Calibration, Heads, combine, probabilities
from kbinfer.models.default.plan import RULES, RWR, Plan
from kbinfer.models.fit_book import book_rules
from kbinfer.models.mlp import Mlp
from kbinfer.models.ranking.terms import Terms
from kbinfer.models.reasons import Explainer
from kbinfer.models.relations.base import Scene
from kbinfer.models.relations.head import RelationHead
from kbinfer.vocabulary import Packed, Vocabulary
from kbinfer.walks.between import CompiledPaths, PathSource
from kbinfer.walks.learned.network import Network
from kbinfer.walks.rules import RuleBook
from kbinfer.walks.survey import survey


def _with_network(state: dict[str, Any]) -> dict[str, Any]:
    return state | {"network": Mlp(**state["network"])}


@dataclass(frozen=True)
class DefaultModel:
    ids: Vocabulary
    relations: Vocabulary
    targets: np.ndarray
    fact_steps: np.ndarray
    mirrors: np.ndarray
    plan: Plan
    parts: Parts
    heads: Heads
    auditor: Auditor | None
    relater: RelationHead | None
    summary: dict[str, Any]

    links = True

    @property
    def audits(self) -> bool:
        return self.auditor is not None

    def on(self, graph: Graph, quote: Quote | None = None) -> DefaultReasoner:
        return DefaultReasoner(self, graph.with_relations(self.relations), quote)

    def rules(self, relation: int) -> list[Rule] | None:
        if RULES in self.plan.parts:
            return book_rules(self.parts.rules, relation)
        if self.parts.terms is None or RWR in self.plan.parts:
            return None
        step = int(self.fact_steps[relation])
        return self.parts.terms.rules(step) + self.parts.terms.rules(step ^ 1)

    def vectors(self) -> Vectors | None:
        if self.parts.embedding is None:
            return None
        entity = np.flatnonzero((row := self.parts.embedding.row) >= 0)
        return Vectors(entity, self.parts.embedding.entities[row[entity]])

    def state(self) -> dict[str, Any]:
        texts = {"ids": self.ids.packed, "relations": self.relations.packed}
        return vars(self) | texts | {"plan": asdict(self.plan)}

    @classmethod
    def restore(cls, state: dict[str, Any]) -> DefaultModel:
        parts, heads, auditor = state["parts"], state["heads"], state["auditor"]
        return cls(
            Vocabulary(Packed(**state["ids"])),
            Vocabulary(Packed(**state["relations"])),
            state["targets"],
            state["fact_steps"],
            state["mirrors"],
            Plan(**state["plan"]),
            Parts(
                parts["walks"] and Network(**parts["walks"]),
                RuleBook(**parts["rules"]),
                parts["embedding"] and Embedding(**parts["embedding"]),
                parts["terms"] and Terms(**parts["terms"]),
            ),
            Heads(Mlp(**heads["combiner"]), Calibration(**_with_network(heads["calibration"]))),
            auditor and Auditor(**_with_network(auditor)),
            state["relater"] and RelationHead(**state["relater"]),
            state["summary"],
        )


class DefaultReasoner:
    def __init__(self, model: DefaultModel, graph: Graph, quote: Quote | None = None) -> None:
        self.graph, self.model = graph, model
        self._as_learned = graph.ids.positions_in(model.ids)
        self._gatherer = Gatherer(graph, model.parts, model.plan, self._as_learned)
        self._explainer = Explainer(graph, model.parts.rules, model.fact_steps, quote)

    def __reduce__(self) -> tuple[type, tuple[DefaultModel, Graph]]:
        return DefaultReasoner, (self.model, self.graph)

    def ask(self, questions: Questions, at_least: int = 0) -> Answers:
        lists, heads = self._gatherer.gather(questions, at_least), self.model.heads
        scores = combine(heads.combiner, lists, questions.step)
        chance = probabilities(heads.calibration, lists, questions.step, scores)
        owner = owners(lists.start)
        order = sort_order(owner, lists.entity)
        repeated = (np.diff(owner[order], prepend=-1) == 0) & (
            np.diff(lists.entity[order], prepend=-1) == 0
        )
        order = order[~repeated]
        order = order[np.lexsort((-scores[order], owner[order]))]
        start = offsets(np.bincount(owner[order], minlength=len(questions.step)))
        return Answers(
            start, lists.entity[order], lists.natural[order], scores[order], chance[order]
        )

    def promising(self, step: int, among: int) -> tuple[np.ndarray, np.ndarray]:
        surveyed = survey(self.graph, step, among)
        promise = self._gatherer.promise(step, surveyed)
        asked = promise.asked
        return surveyed.entity[asked], promise.grades()[asked]

    def relate(self, pairs: np.ndarray, paths: PathSource | None = None) -> np.ndarray:
        if self.model.relater is None:
            raise ModelError(
                "This model cannot say which relation joins two entities. Use --model default."
            )
        scene = Scene(self.graph, paths or CompiledPaths(self.graph), self._as_learned)
        return self.model.relater.scores(scene, pairs)

    def explain(self, facts: np.ndarray) -> Explanations:
        embedding, scores = self.model.parts.embedding, np.zeros(len(facts))
        if embedding:
            subject, object_ = self._gatherer.vector_of[facts[:, ::2].T]
            products = embedding.probes(subject, 2 * facts[:, 1]) * embedding.entities[object_]
            scores = products.sum(1, np.float64) * ((subject >= 0) & (object_ >= 0))
        return Explanations(*self._explainer.explain(facts), scores)

    def doubt(self, facts: np.ndarray, hidden: np.ndarray) -> np.ndarray:
        if self.model.auditor is None:
            raise ModelError("This model cannot judge stored facts. Use --model default.")
        audit = Audit(
            self.model.auditor,
            self.graph,
            self._gatherer.slots,
            self.model.fact_steps,
            self._as_learned,
        )
        return audit.doubt(facts, hidden)
