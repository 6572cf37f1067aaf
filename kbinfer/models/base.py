"""What every model offers, and what a fit is told."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from kbinfer.graph import Graph, Questions
from kbinfer.options import Effort
from kbinfer.parallel import usable_cores
from kbinfer.vocabulary import Vocabulary


@dataclass(frozen=True)
class Options:
    """valid: examples of missing facts. targets: the relations to learn; by default, all."""

    effort: Effort = Effort.STANDARD
    seed: int = 0
    threads: int = field(default_factory=usable_cores)
    device: str = "cpu"
    valid: np.ndarray | None = None
    targets: np.ndarray | None = None
    missing: float | None = None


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
    def model(self) -> "Model": ...

    def ask(self, questions: Questions, at_least: int = 0) -> Answers:
        """Rank new answers: as many as the model likes, or `at_least` if the graph has them."""

    def promising(self, step: int) -> np.ndarray:
        """Return the entities for which `step` is worth asking."""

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
    def summary(self) -> dict[str, Any]: ...

    def state(self) -> dict[str, Any]:
        """Return what to save: JSON values and arrays."""

    def on(self, graph: Graph) -> Reasoner: ...
