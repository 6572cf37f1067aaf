"""Fits the combiner and the calibrator on spare facts, which no part has learned from."""

from typing import Any, NamedTuple

import numpy as np

from kbinfer.graph import Graph, Questions, as_facts, both_ways, offsets, owners
from kbinfer.models.base import Options
from kbinfer.models.default.evidence import Gatherer, Lists
from kbinfer.models.default.fit_calibrator import Sample, fit_calibrator
from kbinfer.models.default.fit_combiner import fit_combiner, fixed_blend
from kbinfer.models.default.heads import Heads, combine
from kbinfer.models.default.plan import EMBEDDING, WALKS
from kbinfer.models.mlp import Mlp
from kbinfer.parallel import batches, in_parallel
from kbinfer.progress import Progress
from kbinfer.walks.lookup import stored
from kbinfer.walks.ranks import filtered_ranks

_CHUNK = 256
_CHECKED = 0.15  # of the questions: the combiner does not learn from them, and is judged on them
_OTHER_DIRECTION = 0.3  # questions that infer never asks are sampled this much less


class Part(NamedTuple):
    """A batch of questions with their lists, and which candidates are hidden facts."""

    questions: Questions
    lists: Lists
    right: np.ndarray


def _gather(view: Gatherer, whole: Graph, questions: Questions) -> Part:
    lists = view.gather(questions.without_answers())
    owner = owners(lists.start)
    facts = as_facts(questions.entity[owner], questions.step[owner], lists.entity)
    return Part(questions, lists, stored(whole.adjacency, facts))


