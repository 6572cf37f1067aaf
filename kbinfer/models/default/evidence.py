"""Lists each question's candidates, and gathers what walks, rules and embeddings say of them."""

import threading
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kbinfer.graph import Graph, Questions, group_starts, offsets, owners
from kbinfer.models.default.embedding import Embedding
from kbinfer.models.default.plan import Plan
from kbinfer.models.ranking.terms import Ranker, Terms, single
from kbinfer.walks import rules
from kbinfer.walks.learned.network import Network, Weights
from kbinfer.walks.learned.ranking import OUTPUTS, rank
from kbinfer.walks.learned.tape import Tape
from kbinfer.walks.lookup import fans, int32
from kbinfer.walks.rules import RuleBook, Tally
from kbinfer.walks.select import Shortlists
from kbinfer.walks.slots import CODES, Slots, slot_codes, vacancy
from kbinfer.walks.survey import Survey, survey, usual_size
from kbinfer.walks.vectors import inner_products, propose

# Columns of the evidence. The first four are log-probabilities within the list.
WALK, FIRST_GUESS, EMBEDDED, EMBEDDED_BACK = range(4)
SHARES = 4
RAW_EMBEDDED, UNEMBEDDED, SELF_LOOP, _RANKED = 4, 6, 7, 8
_RULES = slice(9, 9 + rules.FEATURES)
_CODES = slice(_RULES.stop, _RULES.stop + 2 * CODES)
_WALKED = slice(_CODES.stop, _CODES.stop + OUTPUTS)
COLUMNS = _WALKED.stop


_POOL = 3072  # entities that the embedding chooses from, beside the walks
_LONE_POOL = 100_000  # and on its own
_LEADS = 128
_WIDEST = 1024
_PRECISE = 0.3  # a rule that is this precise makes its questions worth asking
_PROMISING = 0.03
_CLOSED = 0.001  # a vacancy below which no rule is tried
_LOWEST_SHARE = -20


class Parts(NamedTuple):
    walks: Network | None
    rules: RuleBook
    embedding: Embedding | None
    terms: Terms | None


class Lists(NamedTuple):
    """Question i owns the rows start[i]:start[i + 1]; the model's own choice comes first."""

    start: np.ndarray
    entity: np.ndarray
    natural: np.ndarray
    evidence: np.ndarray


class Promise(NamedTuple):
    """For some questions: their slots' vacancy, and the best rule that finds them a new answer."""

    vacancy: np.ndarray
    precision: np.ndarray

    @property
    def strength(self) -> np.ndarray:
        return np.maximum(self.vacancy, self.precision)

    @property
    def asked(self) -> np.ndarray:
        return self.strength >= _PROMISING

    def grades(self) -> np.ndarray:
        """Return five bits of each of the two."""
        vacant = (2 * np.log2(self.vacancy / _CLOSED)).clip(0, 31).astype(np.int16)
        return vacant << 5 | (20 * self.precision).round().astype(np.int16)


def by_list(
    reduce: np.ufunc, values: np.ndarray, start: np.ndarray, empty: float = 0
) -> np.ndarray:
    """Reduce the rows of each list."""
    filled = np.diff(start) > 0
    out = np.full((len(filled), *values.shape[1:]), empty, values.dtype)
    out[filled] = reduce.reduceat(values, start[:-1][filled])
    return out


