"""Training a configuration into a model, outside a search."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tabmixer.calibration import Calibration, HeldOutPredictions
from tabmixer.config import Epochs, Hyperparameters, checked, checked_hyperparameters
from tabmixer.data.dataset import Array
from tabmixer.data.splits import Indices, fold_rows
from tabmixer.errors import InputError, RunError
from tabmixer.model.backend import Backend
from tabmixer.model.pack import Pack
from tabmixer.training.cross_validation import CrossValidation, EarlyStopping
from tabmixer.training.curve import Curve
from tabmixer.training.fit import Training
from tabmixer.training.validation import Diverged, require_fit

_FOLDS, _MOST_EPOCHS, _PATIENCE = 5, 200, 15
_KEPT_SHARES = 1.0, 0.7, 0.5, 0.3, 0.1


@dataclass(frozen=True)
class Fitted:
    pack: Pack
    held_out_rows: Indices
    """Ascending. All rows, but none where `epochs` is given, and in time order not the earliest half."""
    held_out: Array
    """(held_out_rows, labels): each predicted by a member that did not train on it."""
    fold_of: Indices | None = None
    """For all rows, unless `epochs` is given."""

    def calibrate(
        self, X: Array, D: Array, groups: Indices | None, weights: Array | None, times: Array | None
    ) -> Calibration | None:
        """The arrays are those that `Recipe.fit` was given."""
        if self.fold_of is None:
            return None
        predictions = HeldOutPredictions(self.held_out_rows, self.held_out, self.fold_of)
        return predictions.calibrate(X, D, groups, weights, times)


@dataclass(frozen=True)
class Recipe:
    hyper: Hyperparameters
    epochs: int | None
    """None trains a member per fold, to the epoch that is best on the folds."""

    @classmethod
    def checked(cls, arguments: Mapping[str, Any]) -> "Recipe":
        hyper, epochs = checked_hyperparameters(arguments), arguments.get("epochs")
        epochs = None if epochs is None else checked("epochs", epochs, Epochs)
        if epochs and hyper.pretrain_epochs >= epochs:
            raise InputError(f"pretrain_epochs ({hyper.pretrain_epochs}) must be less than epochs ({epochs})")
        return cls(hyper, epochs)

    @property
    def members(self) -> int:
        return 1 if self.epochs else _FOLDS

    def arguments(self) -> dict[str, Any]:
        return vars(self.hyper) | {"epochs": self.epochs}

    def fit(
        self,
        X: Array,
        D: Array,
        seed: int,
        backend: Backend,
        groups: Indices | None = None,
        weights: Array | None = None,
        times: Array | None = None,
    ) -> Fitted:
        """`weights` are positive. With `times`, no fold is scored on earlier rows, and the model trains on all rows."""
        try:
            if self.epochs:
                pack = self._fit_all_rows(X, D, weights, self.epochs, [seed], backend)
                return Fitted(pack, np.empty(0, np.intp), np.empty((0, D.shape[1])))
            fold_of = fold_rows(X, _FOLDS, seed, groups, times)
            cv = CrossValidation(X, D, fold_of, backend, weights)
            fitted, epochs, kept = self._fit_folds(cv, seed)
            fitted = replace(fitted, fold_of=fold_of)
            if times is None:
                return fitted
            # None of the folds' members has seen the latest rows, which say most about those to come.
            pack = self._fit_all_rows(X, D, weights, epochs, cv.seeds(seed), backend)
            return replace(fitted, pack=_shrunk(pack, torch.tensor(np.average(D, 0, weights)), kept))
        except Diverged as error:
            raise RunError(f"training diverged ({error}); lower learning_rate or scale the features") from None

    def _fit_all_rows(
        self, X: Array, D: Array, weights: Array | None, epochs: int, seeds: list[int], backend: Backend
    ) -> Pack:
        training = Training.on_all_rows(X, D, self.hyper, seeds, backend, weights)
        training.run(epochs)
        require_fit(training, D, backend, weights)
        return training.pack

    def _fit_folds(self, cv: CrossValidation, seed: int) -> tuple[Fitted, int, float]:
        """With the best epoch, and the best share to keep."""
        stopping, validation = EarlyStopping(cv.training(self.hyper, seed), cv.validation, Curve()), cv.validation
        best = stopping.run(self.hyper.pretrain_epochs + _MOST_EPOCHS, _PATIENCE)
        # Where there is little to learn, even the first epoch can go too far.
        packs = {kept: _shrunk(best, cv.folds.mean_degrees, kept) for kept in _KEPT_SHARES}
        predictions = ((kept, validation.predict(pack, stopping.training.scaled)) for kept, pack in packs.items())
        kept, log_p = min(predictions, key=lambda pair: validation.mean_kl(pair[1]))
        rows, held_out = np.concatenate(validation.rows), np.concatenate(validation.by_fold(log_p))
        return Fitted(packs[kept], np.sort(rows), held_out[rows.argsort()]), round(stopping.best_progress), kept


def _shrunk(pack: Pack, mean_degrees: Tensor, kept: float) -> Pack:
    """With logits that are `kept` of the way from the mean predictor's to its own."""
    flat = pack.weights.clone()
    weights = pack.architecture.unpack(flat)
    weights["squeeze.weight"].mul_(kept)
    weights["squeeze.bias"].lerp_(mean_degrees.clamp(min=1e-12).log().to(flat), 1 - kept)
    return replace(pack, weights=flat)
