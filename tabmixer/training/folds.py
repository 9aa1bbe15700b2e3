"""The data on its device, as each member sees it, and which rows each member trains on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import torch
from torch import Tensor

from tabmixer.config import Hyperparameters, Scaling
from tabmixer.data.dataset import Array
from tabmixer.data.splits import Indices
from tabmixer.data.weights import mean_of, normalised
from tabmixer.model.scaler import Scaler
from tabmixer.model.weights import Architecture
from tabmixer.training.batches import spread_out
from tabmixer.training.scaling import (
    column_order,
    even_sample,
    fit_bins,
    fit_scaler,
    resolve_scaling,
    stacked,
    suitable_noise,
)

_VALUES_AT_ONCE = 2**18
_MOST_VALUES_KEPT = 2**26
"""Beyond this, only the latest scaling of the data is kept."""
_PLACES_FOR_PARTNERS = 2**16


def take(table: Tensor, rows: Tensor) -> Tensor:
    """table[rows], copied a row at a time, which indexing does not do."""
    return torch.embedding(table, rows)


@dataclass(frozen=True)
class ScaledRows:
    """All rows under each member's scaler, so that no step has to scale its batch."""

    scaler: Scaler
    values: Tensor
    """(members × rows, features)"""
    starts: Tensor
    """(members, 1): where each member's rows begin."""

    def __getitem__(self, rows: Tensor) -> Tensor:
        """(members, count) -> (members, count, features), for the first so many members."""
        return take(self.values, rows + self.starts[: len(rows)])


class Folds:
    """Built once and shared by every trial of a worker. Scalers and bins come from training rows alone.

    The flags, `auto` noise and `auto` scaling are the same for all members, and are read from all rows' features.
    """

    def __init__(
        self, X: Array, D: Array, train_rows: Sequence[Indices], device: torch.device, weights: Array | None = None
    ) -> None:
        self.D = torch.tensor(D, dtype=torch.float32, device=device)
        self.train_rows = train_rows
        """An epoch of each member. With weights, a heavy row is in it several times."""
        self.train_weights: Sequence[Array] = ()
        self.partners = train_rows
        """What each member draws other rows from, evenly, to mix with those of its batch."""
        if weights is not None:
            self.train_rows, self.train_weights = zip(
                *(spread_out(own, weights[own]) for own in train_rows), strict=True
            )
            self.partners = [_in_proportion(rows, weights[rows]) for rows in train_rows]
        self.features, self.labels = X.shape[1], D.shape[1]
        self.mean_degrees = torch.tensor(np.stack([mean_of(D, rows, weights) for rows in train_rows]))
        self._X, self._order = X, cache(lambda scaling: column_order(X, scaling))
        self._scaled: dict[Scaling, ScaledRows] = {}

    def __len__(self) -> int:
        return len(self.train_rows)

    def architecture(self, hyper: Hyperparameters) -> Architecture:
        if hyper.aug_scale == "auto":
            hyper = replace(hyper, aug_scale=self._suitable_noise)
        return Architecture.of(hyper, self.features, self.labels, flags=self.features - self._order(hyper.scaling)[1])

    def scaled(self, scaling: Scaling) -> ScaledRows:
        if scaling not in self._scaled:
            if (len(self._scaled) + 1) * len(self) * self._X.size > _MOST_VALUES_KEPT:
                self._scaled.clear()
            self._scaled[scaling] = self._scale(scaling)
        return self._scaled[scaling]

    def bins(self, scaling: Scaling, architecture: Architecture) -> Tensor:
        """(members, 2, bins × numeric)"""
        if not architecture.bins:
            return self.D.new_empty(len(self), 2, 0)
        by_member = self.scaled(scaling).values.view(len(self), -1, self.features)[..., : architecture.numeric]
        samples = (z[even_sample(rows)] for z, rows in zip(by_member, self.train_rows, strict=True))
        return torch.stack([fit_bins(sample, architecture.bins) for sample in samples])

    @cached_property
    def _suitable_noise(self) -> float:
        return suitable_noise(self._X)

    def _scale(self, scaling: Scaling) -> ScaledRows:
        X, device = self._X, self.D.device
        columns = self._order(scaling)
        resolved = resolve_scaling(X, scaling, *columns)
        scaler = stacked([fit_scaler(X[rows], resolved, *columns) for rows in self.train_rows], device)
        values, size = self.D.new_empty(len(self), *X.shape), max(1, _VALUES_AT_ONCE // (len(self) * self.features))
        for start in range(0, len(X), size):
            values[:, start : start + size] = scaler(torch.tensor(X[None, start : start + size], device=device))
        return ScaledRows(scaler, values.flatten(0, 1), len(X) * torch.arange(len(self), device=device)[:, None])


def _in_proportion(rows: Indices, weights: Array) -> Indices:
    """Each row as often as its weight asks, to the nearest place. A step then draws by weight without a search."""
    repeats = max(1, _PLACES_FOR_PARTNERS // len(rows))
    ends = np.rint(repeats * normalised(weights).cumsum()).astype(np.intp)
    return rows.repeat(np.diff(ends, prepend=0))
