"""Augmentation that borrows from other training rows: swapped feature values, and blends of two rows."""

import numpy as np
import torch
from torch import Tensor

from tabmixer.config import Hyperparameters
from tabmixer.training.folds import Folds, ScaledRows, take

DRAWS_BESIDE_FEATURES = 3
"""A row takes a draw for each feature, and one each for its partner, the partner's share and its donor."""


class Mixing:
    def __init__(self, folds: Folds, scaled: ScaledRows, hyper: Hyperparameters) -> None:
        self._X, self._D, self._swap_rate, self._mixup = scaled, folds.D, hyper.swap_rate, hyper.mixup
        counts = [len(rows) for rows in folds.partners]
        padded = np.stack([np.resize(rows, max(counts)) for rows in folds.partners])
        self._train_rows = torch.tensor(padded, device=folds.D.device)
        self._counts = torch.tensor(counts, dtype=torch.float64, device=folds.D.device)[:, None]

    def __call__(self, X: Tensor, D: Tensor, draws: Tensor) -> tuple[Tensor, Tensor]:
        """X, D and uniform draws are (members, rows, ...). Draws of 0 change nothing."""
        partner, share, donor, by_feature = draws.tensor_split((1, 2, DRAWS_BESIDE_FEATURES), -1)
        if self._mixup:
            rows, share = self._training_rows(partner), self._mixup * share
            X, D = X.lerp(self._X[rows], share), D.lerp(take(self._D, rows), share)
        if self._swap_rate:
            X = torch.where(by_feature > 1 - self._swap_rate, self._X[self._training_rows(donor)], X)
        return X, D

    def _training_rows(self, draws: Tensor) -> Tensor:
        return self._train_rows.gather(1, (draws[..., 0] * self._counts).long())