def starts_of(kept: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Return where the lists start once only the `kept` rows are left."""
    return offsets(kept)[start]


def log_shares(scores: np.ndarray, start: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """Return the log-softmax of each list. Only `counted` rows add to its denominator."""
    own, within = scores[counted], starts_of(counted, start)
    top = by_list(np.maximum, own, within)
    total = by_list(np.add, np.exp(own - np.repeat(top, np.diff(within))), within, empty=1)
    return scores - np.repeat(top + np.log(total), np.diff(start))


def forget_embedding(evidence: np.ndarray, rows: np.ndarray) -> None:
    """Describe these rows as for entities that have no vector: the walks speak for them."""
    evidence[rows, EMBEDDED : EMBEDDED_BACK + 1] = evidence[rows, WALK : WALK + 1]
    evidence[rows, RAW_EMBEDDED:UNEMBEDDED] = 0
    evidence[rows, UNEMBEDDED] = 1


class Gatherer:
    """The parts of a model on one graph. as_learned: each entity's number in the fit, or -1."""

    def __init__(self, graph: Graph, parts: Parts, plan: Plan, as_learned: np.ndarray) -> None:
        self.graph, self.parts, self.plan = graph, parts, plan
        self.slots = Slots.of(graph)
        rows = parts.embedding.row[as_learned] if parts.embedding else -1
        self.vector_of = int32(np.where(as_learned >= 0, rows, -1))
        self._ranker = parts.terms and Ranker(graph, parts.terms, as_learned)
        self._local = threading.local()
        self._pool = lru_cache(1024)(self._make_pool)

    @property
    def tally(self) -> Tally:
        if not hasattr(self._local, "tally"):
            self._local.tally = Tally.of(self.graph.size)
        return self._local.tally

    def vacancy(self, step: int, surveyed: Survey) -> np.ndarray:
        return vacancy(self.graph.adjacency, self.slots, step, surveyed)

    def promise(self, step: int, surveyed: Survey) -> Promise:
        lacking = self.vacancy(step, surveyed)
        open_, found = lacking >= _CLOSED, np.zeros_like(lacking)
        found[open_] = rules.promise(
            self.graph.adjacency,
            self.tally,
            self.parts.rules,
            surveyed.entity[open_],
            step,
            _PRECISE,
        )
        return Promise(lacking, found)

    def _make_pool(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the likeliest answers of any question of this step, and the embedding's pool."""
        graph, size = self.graph, _POOL if self.parts.walks else _LONE_POOL
        surveyed = survey(graph, step ^ 1, usual_size(graph) if self.parts.walks else 3 * size)
        busy = 1 + 0.05 * np.log1p(graph.degree[surveyed.entity], dtype=np.float32)
        rate, size = self.vacancy(step ^ 1, surveyed) * busy, min(len(busy), size)
        pool = np.argpartition(-rate, size - 1)[:size]
        pool = surveyed.entity[pool[np.argsort(-rate[pool])]]
        return pool, np.sort(pool[self.vector_of[pool] >= 0])

    def widths(self, questions: Questions, at_least: int = 0) -> np.ndarray:
        """Return the most candidates for each question. One with many answers expects many more."""
        known = fans(self.graph.adjacency, questions.entity, questions.step)
        width = np.maximum(np.minimum(self.plan.width + 2 * known, _WIDEST), at_least)
        return np.minimum(width, self.graph.size)

    def gather(self, questions: Questions, at_least: int = 0) -> Lists:
        """This is fastest when questions of one step stand together."""
        natural = self.widths(questions, at_least)
        start = offsets(natural + np.diff(questions.start))
        owner = owners(start)
        own = np.arange(start[-1]) - start[owner] < natural[owner]
        lists = Shortlists(start, natural, np.full(start[-1], -1, np.int32))
        lists.entity[~own] = questions.answer
        self._propose(questions, lists)
        walked, ranked = self._walk(questions, lists), self._rank(questions, lists, at_least)
        if self.parts.walks is None:
            walked[:, :2] = ranked[:, None]
        filled = (lists.entity >= 0) & (~own | self._admissible(questions, owner, lists.entity))
        owner, own = owner[filled], own[filled]
        start = offsets(np.bincount(owner, minlength=len(natural)))
        lists = Shortlists(start, natural, lists.entity[filled])

        x = np.zeros((len(owner), COLUMNS), np.float32)
        x[:, _WALKED] = walked[filled]
        for column, scores in enumerate(x[:, _WALKED].T[:2]):
            x[:, WALK + column] = log_shares(scores, start, own)
        if self._ranker:
            x[:, _RANKED] = log_shares(ranked[filled], start, own).clip(_LOWEST_SHARE)
        self._embed(questions, Lists(start, lists.entity, own, x), owner)
        x[:, :SHARES] = x[:, :SHARES].clip(_LOWEST_SHARE)
        adjacency, step = self.graph.adjacency, questions.step[owner]
        said = rules.evidence(adjacency, self.tally, self.parts.rules, questions, lists)
        x[:, _RULES] = np.log(said + np.float32(3e-3))
        asked = slot_codes(adjacency, self.slots, questions.entity, questions.step)
        x[:, _CODES] = np.hstack(
            [slot_codes(adjacency, self.slots, lists.entity, step ^ 1), asked[owner]]
        )
        x[:, SELF_LOOP] = lists.entity == questions.entity[owner]
        return Lists(start, lists.entity, own, x)

    def _admissible(
        self, questions: Questions, owner: np.ndarray, entity: np.ndarray
    ) -> np.ndarray:
        """Rule out self-loops, and entities of a label, that the relation never has."""
        step = questions.step[owner]
        allowed = (entity != questions.entity[owner]) | self.graph.has_loops[step // 2]
        return (
            allowed
            & self.graph.suits(entity, step ^ 1)
            & self.graph.suits(questions.entity, questions.step)[owner]
        )

    def _propose(self, questions: Questions, lists: Shortlists) -> None:
        embedding = self.parts.embedding
        if embedding is None:
            return
        vector = self.vector_of[questions.entity]
        probes = embedding.probes(vector, questions.step)
        share = 0.5 if self.parts.walks else 1.0
        heads = group_starts(questions.step, vector >= 0).tolist()
        for first, last in pairwise([*heads, len(vector)]):
            if vector[first] >= 0:
                pool = self._pool(int(questions.step[first]))[1]
                propose(
                    self.graph.adjacency,
                    embedding.entities,
                    self.vector_of,
                    pool,
                    probes,
                    questions,
                    lists,
                    first,
                    last,
                    share,
                )

    def _walk(self, questions: Questions, lists: Shortlists) -> np.ndarray:
        net = self.parts.walks
        if net is None:
            return np.zeros((len(lists.entity), OUTPUTS), np.float32)
        known = fans(self.graph.adjacency, questions.entity, questions.step)
        wanted = np.maximum(_LEADS, lists.natural + np.minimum(known, _WIDEST)).tolist()
        leads = [
            self._pool(step)[0][:n] for step, n in zip(questions.step.tolist(), wanted, strict=True)
        ]
        start = offsets(np.array([len(lead) for lead in leads]))
        guests = int((np.diff(start) + np.diff(lists.start)).max())
        if getattr(self._local, "guests", -1) < guests:
            self._local.guests = room = max(guests, 4 * _WIDEST)
            self._local.desk = (
                Weights.of(net),
                Tape.of(net, self.graph.size, self.plan.answer_budget, room),
            )
        weights, tape = self._local.desk
        led = Questions(questions.entity, questions.step, start, np.concatenate(leads))
        budget, seed = self.plan.answer_budget, self.plan.seed
        return rank(self.graph.adjacency, self.slots, net, weights, tape, led, lists, budget, seed)

    def _rank(self, questions: Questions, lists: Shortlists, at_least: int) -> np.ndarray:
        scores = np.zeros(len(lists.entity), np.float32)
        if not self._ranker:
            return scores
        for first, last in pairwise([*group_starts(questions.step).tolist(), len(questions.step)]):
            own, start = slice(*lists.start[[first, last]]), lists.start[first : last + 1]
            part = Shortlists(start - start[0], lists.natural[first:last], lists.entity[own])
            queries = single(int(questions.step[first]), questions.entity[first:last])
            scores[own] = self._ranker.rank(queries, part, at_least)
        return scores

    def _embed(self, questions: Questions, lists: Lists, owner: np.ndarray) -> None:
        x, embedding = lists.evidence, self.parts.embedding
        source, vector = self.vector_of[questions.entity], self.vector_of[lists.entity]
        known = (source[owner] >= 0) & (vector >= 0)
        for back in (False, True):
            if embedding is None:
                break
            probes = embedding.probes(source, questions.step, back)
            raw = inner_products(probes, owner, embedding.entities, vector.clip(0))
            x[:, RAW_EMBEDDED + back] = raw
            x[:, EMBEDDED + back] = log_shares(raw, lists.start, lists.natural & known)
        forget_embedding(x, ~known)
