"""Training one member per fold, and scoring all of them after every epoch."""

import math
from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean

import numpy as np
from torch import Tensor

from tabmixer.config import Hyperparameters
from tabmixer.data.dataset import Array
from tabmixer.data.splits import Indices, training_rows
from tabmixer.model.backend import Backend
from tabmixer.model.memory import estimate_training_bytes
from tabmixer.model.pack import Pack
from tabmixer.training.curve import Curve
from tabmixer.training.fit import Training
from tabmixer.training.folds import Folds, ScaledRows
from tabmixer.training.streams import derived_seed, noise_banks
from tabmixer.training.tempering import temper_weights
from tabmixer.training.validation import Validation, require_convergence, require_fit


class CrossValidation:
    """The data on its device, ready for any number of configurations. It may be held to its first `folds`."""

    def __init__(
        self,
        X: Array,
        D: Array,
        fold_of: Indices,
        backend: Backend,
        weights: Array | None = None,
        folds: int | None = None,
        train_weights: Array | None = None,
    ) -> None:
        """In time order, `folds` may be one more than there are. That member trains on all rows and is not scored.

        `weights` are those of the scores. `train_weights` default to the tempered `weights`.
        """
        numbers = range(folds or fold_of.max() + 1)
        self._train_weights = temper_weights(X, D, weights, fold_of) if train_weights is None else train_weights
        self.folds = Folds(
            X, D, [training_rows(fold_of, fold) for fold in numbers], backend.device, self._train_weights
        )
        held_out = [np.flatnonzero(fold_of == fold) for fold in numbers[: fold_of.max() + 1]]
        self.validation = Validation(D, held_out, backend, weights)
        self._X, self._D, self._fold_of, self._backend, self._weights = X, D, fold_of, backend, weights

    def first(self, folds: int) -> "CrossValidation":
        if folds == len(self.folds):
            return self
        return CrossValidation(
            self._X, self._D, self._fold_of, self._backend, self._weights, folds, self._train_weights
        )

    def seeds(self, seed: int) -> list[int]:
        return [derived_seed(seed, fold) for fold in range(len(self.folds))]

    def training(self, hyper: Hyperparameters, seed: int) -> Training:
        return Training(self.folds, hyper, self.seeds(seed), self._backend)

    def training_on_all_rows(self, hyper: Hyperparameters, seed: int, members: int) -> Training:
        seeds = [derived_seed(seed, len(self.folds) + member) for member in range(members)]
        folds = Folds(self._X, self._D, [np.arange(len(self._X))] * members, self._backend.device, self._train_weights)
        return Training(folds, hyper, seeds, self._backend)

    def estimate_memory_bytes(self, hyper: Hyperparameters, member_count: int) -> int:
        row_count = min(hyper.batch_size, len(self._X))
        return estimate_training_bytes(self.folds.architecture(hyper), self._backend, member_count, row_count)

    def require_fit(self, training: Training) -> None:
        require_fit(training, self._D, self._backend, self._weights)

    def under_banks(self, pack: Pack, scaled: ScaledRows, seed: int, banks: int) -> Iterator[Tensor]:
        """Held-out ln p under the pack's own bank, and then under others, unless it is scored without noise."""
        yield self.validation.predict(pack, scaled)
        for draw in range(1, banks if pack.is_noisy else 0):
            bank = noise_banks(pack.architecture, [derived_seed(own, draw) for own in self.seeds(seed)])
            yield self.validation.predict(replace(pack, bank=bank.to(pack.bank.device)), scaled)


class EarlyStopping:
    """Trains and scores a pack, and keeps its weights at the best score."""

    def __init__(self, training: Training, validation: Validation, curve: Curve) -> None:
        self.training, self.curve, self._validation = training, curve, validation
        self.best, self.best_progress = replace(training.pack, weights=training.pack.weights.clone()), 0.0

    def steps(self, max_epochs: int, patience: int) -> Iterator[None]:
        """Until `max_epochs`, or `patience` epochs without a gain. Yields after every step and every score."""
        while self.training.epochs_done < max_epochs and self.curve.epochs_since_best < patience:
            yield from self.training.epoch()
            if self.training.epochs_done > self.training.hyper.pretrain_epochs:
                self.score()
                yield

    def run(self, max_epochs: int, patience: int) -> Pack:
        for _ in self.steps(max_epochs, patience):
            pass
        return self.best

    def score(self) -> None:
        """An epoch that is not over counts as its end. May raise Diverged."""
        training = self.training
        fold_kl = self._validation.fold_kl(self._validation.predict(training.pack, training.scaled))
        require_convergence(fmean(fold_kl, self._validation.fold_weights), training)
        if self.curve.add(math.ceil(training.progress), fold_kl, self._validation.fold_weights):
            self.best.weights.copy_(training.pack.weights)
            self.best_progress = training.progress
