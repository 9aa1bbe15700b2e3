"""Which candidates the saved model averages, and with what weights, judged on the rows that they held out."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Generic, TypeVar

import torch
from torch import Tensor

from tabmixer.metrics import SMALLEST_DEGREE
from tabmixer.model.loss import kl

Key = TypeVar("Key")

_ROUNDS_PER_MEMBER = 2
_MAX_PRODUCTS = 2**28
"""Bounds the work of a selection, by leaving out rows."""
_MAX_SCREENING_VALUES = 20_000
"""Ray sends up to 100 KB inside a reply, without its object store."""


@dataclass(frozen=True)
class Selection(Generic[Key]):
    votes: dict[Key, int]
    """How often each was chosen, in the order of first choice."""
    bank_kl: list[float]
    """The ensemble's held-out KL under each noise bank."""

    @property
    def held_out_kl(self) -> float:
        return fmean(self.bank_kl)

    @property
    def shares(self) -> list[float]:
        return [count / sum(self.votes.values()) for count in self.votes.values()]


class GreedyEnsembleSelector(Generic[Key]):
    """Adds the most helpful candidate in each round, up to `max_size` different ones, and keeps the best round.

    Predictions are (banks or 1, rows, labels). They are judged under all banks, so that none is chosen for its noise.
    """

    def __init__(
        self,
        predictions: Mapping[Key, Tensor],
        truth: Tensor,
        max_size: int,
        weights: Tensor | None = None,
    ) -> None:
        rounds, banks = _ROUNDS_PER_MEMBER * max_size, max(map(len, predictions.values()))
        products = rounds * len(predictions) * banks * truth.numel()
        self._rows = slice(None, None, -(-products // _MAX_PRODUCTS))
        self._truth = (
            truth[self._rows].contiguous() if weights is None else truth[self._rows] * weights[self._rows, None]
        )
        self._target_sum = float(self._truth.sum(dtype=torch.float64))
        self._open_rounds: list[tuple[Tensor, int, float]] = []
        """While there was room for another member: the sum so far, the count with it, and the runner-up's loss."""
        sampled = {key: p[:, self._rows].contiguous() for key, p in predictions.items()}
        total, chosen, best = torch.full_like(self._truth, SMALLEST_DEGREE)[None], Counter[Key](), math.inf
        for count in range(1, rounds + 1):
            has_room = len(chosen) < max_size
            losses = {key: self._loss(total, sampled[key], count) for key in (sampled if has_room else chosen)}
            pick, *others = sorted(losses, key=losses.__getitem__)
            if has_room:
                self._open_rounds.append((total, count, losses[others[0]] if others else math.inf))
            total = total + sampled[pick]
            chosen[pick] += 1
            if losses[pick] < best * (1 - 1e-7):
                best, self.votes = losses[pick], dict(chosen)

    def can_improve_ensemble(self, candidate: Tensor) -> bool:
        """First or second, in any round. Otherwise it would have changed nothing, and not narrowly."""
        sampled = candidate[:, self._rows].contiguous()
        return any(self._loss(total, sampled, count) < runner_up for total, count, runner_up in self._open_rounds)

    def _loss(self, total: Tensor, added: Tensor, count: int) -> float:
        """The cross-entropy, which differs from the KL by a constant."""
        by_row = (total + added).log_().mul_(self._truth).sum(2)
        return self._target_sum * math.log(count) - float(by_row.sum(dtype=torch.float64)) / len(by_row)


def sample_screening_rows(values: Tensor) -> Tensor:
    """An even sample of the rows of (..., rows, labels), on which a pool decides whether to admit a candidate."""
    stride = math.ceil(values.shape[-2] * values.shape[-1] / _MAX_SCREENING_VALUES)
    return values[..., ::stride, :].contiguous()


def greedy_selection(
    predictions: Mapping[Key, Tensor], truth: Tensor, max_size: int, weights: Tensor | None = None
) -> Selection[Key]:
    votes = GreedyEnsembleSelector(predictions, truth, max_size, weights).votes
    return Selection(votes, ensemble_kl(predictions, votes, truth, weights))


def ensemble_kl(
    predictions: Mapping[Key, Tensor], votes: Mapping[Key, int], truth: Tensor, weights: Tensor | None = None
) -> list[float]:
    """Under each bank."""
    total = sum((count * predictions[key].double() for key, count in votes.items()), torch.zeros(1))
    by_row = kl(truth.double(), (total / sum(votes.values())).clamp(min=SMALLEST_DEGREE).log())
    return (by_row.mean(1) if weights is None else by_row @ weights.double() / weights.double().sum()).tolist()
