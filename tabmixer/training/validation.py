"""Deterministic scores of each member on its held-out rows."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from tabmixer import metrics
from tabmixer.data.dataset import Array
from tabmixer.data.splits import Indices
from tabmixer.data.weights import normalised
from tabmixer.model.backend import Backend
from tabmixer.model.loss import kl
from tabmixer.model.pack import Pack
from tabmixer.model.scaler import Scaler
from tabmixer.training.fit import Training
from tabmixer.training.folds import ScaledRows

_DIVERGED_NATS = 3.0
_ROWS_TO_CHECK_FOR_DIVERGENCE = 1000


class Diverged(ArithmeticError):
    """The configuration is at fault, not the machine."""


class Validation:
    def __init__(
        self, D: Array, held_out_rows: Sequence[Indices], backend: Backend, weights: Array | None = None
    ) -> None:
        self.rows, self._backend = held_out_rows, backend
        weights = np.ones(len(D)) if weights is None else normalised(weights)
        self._weights = [weights[rows] for rows in held_out_rows]
        self.fold_weights = [float(own.mean()) for own in self._weights]
        """For means over folds, so that a row's weight counts the same whichever fold it fell into."""
        self._truths = [D[rows] for rows in held_out_rows]
        most = max(map(len, held_out_rows))
        padded = np.stack([np.resize(rows, most) for rows in held_out_rows])
        self._rows, self._D = (torch.tensor(values, device=backend.device) for values in (padded, D[padded]))
        shares = np.stack([np.pad(own / own.sum(), (0, most - len(own))) for own in self._weights])
        self._shares = torch.tensor(shares, device=backend.device)

    def predict(self, pack: Pack, scaled: ScaledRows) -> Tensor:
        """ln p, (members, rows, labels); it stays on the device. Members beyond the folds' are left out."""
        if len(pack) > len(self.rows):
            pack = some_members(pack, slice(len(self.rows)))
        return pack.log_predictions(scaled[self._rows], self._backend)

    def fold_kl(self, log_predictions: Tensor) -> list[float]:
        floored = log_predictions.clamp(min=math.log(metrics.SMALLEST_DEGREE))
        return (kl(self._D, floored) * self._shares).sum(1).tolist()

    def mean_kl(self, log_predictions: Tensor) -> float:
        return fmean(self.fold_kl(log_predictions), self.fold_weights)

    def by_fold(self, log_predictions: Tensor) -> list[Array]:
        """p for each fold's held-out rows, without the padding."""
        return [p[: len(truth)] for truth, p in zip(self._truths, log_predictions.exp().cpu().numpy(), strict=True)]

    def six_metrics(self, log_predictions: Tensor) -> dict[str, float]:
        """Each a mean over folds."""
        scores = list(map(metrics.means, self._truths, self.by_fold(log_predictions), self._weights))
        return {name: fmean([score[name] for score in scores], self.fold_weights) for name in metrics.METRICS}


def some_members(pack: Pack, which: slice) -> Pack:
    scaler = Scaler(*(tensor[which] for tensor in pack.scaler))
    return Pack(pack.architecture, pack.weights[which], scaler, pack.bins[which], pack.bank[which])


def require_convergence(mean_kl: float, training: Training) -> None:
    """Refuses NaN, and anything far beyond ln(labels), which is the worst that a uniform guess can do."""
    if not mean_kl <= math.log(training.pack.architecture.labels) + _DIVERGED_NATS:
        raise Diverged(f"KL was {mean_kl:.3g} after epoch {training.epochs_done}")


def require_fit(training: Training, D: Array, backend: Backend, weights: Array | None = None) -> None:
    """For members that hold no rows out: each must at least have converged on a sample of its own."""
    sample = np.arange(0, len(D), -(-len(D) // _ROWS_TO_CHECK_FOR_DIVERGENCE))
    validation = Validation(D, [sample] * len(training.pack), backend, weights)
    require_convergence(np.max(validation.fold_kl(validation.predict(training.pack, training.scaled))), training)
