"""Trains ComplEx in torch, with N3 regularisation and a relation-prediction loss.

A *row* is a question with a few of its answers. All rows of a batch share their negatives, so
that scoring is one matrix product.
"""

import numpy as np
import torch
from torch.nn import functional

from kbinfer.errors import ModelError
from kbinfer.graph import Graph, Questions, both_ways, owners
from kbinfer.models.default.embedding import Embedding
from kbinfer.models.default.plan import Plan
from kbinfer.models.optimise import Table
from kbinfer.progress import Advance

_ANSWERS_IN_ROW = 8
_BATCH = 768
_NEGATIVES = 768
_RIVAL_STEPS = 512
_N3 = 0.06


def _fast_type(device: torch.device) -> torch.dtype:
    """bfloat16 products are five times as fast where a CPU has them, and far slower elsewhere."""
    native = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if native else torch.float32


def _turn(left: torch.Tensor, right: torch.Tensor, conjugate: bool = False) -> torch.Tensor:
    """Multiply rows as complex vectors, with the left one conjugated on request."""
    a, b = left.view(torch.complex64), right.view(torch.complex64)
    return ((a.conj() if conjugate else a) * b).view(torch.float32)


def _update(
    table: Table, rows: torch.Tensor, x: torch.Tensor, gradient: torch.Tensor, uses: torch.Tensor
) -> None:
    """Each use of a row pays the N3 penalty."""
    z = x.view(torch.complex64)
    modulus = (z * z.conj()).mul_(1 + 1j).view(torch.float32).sqrt_()
    table.update(rows, x, gradient.addcmul_(modulus.mul_(3 * _N3 * uses[:, None]), x))


def check_device(device: str) -> None:
    try:
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).partition("\n")[0].rstrip(". ")
        raise ModelError(
            f"The device {device} cannot be used: {cause}. Use --device cpu."
        ) from error


class EmbeddingTrainer:
    def __init__(self, graph: Graph, plan: Plan, device: str) -> None:
        self._rng = np.random.default_rng([plan.seed, 2])
        self._device = torch.device(device)
        self._fast = _fast_type(self._device)
        self._entities, self._steps = (
            Table(
                self._rng.standard_normal((rows, plan.dimensions), np.float32) * 0.01,
                plan.embedding_rate,
                device,
            )
            for rows in (graph.size, graph.steps)
        )
        self._relation_weight = min(0.25, graph.steps / 1000)

    def fit(self, graph: Graph, rows: int, most_epochs: int, advance: Advance) -> Embedding:
        """Go on training, on about `rows` rows of this graph. Return a copy of the vectors."""
        questions = Questions.of(both_ways(graph.facts))
        owner = owners(questions.start)
        heads = np.flatnonzero(
            (np.arange(len(owner)) - questions.start[owner]) % _ANSWERS_IN_ROW == 0
        )
        start = np.append(heads, len(owner))
        weight = np.sqrt(graph.degree + 1.0)
        chance = np.minimum(1, weight / weight.sum() * _NEGATIVES)
        size = min(_BATCH, len(heads) // 8 + 1)
        left = min(rows, most_epochs * len(heads))
        advance(rows - left)
        while left > 0:
            answers = questions.answer[np.argsort(owner + self._rng.random(len(owner)))]
            epoch = Questions(
                questions.entity[owner[heads]], questions.step[owner[heads]], start, answers
            )
            order, shuffled = (
                self._rng.permutation(len(heads))[:left],
                self._rng.permutation(graph.size),
            )
            edges = np.cumsum(chance[shuffled])
            for at in range(0, len(order), size):
                drawn = np.searchsorted(edges, np.arange(self._rng.random(), edges[-1]))
                self._step(epoch.take(order[at : at + size]), np.unique(shuffled[drawn]), chance)
                advance(len(order[at : at + size]))
            left -= len(order)
        vectors = (table.values.cpu().numpy().copy() for table in (self._entities, self._steps))
        return Embedding(*vectors, np.where(graph.degree > 0, np.arange(graph.size), -1))  # type: ignore[call-arg]

    def _tensor(self, values: np.ndarray) -> torch.Tensor:
        kind = torch.float32 if values.dtype.kind == "f" else torch.int64
        return torch.from_numpy(values).to(self._device, kind)

    def _step(self, batch: Questions, negatives: np.ndarray, chance: np.ndarray) -> None:
        """One update, with the gradients written out: autograd takes twice as long."""
        count, row = len(batch.entity), owners(batch.start)
        others = np.setdiff1d(np.concatenate([batch.entity, batch.answer]), negatives)
        touched = np.concatenate([negatives, others])
        order = np.argsort(touched)
        source, answer = (
            order[np.searchsorted(touched[order], ends)] for ends in (batch.entity, batch.answer)
        )
        uses = np.bincount(np.concatenate([source[row], answer]), minlength=len(touched)) * 1.0
        clash = answer < len(negatives)
        to = self._tensor
        steps = np.union1d(
            batch.step, self._rng.permutation(len(self._steps.values))[:_RIVAL_STEPS]
        )
        step = np.searchsorted(steps, batch.step)
        x = self._entities.values.index_select(0, to(touched))
        w = self._steps.values.index_select(0, to(steps))
        dx, dw = torch.zeros_like(x), torch.zeros_like(w)
        bias = -to(np.log(chance[touched]))
        source_, answer_, row_, step_ = to(source), to(answer), to(row), to(step)

        s, r, o = x.index_select(0, source_), w.index_select(0, step_), x.index_select(0, answer_)
        probe = _turn(s, r)
        fast_probe, rivals = probe.to(self._fast), x[: len(negatives)].to(self._fast)
        scores = (fast_probe @ rivals.T).float().add_(bias[: len(negatives)])
        scores[to(row[clash]), to(answer[clash])] = -1e4
        top = scores.amax(1)
        shares = scores.sub_(top[:, None]).clamp_(min=-60).exp_()
        total = shares.sum(1)
        own_probe = probe.index_select(0, row_)
        right = torch.linalg.vecdot(own_probe, o) + bias[answer_]
        error = torch.sigmoid((top + total.log())[row_] - right)[:, None]
        pressure = torch.zeros(count, 1, device=x.device).index_add_(0, row_, error)
        shares = shares.mul_(pressure / total[:, None]).to(self._fast)
        d_probe = (shares @ rivals).float().index_add_(0, row_, o * -error)
        dx[: len(negatives)] = shares.T @ fast_probe
        dx.index_add_(0, answer_, own_probe.mul_(-error))
        dx.index_add_(0, source_, _turn(r, d_probe, conjugate=True))
        dw.index_add_(0, step_, _turn(s, d_probe, conjugate=True))

        half = count // 2  # these rows are also asked which step joins the source to an answer
        first = to(batch.start[:half])
        s, o = s[:half], o[first]
        pair, fast_w = _turn(s, o, conjugate=True).to(self._fast), w.to(self._fast)
        shares = functional.softmax((pair @ fast_w.T).float(), 1)
        shares[torch.arange(half), step_[:half]] -= 1
        weight = to(np.diff(batch.start)[:half] * 2.0 * self._relation_weight)
        shares = shares.mul_(weight[:, None]).to(self._fast)
        d_pair = (shares @ fast_w).float()
        dw += shares.T @ pair
        dx.index_add_(0, answer_[first], _turn(s, d_pair))
        dx.index_add_(0, source_[:half], _turn(d_pair, o, conjugate=True))

        _update(self._entities, to(touched), x, dx, to(uses))
        step_uses = np.bincount(step[row], minlength=len(w)) * 1.0
        _update(self._steps, to(steps), w, dw, to(step_uses))
