"""Filtered ranks of right answers among a model's candidates."""

import numpy as np

from kbinfer.compiled import kernel
from kbinfer.graph import Adjacency, Questions
from kbinfer.walks.lookup import edge_span, holds


@kernel
def filtered_ranks(
    truth: Adjacency, questions: Questions, start: np.ndarray, entity: np.ndarray, score: np.ndarray
) -> np.ndarray:
    """Return the rank of each answer of the questions, among all entities: float64.

    Question i has the candidates start[i]:start[i + 1]. Entities off that list tie behind it, and
    ties take their mean rank. No rival counts that is an answer in `truth`, which holds the
    questions' own answers too.
    """
    ranks = np.empty(len(questions.answer))
    for q in range(len(questions.entity)):
        low, high = edge_span(truth, questions.entity[q], questions.step[q])
        listed = range(start[q], start[q + 1])
        rivals = np.array(
            [score[at] for at in listed if not holds(truth.target, low, high, entity[at])]
        )
        for i in range(questions.start[q], questions.start[q + 1]):
            ranks[i] = 1 + (len(rivals) + len(truth.first) - 1 - (high - low)) / 2
            for at in listed:
                if entity[at] == questions.answer[i]:
                    ranks[i] = 1.0
                    for rival in rivals:
                        ranks[i] += (rival > score[at]) + (rival == score[at]) / 2
    return ranks
