"""Training configurations that a search has chosen on other rows. Only their number of epochs is chosen again."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tabmixer.calibration import HeldOutPredictions
from tabmixer.config import Hyperparameters
from tabmixer.data.dataset import Dataset
from tabmixer.data.splits import fold_rows, most_folds
from tabmixer.data.tables.encoding import Encoding
from tabmixer.errors import RunError
from tabmixer.model.backend import CPU, Backend
from tabmixer.model.pack import Pack
from tabmixer.model.saving import SavedModel
from tabmixer.training.cross_validation import CrossValidation, EarlyStopping
from tabmixer.training.curve import Curve
from tabmixer.training.streams import derived_seed
from tabmixer.training.validation import Diverged


@dataclass(frozen=True)
class Part:
    """Of an ensemble."""

    trial: int
    hyper: Hyperparameters
    members: int
    share: float


@dataclass(frozen=True)
class RefitResult:
    model: SavedModel
    held_out_kl: float
    mean_predictor_kl: float
    """On the same folds."""


@dataclass(frozen=True)
class Refit:
    parts: Sequence[Part]
    folds: int
    """For early stopping and calibration. Fewer are used if the rows or groups do not suffice."""
    seed: int
    arguments: dict[str, Any]
    """As `SavedModel.arguments`."""
    run_row_count: int
    max_epochs: int
    patience: int
    """These two are the run's limits, for `run_row_count` rows."""

    def fit(
        self, data: Dataset, encoding: Encoding, backend: Backend, on_epochs_chosen: Callable[[Part, float], None]
    ) -> RefitResult:
        X, how = encoding.of_dataset(data.X), (self.seed, data.groups, data.times)
        fold_of = fold_rows(X, most_folds(X, self.folds, 0.0, *how), *how)
        cv = CrossValidation(X, data.D, fold_of, backend, data.weights)
        packs, weighted_predictions = [], []
        for part in self.parts:
            try:
                epochs, log_p = self._cross_validate(part, cv, len(X))
                on_epochs_chosen(part, epochs)
                packs.append(self._train_on_all_rows(part, cv, epochs))
            except Diverged as error:
                raise RunError(
                    f"trial {part.trial} diverged on these rows ({error}). Search on them instead."
                ) from None
            weighted_predictions.append(part.share * log_p.exp())
        validation, log_p = cv.validation, torch.stack(weighted_predictions).sum(0).log()
        held_out = HeldOutPredictions(np.concatenate(validation.rows), np.vstack(validation.by_fold(log_p)), fold_of)
        model = SavedModel(
            packs,
            [part.share for part in self.parts],
            self.arguments,
            encoding,
            np.average(data.D, 0, data.weights),
            tuple(part.trial for part in self.parts),
            held_out.calibrate(X, data.D, data.groups, data.weights, data.times),
        )
        log_means = cv.folds.mean_degrees.to(log_p).log()[:, None].expand_as(log_p)
        return RefitResult(model, validation.mean_kl(log_p), validation.mean_kl(log_means))

    def _cross_validate(self, part: Part, cv: CrossValidation, row_count: int) -> tuple[float, Tensor]:
        """Returns the best number of epochs, and the held-out ln p at that epoch."""
        training = cv.training(part.hyper, derived_seed(self.seed, part.trial))
        run_batch_count = math.ceil(self.run_row_count / part.hyper.batch_size)
        # Fewer rows make an epoch fewer steps, so the limits grow to allow as many steps as in the run.
        ratio = max(1, run_batch_count / math.ceil(row_count / part.hyper.batch_size))
        stopping = EarlyStopping(training, cv.validation, Curve())
        best = stopping.run(math.ceil(self.max_epochs * ratio), math.ceil(self.patience * math.sqrt(ratio)))
        return stopping.best_progress, cv.validation.predict(best, training.scaled)

    def _train_on_all_rows(self, part: Part, cv: CrossValidation, epochs: float) -> Pack:
        training = cv.training_on_all_rows(part.hyper, derived_seed(self.seed, part.trial), part.members)
        training.run(epochs)
        cv.require_fit(training)
        return training.pack.to(CPU)
