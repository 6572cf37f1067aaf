"""The settings of a fit. They follow from the effort and from the graph's statistics."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from kbinfer.graph import Graph
from kbinfer.models.base import Options
from kbinfer.models.holdout import Holdout
from kbinfer.options import Effort

WALKS, RULES, EMBEDDING, AUDIT, RELATIONS = "walks", "rules", "embedding", "audit", "relations"
PRA, FOIL, RWR = RANKERS = "pra", "foil", "rwr"
MOST_VECTORS = 100_000
_SPARSE_BRANCHING = 15
_REACH = 16_000  # walks go on until they could have met about this many entities


#: What quick, standard and thorough may spend. Each figure is a cap, so a fit's cost is bounded.
_SPENDING = {
    "budget": (12_000, 24_000, 16_000),  # edges a push
    "further": (0, 0, 1),  # pushes beyond those that the graph's density asks for
    "visits": (80_000, 410_000, 600_000),  # questions that the walks learn from
    "passes": (1.5, 4, 8),  # times that a fact is hidden from them
    "dimensions": (128, 256, 512),
    "embedding_rows": (400_000, 1_000_000, 3_000_000),
    "pairs": (500, 1500, 5000),  # that path types are discovered from
    "held_questions": (8000, 30_000, 60_000),  # that the combiner learns from
    "idle_questions": (6000, 25_000, 50_000),  # with no hidden answer, for the probabilities
    "audited_facts": (8000, 50_000, 300_000),
    "related_pairs": (20_000, 300_000, 1_000_000),  # that tell which relation joins a pair
    "ranked_queries": (15_000, 50_000, 200_000),  # that path ranking learns from
}


@dataclass(frozen=True)
class Plan:
    parts: tuple[str, ...]
    seed: int
    sparse: bool
    # learned walks
    pushes: int
    budget: int
    answer_budget: int
    hidden_share: float
    visits: int
    negatives: int
    # embeddings
    dimensions: int
    vectors: int
    embedding_rows: int
    embedding_rate: float
    # the rest
    pairs: int
    width: int
    held_questions: int
    idle_questions: int
    audited_facts: int
    related_pairs: int
    ranked_queries: int

    @classmethod
    def of(cls, graph: Graph, holdout: Holdout, options: Options, parts: tuple[str, ...]) -> Plan:
        column = list(Effort).index(options.effort)
        spend = SimpleNamespace(**{name: figures[column] for name, figures in _SPENDING.items()})
        degree = graph.degree[graph.degree > 0]
        branching = float(np.exp(np.average(np.log(degree), weights=degree)))
        sparse = branching < _SPARSE_BRANCHING
        pushes = max(round(np.log(_REACH) / np.log(max(branching, 2))), 2)
        combined = WALKS in parts or EMBEDDING in parts
        return cls(
            parts=parts,
            seed=options.seed,
            sparse=sparse,
            pushes=min(pushes + spend.further, 6),
            budget=spend.budget // (3 if sparse else pushes - 1),
            answer_budget=2 * spend.budget // (1 if sparse else pushes - 1),
            hidden_share=0.04 if sparse else 0.1,
            visits=int(min(spend.visits, max(spend.passes * 2 * holdout.eligible.sum(), 4000))),
            negatives=32 if sparse else 96,
            dimensions=spend.dimensions,
            vectors=MOST_VECTORS * (1 if WALKS in parts else 10),
            embedding_rows=spend.embedding_rows,
            embedding_rate=0.3 if sparse else 0.1,
            pairs=spend.pairs,
            width=64,
            held_questions=spend.held_questions // (1 if combined else 5),
            idle_questions=spend.idle_questions // (1 if combined else 3),
            audited_facts=spend.audited_facts,
            related_pairs=spend.related_pairs,
            ranked_queries=spend.ranked_queries,
        )
