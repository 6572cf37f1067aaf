"""Fits the combiner and the calibration on spare facts, which no part has learned from."""

from collections.abc import Iterable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from kbinfer.graph import Graph, Questions, as_facts, both_ways, offsets, owners, take_lists
from kbinfer.models.base import Options
from kbinfer.models.default.evidence import COLUMNS, Gatherer, Lists, starts_of
from kbinfer.models.default.fit_calibrator import Sample, fit_calibrator
from kbinfer.models.default.fit_combiner import fit_combiner, fixed_blend
from kbinfer.models.default.heads import Heads, combine
from kbinfer.models.default.idle import sample_idle
from kbinfer.models.default.plan import EMBEDDING, RANKERS, WALKS
from kbinfer.models.fit_mlp import converted
from kbinfer.models.mlp import Mlp
from kbinfer.parallel import batches, in_parallel
from kbinfer.progress import Advance, Progress
from kbinfer.walks.lookup import stored
from kbinfer.walks.ranks import filtered_ranks

SPARE = 0.1  # of the eligible facts
_CHUNK = 128
_CHECKED = 0.15  # of the questions: the combiner does not learn from them, and is judged on them
_CHECKED_ANSWERS = 0.3  # at most, for each question of the plan
_ALONE = dict.fromkeys((WALKS, *RANKERS), (1.0, 0.0, 0.0, 0.0)) | {EMBEDDING: (0.0, 0.0, 1.0, 0.0)}
_BLEND = (0.7, 0.0, 0.3, 0.0)
_POPULAR = 200


class Part(NamedTuple):
    """A batch of questions with their lists, and which candidates are hidden facts."""

    questions: Questions
    lists: Lists
    right: np.ndarray

    def widened(self) -> Part:
        evidence = converted(self.lists.evidence, np.empty(self.lists.evidence.shape, np.float32))
        return self._replace(lists=self.lists._replace(evidence=evidence))


def _draw(
    held: Questions, count: int, rng: np.random.Generator
) -> tuple[Questions, list[np.ndarray], np.ndarray]:
    """Draw questions to learn from, and answers of the others to be checked on.

    Answers are drawn one by one, since a few hubs have many of them. Return the questions with
    just those answers, the two groups, and how many questions each stands for if it is drawn.
    """
    total, sizes = len(held.step), np.diff(held.start)
    learned = np.sort(rng.choice(total, int((1 - _CHECKED) * min(count, total)), replace=False))
    chance = min(1, _CHECKED_ANSWERS * count / (sizes.sum() - sizes[learned].sum()))
    kept = rng.random(len(held.answer)) < chance
    kept[take_lists(held.start, learned)[1]] = False
    held = held._replace(start=starts_of(kept, held.start), answer=held.answer[kept])
    weight = 1 / (1 - (1 - len(learned) / total) * (1 - chance) ** sizes)
    return held, [learned, np.flatnonzero(np.diff(held.start))], weight


def _gather(view: Gatherer, whole: Graph, advance: Advance, questions: Questions) -> Part:
    lists = view.gather(questions.without_answers())
    owner = owners(lists.start)
    facts = as_facts(questions.entity[owner], questions.step[owner], lists.entity)
    advance(len(questions.step))
    return Part(questions, lists, stored(whole.adjacency, facts))


def _narrowed(parts: Iterable[Part], evidence: np.ndarray) -> Iterator[Part]:
    """Move the parts' evidence into one array of half precision. It is a fit's largest."""
    at = 0
    for part in parts:
        own = converted(part.lists.evidence, evidence[at : at + len(part.right)])
        at += len(own)
        yield part._replace(lists=part.lists._replace(evidence=own))


def _combiners(view: Gatherer, parts: list[Part], evidence: np.ndarray) -> dict[str, Mlp]:
    """Return the fitted combiner, then the fixed blends that it must not be worse than."""
    start = offsets(np.concatenate([np.diff(part.lists.start) for part in parts]))
    columns = ((p.lists.entity, p.lists.natural, p.questions.step, p.right) for p in parts)
    entity, natural, step, right = map(np.concatenate, zip(*columns, strict=True))
    lists, plan = Lists(start, entity, natural, evidence[: start[-1]]), view.plan
    mixes = {name: weights for name, weights in _ALONE.items() if name in plan.parts}
    mixes = {"blend": _BLEND if len(mixes) > 1 else next(iter(mixes.values())), **mixes}
    fixed = {
        name: fixed_blend(lists, view.graph.steps, mix, plan.seed) for name, mix in mixes.items()
    }
    if len(mixes) == 2 and view.parts.terms:  # path ranking on its own is left as it is
        return fixed
    return {"combiner": fit_combiner(fixed["blend"], lists, step, right, plan.seed), **fixed}