def _idle(
    view: Gatherer,
    whole: Graph,
    held: Questions,
    targets: np.ndarray,
    fact_steps: np.ndarray,
    rng: np.random.Generator,
) -> tuple[Questions, np.ndarray, np.ndarray, np.ndarray]:
    """Sample questions that have no hidden answer, favouring promising ones (priority sampling).

    Returns them, how many each stands for, and which of them and of `held` infer would ask.
    """
    count = view.plan.idle_questions
    kept, held_inferred = np.zeros((0, 5)), np.zeros(len(held.step), bool)
    for step in np.sort(np.concatenate([2 * targets, 2 * targets + 1])).tolist():
        usual, floor = step == fact_steps[step // 2], kept[:, 0].min() if len(kept) > count else 0
        promise, inferred = (
            view.promise(step) if usual else (view.vacancy(step), np.zeros(whole.size, bool))
        )
        weight = np.sqrt(promise.clip(max=1)) * (1 if usual else _OTHER_DIRECTION)
        own = slice(*np.searchsorted(held.step, [step, step + 1]))
        held_inferred[own] = inferred[held.entity[own]]
        weight[held.entity[own]] = 0
        priority = weight / (1 - rng.random(whole.size))
        entity = np.flatnonzero(priority > floor)
        new = np.column_stack(
            [priority[entity], weight[entity], entity, np.full(len(entity), step), inferred[entity]]
        )
        kept = np.concatenate([kept, new])
        if len(kept) > 2 * count:
            kept = kept[np.sort(np.argpartition(-kept[:, 0], count)[: count + 1])]
    threshold = np.sort(kept[:, 0])[-count - 1] if len(kept) > count else 0
    _, weight, entity, step, inferred = kept[kept[:, 0] > threshold].T
    return (
        Questions.open(entity, step),
        np.maximum(1, threshold / weight),
        inferred > 0,
        held_inferred,
    )


def _reciprocal_ranks(whole: Graph, part: Part, scores: np.ndarray) -> np.ndarray:
    return 1 / filtered_ranks(
        whole.adjacency, part.questions, part.lists.start, part.lists.entity, scores
    )


def _choose(
    whole: Graph, checked: list[Part], rivals: dict[str, Mlp]
) -> tuple[Mlp, dict[str, np.ndarray]]:
    """Return the first combiner that no other beats by more than noise, and all their results."""
    results = {
        name: np.concatenate(
            [_reciprocal_ranks(whole, p, combine(net, p.lists, p.questions.step)) for p in checked]
        )
        for name, net in rivals.items()
    }
    best = max(results.values(), key=np.mean)
    close = (
        name
        for name, own in results.items()
        if (best - own).mean() <= (best - own).std() / len(own) ** 0.5
    )
    return rivals[next(close)], results


def _popularity(view: Graph, whole: Graph, part: Part) -> np.ndarray:
    """Return the reciprocal ranks when answers are ordered by how often they fill the slot."""
    questions, listed, counts = part.questions, [], []
    for step in questions.step.tolist():
        entity, count = np.unique(
            view.facts_of(step // 2)[:: 1 + len(view.facts) // 10**6, 0 if step % 2 else 2],
            return_counts=True,
        )
        top = np.argsort(-count, kind="stable")[:200]
        listed.append(entity[top])
        counts.append(count[top].astype(np.float32))
    start = offsets(np.array([len(entities) for entities in listed]))
    return 1 / filtered_ranks(
        whole.adjacency, questions, start, np.concatenate(listed), np.concatenate(counts)
    )


def _joined(parts: list[Part]) -> tuple[Lists, np.ndarray, np.ndarray]:
    """Join the batches. Their lists then share the joined evidence, so it is held once."""
    sizes = [len(part.right) for part in parts]
    evidence = np.empty((sum(sizes), parts[0].lists.evidence.shape[1]), np.float32)
    for i, (at, part) in enumerate(zip(offsets(np.array(sizes))[:-1], parts, strict=True)):
        evidence[at : at + sizes[i]] = part.lists.evidence
        parts[i] = part._replace(lists=part.lists._replace(evidence=evidence[at : at + sizes[i]]))
    start = offsets(np.concatenate([np.diff(part.lists.start) for part in parts]))
    columns = ((p.lists.entity, p.lists.natural, p.questions.step, p.right) for p in parts)
    entity, natural, step, right = map(np.concatenate, zip(*columns, strict=True))
    return Lists(start, entity, natural, evidence), step, right


def fit_heads(
    view: Gatherer,
    whole: Graph,
    hidden: np.ndarray,
    share: float,
    fact_steps: np.ndarray,
    targets: np.ndarray,
    options: Options,
    progress: Progress,
) -> tuple[Heads, dict[str, Any]]:
    """`view` lacks the facts of `whole` where `hidden` is true: a `share` of the eligible."""
    plan, rng = view.plan, np.random.default_rng([view.plan.seed, 8])
    held = Questions.of(both_ways(whole.facts[hidden]))
    idle, idle_weight, idle_inferred, held_inferred = _idle(
        view, whole, held, targets, fact_steps, rng
    )
    drawn = rng.permutation(len(held.step))[: plan.held_questions]
    groups = [np.sort(group) for group in np.split(drawn, [int(np.ceil(_CHECKED * len(drawn)))])]
    chunks = [[group[chunk] for chunk in batches(len(group), _CHUNK)] for group in groups]

    with progress.task("Weighing the evidence", len(drawn) + len(idle.step)) as advance:

        def gather(questions: Questions) -> Part:
            part = _gather(view, whole, questions)
            advance(len(questions.step))
            return part

        checked, learned = (
            list(in_parallel(gather, map(held.take, own), options.threads)) for own in chunks
        )
        lists, step, right = _joined(learned)
        alone = {WALKS: [1.0, 0, 0, 0], EMBEDDING: [0, 0, 1.0, 0]}
        mixes = {name: weights for name, weights in alone.items() if name in plan.parts}
        mixes = {
            "blend": [0.7, 0, 0.3, 0] if len(mixes) > 1 else next(iter(mixes.values())),
            **mixes,
        }
        rivals = {
            name: fixed_blend(lists, whole.steps, mix, plan.seed) for name, mix in mixes.items()
        }
        fitted = fit_combiner(rivals["blend"], lists, step, right, plan.seed)
        combiner, results = _choose(whole, checked, {"combiner": fitted, **rivals})

        def describe(part: Part, weight: np.ndarray, inferred: np.ndarray) -> Sample:
            scores = combine(combiner, part.lists, part.questions.step)
            return Sample.of(part.lists, scores, part.right, part.questions.step, weight, inferred)

        def describe_held(job: tuple[Part, np.ndarray]) -> Sample:
            return describe(
                job[0], np.full(len(job[1]), len(held.step) / len(drawn)), held_inferred[job[1]]
            )

        def describe_idle(rows: slice) -> Sample:
            part = gather(Questions.open(idle.entity[rows], idle.step[rows]))
            return describe(part, idle_weight[rows], idle_inferred[rows])

        samples = [
            *in_parallel(
                describe_held,
                zip(checked + learned, chunks[0] + chunks[1], strict=True),
                options.threads,
            ),
            *in_parallel(describe_idle, batches(len(idle.step), _CHUNK), options.threads),
        ]
    with progress.task("Calibrating probabilities"):
        sample = Sample(*map(np.concatenate, zip(*samples, strict=True)))
        counts = np.bincount(whole.facts[hidden, 1], minlength=len(whole.relations))
        calibration, missing = fit_calibrator(sample, counts, share, options.missing, plan.seed)
    chosen = next(
        (results[name] for name, net in rivals.items() if net is combiner), results["combiner"]
    )
    baseline = np.concatenate([_popularity(view.graph, whole, part) for part in checked])
    quality = {
        "held_out_mrr": float(chosen.mean()),
        "baseline_mrr": float(baseline.mean()),
        "held_out_queries": len(chosen),
        "parts_mrr": {name: float(results[name].mean()) for name in alone if name in results},
        "missing": missing,
    }
    return Heads(combiner, calibration), quality
