"""What every model offers, and what a fit is told."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from kbinfer.graph import Graph, Questions
from kbinfer.options import Effort
from kbinfer.parallel import Workers, usable_cores
from kbinfer.vocabulary import Vocabulary

if TYPE_CHECKING:
    from kbinfer.walks.between import PathSource


ANYWHERE = -1
GRADES = 1024


#: Returns the sentence behind each text edge (entity, relation, entity), given by ids, or "".
Quote = Callable[[list[tuple[str, str, str]]], list[str]]


class Projected(NamedTuple):
    """A people graph, some facts, and `traits`: by entity, its source facts of each relation."""

    graph: Graph
    facts: np.ndarray
    traits: np.ndarray


@dataclass(frozen=True)
class Options:
    """valid: examples of missing facts. targets: the relations to learn; by default, all.

    cypher: bulk paths come from the path source too.
    views: if the graph is a projection, itself and then smaller ones with the facts that they lack.
    """

    effort: Effort = Effort.STANDARD
    seed: int = 0
    workers: Workers = field(default_factory=lambda: Workers(usable_cores()))
    device: str = "cpu"
    valid: np.ndarray | None = None
    targets: np.ndarray | None = None
    missing: float | None = None
    cypher: bool = False
    views: tuple[Projected, ...] = ()

    @property
    def threads(self) -> int:
        return self.workers.threads

    def summary(self, graph: Graph) -> dict[str, Any]:
        return {"effort": str(self.effort), "facts": len(graph.facts), "graph": graph.digest}


class Vectors(NamedTuple):
    """values[i] belongs to the entity that the model numbers entity[i]."""

    entity: np.ndarray
    values: np.ndarray


class Answers(NamedTuple):
    """Question i owns the rows start[i]:start[i + 1], best first, with no entity twice.

    They are the model's candidates and the question's own answers. `natural` is false for an
    entity that is listed only because the question came with it. `probability` takes the fact to
    be absent from the graph, and rises strictly with `score`.
    """

    start: np.ndarray
    entity: np.ndarray
    natural: np.ndarray
    score: np.ndarray
    probability: np.ndarray


class Explanations(NamedTuple):
    """paths: each fact's first path, as names with arrows between them, or [].

    patterned: whether that path is of a learned type.
    """

    reasons: list[list[str]]
    paths: list[list[str]]
    patterned: np.ndarray
    walk_probability: np.ndarray
    embedding_score: np.ndarray


class Rule(NamedTuple):
    """What speaks for an answer of `step`: that each of `paths` leads to it from the asked entity.

    With a `constant`, the one path starts there instead: at that entity, or for ANYWHERE at any.
    An empty path from a constant is a bias towards it. `support` counts sampled right answers.
    """

    step: int
    paths: tuple[tuple[int, ...], ...]
    weight: float
    precision: float
    support: int
    constant: int | None = None
    revisits: bool = False  # whether a path may use one edge twice


class Doubter(Protocol):
    def doubt(self, facts: np.ndarray, hidden: np.ndarray) -> np.ndarray:
        """Return how much likelier each fact's surroundings are for an error than for a true fact.

        Each is judged on the graph less the fact in the same row of `hidden`.
        """


class Reasoner(Doubter, Protocol):
    """A model at work on one graph. Its methods are pure, and safe to call from many threads."""

    @property
    def graph(self) -> Graph:
        """The graph, with its relations numbered as the model numbers them."""

    @property
    def model(self) -> Model: ...

    def ask(self, questions: Questions, at_least: int = 0) -> Answers:
        """Rank new answers: as many as the model likes, or `at_least` if the graph has them."""

    def promising(self, step: int, among: int) -> tuple[np.ndarray, np.ndarray]:
        """Return which of about `among` entities `step` is worth asking from, and their grades.

        A grade is a number below GRADES, which questions with like evidence share.
        """

    def relate(self, pairs: np.ndarray, paths: PathSource | None = None) -> np.ndarray:
        """Return each relation's log-probability, up to a constant, for subjects and objects."""

    def explain(self, facts: np.ndarray) -> Explanations:
        """Say what speaks for each fact, leaving out the fact itself."""


class Model(Protocol):
    """What a fit leaves: plain data that names entities and relations by their text."""

    @property
    def ids(self) -> Vocabulary: ...

    @property
    def relations(self) -> Vocabulary: ...

    @property
    def targets(self) -> np.ndarray:
        """The relations that it has learned to predict."""

    @property
    def fact_steps(self) -> np.ndarray:
        """By relation, the step whose question gives a whole fact its probability."""

    @property
    def audits(self) -> bool:
        """Whether it can judge stored facts."""

    @property
    def links(self) -> bool:
        """Whether it can find a missing subject or object."""

    @property
    def mirrors(self) -> np.ndarray:
        """By relation, the one that mostly states its facts the other way round, or -1."""

    @property
    def summary(self) -> dict[str, Any]: ...

    def rules(self, relation: int) -> list[Rule] | None:
        """Return what it has learned of a relation, best first, or None if it learns no rules."""

    def vectors(self) -> Vectors | None: ...

    def state(self) -> dict[str, Any]:
        """Return what to save: JSON values and arrays."""

    def on(self, graph: Graph, quote: Quote | None = None) -> Reasoner: ...