def _results(
    view: Graph, whole: Graph, checked: list[Part], combiners: dict[str, Mlp]
) -> dict[str, np.ndarray]:
    """Return the reciprocal ranks under each combiner, and when ranking by popularity."""

    @cache
    def popular(step: int) -> tuple[np.ndarray, np.ndarray]:
        entity, count = view.holders(step ^ 1)
        top = np.argsort(-count, kind="stable")[:_POPULAR]
        return entity[top], count[top].astype(np.float32)

    ranks: dict[str, list[np.ndarray]] = {name: [] for name in (*combiners, "popularity")}
    for questions, lists, _ in map(Part.widened, checked):
        rank = partial(filtered_ranks, whole.adjacency, questions)
        for name, net in combiners.items():
            ranks[name].append(rank(lists.start, lists.entity, combine(net, lists, questions.step)))
        entities, counts = zip(*map(popular, questions.step.tolist()), strict=True)
        start = offsets(np.array([len(own) for own in entities]))
        ranks["popularity"].append(rank(start, np.concatenate(entities), np.concatenate(counts)))
    return {name: 1 / np.concatenate(own) for name, own in ranks.items()}


def _first_unbeaten(results: dict[str, np.ndarray]) -> str:
    """Return the first name that the best does not beat by more than noise."""
    best = max(results.values(), key=np.mean)
    gaps = {name: best - own for name, own in results.items()}
    return next(name for name, gap in gaps.items() if gap.mean() <= gap.std() / len(gap) ** 0.5)


def _by_relation(graph: Graph, step: np.ndarray, results: np.ndarray) -> dict[str, Any]:
    queries, total = np.bincount(step // 2), np.bincount(step // 2, results)
    return {
        graph.relations[r]: {"mrr": total[r] / queries[r], "queries": int(queries[r])}
        for r in np.flatnonzero(queries).tolist()
    }


def _sample(combiner: Mlp, part: Part, weight: np.ndarray, inferred: np.ndarray) -> Sample:
    scores = combine(combiner, part.lists, part.questions.step)
    return Sample.of(part.lists, scores, part.right, part.questions.step, weight, inferred)


def fit_heads(
    view: Gatherer,
    whole: Graph,
    hidden: np.ndarray,
    fact_steps: np.ndarray,
    targets: np.ndarray,
    options: Options,
    progress: Progress,
) -> tuple[Heads, dict[str, Any]]:
    """`view` lacks the facts of `whole` where `hidden` is true. Also return their quality."""
    plan, rng, threads = view.plan, np.random.default_rng([view.plan.seed, 8]), options.threads
    held = Questions.of(both_ways(whole.facts[hidden]))
    held, groups, weight = _draw(held, plan.held_questions, rng)
    learned, checked = ([group[chunk] for chunk in batches(len(group), _CHUNK)] for group in groups)
    chunks, drawn = learned + checked, np.concatenate(groups)
    with progress.task("Choosing questions"):
        idle, held_inferred = sample_idle(view, held, np.sort(drawn), targets, fact_steps, rng)

    with progress.task("Weighing the evidence", len(drawn) + len(idle.weight)) as advance:
        gather = partial(_gather, view, whole, advance)
        evidence = np.empty((view.widths(held.take(drawn)).sum(), COLUMNS), np.float16)
        parts = list(_narrowed(in_parallel(gather, map(held.take, chunks), threads), evidence))
        combiners = _combiners(view, parts[: len(learned)], evidence)
        results = _results(view.graph, whole, parts[len(learned) :], combiners)
        asked = np.concatenate(
            [np.repeat(q.step, np.diff(q.start)) for q, _, _ in parts[len(learned) :]]
        )
        chosen = _first_unbeaten({name: results[name] for name in combiners})

        def describe_held(i: int) -> Sample:
            return _sample(
                combiners[chosen], parts[i].widened(), weight[chunks[i]], held_inferred[chunks[i]]
            )

        def describe_idle(rows: slice) -> Sample:
            part = gather(idle.questions.take(np.arange(rows.start, rows.stop)))
            return _sample(combiners[chosen], part, idle.weight[rows], idle.inferred[rows])

        samples = list(in_parallel(describe_held, range(len(parts)), threads))
        parts.clear()
        del evidence
        samples += in_parallel(describe_idle, batches(len(idle.weight), _CHUNK), threads)
    with progress.task("Calibrating probabilities"):
        sample = Sample(*map(np.concatenate, zip(*samples, strict=True)))
        counts = np.bincount(whole.facts[hidden, 1], minlength=len(whole.relations))
        calibration, missing = fit_calibrator(sample, counts, SPARE, options.missing, plan.seed)
    quality = {
        "held_out_mrr": float(results[chosen].mean()),
        "baseline_mrr": float(results["popularity"].mean()),
        "held_out_queries": len(results[chosen]),
        "parts_mrr": {name: float(results[name].mean()) for name in _ALONE if name in results},
        "missing": missing,
        "per_relation": _by_relation(whole, asked, results[chosen]),
    }
    return Heads(combiners[chosen], calibration), quality
