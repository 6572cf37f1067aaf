"""Mean average precision on NELL-995's twelve tasks."""

import argparse
from collections import defaultdict

import numpy as np
from graphs import average_precision, examples, fitted, loaded
from measure import header, row

from kbinfer.graph import Questions
from kbinfer.models.base import Options
from kbinfer.tasks.asking import ask_all
from kbinfer.tasks.evaluate import widened
from kbinfer_loaders.datasets import fetch
from kbinfer_loaders.sources import read_table

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("models", nargs="*", default=["rwr", "foil", "pra", "default"])

judged: dict[tuple[str, str, str], bool] = {}
for relation in read_table("nell-995:test")["relation"].unique().sort():
    path = fetch(f"nell-995/tasks/{relation.removeprefix('concept:')}/sort_test.pairs")
    for line in path.read_text().splitlines():
        pair, _, sign = line.replace("thing$", "").rpartition(": ")
        key = (pair.split(",")[0], relation, pair.split(",")[1])
        judged[key] = judged.get(key, False) or sign == "+"
graph, pairs = loaded("nell-995"), tuple(map(list, zip(*judged, strict=True)))
options = Options(
    valid=examples(graph, "nell-995"), targets=np.unique(graph.relations.find_all(pairs[1]))
)
wide = widened(graph, pairs)
facts = wide.encode(*pairs)
questions = Questions.of(facts * [1, 2, 1])
truth = dict(zip(map(tuple, facts.tolist()), judged.values(), strict=True))

header("Model", "MAP", "MAP on heads that the graph has")
for name in parser.parse_args().models:
    every, seen = defaultdict(list), defaultdict(list)
    for _, batch, answers in ask_all(fitted(name, graph, options).on(wide), questions, 2):
        for i, (head, step) in enumerate(
            zip(batch.entity.tolist(), batch.step.tolist(), strict=True)
        ):
            own, asked = (
                slice(*answers.start[i : i + 2]),
                batch.answer[slice(*batch.start[i : i + 2])],
            )
            score = dict(zip(answers.entity[own].tolist(), answers.score[own], strict=True))
            right = np.array([truth[head, step // 2, tail] for tail in asked.tolist()])
            if right.any():
                every[step].append(
                    average_precision(np.array([score[t] for t in asked]), right, right.sum())
                )
                seen[step] += every[step][-1:] * bool(wide.degree[head])
    row(
        name,
        *(float(np.mean([np.mean(own) for own in task.values() if own])) for task in (every, seen)),
    )
