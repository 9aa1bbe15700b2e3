"""Repeated cross-validation: which rows each fold holds, and one method's score on one of them."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from time import monotonic

import numpy as np

from tabmixer import metrics
from tabmixer.data.dataset import Array, Dataset
from tabmixer.data.splits import Indices, fold_rows, most_folds, training_rows
from tabmixer.data.tables.encoding import Encoding
from tabmixer.data.weights import effective_count
from tabmixer.errors import InputError
from tabmixer.evaluation.baselines import baseline
from tabmixer.evaluation.methods import Method
from tabmixer.model.backend import CPU, Backend, device_name
from tabmixer.model.ensemble import predict
from tabmixer.training.final import Recipe
from tabmixer.training.streams import derived_seed

_ORDER, _NOISE, _TRAINING = range(3)
_FEWEST_TRAINING_ROWS = 10


@dataclass(frozen=True)
class Cell:
    method: Method
    repeat: int
    fold: int


@dataclass(frozen=True)
class Score:
    metrics: dict[str, float]
    seconds: float
    hardware: str


@dataclass(frozen=True)
class Protocol:
    dataset: Dataset
    folds: int
    seed: int

    def __post_init__(self) -> None:
        data, rows = self.dataset, len(self.dataset.X)
        if self.folds > rows or rows - math.ceil(rows / self.folds) < _FEWEST_TRAINING_ROWS:
            raise InputError(
                f"the data has {rows} rows, too few for {self.folds} folds: each needs a row to test on, "
                f"and {_FEWEST_TRAINING_ROWS} to train on"
            )
        try:
            fold_of = self.fold_of(0)
        except InputError as error:
            with suppress(InputError):
                folds = most_folds(data.X, self.folds, 0, derived_seed(self.seed, _ORDER, 0), data.groups, data.times)
                error = InputError(f"{error}. With --folds {folds}, it can be split.")
            raise error from None
        if data.times is not None and (first := len(training_rows(fold_of, 0))) < _FEWEST_TRAINING_ROWS:
            raise InputError(
                f"in time order the first fold has {first} rows to train on, but it needs {_FEWEST_TRAINING_ROWS}"
            )

    @property
    def units(self) -> float:
        """The independent parts of the data: its groups, or its rows. Uneven weights make them count as fewer."""
        data = self.dataset
        if data.weights is None:
            return len(data.group_names) or len(data.X)
        sizes = data.weights if data.groups is None else np.bincount(data.groups, data.weights).astype(float)
        return max(2.0, effective_count(sizes))

    def fold_of(self, repeat: int) -> Indices:
        """Plain shuffled folds, as in the paper, so repeated rows may fall on both sides. Groups never do.

        In time order, every repeat has the same folds.
        """
        data, seed = self.dataset, derived_seed(self.seed, _ORDER, repeat)
        if data.groups is not None or data.times is not None:
            return fold_rows(data.X, self.folds, seed, data.groups, data.times)
        return np.random.default_rng(seed).permutation(len(data.X)) % self.folds

    def encoding(self) -> Encoding:
        """Fitted on all rows, for the width of the features."""
        return Encoding.fit(self.dataset, np.arange(len(self.dataset.X)))

    def score(self, cell: Cell, backend: Backend) -> Score:
        """Everything is fitted and chosen on the fold's training rows."""
        started, fold_of = monotonic(), self.fold_of(cell.repeat)
        data = self.noisy(cell.method.noise, cell.repeat)
        train, test = training_rows(fold_of, cell.fold), np.flatnonzero(fold_of == cell.fold)
        by_row = data.groups_of(train), data.weights_of(train), data.times_of(train)
        X, how = Encoding.fit(data, train).of_dataset(data.X), cell.method.how
        seed = derived_seed(self.seed, _TRAINING, cell.repeat, cell.fold)
        if isinstance(how, Recipe):
            pack = how.fit(X[train], data.D[train], seed, backend, *by_row).pack
            predicted, device = predict([pack], [1.0], X[test], backend.device)[0], backend.device
        else:
            model = baseline(str(how), seed).fit(X[train], data.D[train], *by_row)
            predicted, device = model.predict(X[test]), CPU
        scores = metrics.means(data.D[test], predicted, data.weights_of(test))
        return Score(scores, monotonic() - started, device_name(device))

    def noisy(self, variance: float, repeat: int) -> Dataset:
        """Gaussian noise on every row's numeric features, in their own units; the same for every method."""
        if not variance:
            return self.dataset
        data, rng = self.dataset, np.random.default_rng(derived_seed(self.seed, _NOISE, repeat))
        is_numeric: Array = np.array([name not in data.columns.categories for name in data.columns.features], float)
        return replace(data, X=data.X + math.sqrt(variance) * is_numeric * rng.standard_normal(data.X.shape))
